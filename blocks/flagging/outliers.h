// The search in the boxes of `flag_visibilities`. Their means come in, and marks go out. Each box
// is compared with the boxes to either side of it: first with its nearest neighbours, and then with
// some that are further apart, which show up what is wider. A call takes one box.
#pragma once

#include "blocks/flagging/comparison.h"
#include "blocks/flagging/trimming.h"

namespace fringe::flagging {

/// Over {times of the window, channels} of the boxes: marks those that stand out.
struct JudgeBoxes {
  Boxes boxes;
  float threshold;
  bool dips;  ///< Whether a box that is below its neighbours counts too.
  Mark pass;

  FRINGE_HOST_DEVICE void operator()(const Plane& plane, int index, int channel) const {
    const int time = index + boxes.lead;
    const Line line = Line::through(plane, boxes, time, channel);
    const int place = boxes.is_broad() ? time : channel;
    const Four own = line[place];
    const float products = total(known(own));
    if (products == 0) return;
    const bool is_scatter = boxes.quantity == Quantity::scatter;
    const Extent box = boxes.extent(plane, time, channel);
    const Four noise = boxes.noise(plane, box);
    const Fill fill = plane.temporary(plane.fills, boxes.at(time, channel));
    // The mean of a few samples has a longer tail than a Gaussian.
    const float root = 1 / sqrtf(fill.count);
    const float averaging = root * (1 + ((is_scatter ? 0.9F : 0.55F) * root));
    const Roughness roughness = plane.temporary(plane.roughness, boxes.group_of(time, channel));
    // On a wavy background, a box's mean depends on which of its samples are left out.
    const float lacking = fmaxf(static_cast<float>(box.samples()) - fill.count, 0);
    const Four jagged =
        roughness.jagged + (0.3F * lacking * higher(all(0), roughness.wavy - all(4)));
    // Only the noise is taken leniently, and not what else makes the boxes differ.
    const Four usual = roots(all(strictness(plane, time, channel, fill)) + jagged +
                             higher(all(0), roughness.wavy - roughness.jagged));
    // About as rare in the sum of squares of several products as in one alone.
    const float limit = threshold * (threshold + (0.4F * (products - 1)));
    // A few channels do not show the shape of the bandpass.
    const bool too_few = !boxes.is_broad() && plane.channels < Eight::size;

    if (dips && !is_scatter && !boxes.is_broad() && !too_few) {
      const Four height = spike(line, place, noise);
      const Four sigmas = height / higher(1.2F * averaging * noise * roots(all(1) + jagged),
                                          plane.finest_share * own);
      if (sum_of_known(sigmas * sigmas) > limit &&
          !is_notch(plane, channel, height / (own - height)))
        return FoundBox(plane, boxes, box, 1, height, (averaging / root) * noise, pass).mark();
    }

    // Noise does not rise and fall within a few frames, as a bright source may.
    const bool steady = boxes.is_broad() && (is_scatter || !plane.is_bright());
    for (int apart = 1;; apart = std::min(3 * apart, line.widest())) {
      const Comparison comparison{.line = line,
                                  .place = place,
                                  .apart = apart,
                                  .own = own,
                                  .noise = averaging * noise,
                                  .most_noise = averaging * boxes.relative_noise(),
                                  .factor = (apart == 1 ? 1 : (steady ? 1.1F : 1.3F)) * usual,
                                  .limit = limit,
                                  .bright = dips && apart == 1 ? 3 * noise : all(no_limit),
                                  .needs_edges = !steady || apart > 3,
                                  .finest_share = too_few ? 0.3F : plane.finest_share};
      const Four glance = comparison.glance();
      if (!comparison.looks_usual(glance)) {
        const auto [height, hidden_edges] = comparison.find(glance);
        const Four relative = height / (own - height);
        // Noise-like interference looks like a gain too, but is high and has edges.
        const bool may_be_gain = !boxes.is_broad() && apart > 1 &&
                                 (hidden_edges || greatest(or_else(relative, all(0))) < 1);
        if (total(magnitudes(height)) > 0 && !is_notch(plane, channel, relative) &&
            !(may_be_gain &&
              is_gain(plane, channel, apart, relative, comparison.noise_on(own) / own))) {
          const Four sigma = comparison.noise_on(is_scatter ? own : own - height) /
                             (root * lower(comparison.factor, all(1)));
          return FoundBox(plane, boxes, box, apart, height, sigma, pass).mark();
        }
      }
      if (apart == line.widest()) return;
    }
  }

