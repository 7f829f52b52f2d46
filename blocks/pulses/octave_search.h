// From levelled powers to peaks.
//
// The powers lie in a circular row for each channel, which holds the longest sweep. Octaves of
// those rows have samples of 2, 4, 8... frames. Each octave is dedispersed by a tree and searched
// with boxcars of up to 8 samples. So wide pulses, and those that their dispersion smears within a
// channel, cost little. The strongest boxcars are then measured again exactly.
#pragma once

#include <vector>

#include "blocks/pulses/octaves.h"
#include "blocks/pulses/refinement.h"

namespace fringe::pulses {

struct SearchShape {
  std::vector<double> positions;  ///< As in SweepShape.
  std::int64_t streams = 1;
  int max_delay = 1;  ///< In frames, as are the next two.
  int max_width = 1;
  std::int64_t gulp = round_frames;
  int most_trials = 1;  ///< Of one octave. Longer delays are left to the next.

  friend bool operator==(const SearchShape&, const SearchShape&) = default;

  [[nodiscard]] int octaves() const;
  /// The longest delay that an octave tries, in its own samples.
  [[nodiscard]] int delays_in(int octave) const;
  [[nodiscard]] std::int64_t rounds() const { return ceil_div(gulp, round_frames); }
  /// The rounds over which levels are averaged.
  [[nodiscard]] int memory() const { return std::clamp(8 * max_width / round_frames, 16, 512); }
  [[nodiscard]] std::int64_t round_places() const { return places_before(octaves()); }
};

class OctaveSearch {
 public:
  OctaveSearch(Executor& executor, SearchShape shape);

  /// About the memory that it takes.
  static std::int64_t bytes(Device device, const SearchShape& shape);

  /// Forgets all earlier frames.
  void restart();
  /// Where the next rounds are to be written.
  [[nodiscard]] LevelledRows rows();
  /// Searches them. `summaries` is [stream][rounds of a gulp], and gets its sums filled in.
  /// `levelled_over` is as in RefinePeaks.
  void run(int rounds, RoundSummary* summaries, float threshold, int levelled_over = 0);
  /// Of the latest run, in the executor's memory: [stream][rounds of a gulp][place].
  [[nodiscard]] const Buffer<Peak>& peaks() const { return peaks_; }
  /// Likewise, a circular row for each stream: the sum of all its channels.
  [[nodiscard]] const Buffer<float>& sums() const { return octaves_.front().undispersed; }

 private:
  struct Octave {
    int pitch;
    Buffer<float> channels, undispersed;
    SweepTree tree;
  };

  void search(int octave, int rounds, const RoundSummary* summaries, float least_snr);
  void search_level(const Level& top, const Boxcars& boxcars);

  Executor& executor_;
  SearchShape shape_;
  std::int64_t round_ = 0;  // The next.
  std::vector<Octave> octaves_;
  Buffer<SweepChannel> order_;
  Buffer<float> workspace_;
  Buffer<std::uint64_t> cells_, summits_;
  Buffer<Peak> peaks_;
};

}  // namespace fringe::pulses
