// What a `steer` sends to a parameter, and the weights that let a loop undo its own flags.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fringe/spec.h"

namespace fringe {

/// One frame of a stream, one record, or all the records of one stretch of time, in host memory.
struct Finding {
  std::shared_ptr<const Spec> spec;
  std::int64_t frames = 1;
  std::optional<Time> start = {};  ///< Of the data that it was found in.
  std::optional<Time> end = {};
  std::vector<std::byte> bytes = {};
  std::vector<float> weights = {};  ///< One for each cell of the spec; none if all are 1.

  /// For records: a value, and the same as Records::text() gives it.
  [[nodiscard]] double number(std::int64_t record, std::int64_t column) const;
  [[nodiscard]] std::string text(std::int64_t record, std::int64_t column) const;
};

// A block that is steered in a loop must not simply flag an antenna: those that judge antennas
// would never see it again, and so never take it back. It suspends the antenna instead, with a tiny
// negative weight. That is a flag to everyone but the judges, and `correlate` carries it through.

/// Marks the Spec::attributes of a stream that may have such weights.
inline constexpr const char* suspends_attribute = "suspends";

/// Weights that are missing or flagged stay as they are.
FRINGE_HOST_DEVICE constexpr float suspended(float weight) {
  return weight > 0 ? weight * -0x1p-60F : weight;
}
FRINGE_HOST_DEVICE constexpr bool is_suspended(float weight) {
  return weight < 0 && weight > -0x1p-40F;
}
/// The weight as it was before.
FRINGE_HOST_DEVICE constexpr float unsuspended(float weight) {
  return is_suspended(weight) ? weight * -0x1p60F : weight;
}

}  // namespace fringe
