// What `flag_visibilities` keeps of its input, and the work that fills and summarises it, for
// for_each(). Visibilities and their weights come in, and their amplitudes are stored for the
// present window of frames and a few frames before it. A call takes the products of one baseline
// together, and neighbouring calls take neighbouring baselines.
#pragma once

#include "blocks/flagging/four.h"
#include "blocks/kit/gpu/complex.h"
#include "blocks/kit/gpu/for_each.h"
#include "blocks/kit/visibilities.h"
#include "fringe/finding.h"
#include "fringe/step.h"

namespace fringe::flagging {

/// Why a sample is flagged. A faint thing still counts in the next window's averages, so that they
/// find it again; a bright one would make them flag its clean neighbours.
enum class Mark : std::uint8_t { clean, faint, bright };

/// The channels that share an estimate of the noise.
inline constexpr int noise_channels = 16;

/// Amplitudes [row][channel][baseline], NaN where there is none. The rows are used in a circle.
/// Frame 0 is the window's first, and earlier frames have negative numbers.
struct Amplitudes {
  Four* values;
  Mark* marks;
  Four* levels;  ///< [channel][baseline]: the median over time.
  Four* noises;  ///< [channel / noise_channels][baseline]: the scatter of one amplitude.
  int rows;
  int channels;
  int baselines;
  int first_row = 0;
  int frames = 0;
  int past = 0;  ///< The frames before the window that are still there.

  [[nodiscard]] FRINGE_HOST_DEVICE std::int64_t column(int channel, int baseline) const {
    return (std::int64_t{channel} * baselines) + baseline;
  }
  [[nodiscard]] FRINGE_HOST_DEVICE std::int64_t at(int frame, int channel, int baseline) const {
    const int row = first_row + frame;
    return (column(channels, 0) * (row < 0 ? row + rows : (row < rows ? row : row - rows))) +
           column(channel, baseline);
  }
  [[nodiscard]] FRINGE_HOST_DEVICE bool counts(int frame, std::int64_t place) const {
    return marks[place] == Mark::clean || (frame < 0 && marks[place] == Mark::faint);
  }
  /// The `n`th of `count` frames that are spread over all that are there.
  [[nodiscard]] FRINGE_HOST_DEVICE int spread_frame(int n, int count) const {
    return (((2 * n) + 1) * (past + frames) / (2 * count)) - past;
  }
};

/// One window of the input.
struct Window {
  const Cf* samples;  ///< Of the step, like the weights.
  Weights weights;
  VisibilityLayout layout;
  std::int64_t first;

  [[nodiscard]] FRINGE_HOST_DEVICE float weight(int frame, int channel, int baseline,
                                                int product) const {
    if (weights.complete()) return 1;
    const std::int64_t run = divide(first + frame + weights.phase, weights.run).quotient;
    return weights.data[(run * weights.cells) + layout.cell.at(channel, baseline, product)];
  }
};

/// Over {1, channels, baselines}. An integration that lacks samples is noisier, which would look
/// like a burst. So its amplitude is lowered until its noise is that of the fullest one so far.
struct LoadAmplitudes {
  Window input;
  Amplitudes to;
  Four* fullest;          ///< [channel][baseline]: the greatest weight.
  std::uint8_t* lowered;  ///< [channel][baseline]: whether that was done to any frame.

  FRINGE_HOST_DEVICE void operator()(std::int64_t /*sheet*/, int channel, int baseline) const {
    const int products = static_cast<int>(input.layout.products);
    const auto weights_of = [&](int frame) {
      return each(
          [&](int p) { return p < products ? input.weight(frame, channel, baseline, p) : 0; });
    };
    const std::int64_t column = to.column(channel, baseline);
    Four most = to.past > 0 ? fullest[column] : Four{};
    for (int frame = 0; frame < to.frames; ++frame) most = higher(most, weights_of(frame));
    fullest[column] = most;
    bool any_lowered = false;
    for (int frame = 0; frame < to.frames; ++frame) {
      const Four weights = weights_of(frame);
      const Cf* samples = input.samples + ((input.first + frame) * input.layout.elements()) +
                          input.layout.sample.at(channel, baseline, 0);
      const std::int64_t place = to.at(frame, channel, baseline);
      to.marks[place] = Mark::clean;
      to.values[place] = each([&](int p) {
        if (!(weights[p] > 0)) return no_value;
        const float share = weights[p] == most[p] ? 1 : weights[p] / most[p];
        any_lowered |= share < 0.99F;
        const float size = magnitude(samples[p * input.layout.sample.product]);
        return size > 0 ? size * sqrtf(share) : no_value;
      });
    }
    lowered[column] = any_lowered ? 1 : 0;
  }

 private:
  // The square of a large or tiny visibility does not fit a float.
  FRINGE_HOST_DEVICE static float magnitude(Cf x) {
    const float power = power_of<float>(x);
    if (power > 1e-30F && power < 1e30F) return sqrtf(power);
    return static_cast<float>(sqrt(power_of<double>(x)));
  }
};

/// Over {1, channels, baselines}.
struct FindLevels {
  Amplitudes of;

  FRINGE_HOST_DEVICE void operator()(std::int64_t /*sheet*/, int channel, int baseline) const {
    const auto taken = [&](int n) {
      return of.values[of.at(of.spread_frame(n, Eight::size), channel, baseline)];
    };
    of.levels[of.column(channel, baseline)] = Eight::sorted(taken).median();
  }
};

/// Over {1, groups of noise_channels, baselines}. The noise comes of second differences, which a
/// smooth sky hardly touches: first their median, and then the mean of those that are not far out.
struct FindNoise {
  Amplitudes of;

