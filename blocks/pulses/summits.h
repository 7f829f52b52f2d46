// Chooses the cells of boxcars.h that are worth measuring again.
//
// A pulse shows in every cell whose sweeps cross its own, and a wide one in a long row of cells. So
// only a summit counts: a cell that is stronger than those beside it, and that stands out from the
// times before and after. Each stretch of 16 samples has places for its two strongest summits,
// which bounds the work in a storm. Each call of PickSummits looks at one cell.
#pragma once

#include "blocks/pulses/boxcars.h"

namespace fringe::pulses {

/// The places of a round lie octave after octave. A stretch is at most a round long.
FRINGE_HOST_DEVICE constexpr int places_before(int octave) {
  return 2 * (octave < 4 ? 32 - (32 >> octave) : 26 + octave);
}

/// Over {streams, rounds * times of a round, zones}. It keeps within a round, since the gulp
/// decides whether the next has come yet.
struct PickSummits {
  Cells cells;
  std::uint64_t* summits;  ///< [stream][round][place]
  int most_rounds, round_places;
  bool has_wider;  ///< Whether the next octave finds what is too wide to stand out in this one.

  FRINGE_HOST_DEVICE void operator()(std::int64_t stream, int row, int zone) const {
    const std::int64_t first_round = stream * most_rounds;
    const Detection own{cells.at(first_round, row, zone)};
    if (own.bits == 0) return;
    const std::int64_t round = first_round + (row / cells.times());
    const int time = row % cells.times();
    int members = 0;
    for (int t = std::max(time - 1, 0); t <= std::min(time + 1, cells.times() - 1); ++t) {
      for (int z = std::max(zone - 1, 0); z <= std::min(zone + 1, cells.zones - 1); ++z) {
        const Detection other{cells.at(round, t, z)};
        if (other.bits > own.bits && (t == time || z == zone) && overlap(own, other)) return;
        members += other.bits != 0 ? 1 : 0;
      }
    }
    if (has_wider && !(falls_off(round, time, zone, -1) && falls_off(round, time, zone, 1))) return;
    std::uint64_t* two = summits + (round * round_places) + places_before(cells.octave) +
                         (std::int64_t{2} * (time / (16 / Cells::samples)));
    Detection{own.bits | members}.replace(two[0]).replace(two[1]);
  }

  /// Whether two boxcars have a sample in common, in the middle of their sweeps.
  [[nodiscard]] FRINGE_HOST_DEVICE bool overlap(Detection a, Detection b) const {
    const auto twice_middle = [&](Detection each) {
      return (2 * (each.last_frame() >> cells.octave)) - each.width() - each.trial();
    };
    return abs(twice_middle(a) - twice_middle(b)) <= a.width() + b.width();
  }

  /// Whether a cell within 16 samples, earlier or later, is 2 sigma weaker or out of sight.
  [[nodiscard]] FRINGE_HOST_DEVICE bool falls_off(std::int64_t round, int time, int zone,
                                                  int way) const {
    const float low = Detection{cells.at(round, time, zone)}.snr() - 2;
    for (int t = time + way; t != time + (5 * way); t += way) {
      if (t < 0 || t >= cells.times() || Detection{cells.at(round, t, zone)}.snr() < low)
        return true;
    }
    return false;
  }
};

}  // namespace fringe::pulses
