// Whether a box stands out from its neighbours, for `flag_visibilities`. The numbers here and in
// outliers.h were tuned on the kinds of interference and of clean data in test_interference.py.
#pragma once

#include "blocks/flagging/boxes.h"

namespace fringe::flagging {

/// One box, beside the neighbours that are `apart` from it and from each other.
struct Comparison {
  Line line;
  int place;
  int apart;
  Four own;
  Four noise;        ///< Of a box like this one.
  float most_noise;  ///< The same, as a share of the box's mean, if that holds nothing but noise.
  Four factor;       ///< By which both are multiplied.
  float limit;       ///< For the sum over the products of the squared excess, in sigma.
  /// A background above this is a bright source, whose amplitude interference can lower as well.
  Four bright;
  bool needs_edges;
  float finest_share;

  /// Most boxes are so like the mean of four neighbours that no more need be read.
  [[nodiscard]] FRINGE_HOST_DEVICE Four glance() const {
    Mean mean;
    for (const int steps : {-5, -2, 2, 5}) mean.add(line[place + (steps * apart)]);
    return mean.value();
  }
  [[nodiscard]] FRINGE_HOST_DEVICE bool looks_usual(Four glance) const {
    return any_known(glance) && score(signs(glance) * (own - glance), noise_on(glance)) < 0.55F;
  }

  struct Finding {
    Four height = {};  ///< By how much the box stands out in each product, or zeros if it does not.
    bool hidden_edges = false;
  };

  [[nodiscard]] FRINGE_HOST_DEVICE Finding find(Four glance) const {
    const Four sign = signs(glance);
    const Eight pairs =
        Eight::sorted([&](int n) { return sign * line.around(place, (n + 1) * apart); });
    const Four background = magnitudes(pairs.mean_of_middle());
    // Few neighbours make an uncertain background.
    const Four sigma = (all(1.48F) - (0.06F * pairs.count)) * noise_on(background);
    // Neighbours that differ among themselves, as on a curve, say less about the box. The highest
    // three may be interference too.
    const auto scatter_up_to = [&](Four high) {
      return sigma + (2.5F * higher(all(0), high - pairs.ranked[0] - (2.6F * sigma)));
    };
    const Four above = if_below(pairs.count, all(3), all(0), (sign * own) - pairs.mean_of_middle());
    if (score(above, scatter_up_to(pairs.ranked[4])) < 1) return {};

    // Beside a step in the gain, a box is above the pairs but level with one side.
    const Four slope = sign * slope_beside(sigma);
    Four excess = above;
    Four high = pairs.ranked[4];
    for (int side = -1; side <= 1; side += 2) {
      const Eight beside = Eight::sorted([&](int n) {
        const int steps = side * (n + 1);
        return (sign * line[place + (steps * apart)]) - (static_cast<float>(steps) * slope);
      });
      excess = lower(excess, (sign * own) - beside.ranked[2]);
      // At the end of a line, a steep slope looks much like a peak.
      const Four steep =
          (apart > 1 ? pairs.ranked[6] : pairs.ranked[5]) + ((needs_edges ? 1.8F : 0) * sigma);
      high = if_below(beside.count, all(2), steep, high);
    }
    const Four scatter = scatter_up_to(high);
    const auto exceeds = [&](float share) {
      return score(excess - (share * background), scatter) >= 1;
    };
    if (!exceeds(0)) return {};
    bool hidden = false;
    if (needs_edges && !(apart <= 3 && exceeds(2))) {
      const Edge before = edge(-1, sign, above);
      const Edge after = edge(1, sign, above);
      if (before == Edge::none || after == Edge::none) return {};
      hidden = before == Edge::hidden && after == Edge::hidden;
      if (hidden && !exceeds(0.25F)) return {};
    }
    return {sign * higher(all(0), above), hidden};
  }

  /// Nothing is judged more finely than a small share of its background, which allows for more of a
  /// curve where the neighbours are far apart.
  [[nodiscard]] FRINGE_HOST_DEVICE Four noise_on(Four background) const {
    const float finest =
        finest_share + (0.5F * static_cast<float>(apart - 1) / static_cast<float>(line.length));
    return higher(factor * lower(noise, most_noise * background), finest * background);
  }

 private:
  /// An edge is hidden if it may lie beyond the line's end, or among flagged boxes.
  enum class Edge : std::uint8_t { none, hidden, seen };

  // A dip is judged as a peak of the negated amplitudes.
  [[nodiscard]] FRINGE_HOST_DEVICE Four signs(Four glance) const {
    return if_below(higher(own, bright), glance, all(-1), all(1));
  }

  [[nodiscard]] FRINGE_HOST_DEVICE float score(Four excess, Four scatter) const {
    const Four sigmas = higher(all(0), excess / scatter);
    return total(sigmas * sigmas) / limit;
  }

  // From one neighbour to the next, as far as it is more than noise, and the same on both sides.
  [[nodiscard]] FRINGE_HOST_DEVICE Four slope_beside(Four sigma) const {
    const Eight rises = Eight::sorted([&](int n) {
      const int first = n < 4 ? n - 8 : n - 3;
      return 0.25F * (line[place + ((first + 4) * apart)] - line[place + (first * apart)]);
    });
    const Four least = higher(all(0), rises.ranked[2] - (0.1F * sigma));
    return least + lower(all(0), rises.ranked[5] + (0.1F * sigma));
  }

  // Interference ends abruptly, and the hump of a bandpass or of a fringe does not. Over a long way
  // noise would make an edge somewhere, so there it takes two high boxes and then three low ones,
  // of which the last lies beyond any dip between coarse channels.
  [[nodiscard]] FRINGE_HOST_DEVICE Edge edge(int side, Four sign, Four height) const {
    const bool wide = apart > 1;
    const Four sigma = factor * lower(noise, most_noise * own);
    Four inner = sign * or_else(line[place - side], own);
    Four outer = sign * own;
    Four gap = outer;
    Four beyond = outer;
    int missing = 0;
    for (int n = 1; n <= (4 * apart) + (wide ? 3 : 0); ++n) {
      const int at = place + (side * n);
      if (at < 0 || at >= line.length) return wide ? Edge::hidden : Edge::seen;
      missing += any_known(line[at]) ? 0 : 1;
      const Four last = or_else(sign * line[at], beyond);
      if (!wide || n >= 3) {
        const Four low = higher(higher(beyond, last), sign * line[at + (4 * side)]);
        const Four drop = wide ? lower(inner, outer) - low : beyond - last;
        const Four steep =
            if_below(drop, (wide ? 0.65F : 0.5F) * height, all(0), lower(drop, height));
        if (score(steep, sigma) >= (wide ? 0.7F : 0.3F))
          return wide && missing > 2 ? Edge::hidden : Edge::seen;
        inner = outer;
        outer = gap;
      }
      gap = beyond;
      beyond = last;
    }
    return Edge::none;
  }
};

}  // namespace fringe::flagging
