// What a recording says about its observation, as it travels in Spec::attributes from a reader to
// every writer that has a place for it.
#pragma once

#include <optional>
#include <string>

#include "fringe/labels.h"

namespace fringe {

/// Keys beside label::source. Each is absent unless the input stated it.
namespace stated {
inline constexpr const char* telescope = "telescope";
inline constexpr const char* instrument = "instrument";
inline constexpr const char* receiver = "receiver";
inline constexpr const char* observer = "observer";
inline constexpr const char* project = "project";
/// Where the telescope pointed, in the ICRS. It does not say that the samples are phased.
inline constexpr const char* ra_deg = "ra_deg";
inline constexpr const char* dec_deg = "dec_deg";
/// "xy" or "rl".
inline constexpr const char* feeds = "feeds";
/// Which of a receiver's beams this is, and how many there are.
inline constexpr const char* beam = "ibeam";
inline constexpr const char* beams = "nbeams";
/// "unknown" if the input did not say that X points east or north, whatever Telescope has.
inline constexpr const char* x_orientation = "x_orientation";
/// These have a line for each antenna: its name, a tab, and then the dish's diameter in metres, the
/// kind of mount, or each feed's letter and angle east of north in radians.
inline constexpr const char* antenna_diameters = "antenna_diameters";
inline constexpr const char* mount_type = "mount_type";
inline constexpr const char* feed_angles = "feed_angles";
/// A line for each window: its number, and the lowest and highest frequency of its channels.
inline constexpr const char* spectral_windows = "spectral_windows";
}  // namespace stated

/// Stores a header's text, unless it is empty or only a placeholder such as "unknown".
void state(Spec& spec, const std::string& key, const std::string& text);

/// Stores a pointing, unless it is off the sky or (0, 0), which recorders write for none.
void state_pointing(Spec& spec, double ra_deg, double dec_deg);
/// That pointing, with the source's name.
std::optional<SkyPosition> pointing(const Spec& spec);

/// The telescope's name; or if it has none, what the recording calls it.
std::string telescope_name(const Spec& spec);

/// Whether the recording or the telescope's description says that the feeds are R and L.
bool has_circular_feeds(const Spec& spec);
/// The letter of the feed at each place of the `pol` axis of voltages, as "XY". Where a selection
/// has turned the linear feeds of a known telescope, it has turned `x_orientation`, so X is first.
std::string feed_letters(const Spec& spec);

}  // namespace fringe
