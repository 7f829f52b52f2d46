// Which of the antenna table's swapped polarisations and rotated feeds a stream still has.
//
// The table goes on describing the hardware after they have been undone. An attribute lists what
// has been, so that nothing is undone twice, also when a file is replayed with the same table.
#pragma once

#include <vector>

#include "fringe/spec.h"

namespace fringe {

/// The key of that attribute. It has "NAME<tab>swapped;" or "NAME<tab>RADIANS;" on each line.
inline constexpr const char* feeds_undone = "feeds_undone";

struct FeedFaults {
  /// For each of the telescope's antennas; none unless the table has such faults, and the stream is
  /// samples with an antenna axis or visibilities. Only complex samples count as rotated.
  std::vector<bool> swapped;
  std::vector<double> rotation_rad;

  static FeedFaults of(const Spec& spec);

  [[nodiscard]] bool any_swapped() const;
  [[nodiscard]] bool any_rotated() const;
  /// Notes in `spec` that these are gone.
  void mark_undone(Spec& spec) const;
};

}  // namespace fringe