  FRINGE_HOST_DEVICE void operator()(std::int64_t /*sheet*/, int group, int baseline) const {
    const int width = std::min(+noise_channels, of.channels);
    const int first = std::min(group * noise_channels, of.channels - width);
    const Four far_out = 4.5F * Eight::sorted([&](int n) {
                                  const int frame = of.spread_frame(n, Eight::size);
                                  return Eight::sorted([&](int k) {
                                           const int channel = ((2 * k) + (n % 2)) % width;
                                           return bend(frame, first + channel, baseline);
                                         })
                                      .median();
                                }).median();
    const int frames = std::min(of.past + of.frames, 256 / width);
    Mean mean;
    for (int n = 0; n < frames; ++n) {
      for (int channel = first; channel < first + width; ++channel) {
        const Four size = bend(of.spread_frame(n, frames), channel, baseline);
        mean.add(each([&](int p) { return size[p] <= far_out[p] ? size[p] : no_value; }));
      }
    }
    of.noises[of.column(group, baseline)] = 1.05F * mean.value();
  }

 private:
  // Along the channels, unless they are too few.
  [[nodiscard]] FRINGE_HOST_DEVICE Four bend(int frame, int channel, int baseline) const {
    const int across = of.channels >= Eight::size ? 1 : 0;
    if (across == 1) {
      channel = std::min(std::max(channel, 1), of.channels - 2);
    } else if (of.past + of.frames < Eight::size) {
      return all(no_value);
    } else {
      frame = std::min(std::max(frame, 1 - of.past), of.frames - 2);
    }
    const auto at = [&](int side) {
      return of.values[of.at(frame + (side * (1 - across)), channel + (side * across), baseline)];
    };
    return magnitudes(at(0) - (0.5F * (at(-1) + at(1))));
  }
};

/// Over {1, 1, baselines}: the factor that brings a baseline's amplitudes to about 1, so that all
/// count alike in the array's mean. It is NaN for an autocorrelation, which is left out.
struct FindFactors {
  Amplitudes of;
  const std::uint8_t* is_cross;
  Four* factors;

  FRINGE_HOST_DEVICE void operator()(std::int64_t /*sheet*/, int /*row*/, int baseline) const {
    const Four level = Eight::sorted([&](int n) {
                         const int channel = ((2 * n) + 1) * of.channels / (2 * Eight::size);
                         return of.levels[of.column(channel, baseline)];
                       }).median();
    factors[baseline] = is_cross[baseline] != 0 ? all(1) / level : all(no_value);
  }
};

/// Some of the cross baselines, at one frame and channel.
struct BaselineSum {
  Mean clean;
  float flagged;  ///< How many have been flagged by themselves.
};

/// Over {past + frames, channels, shares}.
struct SumBaselines {
  Amplitudes of;
  const Four* factors;
  int shares;
  BaselineSum* sums;

  FRINGE_HOST_DEVICE void operator()(std::int64_t sheet, int channel, int share) const {
    const int frame = static_cast<int>(sheet) - of.past;
    const std::int64_t first = of.at(frame, channel, 0);
    BaselineSum sum{};
    for (int baseline = share; baseline < of.baselines; baseline += shares) {
      const Four value = of.values[first + baseline] * factors[baseline];
      if (of.marks[first + baseline] == Mark::clean) {
        sum.clean.add(value);
      } else if (any_known(value)) {
        sum.flagged += 1;
      }
    }
    sums[(((sheet * of.channels) + channel) * shares) + share] = sum;
  }
};

/// Over {past + frames, channels, 1}: makes the array's mean, which is searched as if it were one
/// more baseline. Where most baselines are flagged, all are.
struct AverageBaselines {
  const BaselineSum* sums;
  int shares;
  Amplitudes to;

  FRINGE_HOST_DEVICE void operator()(std::int64_t sheet, int channel, int /*column*/) const {
    BaselineSum total{};
    for (int share = 0; share < shares; ++share) {
      const BaselineSum& sum = sums[(((sheet * to.channels) + channel) * shares) + share];
      total = {{total.clean.sum + sum.clean.sum, total.clean.count + sum.clean.count},
               total.flagged + sum.flagged};
    }
    const int frame = static_cast<int>(sheet) - to.past;
    const std::int64_t place = to.at(frame, channel, 0);
    const bool mostly = total.flagged > greatest(total.clean.count);
    to.values[place] = mostly ? all(no_value) : total.clean.value();
    if (frame >= 0) to.marks[place] = mostly ? Mark::bright : Mark::clean;
  }
};

/// An index for each frame, channel and baseline of the window. The result is the number of
/// visibilities that are newly flagged.
struct WriteFlags {
  Window input;
  Amplitudes own;
  Amplitudes array;
  bool has_array;
  float* weights;  ///< Of the step, one for each visibility.

  FRINGE_HOST_DEVICE double operator()(std::int64_t index) const {
    const Division column = divide(index, own.baselines);
    const Division row = divide(column.quotient, own.channels);
    const int frame = static_cast<int>(row.quotient);
    const int channel = static_cast<int>(row.rest);
    const int baseline = static_cast<int>(column.rest);
    const bool flags = own.marks[own.at(frame, channel, baseline)] != Mark::clean ||
                       (has_array && array.marks[array.at(frame, channel, 0)] != Mark::clean);
    float* to = weights + ((input.first + frame) * input.layout.elements());
    int count = 0;
    for (int p = 0; p < input.layout.products; ++p) {
      const float weight = input.weight(frame, channel, baseline, p);
      to[input.layout.sample.at(channel, baseline, p)] =
          flags ? 0 - fabsf(unsuspended(weight)) : weight;
      count += flags && weight > 0 ? 1 : 0;
    }
    return count;
  }
};

}  // namespace fringe::flagging
