// The sums from which gains are solved, and the step that adds a frame of visibilities to them.
//
// A problem is one parallel hand of one channel of the solutions. For each of its baselines it
// needs only the weighted sums of V conj(M), |M|^2 and |V|^2 over the times and channels that go
// into it, where V is the data and M the model.
#pragma once

#include <array>

#include "blocks/kit/gpu/complex.h"
#include "blocks/kit/gpu/for_each.h"
#include "blocks/kit/visibilities.h"
#include "fringe/finding.h"
#include "fringe/step.h"

namespace fringe::calibrate {

struct alignas(16) Sums {
  Cf cross;
  float model;
  float power;
};

struct alignas(8) Counts {
  float samples;
  float weight;
};

/// The arrays lie on the device.
struct Equations {
  int antennas = 0;
  int hands = 1;
  std::int64_t baselines = 0;
  /// [antenna p][antenna q]: 1 + the baseline from q to p; negated if the data has it from p to q;
  /// and 0 if there is none to use.
  const std::int32_t* pairs = nullptr;
  const std::int32_t* autos = nullptr;  ///< [antenna]: 1 + its autocorrelation, or 0.
  Sums* sums = nullptr;                 ///< [channel][hand][baseline]
  Counts* counts = nullptr;             ///< The same.

  /// What antenna p's baselines say of its gain, given those of the others.
  struct Row {
    Cf cross = {};  ///< Over `model`, it is the best gain.
    float model = 0;
    float power = 0;  ///< Of the data, like the next two only over partners whose gain is not 0.
    float samples = 0;
    float partners = 0;
  };

  /// A crew of a team works this out together. `scales` weighs each partner, unless it is null.
  /// Without `whole`, only `cross` and `model` are found.
  template <bool whole, class Team>
  FRINGE_HOST_DEVICE Row row(Team team, std::int64_t problem, int p, const Cf* gains,
                             const float* scales = nullptr) const {
    const std::int32_t* own = pairs + (std::int64_t{p} * antennas);
    Row row;
    for (int q = team.lane(); q < antennas; q += Team::crew_size) {
      const std::int32_t pair = own[q];
      const Cf gain = gains[q];
      const float size = power_of<float>(gain);
      if (pair == 0 || size == 0) continue;
      const std::int64_t index = (problem * baselines) + (pair < 0 ? -pair : pair) - 1;
      const Sums each = sums[index];
      const float scale = whole && scales != nullptr ? scales[q] : 1;
      row.cross = row.cross + ((pair < 0 ? conj(each.cross) : each.cross) * gain * scale);
      row.model += each.model * size * scale;
      if constexpr (whole) {
        row.power += each.power * scale;
        row.samples += counts[index].samples;
        row.partners += each.model > 0 && each.power > 0 ? 1 : 0;
      }
    }
    row.cross = {team.crew_sum(row.cross.re), team.crew_sum(row.cross.im)};
    row.model = team.crew_sum(row.model);
    if constexpr (whole) {
      row.power = team.crew_sum(row.power);
      row.samples = team.crew_sum(row.samples);
      row.partners = team.crew_sum(row.partners);
    }
    return row;
  }
};

/// One frame of a stream of visibilities.
struct Frame {
  VisibilityLayout layout;
  const Cf* values = nullptr;
  Weights weights = {};
  std::int64_t index = 0;  ///< In the span of the weights.

  [[nodiscard]] FRINGE_HOST_DEVICE Cf at(std::int64_t channel, int baseline, int product) const {
    const Cf value = values[layout.sample.at(channel, baseline, product)];
    return {value.re, layout.imaginary_sign * value.im};
  }
  [[nodiscard]] FRINGE_HOST_DEVICE float weight(std::int64_t channel, int baseline,
                                                int product) const {
    return unsuspended(weights.at(index, layout.cell.at(channel, baseline, product)));
  }
};

/// Over {channels of the sums, 1, baselines}. The model is `stream` if that has values; or else
/// `sky` [channel][baseline], or 1 if that is null, times `share`.
struct AddFrame {
  Equations equations;
  Frame data;
  Frame stream;
  const Cf* sky;
  float share;
  std::array<int, 2> products;
  const std::int8_t* left_out;  ///< [baseline][hand]
  std::int64_t channels_each;
  bool is_first;

  FRINGE_HOST_DEVICE void operator()(std::int64_t group, int /*row*/, int baseline) const {
    const std::int64_t first = group * channels_each;
    const std::int64_t end =
        first + channels_each < data.layout.channels ? first + channels_each : data.layout.channels;
    for (int hand = 0; hand < equations.hands; ++hand) {
      const std::int64_t index =
          (((group * equations.hands) + hand) * equations.baselines) + baseline;
      Sums sums = is_first ? Sums{} : equations.sums[index];
      Counts counts = is_first ? Counts{} : equations.counts[index];
      const int product = hand == 0 ? products[0] : products[1];
      for (std::int64_t channel = first;
           channel < end && left_out[(baseline * equations.hands) + hand] == 0; ++channel) {
        const float weight = data.weight(channel, baseline, product);
        if (weight <= 0 ||
            (stream.values != nullptr && stream.weight(channel, baseline, product) <= 0))
          continue;
        const Cf value = data.at(channel, baseline, product);
        const Cf model =
            stream.values != nullptr
                ? stream.at(channel, baseline, product)
                : (sky != nullptr ? sky[(channel * equations.baselines) + baseline] : Cf{1, 0}) *
                      share;
        const Sums term{value * conj(model) * weight, power_of<float>(model) * weight,
                        power_of<float>(value) * weight};
        if (!std::isfinite(term.model + term.power) || term.model == 0) continue;
        sums = {sums.cross + term.cross, sums.model + term.model, sums.power + term.power};
        counts = {counts.samples + 1, counts.weight + weight};
      }
      equations.sums[index] = sums;
      equations.counts[index] = counts;
    }
  }
};

/// Why an antenna has no solution. The order is that of solve's counters.
enum class Verdict : std::uint8_t { no_data, dead, few_baselines, noise, unconverged, good };

/// What is kept for each antenna of each problem: [problem][antenna].
struct Unknowns {
  Cf* gains;  ///< 0 for an antenna that takes no part.
  Verdict* verdicts;
  Equations::Row* rows;
};

}  // namespace fringe::calibrate
