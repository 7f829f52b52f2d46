// Rearranges frames of visibilities and weights into the rows of a file.
#pragma once

#include <vector>

#include "blocks/kit/visibilities.h"
#include "fringe/step.h"
#include "io/rows/row_writer.h"

namespace fringe {

class RowGatherer {
 public:
  /// The memory of one thread.
  struct Scratch {
    std::vector<cf32> visibilities;
    std::vector<std::int8_t> flags;
    std::vector<float> nsamples;
    std::int64_t non_finite = 0;  ///< Counts the visibilities that were flagged for that.
  };

  explicit RowGatherer(const Spec& spec);

  /// Rows count through the baselines of each frame. The result points into `scratch`.
  Rows gather(const cf32* frames, const Weights& weights, std::int64_t first, std::int64_t count,
              Scratch& scratch) const;

 private:
  void gather_samples(const cf32* frame, std::int64_t first, std::int64_t count, cf32* rows) const;
  void gather_weights(const Weights& weights, Rows& rows, Scratch& scratch) const;

  VisibilityLayout layout_;
  std::vector<Baseline> baselines_;
  std::vector<int> order_;
  std::vector<int> real_in_autos_;  ///< Places in the file's order.
  std::vector<std::int8_t> table_flags_;
  bool has_table_flags_;
};

}  // namespace fringe
