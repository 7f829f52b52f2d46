// The first part of the search of `flag_visibilities`. A baseline's amplitudes come in, and go out
// without the steps of its gain: all that lies before a step is scaled to the gain after it. A call
// takes one frame, the whole series of frames, or one channel.
//
// A gain scales the noise as much as the amplitude, and stays. Interference mostly changes their
// ratio, or soon ends.
#pragma once

#include "blocks/flagging/noise.h"

namespace fringe::flagging {

/// Over {lead + frames, 1}, after FindLevels. The band is taken in eight parts, so that strong
/// interference in a few of them does not count.
struct SummariseFrames {
  FRINGE_HOST_DEVICE void operator()(const Plane& plane, int time, int /*column*/) const {
    const int frame = time - plane.lead();
    const int step = (plane.channels + most_channels - 1) / most_channels;
    Four amplitudes[Eight::size];
    Four noises[Eight::size];
    for (int part = 0; part < Eight::size; ++part) {
      Mean amplitude;
      Mean noise;
      Mean level;
      const int end = (part + 1) * plane.channels / Eight::size;
      for (int channel = part * plane.channels / Eight::size; channel < end; channel += step) {
        const Four own = plane(plane.amplitudes, plane.at(frame, channel));
        amplitude.add(own);
        noise.add(deviation<Quantity::amplitude>(plane, frame, channel));
        level.add(if_known(own, plane(plane.levels, channel), own));
      }
      amplitudes[part] = amplitude.value() / level.value();
      noises[part] = noise.value() / level.value();
    }
    const Four amplitude = Eight::sorted([&](int n) { return amplitudes[n]; }).mean_of_middle();
    const Four noise = Eight::sorted([&](int n) { return noises[n]; }).mean_of_middle();
    plane.temporary(plane.summaries, time) = {logarithms(amplitude), logarithms(noise / amplitude),
                                              all(0)};
  }

  static constexpr int most_channels = 256;
};

/// Over {1, 1}: sets the summaries' shifts.
struct FindGainSteps {
  FRINGE_HOST_DEVICE void operator()(const Plane& plane, int /*time*/, int /*column*/) const {
    // A step within an integration shows as two, of which the smaller is seen only later.
    if (level_steps(plane)) level_steps(plane);
  }

 private:
  /// At the ends of the series, fewer frames than this are taken for a burst.
  static constexpr int shortest = 4;
  /// More than a factor of 5 is taken for a surge of interference.
  static constexpr float greatest_step = 1.6F;

  FRINGE_HOST_DEVICE static int times(const Plane& plane) { return plane.lead() + plane.frames; }

  FRINGE_HOST_DEVICE static bool level_steps(const Plane& plane) {
    bool found = false;
    for (int time = shortest; time <= times(plane) - shortest; ++time) {
      const Four step = step_before(plane, time);
      if (total(magnitudes(step)) == 0) continue;
      found = true;
      for (int earlier = 0; earlier < time; ++earlier) {
        FrameSummary& summary = plane.temporary(plane.summaries, earlier);
        summary.amplitude = summary.amplitude + step;
        summary.shift = summary.shift + step;
      }
    }
    return found;
  }

  // Of eight frames, in one direction.
  FRINGE_HOST_DEVICE static Four median(const Plane& plane, Four FrameSummary::* what, int first,
                                        int way) {
    return Eight::sorted([&](int n) {
             const int at = first + (way * n);
             return at < 0 || at >= times(plane) ? all(no_value)
                                                 : plane.temporary(plane.summaries, at).*what;
           })
        .median();
  }

