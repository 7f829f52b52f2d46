// What the planner needs of a `schedule`: its times, and which of its changes begin a new scan.
#pragma once

#include "pipelines/plan/graph.h"

namespace fringe::detail {

/// The stream of the source that a block's first input comes from.
const Spec& source_of(const Node& node);

struct ScheduledTime {
  Time time;
  std::optional<Time> since;  ///< The start that `time` assumes, if it counts from there.

  /// `at` is in UTC, or from the start of `source`, which feeds `block`.
  static ScheduledTime of(const Value& at, const Spec& source, const std::string& block);
};

/// A receiver learns its start from its first packet, and is taken to start now.
Time expected_start(const Spec& source);

/// Whether such a change moves the block's phase centre.
bool begins_scan(const std::string& param, const Value& value);

/// Tells a block that has its inputs when the schedule first moves its phase centre.
void end_first_scan(const Node& node, const Value& schedule);

}  // namespace fringe::detail
