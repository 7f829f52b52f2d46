// How much one pulse shows in another, worked out on the host from their boxcars and spectra.
#pragma once

#include <optional>
#include <vector>

#include "blocks/pulses/band_sum.h"
#include "blocks/pulses/peak.h"

namespace fringe::pulses {

struct Pulse : Peak {
  double middle = 0;  ///< In the highest channel, in frames of the sequence.
  int beam = 0;
  std::int64_t all_members = 0;
  std::vector<bool> seen_in = {};  ///< For each beam.
  bool is_judged = false;
  bool is_too_wide = false;   ///< The widest boxcar holds only a part of it.
  bool is_from_look = false;  ///< Of the Opening.
  bool goes_on = false;       ///< That look did not see its end.

  /// `origin` is the frame from which the peak's start counts.
  static Pulse of(const Peak& peak, std::int64_t origin, int beam) {
    return {peak, static_cast<double>(origin) + peak.start + (peak.width / 2), beam, peak.members};
  }
  /// In the lowest channel.
  [[nodiscard]] double end() const { return middle + (width / 2) + delay; }
  /// Noise gives no undispersed burst so much slant.
  [[nodiscard]] bool is_surely_dispersed() const { return slant_sigmas >= 4; }
  [[nodiscard]] std::int64_t beams() const {
    return std::count(seen_in.begin(), seen_in.end(), true);
  }
};

class Overlaps {
 public:
  /// `positions` is as in SweepShape.
  explicit Overlaps(std::vector<double> positions);

  [[nodiscard]] std::int64_t channels() const { return std::ssize(positions_); }
  /// Whether two boxcars have a sample in common.
  [[nodiscard]] bool touch(const Pulse& a, const Pulse& b) const;
  /// Whether most of `a` lies at `b`.
  [[nodiscard]] bool coincide(const Pulse& a, const Pulse& b) const;
  /// The share of `a` that lies in the channels where `b` is within `reach` frames of it. Its
  /// spectrum is noisy, so this is at least their share of all channels.
  [[nodiscard]] double share_within(const Pulse& a, const Pulse& b, double reach) const;
  /// About the most that one pulse adds to the signal-to-noise ratio of another's boxcar.
  [[nodiscard]] double leak(const Pulse& from, const Pulse& into) const;
  /// The mean overlap of the boxcar in one channel with that in another: the share of a true pulse
  /// that goes when the mean of the channels is taken from each.
  [[nodiscard]] double overlap_with_itself(const Pulse& pulse) const;
  /// What one pulse adds to another's `common_snr`, by raising the mean of the channels as it
  /// passes.
  [[nodiscard]] double lent_to_common(const Pulse& from, const Pulse& into) const;
  /// Takes away what the pulse would add, if it were a boxcar.
  void subtract(const Pulse& pulse, BandSum& baseline) const;

 private:
  // The channels in which two pulses are within `reach` frames of each other, as shares of the way
  // from the highest to the lowest.
  [[nodiscard]] std::optional<std::pair<double, double>> meeting(const Pulse& a, const Pulse& b,
                                                                 double reach) const;

  std::vector<double> positions_;  // Ascending.
};

}  // namespace fringe::pulses
