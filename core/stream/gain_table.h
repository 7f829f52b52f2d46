// Antenna gains for several times, as a file gives them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "fringe/spec.h"

/// The keys of Spec::attributes that a stream of gains, [channel, antenna, pol], has.
namespace fringe::solved {
/// The feed at each place of `pol`, as "XY". Every stream of gains has this.
inline constexpr const char* feeds = "solutions";
inline constexpr const char* reference = "reference_antenna";
inline constexpr const char* sky = "sky_model";
inline constexpr const char* integrations = "integrations_each";
/// The visibilities' label::pols, if their feeds had been picked or reordered.
inline constexpr const char* picked = "solved_pols";
}  // namespace fringe::solved

namespace fringe::cal {

/// What the places of a set of gains, [channel][antenna][feed], stand for.
struct GainLabels {
  std::vector<double> frequencies_hz;
  std::vector<double> widths_hz;
  std::vector<std::string> names;  ///< Of the antennas; none if they have only numbers.
  std::vector<int> numbers;
  std::string feeds;  ///< A letter for each: X, Y, R or L.
  std::optional<XOrientation> x_orientation = {};
};

struct GainTable {
  std::string path;
  GainLabels labels;
  std::vector<std::pair<Time, Time>> times;  ///< What each solution covers, in order.
  /// [time][channel][antenna][feed]: what the instrument multiplies voltages by. NaN is flagged.
  std::vector<cf32> gains;
  /// If so, the two parts of each of `gains` add up to a delay, and a gain is exp(2 pi i f delay).
  bool holds_delays = false;
  bool holds_cables = false;  ///< It says that it was solved before the cables were corrected.
  std::string units;          ///< Of calibrated visibilities, if it says; like the next.
  std::string pol_convention;
};

}  // namespace fringe::cal
