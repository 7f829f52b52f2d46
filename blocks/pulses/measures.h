// The statistics of each channel of raw powers in each round: 256 frames, counted from the start of
// the sequence. Each call of MeasureRounds goes through one channel's round.
#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "blocks/kit/gpu/for_each.h"
#include "fringe/step.h"

namespace fringe::pulses {

inline constexpr int round_frames = 256;
/// A sweep with less than this share of its samples is not searched.
inline constexpr float least_share = 0.125F;

/// Where one channel of one stream lies in a frame. Two polarisations are added.
struct Lane {
  std::int32_t element, cell;
  std::int32_t row;        ///< stream * channels + channel
  std::int32_t neighbour;  ///< The lane of the next channel; negative if this one is left out.
};

/// The input of a step.
struct Powers {
  const void* samples;
  bool are_bytes;  ///< Else floats.
  Weights weights;
  std::int64_t elements;
  int frames;
  const Lane* lanes;  ///< In the order of memory.
  int lane_count;
  int second_element, second_cell;  ///< From the first polarisation; 0 if there is no second.

  template <class Sample>
  [[nodiscard]] FRINGE_HOST_DEVICE float value(int frame, const Lane& lane) const {
    const Sample* first = static_cast<const Sample*>(samples) + (frame * elements) + lane.element;
    return second_element == 0 ? *first : static_cast<float>(*first) + first[second_element];
  }
  [[nodiscard]] FRINGE_HOST_DEVICE float any_value(int frame, const Lane& lane) const {
    return are_bytes ? value<std::uint8_t>(frame, lane) : value<float>(frame, lane);
  }
  [[nodiscard]] FRINGE_HOST_DEVICE float weight(int frame, const Lane& lane) const {
    if (weights.complete()) return 1;
    const std::int64_t run = divide(frame + weights.phase, weights.run).quotient;
    const float* first = weights.data + (run * weights.cells) + lane.cell;
    return std::min(*first, first[second_cell]);
  }
};

/// Of one channel in one round.
struct Measure {
  float mean, sigma;
  float white_sigma;  ///< What the steps from sample to sample imply, so that no pulse adds to it.
  float roughness;    ///< The mean of those steps, but for the edges of a pulse.
  float correlation;  ///< Of those steps with the next channel's.
  std::int16_t count;
  std::int16_t zeros;  ///< Samples that were taken for lost, and are not in the count.

  static constexpr int fewest_samples = 16;

  [[nodiscard]] FRINGE_HOST_DEVICE bool is_usable() const {
    return count >= fewest_samples && sigma > 0 && sigma < 1e37F;
  }
};

/// Recorders write 0 for what they have lost. In a channel so many sigma above it, that is no
/// power.
inline constexpr float sigmas_above_zero = 5;

/// Over {rounds, 1, lanes}.
struct MeasureRounds {
  static constexpr int edge_steps = 4;

  Powers in;
  Measure* measures;  ///< [round][row]

  FRINGE_HOST_DEVICE void operator()(std::int64_t round, int /*row*/, int index) const {
    const Lane lane = in.lanes[index];
    const int first = round * round_frames;
    const int end = std::min(in.frames, first + int{round_frames});
    Measure& result = measures[(round * in.lane_count) + lane.row];
    if (lane.neighbour < 0) {
      result = {};
    } else {
      result =
          in.are_bytes ? measure<std::uint8_t>(lane, first, end) : measure<float>(lane, first, end);
    }
  }

  template <class Sample>
  [[nodiscard]] FRINGE_HOST_DEVICE Measure measure(Lane lane, int first, int end) const {
    Measure all = in.weights.complete() ? sum_up<Sample, false>(lane, first, end, false)
                                        : sum_up<Sample, true>(lane, first, end, false);
    const int zeros = std::exchange(all.zeros, 0);
    const float mean_of_rest = all.mean * all.count / std::max(all.count - zeros, 1);
    // Samples of a few bits are often 0.
    if (zeros == 0 || mean_of_rest < fmaxf(3 * all.roughness, sizeof(Sample) == 1 ? 8 : 0))
      return all;
    Measure rest = sum_up<Sample, true>(lane, first, end, true);
    rest.zeros = zeros;
    return rest.mean > sigmas_above_zero * rest.sigma ? rest : all;
  }

  template <class Sample, bool Weighted>
  [[nodiscard]] FRINGE_HOST_DEVICE Measure sum_up(Lane lane, int frame, int end,
                                                  bool skips_zeros) const {
    const Lane next = in.lanes[lane.neighbour];
    const auto weight_of = [&](const Lane& which) {
      if (!Weighted) return 1.0F;
      return skips_zeros && in.value<Sample>(frame, which) == 0 ? 0 : in.weight(frame, which);
    };
    while (frame < end && !(weight_of(lane) > 0)) ++frame;
    if (frame == end) return {};
    // Relative to the first sample, squares stay within a float's range and precision.
    const float origin = in.value<Sample>(frame, lane);
    const float unit = origin == 0 ? 1 : fabsf(origin);
    const float scale = 1 / unit;
    float weights = 0;
    float sum = 0;
    float squares = 0;
    float steps = 0;
    float step_squares = 0;
    float edges[edge_steps] = {};  // The largest steps, which the last two are without.
    float products[3] = {};        // Of the steps here and in the next channel.
    float last = 0;
    float last_next = 0;
    bool next_was_there = false;
    std::int16_t count = 0;
    std::int16_t zeros = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 8
#endif
    for (; frame < end; ++frame) {
      const float weight = weight_of(lane);
      if (!(weight > 0)) continue;
      const float x = (in.value<Sample>(frame, lane) - origin) * scale;
      const float y = in.value<Sample>(frame, next) * scale;
      const bool next_is_there = weight_of(next) > 0;
      weights += weight;
      sum += weight * x;
      squares += weight * x * x;
      float step = fabsf(x - last);
      for (float& edge : edges) {
        const float smaller = std::min(step, edge);
        edge = std::max(step, edge);
        step = smaller;
      }
      steps += step;
      step_squares += step * step;
      if (next_is_there && next_was_there) {
        products[0] += (x - last) * (x - last);
        products[1] += (x - last) * (y - last_next);
        products[2] += (y - last_next) * (y - last_next);
      }
      last = x;
      last_next = y;
      next_was_there = next_is_there;
      ++count;
      zeros += in.value<Sample>(frame, lane) == 0 ? 1 : 0;
    }
    const float pairs = std::max(count - 1, 1);
    // An edge counts as the largest steps of noise do. A channel with no other steps has no noise.
    const float kept = fmaxf(pairs - edge_steps, 1);
    const float roughness = steps / kept * (1 + (2.3F * edge_steps / pairs));
    const float variance = step_squares / kept * (1 + (7.0F * edge_steps / pairs)) / 2;
    // A pulse's edges may lie in the next channel too, which is no sharing of noise.
    const float of_edges = fmaxf(products[0] - (2.1F * variance * pairs), 0);
    const float shared = fminf(products[1], fmaxf(products[1] - of_edges, 0));
    const float correlation = shared / (sqrtf(products[0]) * sqrtf(products[2]));
    return {origin + (unit * sum / weights),
            steps > 0 ? unit * sqrtf(fmaxf(0, squares - (sum * sum / weights)) / pairs) : 0,
            unit * sqrtf(variance * weights / count),
            unit * roughness,
            fabsf(correlation) < 2 ? correlation : 0,
            count,
            zeros};
  }
};

}  // namespace fringe::pulses
