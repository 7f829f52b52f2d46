// Turns a visibility's spectrum into its amplitude at each delay, for plots.
#pragma once

#include <span>
#include <vector>

#include "fringe/spec.h"

namespace fringe {

/// The channels may be uneven, and in any order. A baseline peaks at the delay by which its second
/// antenna is later than its first.
class DelaySpectrum {
 public:
  /// Whether the band has enough different frequencies.
  static bool suits(const Band& band);
  explicit DelaySpectrum(const Band& band);

  /// Evenly spaced and rising, as far as the closest two channels can tell them apart.
  [[nodiscard]] const std::vector<double>& delays_ns() const { return delays_ns_; }
  /// A source peaks at its flux. Channels that are not finite are left out; if all are, the result
  /// is NaN.
  [[nodiscard]] std::vector<double> amplitudes(std::span<const cf64> spectrum) const;

 private:
  void transform(std::vector<cf64>& grid) const;

  bool lower_sideband_;
  std::vector<std::size_t> places_;  ///< Of each channel on an even grid, with its bits reversed.
  std::vector<double> taper_;
  std::vector<cf64> twiddles_;  ///< Half as many as the grid has places.
  std::vector<double> delays_ns_;
};

}  // namespace fringe
