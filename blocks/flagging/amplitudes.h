// The way into and out of the search of `flag_visibilities`. Visibilities and their weights come
// in, and their amplitudes are stored; at the end the marks are turned into weights. A call takes
// the products of one baseline together, and neighbouring calls take neighbouring baselines.
#pragma once

#include "blocks/flagging/plane.h"
#include "blocks/kit/gpu/complex.h"
#include "blocks/kit/visibilities.h"
#include "fringe/finding.h"
#include "fringe/step.h"

namespace fringe::flagging {

/// One window of the input.
struct Window {
  const Cf* samples;  ///< Of the step, like the weights.
  Weights weights;
  VisibilityLayout layout;
  std::int64_t first;

  /// 0 for a product that the input does not have.
  [[nodiscard]] FRINGE_HOST_DEVICE Four weights_at(int frame, int channel, int baseline) const {
    if (weights.complete()) return each([&](int p) { return p < layout.products ? 1.0F : 0.0F; });
    const std::int64_t run = divide(first + frame + weights.phase, weights.run).quotient;
    const float* cells =
        weights.data + (run * weights.cells) + layout.cell.at(channel, baseline, 0);
    return each([&](int p) { return p < layout.products ? cells[p * layout.cell.product] : 0; });
  }
  [[nodiscard]] FRINGE_HOST_DEVICE std::int64_t at(int frame, int channel, int baseline) const {
    return ((first + frame) * layout.elements()) + layout.sample.at(channel, baseline, 0);
  }
};

/// Over {frames, channels, baselines}.
struct LoadAmplitudes {
  Window input;
  Planes to;

  FRINGE_HOST_DEVICE void operator()(std::int64_t sheet, int channel, int baseline) const {
    const int frame = static_cast<int>(sheet);
    const Four weights = input.weights_at(frame, channel, baseline);
    const Cf* samples = input.samples + input.at(frame, channel, baseline);
    const Plane plane = to[baseline];
    const int place = plane.at(frame, channel);
    plane(plane.marks, place) = Mark::clean;
    const Four sizes = each([&](int p) {
      const float size = weights[p] > 0 ? magnitude(samples[p * input.layout.sample.product]) : 0;
      return size > 0 ? size : no_value;
    });
    plane(plane.amplitudes, place) = without_twins(sizes);
  }

 private:
  // An autocorrelation's YX only repeats its XY, and must not count as more evidence.
  FRINGE_HOST_DEVICE static Four without_twins(Four sizes) {
    Four kept = sizes;
    for (int back = 1; back < Four::size; ++back) {
      const Four earlier = each([&](int p) { return p >= back ? sizes[p - back] : no_value; });
      kept = if_below(magnitudes(sizes - earlier), 1e-6F * sizes, all(no_value), kept);
    }
    return kept;
  }

  // The square of a large or tiny visibility does not fit a float.
  FRINGE_HOST_DEVICE static float magnitude(Cf x) {
    const float power = power_of<float>(x);
    if (power > 1e-30F && power < 1e30F) return sqrtf(power);
    return static_cast<float>(sqrt(power_of<double>(x)));
  }
};

/// Over {1, channels, baselines}, with the last findings of FindFactors. An integration that lacks
/// samples is noisier, which would look like a burst. So its amplitude is changed to what the
/// fullest one so far would have had: the noise is scaled down, and the sky is not.
struct AllowForWeights {
  Window input;
  Planes planes;

  FRINGE_HOST_DEVICE void operator()(std::int64_t /*sheet*/, int channel, int baseline) const {
    const Plane plane = planes[baseline];
    const int frames = input.weights.complete() ? 1 : plane.frames;
    Four most = plane.past > 0 ? plane(plane.fullest, channel) : Four{};
    for (int frame = 0; frame < frames; ++frame)
      most = higher(most, input.weights_at(frame, channel, baseline));
    // Some channels may always lack samples.
    for (int third = 1; third < 3; ++third) {
      const int other = (channel + (third * ((plane.channels / 3) + 1))) % plane.channels;
      most = higher(most, input.weights_at(0, other, baseline));
    }
    plane(plane.fullest, channel) = most;
    for (int frame = 0; frame < plane.frames; ++frame) {
      const Four weights = input.weights_at(frame, channel, baseline);
      const Four share = if_below(all(0), weights, weights / most, all(1));
      if (total(share) < Four::size - 0.01F) quieten(plane, frame, channel, share);
    }
  }

 private:
  FRINGE_HOST_DEVICE static void quieten(const Plane& plane, int frame, int channel, Four share) {
    Four& own = plane(plane.amplitudes, plane.at(frame, channel));
    const int first = std::max(-plane.past, std::min(frame - 4, plane.frames - 1 - Eight::size));
    const Four usual = Eight::sorted([&](int n) {
                         const int other = first + n + (first + n >= frame ? 1 : 0);
                         if (other >= plane.frames) return all(no_value);
                         return plane(plane.amplitudes, plane.at(other, channel));
                       }).median();
    const Four noisy = plane(plane.noise_share, 0);
    const Four sky = all(1) - roots(share + (noisy * (all(1) - share)));
    own = (roots(share) * own) + (sky * or_else(usual, own));
  }
};

/// Over {frames, channels, shares}. A call takes every `shares`th baseline.
struct WriteFlags {
  Window input;
  Planes own;
  Planes array;
  bool has_array;
  int shares;
  float* weights;  ///< Of the step, one for each visibility or for all products of a baseline.
  VisibilityLayout::Strides cell;
  int* counts;  ///< For each call, the visibilities that are newly flagged.

  FRINGE_HOST_DEVICE void operator()(std::int64_t sheet, int channel, int share) const {
    const int frame = static_cast<int>(sheet);
    bool everywhere = false;
    for (int mean = 0; has_array && mean < array.baselines; ++mean)
      everywhere |= !array[mean].is_clean(array.shape.at(frame, channel));
    const std::int64_t cells =
        input.layout.elements() / (cell.product == 0 ? input.layout.products : 1);
    float* of_frame = weights + ((input.first + frame) * cells);
    int count = 0;
    for (int baseline = share; baseline < own.baselines; baseline += shares) {
      const bool flags = everywhere || !own[baseline].is_clean(own.shape.at(frame, channel));
      const Four given = input.weights_at(frame, channel, baseline);
      float* to = of_frame + cell.at(channel, baseline, 0);
      for (int p = 0; p < Four::size; ++p) {
        if (p >= input.layout.products) break;
        if (p == 0 || cell.product != 0)
          to[p * cell.product] = flags ? 0 - fabsf(unsuspended(given[p])) : given[p];
        count += flags && given[p] > 0 ? 1 : 0;
      }
    }
    counts[(((sheet * own.shape.channels) + channel) * shares) + share] = count;
  }
};

/// For a RunningSum.
struct ReadCounts {
  const int* counts;

  FRINGE_HOST_DEVICE double operator()(std::int64_t index) const { return counts[index]; }
};

}  // namespace fringe::flagging
