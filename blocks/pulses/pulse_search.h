// The part of `find_pulses` that runs on its device: it levels raw powers round by round, and has
// an OctaveSearch find their peaks. An Opening looks again at the start of each sequence.
#pragma once

#include <vector>

#include "blocks/pulses/octave_search.h"
#include "blocks/pulses/opening.h"

namespace fringe::pulses {

/// What a step has found, on the host.
struct Findings {
  Buffer<Peak> peaks;              ///< [stream][rounds of a gulp][place]
  Buffer<RoundSummary> summaries;  ///< [stream][rounds of a gulp]
  Opening::Arrivals looks;
};

class PulseSearch {
 public:
  PulseSearch(Executor& executor, SearchShape shape);

  /// About the memory that it takes.
  static std::int64_t bytes(Device device, const SearchShape& shape);

  [[nodiscard]] const SearchShape& shape() const { return shape_; }
  [[nodiscard]] const Opening& opening() const { return opening_; }
  [[nodiscard]] Findings make_findings() const;
  /// Forgets all earlier frames.
  void restart();
  /// Takes the next frames: whole rounds, unless they are the last. `found` is filled in once the
  /// executor has done the work.
  void run(const Powers& powers, float threshold, Findings& found);
  /// For a sequence that has ended before the Opening's first look: takes that look now.
  void look_back(float threshold, Findings& found);

 private:
  void level(const Powers& powers, int rounds);
  void look(int round, std::int64_t frames, float threshold, Findings& found);

  Executor& executor_;
  SearchShape shape_;
  OctaveSearch search_;
  Opening opening_;
  std::int64_t frames_ = 0;  // Of the sequence.
  int rounds_ = 0;           // Of the latest step.
  Buffer<Measure> measures_;
  Buffer<Levelling> levellings_;
  Buffer<ChannelLevel> levels_;
  Buffer<float> jumps_;
  Buffer<BandRound> bands_;
  Buffer<BandHistory> histories_;
  Buffer<double> band_means_, band_correlations_;
  Buffer<RoundSummary> summaries_;
};

}  // namespace fringe::pulses
