// The array's mean, in which `flag_visibilities` finds what is too faint on any one baseline. The
// searched baselines come in, and two more go out: the means of their amplitudes and of their
// scatter. A call adds up some baselines at one frame and channel, and another adds up those sums.
#pragma once

#include "blocks/flagging/plane.h"

namespace fringe::flagging {

/// Some of the cross baselines, at one frame and channel.
struct BaselineSum {
  Mean amplitude;
  Mean scatter;
  Four bright;     ///< How many could have had a scatter.
  Four squares;    ///< Of the amplitudes.
  Four variances;  ///< Of their noise.
  float flagged;   ///< How many have been flagged by themselves.
  float lacking;   ///< The same, and those that are missing here but not in other frames.
};

/// Each lane of a bundle has a sum for each group of bundles.
struct SumShape {
  int groups;
  int bundles;  ///< In a group.
  int lanes;
  int places;  ///< The most frames, times the channels.

  [[nodiscard]] FRINGE_HOST_DEVICE std::int64_t at(int group, int place, int lane) const {
    return (((std::int64_t{group} * places) + place) * lanes) + lane;
  }
};

/// Over {groups, (lead + frames) × channels, lanes}.
struct SumBaselines {
  Planes of;
  const std::uint8_t* is_cross;
  SumShape shape;
  BaselineSum* sums;

  FRINGE_HOST_DEVICE void operator()(std::int64_t sheet, int row, int lane) const {
    const int group = static_cast<int>(sheet);
    const int channel = row % of.shape.channels;
    const int place = of.shape.at((row / of.shape.channels) - of.shape.lead(), channel);
    BaselineSum sum{};
    for (int bundle = group * shape.bundles;
         bundle < (group + 1) * shape.bundles && (bundle * shape.lanes) + lane < of.baselines;
         ++bundle) {
      if (is_cross[(bundle * shape.lanes) + lane] == 0) continue;
      const Plane plane = of.in_bundle(bundle, lane);
      const Four amplitude = plane(plane.amplitudes, place) * plane(plane.factors, 0);
      const bool clean = plane.is_clean(place);
      sum.amplitude.add(clean ? amplitude : all(no_value));
      // In the first few frames, noise makes some baselines seem bright.
      if (clean && plane.seen >= Eight::size && plane.is_bright()) {
        sum.scatter.add(value_of<Quantity::scatter>(plane, place, channel) *
                        plane(plane.factors, 1));
        sum.bright = sum.bright + known(amplitude * plane(plane.factors, 1));
      }
      const Four noise = plane(plane.noises, channel) * plane(plane.factors, 0);
      if (clean) {
        sum.squares = sum.squares + or_else(amplitude * amplitude, all(0));
        sum.variances = sum.variances + if_known(amplitude, noise * noise, all(0));
      }
      sum.flagged += !clean && any_known(amplitude) ? 1 : 0;
      sum.lacking +=
          !(clean && any_known(amplitude)) && any_known(plane(plane.levels, channel)) ? 1 : 0;
    }
    sums[shape.at(group, row, lane)] = sum;
  }
};

/// Over {lead + frames, channels, 1}. Where most baselines are flagged, all are.
struct AverageBaselines {
  const BaselineSum* sums;
  SumShape shape;
  Planes to;

  FRINGE_HOST_DEVICE void operator()(std::int64_t sheet, int channel, int /*column*/) const {
    BaselineSum whole{};
    for (int group = 0; group < shape.groups; ++group) {
      for (int lane = 0; lane < shape.lanes; ++lane) {
        const int row = (static_cast<int>(sheet) * to.shape.channels) + channel;
        const BaselineSum& sum = sums[shape.at(group, row, lane)];
        whole.amplitude.add(sum.amplitude);
        whole.scatter.add(sum.scatter);
        whole.bright = whole.bright + sum.bright;
        whole.squares = whole.squares + sum.squares;
        whole.variances = whole.variances + sum.variances;
        whole.flagged += sum.flagged;
        whole.lacking += sum.lacking;
      }
    }
    const int frame = static_cast<int>(sheet) - to.shape.lead();
    const int place = to.shape.at(frame, channel);
    const bool mostly = whole.flagged > greatest(whole.amplitude.count);
    // The mean of fewer baselines would be noisier than its neighbours.
    const Four scatter =
        if_below(whole.scatter.count, 0.8F * whole.bright, all(no_value), whole.scatter.value());
    // The scatter depends a little on which neighbours are flagged. On a pedestal, finest_share
    // allows for that.
    const Four means[] = {amplitude_of(whole), scatter + all(6)};
    for (int n = 0; n < 2; ++n) {
      const Plane plane = to[n];
      plane(plane.amplitudes, place) = mostly ? all(no_value) : means[n];
      if (frame >= 0) plane(plane.marks, place) = mostly ? Mark::last_bright : Mark::clean;
    }
  }

 private:
  // Where the baselines see different skies, their mean jumps if some are left out.
  FRINGE_HOST_DEVICE static Four amplitude_of(const BaselineSum& whole) {
    const Four mean = whole.amplitude.value();
    const Four count = whole.amplitude.count;
    const Four spread = whole.squares - (whole.amplitude.sum * mean) - (2 * whole.variances);
    const Four jump = roots(higher(all(0), whole.lacking * spread / count)) / count;
    const bool few = greatest(count) < 32;
    // Something is there, and the rest of the baselines must still be able to show it.
    if (!few && whole.flagged > 0.1F * greatest(count)) return mean - (3 * jump);
    const Four harmless = higher(0.22F * roots(whole.variances) / count, 0.001F * mean);
    const Four steady = if_below(harmless, jump, all(no_value), mean);
    // A few bright ones do not show how much they differ.
    if (!few || 8 * whole.lacking <= greatest(count)) return steady;
    return if_below(whole.variances, 0.1F * whole.squares, all(no_value), steady);
  }
};

}  // namespace fringe::flagging
