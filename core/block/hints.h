// What a built-in block may tell the planner in plan(), beside the declarations of fringe/block.h,
// and ask of the runtime.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "fringe/block.h"

namespace fringe::detail {

/// The block itself leaves zeros wherever it gives a weight of 0.
void declare_zeros(const OutputPort& port);

/// Its scratch grows with the gulp only up to so many frames.
void limit_scratch(const Block& block, std::int64_t frames);

/// Instead of set_scratch(), for scratch that does not grow evenly: its bytes at any gulp.
void declare_scratch(const Block& block, std::function<std::int64_t(std::int64_t)> bytes_at);

/// Has each step end where the middles of its frames reach the time that `next` gives for the
/// middle of its first, as far as the block's unit allows.
void cut_steps(const Block& block, std::function<std::optional<Time>(Time)> next);

/// Held frames and cut_steps() go by a time so much later than an input frame's middle: that of the
/// output frame which it begins.
void shift_held_time(const Block& block, double seconds);

/// The frames of `stream` for which a schedule leaves the block's phase centre as it is now.
struct ScanFrames {
  std::int64_t first = 0;
  std::optional<std::int64_t> end;  ///< None if neither the schedule nor the stream tells.
  bool is_scheduled = false;        ///< It is one that the schedule begins.
};
ScanFrames scan_frames(const Block& block, const Spec& stream);

/// In a step: all the records of a held input that have come due since the last, one after another.
/// The step itself shows only the latest.
std::span<const double> fresh_records(const InputPort& port);

}  // namespace fringe::detail
