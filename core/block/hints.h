// What a built-in block may tell the planner in plan(), beside the declarations of fringe/block.h.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "fringe/block.h"

namespace fringe::detail {

/// The block itself leaves zeros wherever it gives a weight of 0.
void declare_zeros(const OutputPort& port);

/// Its scratch grows with the gulp only up to so many frames.
void limit_scratch(const Block& block, std::int64_t frames);

/// Has each step end where the middles of its frames reach the time that `next` gives for the
/// middle of its first, as far as the block's unit allows.
void cut_steps(const Block& block, std::function<std::optional<Time>(Time)> next);

}  // namespace fringe::detail
