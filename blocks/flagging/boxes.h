// The averaging of `flag_visibilities`. Amplitudes or their scatter come in, and their means in
// boxes go out, without what has been marked.
//
// Narrow interference stands out from the neighbouring channels, and the more so in an average over
// time. Broad interference stands out from the neighbouring times, in an average over channels. So
// there are boxes of both shapes, and of growing size. A call takes one box.
#pragma once

#include "blocks/flagging/plane.h"

namespace fringe::flagging {

struct Extent {
  int first_frame, end_frame, first_channel, end_channel;

  [[nodiscard]] FRINGE_HOST_DEVICE int samples() const {
    return (end_frame - first_frame) * (end_channel - first_channel);
  }
};

/// Boxes of one shape and size, [time][channel]. They overlap by half, and count backwards from the
/// window's last frame or the last channel.
struct Boxes {
  enum class Shape : std::uint8_t {
    narrow,  ///< One channel, and `size` frames.
    broad,   ///< One frame, and `size` channels.
  };

  Quantity quantity;
  Shape shape;
  int size;
  int hop;
  int lead;  ///< The frames before the window that broad boxes are compared with.
  int times;
  int channels;

  Boxes(const PlaneShape& of, Quantity quantity, Shape shape, int size)
      : quantity(quantity),
        shape(shape),
        size(size),
        hop((size + 1) / 2),
        lead(is_broad() ? of.lead() : 0),
        times(is_broad() ? lead + of.frames : (of.frames + hop - 1) / hop),
        channels(is_broad() ? ((std::max(0, of.channels - size) + hop - 1) / hop) + 1
                            : of.channels) {}

  [[nodiscard]] FRINGE_HOST_DEVICE bool is_broad() const { return shape == Shape::broad; }
  /// A line is the boxes that are compared with each other. A group of lines shares a roughness.
  [[nodiscard]] FRINGE_HOST_DEVICE int lines() const { return is_broad() ? channels : times; }
  [[nodiscard]] FRINGE_HOST_DEVICE int line_length() const { return is_broad() ? times : channels; }
  static constexpr int most_groups = 4;
  [[nodiscard]] FRINGE_HOST_DEVICE int groups() const {
    return std::min(1 + (times * channels / 512), std::min(lines(), +most_groups));
  }
  [[nodiscard]] FRINGE_HOST_DEVICE int first_line(int group) const {
    return ((group * lines()) + groups() - 1) / groups();
  }
  [[nodiscard]] FRINGE_HOST_DEVICE int group_of(int time, int channel) const {
    return (is_broad() ? channel : time) * groups() / lines();
  }
  [[nodiscard]] FRINGE_HOST_DEVICE int at(int time, int channel) const {
    return (time * channels) + channel;
  }
  [[nodiscard]] FRINGE_HOST_DEVICE Extent extent(const PlaneShape& of, int time,
                                                 int channel) const {
    if (is_broad()) {
      const int end = std::max(of.channels - (channel * hop), size);
      return {time - lead, time - lead + 1, end - size, end};
    }
    const int first = std::max(of.frames - (time * hop) - size, -of.past);
    return {first, std::min(first + size, of.frames), channel, channel + 1};
  }

  /// The scatter of a sample as a share of its mean, if it holds nothing but noise. An amplitude
  /// scatters by no more than that.
  [[nodiscard]] FRINGE_HOST_DEVICE float relative_noise() const {
    return quantity == Quantity::amplitude ? 0.56F : 0.76F;
  }
  /// The most that a sample of the box scatters by, whatever its mean.
  [[nodiscard]] FRINGE_HOST_DEVICE Four noise(const Plane& plane, const Extent& box) const {
    if (quantity == Quantity::scatter) return all(1e37F);
    // The noise may change much within a box, as in a notch.
    const int count = size > 16 || is_broad() ? 4 : 1;
    Mean mean;
    for (int n = 0; n < count; ++n) {
      const auto within = [&](int first, int end) {
        return first + (((2 * n) + 1) * (end - first) / (count == 4 ? 8 : 2));
      };
      mean.add(plane.noise(within(box.first_frame, box.end_frame),
                           within(box.first_channel, box.end_channel)));
    }
    return or_else(mean.value(), all(1e37F));
  }
};

/// The mean of two values, in which a slope between them cancels; or the one that is there.
FRINGE_HOST_DEVICE inline Four midway(Four a, Four b) {
  return (0.5F * or_else(a, b)) + (0.5F * or_else(b, a));
}

/// The boxes with which one is compared: those of its time if it is narrow, or else of its
/// channels.
struct Line {
  const Four* first;
  int step;
  int length;

