// What the planner and the runtime ask of a sink that changes another block's parameter.
//
// The block turns its input into values. The runtime checks each like any live change, takes it to
// its target, and makes the target wait where a latency demands that.
#pragma once

#include <functional>
#include <optional>

#include "fringe/block.h"

namespace fringe::detail {

class Steerer {
 public:
  virtual ~Steerer() = default;

  /// "BLOCK.PARAM".
  [[nodiscard]] virtual const Value& target() const = 0;
  [[nodiscard]] virtual bool has_latency() const = 0;
  /// After plan(). It is 0 if there is none.
  [[nodiscard]] virtual Rational latency_s() const = 0;
  /// After plan(): a value of the form that it will send, to try on the target.
  [[nodiscard]] virtual Value example() const = 0;
  /// Every record before this time has been given to it; without a time, every one.
  virtual void reach(std::optional<Time> time) = 0;

  /// Set before plan(): whether the target's type takes a Finding.
  bool sends_findings = false;
  /// Set before start(). Takes a value, and the time up to which the data went into it. Throws
  /// ConfigError if the target refuses the value.
  std::function<void(const Value& value, std::optional<Time> found_until)> send;
};

}  // namespace fringe::detail
