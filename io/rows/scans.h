// The fields and scans of a file whose phase centres must all be fixed on the sky, and the other
// facts that UVFITS and the Measurement Set both state.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "fringe/sky.h"
#include "fringe/spec.h"

namespace fringe {

/// What all the rows of one integration share.
struct Snapshot {
  JulianDate middle;  ///< UTC.
  double length_s = 0;
  int field = 0;  ///< A place in Scans::fields().
  int scan = 1;
  Pointing at;

  /// In metres, of the first antenna less the second. That is the opposite of UVH5's sign, so
  /// these formats also hold the conjugate of each visibility.
  [[nodiscard]] Vector3 uvw(const Telescope& telescope, Baseline baseline) const;
};

/// A phase centre that moves gets a field for each integration, all under its name. A scan ends
/// where the phase centre changes or time has a gap.
class Scans {
 public:
  /// The stream must have a phase centre.
  Snapshot add(const Spec& sequence, std::int64_t frame);
  /// In the ICRS. Each has a name.
  [[nodiscard]] const std::vector<SkyPosition>& fields() const { return fields_; }

 private:
  int field_of(const Spec& sequence, Time time);

  std::vector<SkyPosition> fields_;
  std::vector<std::pair<SkyPosition, int>> centers_;  // As stated, each with its latest field.
  SkyPosition last_center_;
  Time last_time_;
  double last_step_s_ = 0;
  int scan_ = 0;
};

/// What is known of the antennas beyond their names and places. Each list is empty, or has an entry
/// for each antenna of the telescope.
struct ArrayFacts {
  Vector3 site_m{};  ///< In the ITRF.
  std::vector<double> diameters_m;
  std::vector<std::string> mounts;  ///< In pyuvdata's words.
  /// Whether the angles are known. If not they are 0, and the letters follow from the products.
  bool knows_feeds = false;
  std::int64_t feeds = 2;                 ///< On each antenna.
  std::vector<std::string> feed_letters;  ///< [antenna][feed], as capitals.
  std::vector<double> feed_angles_rad;    ///< [antenna][feed], east of north.
  std::string telescope, instrument, units, pol_convention;
  /// The channels of each spectral window: all of them, unless the windows are equally long.
  std::int64_t window_channels = 0;

  static ArrayFacts of(const Spec& spec);
};

}  // namespace fringe