  FRINGE_HOST_DEVICE static Line through(const Plane& plane, const Boxes& boxes, int time,
                                         int channel) {
    if (boxes.is_broad())
      return {&plane.temporary(plane.means, channel), plane.bundle * boxes.channels, boxes.times};
    return {&plane.temporary(plane.means, boxes.at(time, 0)), plane.bundle, boxes.channels};
  }
  /// How far apart the neighbours of a box may be.
  [[nodiscard]] FRINGE_HOST_DEVICE int widest() const { return std::max(1, length / 10); }
  FRINGE_HOST_DEVICE Four operator[](int place) const {
    const int index = place * step;
    return place >= 0 && place < length ? first[index] : all(no_value);
  }
  [[nodiscard]] FRINGE_HOST_DEVICE Four around(int place, int distance) const {
    return midway((*this)[place - distance], (*this)[place + distance]);
  }
};

/// What a box's samples add up to.
struct BoxSum {
  Mean mean;
  int faint = 0;  ///< The samples that were left out, but for which less may be asked of the rest.
};

/// Stores a box's mean. Its products need about as many samples as each other.
template <Quantity Of>
FRINGE_HOST_DEVICE void store_box(const Plane& plane, int place, int channel, const BoxSum& sum) {
  const float count = greatest(sum.mean.count);
  Four value = if_below(sum.mean.count, all(0.7F * count), all(no_value), sum.mean.value());
  if constexpr (Of == Quantity::scatter) {
    // Without noise, the residuals would be those of rounding.
    value = higher(value, plane.finest_share * plane(plane.levels, channel));
    value = if_known(plane(plane.factors, 1), value, all(no_value));
  }
  plane.temporary(plane.means, place) = value;
  plane.temporary(plane.fills, place) = {count, count / (count + static_cast<float>(sum.faint))};
}

/// Over {times, channels} of the boxes.
template <Quantity Of>
struct AverageBoxes {
  Boxes boxes;

  FRINGE_HOST_DEVICE void operator()(const Plane& plane, int time, int channel) const {
    const Extent box = boxes.extent(plane, time, channel);
    BoxSum sum;
    if (Of == Quantity::amplitude || plane.is_bright())
      sum = boxes.is_broad() ? over_channels(plane, box) : over_frames(plane, box);
    store_box<Of>(plane, boxes.at(time, channel), box.first_channel, sum);
    if (Of == Quantity::scatter && boxes.is_broad() && boxes.size > 16)
      plane.temporary(plane.fills, boxes.at(time, channel)).count *= evenness(plane, box);
  }

 private:
  // On a steep bandpass the noisiest channels make most of the mean. This is the share that counts.
  FRINGE_HOST_DEVICE static float evenness(const Plane& plane, const Extent& box) {
    Mean noise;
    Mean squares;
    for (int n = 0; n < 8; ++n) {
      const int channel = box.first_channel + (((2 * n) + 1) * box.samples() / 16);
      const Four one = plane(plane.noises, channel) * plane(plane.factors, 1);
      noise.add(one);
      squares.add(one * one);
    }
    return fminf(1, average(noise.value() * noise.value() / squares.value()));
  }

  FRINGE_HOST_DEVICE static BoxSum over_channels(const Plane& plane, const Extent& box) {
    BoxSum sum;
    // With the levels taken off, it does not matter which channels of a bandpass are left out.
    Mean level;
    const int row = plane.at(box.first_frame, 0);
    for (int channel = box.first_channel; channel < box.end_channel; ++channel) {
      Four value = value_of<Of>(plane, row + channel, channel);
      if constexpr (Of == Quantity::amplitude) {
        level.add(plane(plane.levels, channel));
        value = value - plane(plane.levels, channel);
      }
      const Mark mark = plane(plane.marks, row + channel);
      sum.mean.add(mark == Mark::clean ? value : all(no_value));
      sum.faint += mark > Mark::last_bright ? 1 : 0;
    }
    if constexpr (Of == Quantity::amplitude)
      sum.mean.sum = sum.mean.sum + (sum.mean.count * level.value());
    return sum;
  }

  FRINGE_HOST_DEVICE static BoxSum over_frames(const Plane& plane, const Extent& box) {
    BoxSum sum;
    for (int frame = box.first_frame; frame < box.end_frame; ++frame) {
      const int place = plane.at(frame, box.first_channel);
      const Four value = value_of<Of>(plane, place, box.first_channel);
      const Mark mark = plane(plane.marks, place);
      // What was faint in an earlier window still counts, so that it is found again. What was
      // bright would get its clean neighbours flagged.
      const bool faint = mark > Mark::last_bright;
      const bool counts = mark == Mark::clean || (Of == Quantity::amplitude && frame < 0 && faint);
      sum.mean.add(counts ? value : all(no_value));
      sum.faint += !counts && (frame < 0 || faint) ? 1 : 0;
    }
    return sum;
  }
};

/// Over {1, channels}: adds the window's clean samples to a mean that fades slowly. It is one more
/// narrow box, which finds what is too faint for a window.
template <Quantity Of>
struct Remember {
  float most_frames;

  FRINGE_HOST_DEVICE void operator()(const Plane& plane, int /*time*/, int channel) const {
    const int place = (static_cast<int>(Of) * plane.channels) + channel;
    Mean mean;
    const float before = plane.past > 0 ? fminf(plane(plane.remembered, place), most_frames) : 0;
    if (before > 0) {
      mean.add(plane(plane.memories, place));
      mean = {before * mean.sum, before * mean.count};
    }
    for (int frame = 0; frame < plane.frames; ++frame) {
      const int sample = plane.at(frame, channel);
      if (plane.is_clean(sample)) mean.add(value_of<Of>(plane, sample, channel));
    }
    const float count = greatest(mean.count);
    plane(plane.memories, place) = mean.value();
    plane(plane.remembered, place) = count;
    const int lacking = plane.past + plane.frames - static_cast<int>(count);
    store_box<Of>(plane, channel, channel, {mean, std::max(lacking, 0)});
  }
};

}  // namespace fringe::flagging
