// The arithmetic of `calibrate`, for for_each(). Samples and a factor for each input come in, and
// the calibrated samples go out, as cf32. Where an input has no solution, its weights are negated.
#pragma once

#include "blocks/kit/gpu/complex.h"
#include "blocks/kit/gpu/for_each.h"
#include "fringe/finding.h"

namespace fringe::calibrate {

/// Which inputs an element of one channel comes of: their places among the channel's factors. A
/// voltage has only the second.
struct Pair {
  std::int32_t first;
  std::int32_t second;
};

struct Factors {
  const Cf* factors;             ///< [channel][input]
  const std::uint8_t* unsolved;  ///< The same.
  const Pair* pairs;
  std::int64_t inputs;
  std::int64_t channels;
  std::int64_t columns;  ///< The elements of one channel.
};

/// Over {frames, channels, columns}.
template <class Sample>
struct ApplyFactors {
  static constexpr bool takes_several = true;

  Factors table;
  const Sample* from;
  Cf* to;

  FRINGE_HOST_DEVICE void operator()(std::int64_t frame, int channel, int column) const {
    const Cf* factors = table.factors + (channel * table.inputs);
    const auto [first, second] = table.pairs[column];
    Cf factor = first < 0 ? factors[second] : conj(factors[first]) * factors[second];
    if (first == second) factor.im = 0;  // An autocorrelation stays real.
    const std::int64_t index = (((frame * table.channels) + channel) * table.columns) + column;
    to[index] = widen(from[index]) * factor;
  }
};

/// Over {runs, channels, columns}: every element has a weight of its own.
struct FlagUnsolved {
  static constexpr bool takes_several = true;

  Factors table;
  float* weights;
  bool suspends;
  float most_power;  ///< Of a visibility's factor, beyond which it has no solution either.

  FRINGE_HOST_DEVICE void operator()(std::int64_t run, int channel, int column) const {
    const std::uint8_t* unsolved = table.unsolved + (channel * table.inputs);
    const auto [first, second] = table.pairs[column];
    const Cf* factors = table.factors + (channel * table.inputs);
    const bool has_first =
        first < 0 ||
        (unsolved[first] == 0 && !(power_of<float>(factors[first] * factors[second]) > most_power));
    if (has_first && unsolved[second] == 0) return;
    float& weight = weights[(((run * table.channels) + channel) * table.columns) + column];
    weight = suspends ? suspended(weight) : 0 - fabsf(weight);
  }
};

}  // namespace fringe::calibrate
