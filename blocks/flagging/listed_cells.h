// The arithmetic of `flag`, for for_each(). The input's weights come in, and the output's go out,
// negative for the cells that are listed.
#pragma once

#include <cmath>

#include "blocks/kit/gpu/for_each.h"
#include "fringe/finding.h"
#include "fringe/step.h"

namespace fringe::flagging {

/// In rising order of severity. See fringe/finding.h for what it is to be suspended.
enum class Listing : std::uint8_t { none, suspended, flagged };

/// Over {runs, 1, cells}.
struct FlagListed {
  Weights given;
  const std::int32_t* sources;  ///< The input's cell for each of the output's.
  const std::int32_t* rows;     ///< Its place in `listed`.
  const Listing* listed;
  std::int64_t cells;
  float* weights;

  FRINGE_HOST_DEVICE void operator()(std::int64_t run, int /*row*/, int cell) const {
    const float weight = given.complete() ? 1 : given.data[(run * given.cells) + sources[cell]];
    float& result = weights[(run * cells) + cell];
    const Listing listing = listed[rows[cell]];
    if (listing == Listing::flagged) {
      result = 0 - fabsf(unsuspended(weight));
    } else {
      result = listing == Listing::suspended ? suspended(weight) : weight;
    }
  }
};

}  // namespace fringe::flagging