  // The logarithm of the gain's change, or zeros.
  FRINGE_HOST_DEVICE static Four step_before(const Plane& plane, int time) {
    const auto amplitude = [&](int at) { return plane.temporary(plane.summaries, at).amplitude; };
    const Four before = median(plane, &FrameSummary::amplitude, time - 1, -1);
    const Four change = median(plane, &FrameSummary::amplitude, time, 1) - before;
    const Four noise = median(plane, &FrameSummary::relative_noise, time - 1, -1);
    const float averaging =
        1.15F /
        sqrtf(static_cast<float>(std::min(plane.channels, +SummariseFrames::most_channels)));
    const Four sigma = higher(averaging * exponentials(noise), all(plane.finest_share));
    const Four weights = change / (sigma * sigma);
    const float significance = sum_of_known(weights * change);
    const float size = greatest(or_else(magnitudes(change), all(0)));
    if (significance < 14 || size > greatest_step) return all(0);

    // How far a frame has come from the old level to the new, or NaN.
    const auto progress = [&](int at) {
      const Four weighed = weights * (amplitude(at) - before);
      return any_known(weighed) ? sum_of_known(weighed) / significance : no_value;
    };
    // The step may lie among missing frames.
    int last = time - 1;
    while (last > 0 && std::isnan(progress(last))) --last;
    // Three frames on either side tell it from a drift, even where that has a burst on it.
    float latest_old = progress(last);
    float earliest_new = progress(time);
    if (std::isnan(earliest_new)) return all(0);
    for (int n = 1; n < 3; ++n) {
      latest_old = fmaxf(latest_old, progress(std::max(last - n, 0)));
      earliest_new = fminf(earliest_new, progress(time + n));
    }
    const float of_drift = static_cast<float>(time - last) / static_cast<float>(time - last + 7);
    const bool abrupt =
        earliest_new - latest_old > fminf(0.15F + of_drift + (1.5F / sqrtf(significance)), 0.7F);
    if (!abrupt || !noise_follows(median(plane, &FrameSummary::relative_noise, time, 1) - noise,
                                  change, averaging))
      return all(0);

    // Neither a drift nor a short burst counts as a return to the other level.
    const auto returns = [&](int first, int end, int way) {
      int run = 0;
      float level = way > 0 ? 1 : 0;
      for (int at = first; at != end && run < 3; at += way) {
        const float offset = progress(at) - level;
        run = static_cast<float>(way) * offset < -0.65F ? run + 1 : 0;
        if (fabsf(offset) < 0.65F) level += 0.15F * offset;
      }
      return run > 0;
    };
    const int horizon = std::min(std::max(static_cast<int>(55 * size), 16), 48);
    if (returns(time, std::min(time + horizon, times(plane)), 1) ||
        returns(time - 1, std::max(time - 1 - horizon, -1), -1))
      return all(0);

    // The medians are more precise than two frames, but have eight frames of drift to their one.
    const Four jump = amplitude(time) - amplitude(last);
    const Four error = (3 * averaging) * exponentials(noise);
    const Four near = lower(higher(change, jump - error), jump + error);
    const Four step = near + ((1 / 7.0F) * (near - change));
    // Unless one of the two holds a burst.
    return or_else(if_below(magnitudes(step - (1.25F * change)), magnitudes(change), step, change),
                   all(0));
  }

  // Whether the relative noise has stayed as it was. A steady signal would lower it where it raises
  // the amplitude, so less is allowed in that direction.
  FRINGE_HOST_DEVICE static bool noise_follows(Four noise_change, Four change, float averaging) {
    const Four variance = all(0.4F * averaging * averaging) + (0.002F * change * change);
    return sum_of_known(noise_change * noise_change / variance) < 18 &&
           sum_of_known(noise_change * change / variance) >
               -3.2F * sqrtf(sum_of_known(change * change / variance));
  }
};

/// Over {1, channels}: applies the shifts, also to what is remembered of earlier frames.
struct UndoGainSteps {
  FRINGE_HOST_DEVICE void operator()(const Plane& plane, int /*time*/, int channel) const {
    const Four oldest = plane.temporary(plane.summaries, 0).shift;
    if (total(magnitudes(oldest)) == 0) return;
    const auto scale = [&](Array<Four> array, int index, Four factor) {
      plane(array, index) = factor * plane(array, index);
    };
    for (int frame = -plane.past; frame < plane.frames; ++frame) {
      const Four factor =
          exponentials(plane.temporary(plane.summaries, std::max(frame + plane.lead(), 0)).shift);
      scale(plane.amplitudes, plane.at(frame, channel), factor);
      scale(plane.residuals, plane.at(frame, channel), factor);
    }
    const Four factor = exponentials(oldest);
    scale(plane.calm, channel, factor);
    for (int quantity = 0; quantity < 2; ++quantity) {
      scale(plane.past_noises, (quantity * plane.channels) + channel, factor);
      scale(plane.memories, (quantity * plane.channels) + channel, factor);
    }
  }
};

}  // namespace fringe::flagging
