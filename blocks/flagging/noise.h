// What is usual for a baseline, for `flag_visibilities`. Amplitudes come in, and their level and
// noise go out. The noise is taken to be a product of the bandpass and of a gain that changes with
// time. A call takes one channel, or a strip of neighbouring channels or frames.
#pragma once

#include "blocks/flagging/plane.h"

namespace fringe::flagging {

/// Over {1, channels}.
struct FindLevels {
  FRINGE_HOST_DEVICE void operator()(const Plane& plane, int /*time*/, int channel) const {
    const auto taken = [&](int n) {
      return plane(plane.amplitudes, plane.at(plane.spread_frame(n, Eight::size), channel));
    };
    plane(plane.levels, channel) = Eight::sorted(taken).median();
  }
};

/// Over {1, channels}: a measure of the noise that no shape of the bandpass can mislead.
struct FindFlicker {
  FRINGE_HOST_DEVICE void operator()(const Plane& plane, int /*time*/, int channel) const {
    Mean mean;
    const int step = (plane.frames + long_ago - 1) / long_ago;
    for (int frame = plane.past > 0 ? 0 : 1; frame < plane.frames; frame += step) {
      mean.add(magnitudes(plane(plane.amplitudes, plane.at(frame, channel)) -
                          plane(plane.amplitudes, plane.at(frame - 1, channel))));
    }
    Four& flicker = plane(plane.flickers, channel);
    const Four before = plane.past > 0 ? flicker : all(no_value);
    const float share = fminf(1, static_cast<float>(plane.frames) / static_cast<float>(plane.seen));
    flicker = or_else(before + (share * (mean.value() - before)), or_else(mean.value(), before));
  }
};

/// The size of what is left of a sample without the sky, scaled so that its mean is the noise. At
/// first, second differences take out the sky. Later there are the residuals, which are more
/// precise.
template <Quantity From>
FRINGE_HOST_DEVICE Four deviation(const Plane& plane, int frame, int channel) {
  if constexpr (From == Quantity::scatter) {
    const int place = plane.at(frame, channel);
    return plane.is_clean(place) ? 1.27F * value_of<From>(plane, place, channel) : all(no_value);
  }
  const auto bend = [&](int before, int own, int after) {
    const Four sides = plane(plane.amplitudes, before) + plane(plane.amplitudes, after);
    return 1.04F * magnitudes(plane(plane.amplitudes, own) - (0.5F * sides));
  };
  // Along the channels, unless they are too few.
  if (plane.channels >= Eight::size) {
    const int place = plane.at(frame, std::min(std::max(channel, 1), plane.channels - 2));
    return bend(place - 1, place, place + 1);
  }
  if (plane.past + plane.frames < Eight::size) return all(no_value);
  frame = std::min(std::max(frame, 1 - plane.past), plane.frames - 2);
  return bend(plane.at(frame - 1, channel), plane.at(frame, channel), plane.at(frame + 1, channel));
}

/// The mean of `size(row, column)` over a rectangle, without the sizes that are far above a median.
template <class Size>
FRINGE_HOST_DEVICE Mean clipped_mean(int rows, int columns, const Size& size) {
  const int groups = 4;
  Mean medians;
  Four drawn{};
  for (int group = 0; group < groups; ++group) {
    const Eight some = Eight::sorted([&](int n) {
      const int row = ((2 * groups * n) + (2 * group) + 1) * rows / (16 * groups);
      // Even steps could all fall between coarse channels.
      const int column = ((((3 * n) + group) % 8 * 2) + 1) * columns / 16;
      return size(row, (column + (columns > 32 ? n : 0)) % columns);
    });
    medians.add(some.median());
    drawn = drawn + some.count;
  }
  // The median of a few may be much too low.
  const Four far_out = (all(3) + (all(48) / drawn)) * medians.value();
  Mean mean;
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) {
      const Four one = size(row, column);
      mean.add(if_below(far_out, one, all(no_value), one));
    }
  }
  return mean;
}

/// How many channels or frames make a strip, if each has `length` samples.
FRINGE_HOST_DEVICE inline int strip_width(int length) {
  return std::min(std::max(384 / length, 3), 24);
}