 private:
  // By how much a box on a bright source is above or below both of the next ones. Steady carriers
  // raise some channels and lower others, so that further neighbours would agree on no background.
  // A deep dip may be the null of a beat.
  FRINGE_HOST_DEVICE static Four spike(const Line& line, int place, Four noise) {
    const Four own = line[place];
    const Four before = own - line[place - 1];
    const Four after = own - line[place + 1];
    const Four peak = higher(all(0), lower(before, after));
    const Four dip =
        if_below(0.7F * (own - before), own, lower(all(0), higher(before, after)), all(0));
    return if_known(before + after, if_below(3 * noise, own, peak + dip, all(0)), all(0));
  }

  // Smaller boxes flag the strongest parts of a faint line or burst, and leave little evidence in
  // the rest of it. So less is asked of a box of which more is flagged than of its neighbours.
  [[nodiscard]] FRINGE_HOST_DEVICE float strictness(const Plane& plane, int time, int channel,
                                                    Fill fill) const {
    if (fill.share == 1) return 1;
    const int length = boxes.line_length();
    const int distance = std::max(3, length / 10);
    float beside = fill.share;
    for (const int side : {-distance, distance}) {
      const int place =
          std::min(std::max((boxes.is_broad() ? time : channel) + side, 0), length - 1);
      const int other = boxes.is_broad() ? boxes.at(place, channel) : boxes.at(time, place);
      beside = fmaxf(beside, plane.temporary(plane.fills, other).share);
    }
    const float share = fill.share / beside;
    return fminf(1, fmaxf(2.5F * (share - 0.55F), boxes.size >= 64 ? 0.5F * share : 0.35F));
  }

  // Parts of the band may have gains of their own, as coarse channels and spectral windows do. So a
  // wide box counts only if its amplitude and its noise have clearly not risen alike.
  [[nodiscard]] FRINGE_HOST_DEVICE bool is_gain(const Plane& plane, int channel, int apart,
                                                Four relative_height, Four error) const {
    const Array<Four> other = boxes.quantity == Quantity::scatter ? plane.levels : plane.flickers;
    const auto at = [&](int c) { return plane.has(0, c) ? plane(other, c) : all(no_value); };
    const Four beside =
        Eight::sorted([&](int n) {
          return midway(at(channel - ((n + 1) * apart)), at(channel + ((n + 1) * apart)));
        }).mean_of_middle();
    Mean inside;
    for (int c = channel - 1; c <= channel + 1; ++c) inside.add(at(c));
    const Four ratio = (all(1) + relative_height) * beside / inside.value();
    // The levels of a bright source are known far better than its noise.
    const bool is_scatter = boxes.quantity == Quantity::scatter;
    const Four unlike = is_scatter ? higher(all(0), ratio - all(1)) : logarithms(ratio);
    const Four variance =
        (error * error) + all(is_scatter ? 0 : 0.002F + (0.35F / static_cast<float>(plane.seen)));
    return sum_of_known(if_below(all(0), relative_height, unlike * unlike / variance, all(0))) < 16;
  }

  // A notch in the bandpass lowers the noise as much as the amplitude. Interference does not.
  // The very ends of a band are expected to be low, and a few frames do not show the noise.
  [[nodiscard]] FRINGE_HOST_DEVICE bool is_notch(const Plane& plane, int channel,
                                                 Four relative_height) const {
    const float depth = greatest(all(0) - or_else(relative_height, all(0)));
    if (boxes.is_broad() || depth <= 0) return false;
    if (std::min(channel, plane.channels - 1 - channel) < 2 || plane.seen < Eight::size)
      return true;
    const auto at = [&](int c) {
      return plane.has(0, c) ? plane(plane.flickers, c) : all(no_value);
    };
    return depth > 0.08F &&
           average(at(channel) / midway(at(channel - 5), at(channel + 5))) < 1 - (0.4F * depth);
  }
};

}  // namespace fringe::flagging
