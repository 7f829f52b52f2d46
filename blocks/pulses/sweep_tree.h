// Sums channels along many dispersion sweeps at once, for `fdmt` and `find_pulses`.
//
// Over a narrow band, neighbouring sweeps take nearly the same samples, so they can share a sum.
// The lowest level of the tree has a row of times for each pattern of delays across four channels.
// A row of each higher level adds up to 16 rows of the level below, one from each part of its band.
// The top level has a row for each trial. A row is made only for the times that some trial needs of
// it, so no level keeps anything from one call to the next.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "fringe/buffer.h"
#include "fringe/rational.h"

namespace fringe::pulses {

/// One addend of a row.
struct Term {
  std::uint32_t start;  ///< Of the row below, in floats.
  std::int32_t shift;   ///< Where in that row this one's first time is.
};

struct Row {
  std::uint32_t start;  ///< In floats.
  std::int32_t extra;   ///< The times that it needs beyond those of the top level.
  std::int32_t terms;
};

/// All that a kernel needs to make one level, for several streams.
struct Level {
  static constexpr int most_terms = 16;
  /// Rows have room for a multiple of this many times, so that they are made in whole pieces.
  static constexpr int piece = 64;

  const Row* rows;
  const Term* terms;  ///< [row][radix]
  int count, radix;
  int streams, times;
  const float* from;
  float* to;
  std::int64_t from_stride, to_stride;  ///< Between streams.
  /// The rows below are circular, of length `ring`, and their shifts count from `origin`.
  int origin, ring;
};

/// Makes every row of a level.
void sum_level(Executor& executor, const Level& level);
void sum_level_on_gpu(Stream stream, const Level& level);
/// Makes a top level as [time][stream][row], with `frame_floats` from one time to the next.
void sum_level_as_frames(Executor& executor, const Level& top, float* frames,
                         std::int64_t frame_floats);
void sum_level_as_frames_on_gpu(Stream stream, const Level& top, float* frames,
                                std::int64_t frame_floats);
/// On the CPU: one row of one stream, in whole pieces.
void sum_row(const Level& level, int stream, int row, float* sums);

struct SweepShape {
  /// How much of a sweep's delay each channel has: 0 for the highest, and 1 for the lowest.
  std::vector<double> positions;
  int max_delay = 1;  ///< There is a trial for each whole delay up to this.
  /// Time t of trial d begins at t in the highest channel; or with this, ends at t + max_delay in
  /// the lowest.
  bool timed_at_lowest = false;
  /// Sweeps share a row if their times in the middle of its band agree to 1 / phases of a sample.
  int phases = 1;
  std::int64_t streams = 1;
  std::int64_t times = 1;  ///< The most that one call makes.
  int overlap = 0;         ///< Each part of a call makes this many more.
  std::int64_t pitch = 0;  ///< The length of each channel's circular row.
};

/// The positions of channels at these frequencies.
std::vector<double> sweep_positions(const std::vector<double>& frequencies_hz);

class SweepTree {
 public:
  /// Gets the top level of a part of the work, not yet made, and that part's first stream and time.
  using Finish = std::function<void(const Level& top, std::int64_t stream, std::int64_t time)>;

  SweepTree(const Executor& executor, const SweepShape& shape);

  /// About what workspace_floats() will be, for planning.
  static std::int64_t estimate_floats(Device device, const SweepShape& shape);
  [[nodiscard]] std::int64_t workspace_floats() const { return batch_ * (sizes_[0] + sizes_[1]); }

  /// `channels` is [stream][channel][pitch], with time 0 at `origin`.
  void run(Executor& executor, const float* channels, std::int64_t origin, std::int64_t times,
           float* workspace, const Finish& finish) const;

 private:
  struct Stored {
    Buffer<Row> rows;
    Buffer<Term> terms;
  };

  std::vector<Stored> levels_;  // The lowest first.
  std::int64_t streams_, pitch_, channel_floats_;
  int overlap_;
  std::int64_t part_;           // The times, and
  std::int64_t batch_ = 1;      // the streams, that go through the levels together.
  std::int64_t sizes_[2] = {};  // For one stream, of the two halves that the levels take in turn.
};

}  // namespace fringe::pulses
