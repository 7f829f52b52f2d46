// Tells from the sums of coherence.h which inputs are at fault. It needs no model of the sky: each
// input is compared with the array's median, and is accused only if noise cannot explain it.
#pragma once

#include <span>
#include <vector>

#include "blocks/flagging/coherence.h"

namespace fringe::flagging {

enum class Health : std::uint8_t { good, dead, incoherent, swapped };

struct Diagnosis {
  struct Limits {
    double power;      ///< An input with less of the median than this is dead.
    double coherence;  ///< Likewise, incoherent.
    double noise;      ///< As in SumCoherences.
  };
  struct Input {
    bool seen = false;  ///< Whether it had any data that was not flagged.
    double power = 0;
    double coherence = 0;  ///< The rms of its correlation coefficients with the good inputs.
    Health health = Health::good;
  };

  std::vector<Input> inputs;
  bool faint = false;      ///< The sky is too faint to show that an input is incoherent.
  bool undecided = false;  ///< Half of the antennas are swapped against the other half.

  /// `pairs` and `sums` have an entry for each lane.
  static Diagnosis of(int inputs, std::span<const InputPair> pairs,
                      std::span<const WeightedSum> sums, const Limits& limits);
};

}  // namespace fringe::flagging
