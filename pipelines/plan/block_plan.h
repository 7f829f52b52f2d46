// Runs one block's plan(), and then derives what the block leaves to the runtime: each output's
// clock, length, layout and validity. This is also where the stream contract is kept while
// planning: labels that no longer fit are dropped, the labels of a join are compared, and NaN is
// kept away from blocks that would spread or hide it.
#pragma once

#include <cstdint>
#include <string>

#include "core/block/state.h"

namespace fringe::detail {

/// The inputs' specs must be set. Throws InputRequest if one needs converting.
void plan_block(Block& block);

/// What the rings and the gulp were sized for, as text: it must not change while data flows.
std::string planned_shapes(const BlockState& block);

/// What every step but a sequence's last advances by a multiple of.
std::int64_t step_unit(const BlockState& block);
/// What the last step advances by a multiple of, under Tail::drop.
std::int64_t tail_unit(const BlockState& block);
/// The longest span that a step can have on this output.
std::int64_t longest_span(const BlockState& block, const OutputState& output);

/// Whether an output frame may come of several input frames.
bool combines_frames(const BlockState& block);

/// The same sequence without its first `frames`.
Spec advanced(Spec spec, std::int64_t frames);

/// Whether the stream has a clock, and its frames are evenly spaced.
bool is_timed(const Spec& spec);

/// Which of the antenna table's swaps and rotations must be undone in an input of a planned block.
enum class FeedNeed : std::uint8_t { nothing, swaps, everything };
FeedNeed feed_need(const BlockState& block, const Spec& input);

}  // namespace fringe::detail
