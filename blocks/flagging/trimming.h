// Which samples of a box `flag_visibilities` marks, once the box has stood out. Interference need
// not fill a box, so its samples are compared one by one with those of the neighbouring boxes.
#pragma once

#include "blocks/flagging/boxes.h"

namespace fringe::flagging {

/// The samples of a box that lie in the window.
class FoundBox {
 public:
  /// The box stood `height` above neighbours that are `apart`. `sigma` is the noise of one sample.
  FRINGE_HOST_DEVICE FoundBox(const Plane& plane, const Boxes& boxes, const Extent& box, int apart,
                              Four height, Four sigma, Mark pass)
      : plane_(plane),
        quantity_(boxes.quantity),
        broad_(boxes.is_broad()),
        frame_(std::max(box.first_frame, 0)),
        channel_(box.first_channel),
        count_(broad_ ? box.end_channel - channel_ : box.end_frame - frame_),
        apart_(apart),
        pass_(pass) {
    const Four sigmas = or_else(height / sigma, all(0));
    mean_ = sqrtf(total(sigmas * sigmas));
    weights_ = (1 / mean_) * sigmas / sigma;
  }

  FRINGE_HOST_DEVICE void mark() const {
    const float level = quantity_ == Quantity::amplitude ? fmaxf(mean_, level_where_on()) : mean_;
    if (level > 4 && level > 2 * mean_) {
      for (int n = 0; n < count_; ++n) {
        if (excess(n) > 3.5F) flag(n);
      }
      return;
    }
    const float cut = fminf(0.5F * level, 2.5F);
    const int first = clean_run(0, 1, count_, cut);
    const int end = count_ - clean_run(count_ - 1, -1, count_ - first, cut);
    for (int n = first; n < end; ++n) flag(n);
  }

 private:
  FRINGE_HOST_DEVICE void flag(int n) const {
    plane_.flag(plane_.at(frame_ + (broad_ ? 0 : n), channel_ + (broad_ ? n : 0)), pass_);
  }

  // Of the `n`th sample, in sigma and for all products together; NaN if it is flagged already.
  [[nodiscard]] FRINGE_HOST_DEVICE float excess(int n) const {
    const auto beside = [&](int steps) {
      const int frame = frame_ + (broad_ ? steps * apart_ : n);
      const int channel = channel_ + (broad_ ? n : steps * apart_);
      if (!plane_.has(frame, channel)) return all(no_value);
      const int place = plane_.at(frame, channel);
      if (!plane_.was_clean(frame, place, pass_)) return all(no_value);
      return quantity_ == Quantity::amplitude
                 ? value_of<Quantity::amplitude>(plane_, place, channel)
                 : value_of<Quantity::scatter>(plane_, place, channel);
    };
    const Four own = beside(0);
    if (!any_known(own)) return no_value;
    const Eight pairs = Eight::sorted([&](int k) { return midway(beside(-k - 1), beside(k + 1)); });
    const Four weighed = weights_ * (own - pairs.median());
    return any_known(weighed) ? sum_of_known(weighed) : no_value;
  }

  // Interference that is either on or off has the level Σx² / Σx. The noise is taken off amply.
  [[nodiscard]] FRINGE_HOST_DEVICE float level_where_on() const {
    float sum = 0;
    float squares = -2 * sqrtf(static_cast<float>(count_));
    for (int n = 0; n < count_; ++n) {
      const float x = excess(n);
      if (std::isnan(x)) continue;
      sum += x;
      squares += (x * x) - 1.3F;
    }
    return sum > 0 ? squares / sum : 0;
  }

  // How many samples at one end are clearly below the cut, by the logarithm of the odds.
  [[nodiscard]] FRINGE_HOST_DEVICE int clean_run(int first, int step, int most, float cut) const {
    float odds = 0;
    float best = 1.5F;
    int length = 0;
    for (int n = 0; n < most && odds > -4; ++n) {
      const float x = excess(first + (n * step));
      if (!std::isnan(x)) odds += 2 * cut * (cut - x);
      if (odds > best) length = n + 1;
      best = fmaxf(best, odds);
    }
    return length;
  }

  const Plane& plane_;
  Quantity quantity_;
  bool broad_;
  int frame_, channel_, count_, apart_;
  Mark pass_;
  float mean_;  ///< The box's excess, in sigma of a sample.
  Four weights_;
};

}  // namespace fringe::flagging
