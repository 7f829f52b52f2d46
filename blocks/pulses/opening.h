// A second search of the start of a sequence, for the wide pulses that the first cannot see.
//
// The first frames have no earlier ones to be compared with, so a wide pulse there is taken for the
// level. Therefore they are kept, as means of 16. With each round that follows, all of them are
// levelled by their mean so far and searched again: that is one *look*. A pulse is part of that
// mean, and so loses a known share of its height, which result() gives back.
#pragma once

#include "blocks/pulses/band_sum.h"
#include "blocks/pulses/octave_search.h"
#include "blocks/pulses/opening_kernels.h"

namespace fringe::pulses {

/// What a look has found in one stream.
struct Look {
  std::vector<Peak> peaks;  ///< With starts counted from the sequence's.
  BandSum baseline;
};

class Opening {
 public:
  /// Where the looks of one step arrive on the host. Both are [look][stream][...].
  struct Arrivals {
    Buffer<Peak> peaks;
    Buffer<float> sums;
  };

  /// `whole` is the shape of the first search.
  Opening(Executor& executor, const SearchShape& whole);

  /// About the memory that it takes.
  static std::int64_t bytes(Device device, const SearchShape& whole);
  [[nodiscard]] Arrivals make_arrivals(Space space) const;

  /// Takes a step's powers, which begin at `frame` of the sequence and have just been levelled.
  void keep(const Powers& powers, const LevelledRows& levelled, std::int64_t frame);
  /// Whether a look is due with the round that brings the sequence to so many frames.
  [[nodiscard]] bool looks_after(std::int64_t frames) const;
  /// Whether a sequence of so many frames has had no look, though it needs one.
  [[nodiscard]] bool is_unseen_after(std::int64_t frames) const;
  /// Queues a look at so many frames, given the first stream's findings of their last round.
  void look(std::int64_t frames, const Levelling* levellings, const RoundSummary* summaries,
            float threshold, Arrivals& arrivals);
  /// Once that look has arrived. `in_use` is the sum, over the frames, of the share of the stream's
  /// samples that were in use.
  [[nodiscard]] Look result(const Arrivals& arrivals, std::int64_t frames, int stream,
                            double in_use, double threshold) const;

 private:
  [[nodiscard]] std::int64_t stream_peaks() const {
    return shape_.rounds() * shape_.round_places();
  }
  [[nodiscard]] std::int64_t stream_sums() const { return search_.sums().size() / shape_.streams; }
  [[nodiscard]] std::int64_t looks_in_step() const;
  [[nodiscard]] std::int64_t place_of(std::int64_t frames, std::int64_t stream) const;

  Executor& executor_;
  SearchShape whole_;
  SearchShape shape_;                    // Of a few streams, and with pieces for frames.
  std::int64_t first_look_, last_look_;  // In rounds of the sequence.
  OctaveSearch search_;
  Buffer<MeanOfPiece> pieces_;
  Buffer<RoundSummary> summaries_;
};

}  // namespace fringe::pulses
