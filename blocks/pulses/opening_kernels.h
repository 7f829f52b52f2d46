// The steps of opening.h. KeepPieces stores the means of a sequence's first raw powers, in pieces
// of 16 frames. LevelPieces then levels all pieces of a channel by their own mean.
#pragma once

#include "blocks/pulses/octaves.h"

namespace fringe::pulses {

struct MeanOfPiece {
  static constexpr int frames = LevelSamples::piece;

  float mean;
  float weight;  ///< The sum of its samples' weights.
};

/// Over {pieces, 1, lanes}.
struct KeepPieces {
  Powers in;
  LevelledRows levelled;  ///< Says which samples are left out.
  MeanOfPiece* pieces;    ///< [piece][row], from the step's first frame on.

  FRINGE_HOST_DEVICE void operator()(std::int64_t piece, int /*row*/, int index) const {
    const Lane lane = in.lanes[index];
    const int first = piece * MeanOfPiece::frames;
    const float* used = levelled.at(lane.row, first);
    double sum = 0;
    float weights = 0;
    for (int frame = first; frame < first + MeanOfPiece::frames; ++frame) {
      if (used[frame - first] == 0) continue;
      const float weight = in.weight(frame, lane);
      sum += weight * in.any_value(frame, lane);
      weights += weight;
    }
    pieces[(piece * in.lane_count) + lane.row] = {
        weights > 0 ? static_cast<float>(sum / weights) : 0, weights};
  }
};

/// Over {1, streams, channels}. The pointers that are read begin at the first of those streams.
struct LevelPieces {
  const MeanOfPiece* pieces;  ///< [piece][row]
  int count;
  std::int64_t rows;
  int channels;
  const Levelling* levellings;  ///< [row], of the latest round.
  const RoundSummary* latest;   ///< Of that round: one for each stream, `latest_stride` apart.
  int latest_stride;
  LevelledRows to;
  RoundSummary* summaries;  ///< [stream][rounds]
  int rounds;

  FRINGE_HOST_DEVICE void operator()(std::int64_t /*sheet*/, std::int64_t stream,
                                     int channel) const {
    const std::int64_t row = (stream * channels) + channel;
    for (int round = 0; round < rounds && channel == 0; ++round)
      summaries[(stream * rounds) + round] = latest[stream * latest_stride];
    const float gain = levellings[row].gain;
    double sum = 0;
    double weights = 0;
    for (int i = 0; i < count; ++i) {
      const MeanOfPiece piece = pieces[(i * rows) + row];
      sum += static_cast<double>(piece.weight) * piece.mean;
      weights += piece.weight;
    }
    if (gain == 0 || weights == 0) return;
    const float mean = sum / weights;
    for (int i = 0; i < count; ++i) {
      const MeanOfPiece piece = pieces[(i * rows) + row];
      if (piece.weight > 0)
        *to.at(row, i) = as_levelled((piece.mean - mean) * gain * sqrtf(piece.weight));
    }
  }
};

}  // namespace fringe::pulses
