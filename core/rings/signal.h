// What a block's thread waits on. Each block has one, and every ring that it reads or writes
// notifies it when frames or room appear. Notifying a thread that is awake costs one atomic load.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>

namespace fringe::detail {

/// One thread waits; any may notify. Whatever `ready` reads must be sequentially consistent
/// atomics that are stored before notify() is called. No lock is held while `ready` runs.
class alignas(64) Signal {
 public:
  using Deadline = std::optional<std::chrono::steady_clock::time_point>;

  void notify() {
    if (!asleep_.load() || !asleep_.exchange(false)) return;
    // Taking the lock keeps this from falling between the sleeper's check and its sleep.
    std::unique_lock{mutex_}.unlock();
    wake_.notify_one();
  }

  /// Yields a few times first: a busy neighbour answers sooner than a sleep and a wake-up take.
  template <class Ready>
  void wait(const Ready& ready) {
    for (int turn = 0; turn < turns_before_sleep; ++turn) {
      std::this_thread::yield();
      if (ready()) return;
    }
    sleep(ready, std::nullopt);
  }

  /// Returns false if the deadline came first.
  template <class Ready>
  bool sleep(const Ready& ready, Deadline deadline) {
    const auto woken = [this] { return !asleep_.load(); };
    for (asleep_ = true; !ready(); asleep_ = true) {
      std::unique_lock lock(mutex_);
      if (!deadline) {
        wake_.wait(lock, woken);
      } else if (!wake_.wait_until(lock, *deadline, woken)) {
        asleep_ = false;
        return false;
      }
    }
    asleep_ = false;
    return true;
  }

 private:
  static constexpr int turns_before_sleep = 24;

  // Other threads read this at each of their steps, so nothing that changes lies beside it.
  std::atomic<bool> asleep_ = false;
  std::mutex mutex_;
  std::condition_variable wake_;
};

}  // namespace fringe::detail
