// Checks changes to a running block before the block sees them, and keeps them in order of time.
//
// A change is first tried, on the caller's thread, on fresh copies of the block and of those behind
// it, so that a bad value is refused at once and never fails the run. One that passes goes to the
// block's Changes, and the block's own thread assigns the value when its stream reaches the time.
#pragma once

#include <map>
#include <mutex>
#include <span>

#include "pipelines/plan/graph.h"
#include "pipelines/run/runner.h"

namespace fringe::detail {

/// What Pipeline::set() was asked for.
struct ChangeRequest {
  std::string block;
  std::string param;  ///< With dots, for one in a sub-map.
  Value value;
  std::optional<Time> at;
  std::int64_t id = 0;  ///< The same on every rank; 0 for one from a steer.
  /// For one that is timed from the stream's start: the start that `at` assumes.
  std::optional<Time> since = {};
  Scan scan = {};  ///< If it is one of a schedule that begins a scan.
};

/// Each block's settings as they are, and the changes that are still to come. It must outlive the
/// blocks' threads. One thread at a time may check() and accept(); steers may do so beside it.
class Steering {
 public:
  /// Before the blocks run. A long check is given up once the run `has_ended`.
  Steering(const Graph& graph, const PipelineOptions& options, std::function<bool()> has_ended);

  /// Tries the request, and each that is due after it, on a fresh copy of the block, and the
  /// outcome on copies of the blocks behind it. Throws ConfigError if one refuses or would need
  /// other rings.
  void check(const Node& node, const ChangeRequest& request);
  /// The same for a steer's request, without regard to those that are waiting.
  void check_steered(const Node& node, const ChangeRequest& request) const;
  /// Only checks that the parameter can read the value.
  void check_form(const Node& node, const ChangeRequest& request) const;
  /// For the request that was checked last.
  [[nodiscard]] Change accept(const Node& node, const ChangeRequest& request);
  /// Those that no steer has made, by time.
  [[nodiscard]] std::vector<ChangeRequest> waiting() const;
  /// Drops one that has been taken back from its block.
  void forget(const Node& node, std::int64_t id);

 private:
  struct Pending : ChangeRequest {
    explicit Pending(const ChangeRequest& request);

    std::string target;  ///< Of two changes with the same, the later leaves nothing of the other.
    std::int64_t bytes = 0;
  };
  using Schedule = std::vector<std::shared_ptr<const Pending>>;  ///< By time.
  struct Settings {
    std::shared_ptr<const Value> in_force;
    Schedule pending;
  };
  using Specs = std::map<const Edge*, Spec>;

  [[nodiscard]] Settings settings_of(const Node& node) const;
  /// `settings` after these changes.
  static Value amended(Value settings, const Block& block,
                       std::span<const std::shared_ptr<const Pending>> changes);
  static Schedule::iterator schedule(Schedule& pending, const ChangeRequest& request);
  void check_room(const Pending& request) const;
  /// With the settings that the readers will have before `until`, or in the end.
  void check_readers(const Node& changed, std::optional<Time> until, Specs& specs) const;
  /// Plans `trial` in the place of `node`, on `specs`, and puts its outputs there. Returns
  /// whether the rings would still fit.
  bool rehearse(const Node& node, Node& trial, Specs& specs) const;
  /// On the block's thread. Returns the value to record.
  std::string apply(const Node& node, const std::shared_ptr<const Pending>& request);

  const Graph& graph_;
  const PipelineOptions& options_;
  std::function<bool()> has_ended_;
  std::map<const Node*, Shapes> shapes_;
  // The streams that are no longer as planned: after all accepted changes, and after one more.
  Specs accepted_;
  Specs checked_;

  mutable std::mutex mutex_;  // The blocks' threads take it too.
  std::map<const Node*, Settings> settings_;
  std::int64_t pending_count_ = 0;
  std::int64_t pending_bytes_ = 0;
};

}  // namespace fringe::detail
