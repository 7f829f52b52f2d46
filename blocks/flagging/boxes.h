// The averaging of `flag_visibilities`, for for_each(). Amplitudes come in, and their means in
// boxes go out, without what has been marked.
//
// Narrow interference stands out from the neighbouring channels, and the more so in an average over
// time. Broad interference stands out from the neighbouring times, in an average over channels. So
// there are boxes of both shapes, and of growing size. A call takes one box of one baseline.
#pragma once

#include "blocks/flagging/amplitudes.h"

namespace fringe::flagging {

/// The means of boxes, [time][channel][baseline]. The boxes overlap by half, and count backwards
/// from the window's last frame or the last channel.
struct Boxes {
  enum class Shape : std::uint8_t {
    sample,  ///< The amplitudes themselves.
    narrow,  ///< One channel, and `size` frames.
    broad,   ///< One frame, and `size` channels. There are some for frames before the window.
  };

  Amplitudes of;
  Shape shape;
  int size;
  Four* means;
  float* counts;  ///< Of the samples in each mean.

  struct Extent {
    int first_frame, end_frame, first_channel, end_channel;
  };

  [[nodiscard]] FRINGE_HOST_DEVICE bool is_broad() const { return shape == Shape::broad; }
  /// The frames before the window that broad boxes are compared with.
  [[nodiscard]] FRINGE_HOST_DEVICE int lead() const {
    return is_broad() ? std::min(of.past, 2 * Eight::size) : 0;
  }
  [[nodiscard]] FRINGE_HOST_DEVICE int hop() const { return (size + 1) / 2; }
  [[nodiscard]] FRINGE_HOST_DEVICE int times() const {
    return shape == Shape::narrow ? (of.frames + hop() - 1) / hop() : lead() + of.frames;
  }
  [[nodiscard]] FRINGE_HOST_DEVICE int channels() const {
    return is_broad() ? ((std::max(0, of.channels - size) + hop() - 1) / hop()) + 1 : of.channels;
  }
  [[nodiscard]] FRINGE_HOST_DEVICE Extent extent(int time, int channel) const {
    if (shape == Shape::narrow) {
      const int end = of.frames - (time * hop());
      return {std::max(end - size, -of.past), end, channel, channel + 1};
    }
    const int end = is_broad() ? of.channels - (channel * hop()) : channel + 1;
    return {time - lead(), time - lead() + 1, std::max(end - size, 0), end};
  }
  [[nodiscard]] FRINGE_HOST_DEVICE std::int64_t at(int time, int channel, int baseline) const {
    if (shape == Shape::sample) return of.at(time, channel, baseline);
    return (((std::int64_t{time} * channels()) + channel) * of.baselines) + baseline;
  }

  /// No amplitude scatters by more than that of pure noise, which is 0.523 of its mean.
  static constexpr float most_noise = 0.56F;
  /// By how much a box's mean scatters less than its samples.
  [[nodiscard]] FRINGE_HOST_DEVICE float averaging(int time, int channel, int baseline) const {
    return shape == Shape::sample ? 1 : 1 / sqrtf(counts[at(time, channel, baseline)]);
  }
  /// The scatter of a box's mean, if its samples are independent.
  [[nodiscard]] FRINGE_HOST_DEVICE Four noise(int time, int channel, int baseline,
                                              Four background) const {
    const Extent box = extent(time, channel);
    const int group = (box.first_channel + box.end_channel - 1) / 2 / noise_channels;
    return averaging(time, channel, baseline) *
           lower(of.noises[of.column(group, baseline)], most_noise * background);
  }
};

/// The boxes with which one is compared: those of its time if it is narrow, or else of its
/// channels.
struct Line {
  const Four* first;
  std::int64_t step;
  int length;

  FRINGE_HOST_DEVICE static Line through(const Boxes& boxes, int time, int channel, int baseline) {
    const std::int64_t baselines = boxes.of.baselines;
    if (!boxes.is_broad())
      return {boxes.means + boxes.at(time, 0, baseline), baselines, boxes.of.channels};
    return {boxes.means + boxes.at(0, channel, baseline), baselines * boxes.channels(),
            boxes.times()};
  }
  /// How far apart the neighbours of a box may be.
  [[nodiscard]] FRINGE_HOST_DEVICE int widest() const { return std::max(1, length / 10); }
  FRINGE_HOST_DEVICE Four operator[](int place) const {
    return place >= 0 && place < length ? first[place * step] : all(no_value);
  }
  /// The mean of two boxes to either side, in which a slope cancels; or the one that is there.
  [[nodiscard]] FRINGE_HOST_DEVICE Four around(int place, int distance) const {
    const Four before = (*this)[place - distance];
    const Four after = (*this)[place + distance];
    return (0.5F * or_else(before, after)) + (0.5F * or_else(after, before));
  }
};

/// Over {times, channels, baselines} of the boxes.
struct AverageBoxes {
  Boxes boxes;

  FRINGE_HOST_DEVICE void operator()(std::int64_t sheet, int channel, int baseline) const {
    const int time = static_cast<int>(sheet);
    const Amplitudes& of = boxes.of;
    const Boxes::Extent box = boxes.extent(time, channel);
    Mean mean;
    Mean level;
    if (boxes.is_broad()) {
      // With the levels taken off, it does not matter which channels of a bandpass are left out.
      std::int64_t place = of.at(box.first_frame, box.first_channel, baseline);
      for (int c = box.first_channel; c < box.end_channel; ++c, place += of.baselines) {
        const Four usual = of.levels[of.column(c, baseline)];
        level.add(usual);
        if (of.marks[place] == Mark::clean) mean.add(of.values[place] - usual);
      }
    } else {
      for (int frame = box.first_frame; frame < box.end_frame; ++frame) {
        const std::int64_t place = of.at(frame, channel, baseline);
        if (of.counts(frame, place)) mean.add(of.values[place]);
      }
    }
    const float count = greatest(mean.count);
    const Four value = boxes.is_broad() ? mean.value() + level.value() : mean.value();
    const std::int64_t place = boxes.at(time, channel, baseline);
    boxes.means[place] = if_below(mean.count, all(0.7F * count), all(no_value), value);
    boxes.counts[place] = count;
  }
};

/// Over {1, channels, baselines}: adds the window's clean samples to a mean that fades slowly. It
/// is one more narrow box, which finds what is too faint for a window.
struct Remember {
  Boxes memory;
  float most_frames;

  FRINGE_HOST_DEVICE void operator()(std::int64_t /*sheet*/, int channel, int baseline) const {
    const Amplitudes& of = memory.of;
    const std::int64_t column = of.column(channel, baseline);
    Mean mean;
    const float before = of.past > 0 ? fminf(memory.counts[column], most_frames) : 0;
    if (before > 0) {
      mean.add(memory.means[column]);
      mean = {before * mean.sum, before * mean.count};
    }
    for (int frame = 0; frame < of.frames; ++frame) {
      const std::int64_t place = of.at(frame, channel, baseline);
      if (of.marks[place] == Mark::clean) mean.add(of.values[place]);
    }
    memory.means[column] = mean.value();
    memory.counts[column] = greatest(mean.count);
  }
};

}  // namespace fringe::flagging
