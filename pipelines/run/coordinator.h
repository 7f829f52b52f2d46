// Makes the runs of all ranks one: they change, drain, abort and fail together.
//
// A thread on each rank tells all others how its run stands, and what it has been asked to do.
// Since all see the same messages, all take the same decision in the same round. Rank 0 also gets
// each rank's report, and adds them up.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "pipelines/run/run.h"

namespace fringe::detail {

/// A thread on each rank exchanges its standing with all others, twenty times a second.
class Coordinator {
 public:
  /// Returns once every rank has a plan, so that none touches an output unless all can run.
  Coordinator(World& world, Link& link, Run& run);
  Coordinator(const Coordinator&) = delete;
  Coordinator& operator=(const Coordinator&) = delete;
  /// Waits for the other ranks, since the launcher kills them all once one exits with a failure.
  ~Coordinator();

  void start();
  void drain() { drain_asked_ = true; }
  void abort();
  /// On rank 0, one call at a time: has every rank make the change from the same time. Throws
  /// ConfigError, and none makes it, if one would refuse it. A request that has an id is cancelled.
  void change(const ChangeRequest& request);
  bool wait_for(std::chrono::nanoseconds timeout);
  /// Throws the first failure of any rank.
  void wait();
  /// On rank 0 that of all ranks; elsewhere this rank's, with the status of all.
  [[nodiscard]] Report report() const;

 private:
  void coordinate();
  /// Returns whether every rank has ended.
  bool round();
  /// Returns why the change was not made, if so.
  std::string agree_on(ChangeRequest request);
  void on_wait(int awaited);
  void end(Status status);

  World& world_;
  Link& link_;
  Run& run_;
  std::atomic<bool> drain_asked_ = false;
  std::atomic<bool> abort_asked_ = false;

  // The thread's own.
  std::vector<std::int64_t> held_at_;
  bool draining_ = false;
  bool lost_ = false;
  bool drain_seen_ = false;
  std::chrono::duration<double> silence_{};
  std::chrono::steady_clock::time_point last_poll_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  bool started_ = false;
  std::optional<ChangeRequest> asked_;  // Until `refusal_` has the answer.
  std::string refusal_;
  Status status_ = Status::running;
  std::string error_;
  std::vector<Report> reports_;
  std::thread thread_;
};

}  // namespace fringe::detail