/// Over {1, strips of channels}.
template <Quantity From>
struct FindNoise {
  FRINGE_HOST_DEVICE void operator()(const Plane& plane, int /*time*/, int strip) const {
    const int frames = std::min(plane.past + plane.frames, std::max(plane.frames, +Eight::size));
    const int width = std::min(strip_width(plane.seen), plane.channels);
    const int first = std::min(strip * width, plane.channels - width);
    const Mean mean = clipped_mean(frames, width, [&](int row, int column) {
      return deviation<From>(plane, plane.frames - 1 - row, first + column);
    });
    const Four noise = mean.value();
    const float share = fminf(1, static_cast<float>(plane.frames) / static_cast<float>(plane.seen));
    // An estimate from few samples may be much too low.
    const float fresh = fminf(1, static_cast<float>(frames) / static_cast<float>(plane.seen));
    const Four caution = all(0.985F) + (all(6 * fresh) / mean.count);
    // Like the clipped mean, a mean of fourth roots gives little heed to the highest channels.
    Mean root;
    for (int channel = first; channel < first + width; ++channel)
      root.add(roots(roots(plane(plane.levels, channel))));
    const Four level = (root.value() * root.value()) * (root.value() * root.value());
    for (int channel = strip * width; channel < first + width; ++channel) {
      Four& past = plane(plane.past_noises, (static_cast<int>(From) * plane.channels) + channel);
      // A great change is not one of chance, and is followed at once. A rise is the more urgent.
      const Four mixed = plane.past > 0 ? past + (share * (noise - past)) : noise;
      past = if_below(higher(noise, 0.6F * past), 2 * lower(noise, past), or_else(mixed, noise),
                      noise);
      const Four own = higher(slope_at(plane, channel, level, past) * caution * past,
                              plane.finest_share * plane(plane.levels, channel));
      plane(plane.noises, channel) =
          From == Quantity::scatter ? or_else(own, plane(plane.noises, channel)) : own;
    }
  }

 private:
  // Where the bandpass is steep, some channels are noisier than their strip. This is by how much,
  // as far as that is significant. A line does not count.
  FRINGE_HOST_DEVICE static float slope_at(const Plane& plane, int channel, Four level,
                                           Four noise) {
    const auto share = [&](int c) {
      return average(plane(plane.levels, std::min(std::max(c, 0), plane.channels - 1)) / level);
    };
    const float before = share(channel - 1);
    const float after = share(channel + 1);
    const float middle = fmaxf(fminf(before, after), fminf(fmaxf(before, after), share(channel)));
    const auto frames = static_cast<float>(std::min(plane.past + plane.frames, +Eight::size));
    return fmaxf(1, middle - (0.5F * fminf(average(noise / level), 0.6F) / sqrtf(frames)));
  }
};

/// Over {strips of the window's frames, 1}, after FindNoise: the factor by which these frames are
/// noisier than the rest, as far as that is significant.
template <Quantity From>
struct FindGains {
  FRINGE_HOST_DEVICE void operator()(const Plane& plane, int strip, int /*column*/) const {
    const int height = std::min(strip_width(plane.channels), plane.frames);
    const int first = std::min(strip * height, plane.frames - height);
    const int step = (plane.channels + 255) / 256;
    const Mean mean = clipped_mean(height, plane.channels / step, [&](int row, int column) {
      const int channel = (column * step) + (column % step);
      return deviation<From>(plane, first + row, channel) /
             plane(plane.past_noises, (static_cast<int>(From) * plane.channels) + channel);
    });
    const Four error = all(1.5F) / roots(mean.count);
    const Four gain = higher(lower(all(1), mean.value() + error), mean.value() - (0.5F * error));
    for (int frame = strip * height; frame < first + height; ++frame)
      plane(plane.gains, frame) = gain;
  }
};

/// Over {1, 1}: the factors that bring each quantity to about 1. That of the scatter is NaN in a
/// product with no bright source, whose amplitudes tell all that there is to know.
struct FindFactors {
  /// For the residuals, it is NaN also where they are too small to be judged, or hold more than
  /// noise.
  Quantity from;

  FRINGE_HOST_DEVICE void operator()(const Plane& plane, int /*time*/, int /*column*/) const {
    const auto over_band = [&](Array<Four> array, int first = 0) {
      return Eight::sorted([&](int n) {
               return plane(array, first + (((2 * n) + 1) * plane.channels / (2 * Eight::size)));
             })
          .median();
    };
    const Four level = over_band(plane.levels);
    const Four noise = over_band(plane.noises);
    plane(plane.factors, 0) = all(1) / level;
    // Noise alone has a level of 1.9 times its scatter.
    const Four factor = if_below(2.3F * noise, level, all(1) / noise, all(no_value));
    plane(plane.factors, 1) = factor;
    if (from == Quantity::amplitude) {
      // By a fit to Rice's distribution.
      const Four ratio = or_else(all(2) / (factor * level), all(1));
      plane(plane.noise_share, 0) = ratio * ratio * (all(0.27F) + (0.73F * ratio * ratio));
      return;
    }
    const Four of_noise =
        if_below(1.08F * over_band(plane.past_noises), over_band(plane.past_noises, plane.channels),
                 all(no_value), factor);
    plane(plane.factors, 1) =
        if_below(1.5F * plane.finest_share * level, noise, of_noise, all(no_value));
  }
};

}  // namespace fringe::flagging
