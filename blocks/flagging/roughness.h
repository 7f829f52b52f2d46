// How much the boxes of `flag_visibilities` differ without any interference, as they do in a
// bandpass with a ripple, or where sources beat. Their means come in, and variances go out, in
// units of that of the noise. A call takes a group of lines, from which it draws some boxes.
#pragma once

#include "blocks/flagging/boxes.h"

namespace fringe::flagging {

/// Over {1, groups of lines}.
struct FindRoughness {
  Boxes boxes;

  FRINGE_HOST_DEVICE void operator()(const Plane& plane, int /*time*/, int group) const {
    if (boxes.quantity == Quantity::scatter && !plane.is_bright()) return;
    const Four most = spread_of_lowest(plane, group);
    const Four near = lower(typical_difference(plane, group, 1), most);
    const Four far = lower(typical_difference(plane, group, 3), most);
    // What is not noise is much the same in all products, whose mean is known more precisely.
    const Four own = higher(near, far);
    const float of_noise = boxes.is_broad() && !is_whole_band() ? 0.9F : 0.78F;
    const float shared = fminf(fmaxf(average(near * near), average(far * far)) - of_noise, 1);
    const Four beyond = if_known(own, higher(all(shared), (own * own) - all(1.35F)), all(0));
    const Four jagged = higher(all(0), beyond);
    plane.temporary(plane.roughness, group) = {amply(jagged), amply(waviness(plane, group))};
  }

 private:
  /// A box that was drawn, and the factor that turns its differences into sigma.
  struct Draw {
    Line line;
    int place;
    Four factor;
  };
  struct Two {
    Four first, second;
  };

  // There the gain's jitter counts most.
  [[nodiscard]] FRINGE_HOST_DEVICE bool is_whole_band() const {
    return boxes.channels == 1 && boxes.quantity == Quantity::amplitude;
  }

  // A little is taken amply, since the estimate of it is poor. Much is taken twice, since it is
  // alike in all products, whose excesses are added as if they were not.
  [[nodiscard]] FRINGE_HOST_DEVICE Four amply(Four variance) const {
    if (!boxes.is_broad()) return lower(5 * variance, (2 * variance) + all(0.7F));
    return lower((is_whole_band() ? 5.0F : 2.5F) * variance, (2.5F * variance) + all(1.5F));
  }

  // In sigma. For noise it is about 0.8. A slope raises the steps, and dense lines raise the bends.
  // Each is the least of three, so that a line beside a box does not count.
  [[nodiscard]] FRINGE_HOST_DEVICE Four typical_difference(const Plane& plane, int group,
                                                           int distance) const {
    const auto [steps, bends] = medians(plane, group, 1, [&](const Draw& box) {
      const auto at = [&](int steps) { return box.line[box.place + (steps * distance)]; };
      const Four own = at(0);
      const Four middle = magnitudes(own - midway(at(-1), at(1)));
      const Four left = magnitudes(at(-1) - (0.5F * (own + at(-2))));
      const Four right = magnitudes(at(1) - (0.5F * (own + at(2))));
      return Two{
          box.factor * lower(lower(middle, magnitudes(own - at(-1))), magnitudes(own - at(1))),
          box.factor * lower(lower(middle, left), right)};
    });
    return lower(1.8F * steps, 2.3F * bends);
  }

  // In sigma, from the lower four of eight neighbours. Even a comb hardly raises it.
  [[nodiscard]] FRINGE_HOST_DEVICE Four spread_of_lowest(const Plane& plane, int group) const {
    if (boxes.is_broad() || boxes.line_length() < 24) return all(no_value);
    return medians(plane, group, 4,
                   [&](const Draw& box) {
                     const Eight eight =
                         Eight::sorted([&](int n) { return box.line[box.place - 4 + n]; });
                     return Two{0.85F * box.factor * (eight.ranked[3] - eight.ranked[0]), {}};
                   })
        .first;
  }

  // A ripple that is too faint to show in those differences still lifts its crests over the
  // threshold. It bends the line in the same way at neighbouring places, which noise and narrow
  // interference do not. So this is the covariance of the bends: in each product, or in their mean.
  [[nodiscard]] FRINGE_HOST_DEVICE Four waviness(const Plane& plane, int group) const {
    constexpr int reach = 5;
    if (boxes.line_length() < 24) return all(0);
    const auto [own, shared] = medians(plane, group, reach + 1, [&](const Draw& box) {
      const auto bend = [&](int at) {
        return box.factor * (box.line[at] - (0.5F * (box.line[at - reach] + box.line[at + reach])));
      };
      const Four one = bend(box.place);
      const Four next = bend(box.place + 1);
      return Two{one * next, all(average(one) * average(next))};
    });
    const float chance = 1 / sqrtf(static_cast<float>(rounds(plane, group, reach + 1)));
    return higher(higher(all(0), own - all(chance)), shared - all(chance / total(known(own))));
  }

  // Eight boxes are drawn in each.
  [[nodiscard]] FRINGE_HOST_DEVICE int rounds(const Plane& plane, int group, int margin) const {
    const int lines = boxes.first_line(group + 1) - boxes.first_line(group);
    const int all_boxes = lines * (boxes.line_length() - (2 * margin));
    return std::min(boxes.is_broad() && plane.frames < Eight::size ? 6 : 16,
                    (all_boxes + Eight::size - 1) / Eight::size);
  }

  // Of what `measure` makes of boxes that are at least `margin` from the ends of their line.
  template <class Measure>
  [[nodiscard]] FRINGE_HOST_DEVICE Two medians(const Plane& plane, int group, int margin,
                                               const Measure& measure) const {
    const int first = boxes.first_line(group);
    const int lines = boxes.first_line(group + 1) - first;
    const int places = boxes.line_length() - (2 * margin);
    const int count = rounds(plane, group, margin);
    Mean firsts[Eight::size];
    Mean seconds[Eight::size];
    for (int round = 0; round < count; ++round) {
      Two drawn[Eight::size];
      for (int n = 0; n < Eight::size; ++n) {
        // The draws are uneven, so that they do not keep pace with a comb or a ripple.
        const int number = (n * count) + ((round + (5 * n * (n + 1) / 2)) % count);
        drawn[n] = measure(draw(plane, first + (number % lines),
                                margin + (number * places / (count * Eight::size))));
      }
      firsts[round % Eight::size].add(
          Eight::sorted([&](int n) { return drawn[n].first; }).median());
      seconds[round % Eight::size].add(
          Eight::sorted([&](int n) { return drawn[n].second; }).median());
    }
    // Some rounds will have drawn mostly interference.
    return {Eight::sorted([&](int n) { return firsts[n].value(); }).mean_of_middle(),
            Eight::sorted([&](int n) { return seconds[n].value(); }).mean_of_middle()};
  }

  [[nodiscard]] FRINGE_HOST_DEVICE Draw draw(const Plane& plane, int index, int place) const {
    const int time = boxes.is_broad() ? place : index;
    const int channel = boxes.is_broad() ? index : place;
    const Line line = Line::through(plane, boxes, time, channel);
    const Four noise = lower(boxes.relative_noise() * line[place],
                             boxes.noise(plane, boxes.extent(plane, time, channel)));
    return {line, place,
            all(sqrtf(plane.temporary(plane.fills, boxes.at(time, channel)).count)) / noise};
  }
};

}  // namespace fringe::flagging
