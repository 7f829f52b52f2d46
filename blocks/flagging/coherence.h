// The arithmetic of `check_antennas`, for for_each(). Visibilities come in, and for each baseline
// and product a sum over channels and frames goes out: of the power if it is an input's own, and
// else of the squared correlation coefficient, less what noise alone would give. A call takes one
// baseline and product, and some of the channels.
#pragma once

#include "blocks/kit/gpu/complex.h"
#include "blocks/kit/gpu/for_each.h"
#include "blocks/kit/visibilities.h"
#include "fringe/finding.h"
#include "fringe/step.h"

namespace fringe::flagging {

/// The two inputs of a visibility. An input is 2 * antenna + feed.
struct InputPair {
  std::int32_t first;
  std::int32_t second;

  friend bool operator==(const InputPair&, const InputPair&) = default;
};

struct WeightedSum {
  double sum = 0;
  double weight = 0;
};

/// Some frames of a step. Suspended antennas are looked at, so that they can come back.
struct Frames {
  const Cf* samples;
  Weights weights;
  VisibilityLayout layout;
  std::int64_t first;
  std::int64_t count;

  struct Sample {
    Cf value;
    float weight;
  };

  /// `lane` is baseline * products + product.
  [[nodiscard]] FRINGE_HOST_DEVICE Sample at(std::int64_t frame, int channel, int lane) const {
    const int baseline = lane / static_cast<int>(layout.products);
    const int product = lane - (baseline * static_cast<int>(layout.products));
    frame += first;
    return {samples[(frame * layout.elements()) + layout.sample.at(channel, baseline, product)],
            unsuspended(weights.at(frame, layout.cell.at(channel, baseline, product)))};
  }
};

/// Over {frames, channels, inputs}: one over the root of each input's power, or 0 if it has none.
struct InvertAutos {
  Frames frames;
  const std::int32_t* autos;  ///< The lane of each input's power, or -1.
  int inputs;
  float* inverses;

  FRINGE_HOST_DEVICE void operator()(std::int64_t frame, int channel, int input) const {
    float inverse = 0;
    if (autos[input] >= 0) {
      const Frames::Sample own = frames.at(frame, channel, autos[input]);
      if (own.weight > 0 && own.value.re > 0) inverse = 1 / sqrtf(own.value.re);
    }
    inverses[(((frame * frames.layout.channels) + channel) * inputs) + input] = inverse;
  }
};

/// Over {1, groups of channels, lanes}.
struct SumCoherences {
  Frames frames;
  const InputPair* pairs;
  const float* inverses;
  int inputs;
  int groups;
  float noise;  ///< The mean squared coefficient of unrelated inputs: 1 over their samples.
  bool begins;  ///< Whether these are the first frames of an integration.
  WeightedSum* sums;

  FRINGE_HOST_DEVICE void operator()(std::int64_t /*sheet*/, int group, int lane) const {
    const VisibilityLayout& layout = frames.layout;
    const auto [first, second] = pairs[lane];
    WeightedSum& stored = sums[(group * layout.baselines * layout.products) + lane];
    WeightedSum total = begins ? WeightedSum{} : stored;
    for (std::int64_t frame = 0; frame < frames.count; ++frame) {
      for (int channel = group; channel < layout.channels; channel += groups) {
        const auto [value, weight] = frames.at(frame, channel, lane);
        if (!(weight > 0) || !is_finite(value)) continue;
        if (first == second) {
          total = {total.sum + (double{weight} * value.re), total.weight + weight};
          continue;
        }
        const float* inverse = inverses + (((frame * layout.channels) + channel) * inputs);
        if (inverse[first] == 0 || inverse[second] == 0) continue;
        // Noise goes as one over the weight, so these weights give the least scatter.
        const float squared = fminf(1, power_of<float>(value * inverse[first] * inverse[second]));
        total = {total.sum + (weight * ((weight * squared) - noise)),
                 total.weight + (weight * weight)};
      }
    }
    stored = total;
  }
};

/// An index for each lane: adds up its groups of channels.
struct CollectSums {
  const WeightedSum* sums;
  int groups;
  std::int64_t lanes;
  WeightedSum* totals;

  FRINGE_HOST_DEVICE void operator()(std::int64_t lane) const {
    WeightedSum total;
    for (int group = 0; group < groups; ++group) {
      const WeightedSum part = sums[(group * lanes) + lane];
      total = {total.sum + part.sum, total.weight + part.weight};
    }
    totals[lane] = total;
  }
};

}  // namespace fringe::flagging
