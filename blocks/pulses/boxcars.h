// The search of each trial's sums for boxcars that stand out, as the top level of a tree is made.
//
// The plane of time and DM is cut into cells of 4 samples by 8 trials, and each cell keeps its
// strongest boxcar. So what a step finds has a fixed size, however much interference there is, and
// does not depend on the order of the work. summits.h chooses among the cells.
#pragma once

#include <atomic>
#include <bit>

#include "blocks/pulses/baseline.h"
#include "blocks/pulses/sweep_tree.h"

namespace fringe::pulses {

/// What a cell holds. The stronger of two is the larger number, and 0 is none.
struct Detection {
  static constexpr int most_trials = 1 << 19;

  std::uint64_t bits;

  FRINGE_HOST_DEVICE static Detection of(float snr, int trial, int width, int last_frame) {
    const std::uint64_t strength = std::bit_cast<std::uint32_t>(snr) >> 4;
    return {(strength << 36) | (std::uint64_t{1} * trial << 16) | (width << 12) |
            (last_frame << 4)};
  }
  [[nodiscard]] FRINGE_HOST_DEVICE float snr() const {
    return std::bit_cast<float>(static_cast<std::uint32_t>(bits >> 36) << 4);
  }
  [[nodiscard]] FRINGE_HOST_DEVICE int trial() const { return (bits >> 16) & 0xFFFFF; }
  [[nodiscard]] FRINGE_HOST_DEVICE int width() const { return (bits >> 12) & 15; }
  /// Of the boxcar in the lowest channel, counted in its round.
  [[nodiscard]] FRINGE_HOST_DEVICE int last_frame() const { return (bits >> 4) & 255; }
  /// Of a summit: the cells about it that hold something, itself included.
  [[nodiscard]] FRINGE_HOST_DEVICE int members() const { return bits & 15; }

  /// Takes the place of `held` if it is the stronger, while other calls may try the same. Returns
  /// the weaker of the two.
  FRINGE_HOST_DEVICE Detection replace(std::uint64_t& held) const {
#ifdef __CUDA_ARCH__
    std::uint64_t seen = held;
    if (seen < bits) seen = atomicMax(reinterpret_cast<unsigned long long*>(&held), bits);
#else
    const std::atomic_ref place(held);
    std::uint64_t seen = place;
    while (seen < bits && !place.compare_exchange_weak(seen, bits)) {
    }
#endif
    return {seen < bits ? seen : bits};
  }
};

/// The cells of one octave, which has a sample for every 2^octave frames.
struct Cells {
  static constexpr int samples = 4;
  static constexpr int trials = 8;

  std::uint64_t* held;  ///< [stream][round][time][zone]
  int octave, zones;

  FRINGE_HOST_DEVICE static constexpr int zones_for(int max_delay) {
    return (max_delay / trials) + 1;
  }
  /// In a round.
  [[nodiscard]] FRINGE_HOST_DEVICE int times() const {
    return std::max((round_frames / samples) >> octave, 1);
  }
  /// `round` counts on from stream to stream.
  [[nodiscard]] FRINGE_HOST_DEVICE std::uint64_t& at(std::int64_t round, int time, int zone) const {
    return held[(((round * times()) + time) * zones) + zone];
  }
};

struct Boxcars {
  static constexpr int most_width = 8;
  /// The top level begins this many samples before the first that is searched.
  static constexpr int overlap = 8;
  /// The octave before has searched the narrower widths of its own trials.
  static constexpr int first_new_width = (most_width / 2) + 1;

  // These three begin at the level's first stream.
  Cells cells;
  const RoundSummary* summaries;  ///< [stream][round]
  float* undispersed;             ///< [stream][pitch]: gets the sums of trial 0.
  int rounds, pitch;
  std::int64_t first_round;   ///< Of the step, in the sequence.
  std::int64_t first_sample;  ///< The first that is searched, in the sequence.
  int first_new_trial;        ///< The octave before did not reach it.
  int widest;
  float scale;  ///< Gives a sum of all channels unit variance.
  float least_snr;

  [[nodiscard]] FRINGE_HOST_DEVICE int narrowest(int trial) const {
    return trial < first_new_trial ? first_new_width : 1;
  }
  /// The frame with which a sample is complete, counted from the start of the step.
  [[nodiscard]] FRINGE_HOST_DEVICE int last_frame(int time) const {
    return ((first_sample + time + 1) << cells.octave) - 1 - (first_round * round_frames);
  }
  /// What a boxcar that ends then must exceed. Where samples are missing, the noise is less.
  [[nodiscard]] FRINGE_HOST_DEVICE float floor_at(int stream, int time) const {
    return least_snr * summaries[(stream * rounds) + (last_frame(time) / round_frames)].least_noise;
  }
  /// Of a sum over so many samples, as a constant.
  FRINGE_HOST_DEVICE static constexpr float inverse_root(int width) {
    constexpr float values[] = {0,          1,          0.70710678F, 0.57735027F, 0.5F,
                                0.4472136F, 0.4082483F, 0.37796447F, 0.35355339F};
    return values[width];
  }

  FRINGE_HOST_DEVICE void keep_undispersed(int stream, int time, float sum) const {
    undispersed[(std::int64_t{stream} * pitch) + ((first_sample + time) % pitch)] = sum;
  }

  /// Offers its cell the best boxcar that ends with `*last`. One whose end is nearly empty only
  /// repeats a shorter one, and would hide a weaker pulse just beside that.
  FRINGE_HOST_DEVICE void offer(int stream, int trial, int time, const float* last) const {
    float sum = 0;
    float best = floor_at(stream, time);
    int best_width = 0;
    for (int width = 1; width <= widest; ++width) {
      sum += last[1 - width];
      const float snr = sum * inverse_root(width) * scale;
      if (width < narrowest(trial) || !(snr > best) || 8 * width * *last < sum) continue;
      best = snr;
      best_width = width;
    }
    if (best_width == 0) return;
    const auto [round, frame] = divide(last_frame(time), round_frames);
    Detection::of(best, trial, best_width, frame)
        .replace(cells.at((std::int64_t{stream} * rounds) + round,
                          frame * cells.times() / round_frames, trial / Cells::trials));
  }
};

void search_level_on_gpu(Stream stream, const Level& top, const Boxcars& boxcars);

}  // namespace fringe::pulses
