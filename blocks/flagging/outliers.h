// The search of `flag_visibilities`, for for_each(). The means of boxes come in, and marks go out.
// Each box is compared with the boxes to either side of it: first with its nearest neighbours, and
// then with some that are further apart, which show up what is wider. A call takes one box of one
// baseline.
#pragma once

#include <atomic>

#include "blocks/flagging/boxes.h"

namespace fringe::flagging {

/// Over {1, lines, baselines}: by how much more than their noise the boxes of a line differ from
/// their first or third neighbours, as they do in a bandpass with a ripple, or where sources beat.
/// It is at least 1.
struct FindRoughness {
  Boxes boxes;
  Four* roughness;

  FRINGE_HOST_DEVICE void operator()(std::int64_t /*sheet*/, int index, int baseline) const {
    const Line line = Line::through(boxes, index, index, baseline);
    const int groups = std::min(4, (line.length + Eight::size - 3) / Eight::size);
    const auto at_distance = [&](int distance) {
      Mean mean;
      for (int group = 0; group < groups; ++group) {
        const auto difference = [&](int n) {
          const int place =
              1 + (((n * groups) + group) * (line.length - 2) / (groups * Eight::size));
          const Four own = line[place];
          const Four noise = boxes.is_broad() ? boxes.noise(place, index, baseline, own)
                                              : boxes.noise(index, place, baseline, own);
          // With the least of three, a dense comb of lines is not taken for a ripple. The factor
          // brings noise to about 0.8.
          const Four to_side = lower(magnitudes(own - line.around(place, distance)),
                                     magnitudes(own - line[place - distance]));
          return 1.7F * lower(to_side, magnitudes(own - line[place + distance])) / noise;
        };
        mean.add(Eight::sorted(difference).median());
      }
      return higher(all(1), mean.value());
    };
    roughness[boxes.of.column(index, baseline)] = higher(at_distance(1), at_distance(3));
  }
};

/// One box, beside the neighbours that are `apart` from it and from each other.
struct Comparison {
  Line line;
  int place;
  int apart;
  Four own;
  Four noise;       ///< Of a box like this one.
  Four most_noise;  ///< The same, as a share of the box's mean, if that holds nothing but noise.
  float limit;      ///< For the sum over the products of the squared excess, in sigma.
  bool dips;        ///< Whether a box below its neighbours counts too.

  [[nodiscard]] FRINGE_HOST_DEVICE bool stands_out() const {
    // Most boxes are so like four of their neighbours that no more need be read.
    const Four near = line.around(place, 2 * apart);
    const Four far = line.around(place, 5 * apart);
    const Four glance = (0.5F * or_else(near, far)) + (0.5F * or_else(far, near));
    if (any_known(glance) && score(magnitudes(own - glance), noise_on(glance)) < 0.55F)
      return false;

    // A dip is judged as a peak of the negated amplitudes.
    const Four sign = dips ? if_below(own, glance, all(-1), all(1)) : all(1);
    const Eight pairs =
        Eight::sorted([&](int n) { return sign * line.around(place, (n + 1) * apart); });
    const Four background = magnitudes(pairs.median());
    const Four sigma = noise_on(background);
    // Neighbours that differ among themselves, as on a curve, say less about the box. The highest
    // three may be interference too.
    const auto scatter_up_to = [&](Four high) {
      return sigma + (2.5F * higher(all(0), high - pairs.ranked[0] - (1.6F * sigma)));
    };
    const Four height = if_below(pairs.count, all(3), all(0), (sign * own) - pairs.median());
    if (score(height, scatter_up_to(pairs.ranked[4])) < 1) return false;

    // Beside a step in the gain, a box is above the pairs but level with one side.
    Four excess = height;
    Four high = pairs.ranked[4];
    for (int side = -1; side <= 1; side += 2) {
      const Eight beside =
          Eight::sorted([&](int n) { return sign * line[place + (side * (n + 1) * apart)]; });
      excess = lower(excess, (sign * own) - beside.ranked[2]);
      // At the end of a line, a steep slope looks much like a peak.
      high = if_below(beside.count, all(1), pairs.ranked[apart > 1 ? 6 : 5], high);
    }
    const Four scatter = scatter_up_to(high);
    if (score(excess, scatter) < 1) return false;
    const bool towers = apart <= 3 && score(excess - (2 * background), scatter) >= 1;
    return towers || (has_edge(-1, sign, height) && has_edge(1, sign, height));
  }

 private:
  [[nodiscard]] FRINGE_HOST_DEVICE float score(Four excess, Four scatter) const {
    const Four sigmas = higher(all(0), excess / scatter);
    return total(sigmas * sigmas) / limit;
  }

