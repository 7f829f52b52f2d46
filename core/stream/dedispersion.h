// The cold-plasma law, and what a stream's attributes say of the dispersion taken out of it.
#pragma once

#include "fringe/labels.h"

namespace fringe {

/// Per unit of dispersion measure, as DSPSR and TEMPO fix it.
inline constexpr double dispersion_s_hz2 = 1e12 / 2.41e-4;

/// How much later a pulse arrives at `low_hz` than at `high_hz`.
inline double dispersion_delay_s(double dm, double low_hz, double high_hz) {
  return dispersion_s_hz2 * dm * ((1 / (low_hz * low_hz)) - (1 / (high_hz * high_hz)));
}

namespace stated {
/// The dispersion measure at which the channels were aligned or summed, under SIGPROC's name.
inline constexpr const char* dm = "refdm";
/// The frequency, in Hz, at which the times of such a stream are those of arrival.
inline constexpr const char* dm_reference_hz = "dm_reference_hz";
/// The bandwidth, in Hz, of a stream whose channels were summed, and that has no band any more.
inline constexpr const char* summed_band_hz = "summed_band_hz";
/// Of candidates: the seconds of one frame, and the DM of one frame of delay, in their search.
inline constexpr const char* search_frame_s = "search_frame_s";
inline constexpr const char* search_dm_step = "search_dm_step";
}  // namespace stated

}  // namespace fringe
