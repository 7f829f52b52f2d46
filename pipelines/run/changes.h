// The accepted live changes that wait for one block to reach their times. Any thread adds them, and
// before each step the block's thread takes those that are due. With none waiting, that costs one
// atomic load.
//
// Each steer has a line of its own here. With a latency, it also says up to which time it has sent
// everything, and the block begins no step beyond that.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/rings/ring.h"

namespace fringe::detail {

struct Change {
  /// Gives the parameter its value, on the block's thread, and returns that as YAML. Throws
  /// ConfigError, with nothing changed, if the value can no longer be read.
  std::function<std::string()> apply;
  Event event;          ///< Its time is when the change is to apply, if it has one.
  std::int64_t id = 0;  ///< As in ChangeRequest, like the next.
  std::optional<Time> since = {};
};

class Changes {
 public:
  struct Line {
    bool has_latency = false;
    std::function<void()> wake_sender;
    std::deque<std::pair<Moment, Change>> waiting = {};  ///< By time.
    std::optional<Moment> sent_until = {};
    bool closed = false;
  };

  /// Before any thread runs.
  Line& add_line(bool has_latency, std::function<void()> wake_sender);

  // From any thread.
  void add(Change change);
  void add(Line& line, const Moment& due, Change change);
  /// Nothing more on this line will be due before `until`; without that, nothing more will come.
  void promise(Line& line, const std::optional<Moment>& until);
  /// Whether the line holds more than the block can need for the next `lead_s`.
  [[nodiscard]] bool is_full(const Line& line, double lead_s) const;
  /// Whether the block will take no more changes.
  [[nodiscard]] bool is_over() const { return over_; }
  /// Returns whether it was still waiting.
  bool cancel(std::int64_t id);
  /// So that several ranks can agree on a time: the block begins no step until release(). Returns
  /// a time within the last frame that it may have begun, if there is one.
  std::optional<Time> hold();
  void release() { held_ = false; }

  // On the block's thread.
  [[nodiscard]] bool empty() const { return !any_; }
  /// Before each step of one of several ranks. False during a hold.
  bool try_to_pass(Time last_frame);
  /// Whether every steer with a latency has sent all that is due at `moment`.
  [[nodiscard]] bool are_known_at(const Moment& moment) const;
  /// Removes those that are due at `now`, in order of time. Without a clock, all are.
  std::vector<Change> take_due(const std::optional<Moment>& now);
  /// Of the first that take_due() left.
  [[nodiscard]] std::optional<Time> next_time() const { return next_time_; }
  /// Once the block's stream has ended. Unless it `takes_more`, steers drop what they find.
  void end(bool takes_more);
  [[nodiscard]] bool are_all_sent() const;

 private:
  mutable std::mutex mutex_;
  std::vector<Change> arrived_;
  std::multimap<std::optional<Time>, Change> waiting_;  // By the time at which each is due.
  std::deque<Line> lines_;
  std::optional<Time> passed_;
  bool ended_ = false;
  std::atomic<bool> any_ = false;
  std::atomic<bool> held_ = false;
  std::atomic<bool> over_ = false;
  std::optional<Time> next_time_;  // The block's thread's own.
};

}  // namespace fringe::detail