  // Nothing is judged more finely than a small share of its background, which allows for more of a
  // curve where the neighbours are far apart.
  [[nodiscard]] FRINGE_HOST_DEVICE Four noise_on(Four background) const {
    const float finest =
        0.004F + (0.5F * static_cast<float>(apart - 1) / static_cast<float>(line.length));
    return higher(lower(noise, most_noise * background), finest * background);
  }

  // Interference ends abruptly, and the hump of a bandpass or of a fringe does not. Over a long way
  // noise would make an edge somewhere, so there it takes two high boxes and then two low ones.
  [[nodiscard]] FRINGE_HOST_DEVICE bool has_edge(int side, Four sign, Four height) const {
    Four inner = sign * or_else(line[place - side], own);
    Four outer = sign * own;
    Four gap = outer;
    Four beyond = outer;
    for (int n = 1; n <= (4 * apart) + (apart > 1 ? 3 : 0); ++n) {
      const int at = place + (side * n);
      if (at < 0 || at >= line.length) return true;
      const Four last = or_else(sign * line[at], beyond);
      if (apart == 1 || n >= 3) {
        const Four drop = apart == 1 ? beyond - last : lower(inner, outer) - higher(beyond, last);
        const Four steep = if_below(drop, 0.5F * height, all(0), lower(drop, height));
        if (score(steep, noise) >= (apart == 1 ? 0.3F : 0.6F)) return true;
        inner = outer;
        outer = gap;
      }
      gap = beyond;
      beyond = last;
    }
    return false;
  }
};

/// Over {times of the window, channels, baselines} of the boxes: marks those that stand out.
struct JudgeBoxes {
  Boxes boxes;
  const Four* roughness;
  /// As in LoadAmplitudes. With it, a narrow dip counts too: on a bright source, interference can
  /// lower the amplitude as well as raise it.
  const std::uint8_t* lowered;
  float threshold;
  Mark mark;

  FRINGE_HOST_DEVICE void operator()(std::int64_t sheet, int channel, int baseline) const {
    const int time = static_cast<int>(sheet) + boxes.lead();
    const Line line = Line::through(boxes, time, channel, baseline);
    const int place = boxes.is_broad() ? time : channel;
    const Four own = line[place];
    const float products = total(known(own));
    if (products == 0) return;
    const Four rough = roughness[boxes.of.column(boxes.is_broad() ? channel : time, baseline)];
    // Only the noise is taken leniently, and not what else makes the boxes differ.
    const float spared = 1 - leniency(time, channel, baseline);
    const Four usual = each([&](int p) { return sqrtf((rough[p] * rough[p]) - spared); });
    const Four noise = boxes.noise(time, channel, baseline, all(1e38F));
    const float most_noise = Boxes::most_noise * boxes.averaging(time, channel, baseline);
    // About as rare in the sum of squares of several products as in one alone.
    const float limit = (threshold * threshold) + (0.5F * threshold * (products - 1));
    const bool dips =
        !boxes.is_broad() && lowered != nullptr && lowered[boxes.of.column(channel, baseline)] == 0;
    for (int apart = 1;; apart = std::min(3 * apart, line.widest())) {
      const Four factor = (apart == 1 ? 1 : 1.1F) * usual;
      const Comparison comparison{
          line, place, apart, own, factor * noise, most_noise * factor, limit, dips && apart == 1};
      if (comparison.stands_out()) return mark_box(time, channel, baseline);
      if (apart == line.widest()) return;
    }
  }

 private:
  // Smaller boxes flag the strongest parts of a faint line or burst, and leave little evidence in
  // the rest of it. So less is asked of a box of which much is flagged already.
  [[nodiscard]] FRINGE_HOST_DEVICE float leniency(int time, int channel, int baseline) const {
    if (mark == Mark::bright) return 1;
    const Boxes::Extent box = boxes.extent(time, channel);
    const int samples = (box.end_frame - box.first_frame) * (box.end_channel - box.first_channel);
    const float left =
        boxes.counts[boxes.at(time, channel, baseline)] / static_cast<float>(samples);
    return fminf(1, fmaxf(0.15F, 1.5F * (left - 0.15F)));
  }

  // Boxes overlap, so two calls may store the same mark at once.
  FRINGE_HOST_DEVICE void mark_box(int time, int channel, int baseline) const {
    const Boxes::Extent box = boxes.extent(time, channel);
    for (int frame = std::max(0, box.first_frame); frame < box.end_frame; ++frame) {
      for (int c = box.first_channel; c < box.end_channel; ++c) {
        Mark& stored = boxes.of.marks[boxes.of.at(frame, c, baseline)];
#ifdef __CUDA_ARCH__
        if (stored == Mark::clean) stored = mark;
#else
        const std::atomic_ref shared(stored);
        if (shared.load(std::memory_order_relaxed) == Mark::clean)
          shared.store(mark, std::memory_order_relaxed);
#endif
      }
    }
  }
};

}  // namespace fringe::flagging
