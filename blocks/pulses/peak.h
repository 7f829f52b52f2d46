// What the device tells the host of something that stands out.
#pragma once

#include <cstdint>

namespace fringe::pulses {

/// Times are in frames. Each strength is in units of the noise of the peak's own sum.
struct Peak {
  float snr;    ///< 0 if the place has no peak.
  float start;  ///< In the highest channel, from the start of the round.
  float delay, width;
  float resolution;  ///< The length of the samples that it was measured on.
  float share;       ///< Of its samples that are there.
  /// What it would have if each channel held the mean of all.
  float common_snr;
  /// How plainly it is dispersed; infinite if its sweep is over a few widths long.
  float slant_sigmas;
  /// Whether an eighth of the band holds most of it.
  bool is_narrowband;
  /// Whether it plainly rises above the times on both sides, as no part of another pulse's tail
  /// does.
  bool stands_alone;
  /// Of its sum, in 255ths: what lies in the highest sixteenth of the channels, the highest two...
  std::uint8_t spectrum[16];
  std::int16_t members;  ///< As in Detection.
};

}  // namespace fringe::pulses
