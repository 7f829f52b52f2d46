// Writes the levelled powers as a circular row of times for each channel, in which exactly zero
// means that a sample is left out. LevelSamples makes the first octave, at the full rate, and
// HalveRate each further one from the one before. Each call makes one sample, or a short piece of a
// row.
#pragma once

#include "blocks/pulses/baseline.h"

namespace fringe::pulses {

/// Keeps a sample that is there finite, and apart from those that are left out.
FRINGE_HOST_DEVICE inline float as_levelled(float sigmas) {
  return sigmas == 0 ? 1e-20F : fminf(fmaxf(sigmas, -1e5F), 1e5F);
}

/// The first octave's rows.
struct LevelledRows {
  float* values;  ///< [row][pitch]
  int pitch;
  int origin;  ///< Of the step's first frame.

  [[nodiscard]] FRINGE_HOST_DEVICE float* at(std::int64_t row, int frame) const {
    return values + (row * pitch) +
           (origin + frame < pitch ? origin + frame : origin + frame - pitch);
  }
};

/// Over {rounds * groups of lanes, pieces of a round, lanes of a group}, so that a GPU both reads
/// and writes memory in long runs.
struct LevelSamples {
  static constexpr int group = 32;
  static constexpr int piece = 16;

  Powers in;
  const Levelling* levellings;  ///< [round][row]
  LevelledRows rows;

  FRINGE_HOST_DEVICE void operator()(std::int64_t sheet, int part, int member) const {
    const auto [round, which] = divide(sheet, ceil_div(in.lane_count, group));
    const int index = (which * group) + member;
    if (index >= in.lane_count) return;
    const Lane lane = in.lanes[index];
    const Levelling levelling = levellings[(round * in.lane_count) + lane.row];
    const int first = (round * round_frames) + (part * piece);
    struct alignas(16) Piece {
      float values[piece];
    } levelled;
    const bool whole = first + piece <= in.frames && in.weights.complete() && levelling.gain != 0;
    const auto level = [&](float value, float gain) {
      const float result = (value - levelling.offset) * gain;
      return value == 0 && result < -sigmas_above_zero ? 0.0F : as_levelled(result);
    };
    if (whole && in.are_bytes) {
      for (int i = 0; i < piece; ++i)
        levelled.values[i] = level(in.value<std::uint8_t>(first + i, lane), levelling.gain);
    } else if (whole) {
      for (int i = 0; i < piece; ++i)
        levelled.values[i] = level(in.value<float>(first + i, lane), levelling.gain);
    } else {
      for (int i = 0; i < piece; ++i) {
        const int frame = first + i;
        const float weight = frame < in.frames && levelling.gain != 0 ? in.weight(frame, lane) : 0;
        levelled.values[i] = 0;
        if (!(weight > 0)) continue;
        // A mean of fewer samples is noisier.
        levelled.values[i] = level(in.any_value(frame, lane), levelling.gain * sqrtf(weight));
      }
    }
    *reinterpret_cast<Piece*>(rows.at(lane.row, first)) = levelled;
  }
};

/// Over {streams, rounds, pieces}: fills in RoundSummary::sums.
struct SumPieces {
  const float* undispersed;  ///< [stream][pitch]: the sum of all channels.
  RoundSummary* summaries;
  int pitch, origin, most_rounds;

  FRINGE_HOST_DEVICE void operator()(std::int64_t stream, int round, int piece) const {
    constexpr int frames = round_frames / RoundSummary::pieces;
    const float* first = undispersed + (stream * pitch) +
                         ((origin + (round * round_frames) + (piece * frames)) % pitch);
    float sum = 0;
    for (int frame = 0; frame < frames; ++frame) sum += first[frame];
    summaries[(stream * most_rounds) + round].sums[piece] = sum;
  }
};

/// Over {1, rows, samples}. Each sample that is not left out has unit variance.
struct HalveRate {
  static constexpr bool takes_several = true;

  const float* from;
  float* to;
  int from_pitch, from_origin, to_pitch, to_origin;

  FRINGE_HOST_DEVICE void operator()(std::int64_t /*sheet*/, std::int64_t row, int time) const {
    struct alignas(8) Pair {
      float first, second;
    };
    const auto wrapped = [](int at, int pitch) { return at < pitch ? at : at - pitch; };
    const Pair pair = *reinterpret_cast<const Pair*>(from + (row * from_pitch) +
                                                     wrapped(from_origin + (2 * time), from_pitch));
    float sum = pair.first + pair.second;
    if (pair.first != 0 && pair.second != 0) sum = sum == 0 ? 1e-20F : sum * 0.70710678F;
    to[(row * to_pitch) + wrapped(to_origin + time, to_pitch)] = sum;
  }
};

}  // namespace fringe::pulses
