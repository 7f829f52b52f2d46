// Lets the GPU filter banks read packed samples as small integers, although their levels are not
// whole numbers, as VDIF's 1 and 3.316505 are not. The levels are multiplied by a factor that makes
// them whole, and the filter is divided by it. Integers take half the memory of floats or less, and
// can go to the fastest kernels.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "blocks/fengine/filter_engine.h"

namespace fringe::fengine {

struct WholeLevels {
  int factor = 1;
  std::vector<float> levels;  ///< Multiplied by it.

  /// With the smallest factor that leaves every level whole to within a float's last bit. Empty if
  /// 16 bits are too few for that.
  static std::optional<WholeLevels> of(const Packing& packing) {
    constexpr int most = std::numeric_limits<std::int16_t>::max();
    if (packing.levels.empty() || packing.bits > 8) return std::nullopt;
    for (int factor = 1; factor <= most; ++factor) {
      const auto fits = [&](double level) {
        const double product = std::abs(level * factor);
        return product <= most && std::abs(product - std::rint(product)) <=
                                      product * std::numeric_limits<float>::epsilon();
      };
      if (!std::ranges::all_of(packing.levels, fits)) continue;
      WholeLevels whole{factor, packing.levels};
      for (float& level : whole.levels) level = std::rint(level * static_cast<float>(factor));
      return whole;
    }
    return std::nullopt;
  }
  /// Those that an engine reads, if any.
  static std::optional<WholeLevels> of(const FilterSetup& setup) {
    return setup.packing && is_integer(setup.bank.dtype) ? of(*setup.packing) : std::nullopt;
  }

  [[nodiscard]] DType type(bool complex) const {
    if (std::ranges::all_of(levels, [](float level) { return level >= -128 && level < 128; }))
      return complex ? DType::ci8 : DType::i8;
    return complex ? DType::ci16 : DType::i16;
  }
};

}  // namespace fringe::fengine
