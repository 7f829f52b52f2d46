// Astrometry: where a direction on the sky stands for a telescope, and what follows from that.
#pragma once

#include "fringe/telescope.h"
#include "fringe/time.h"

namespace fringe {

inline constexpr double speed_of_light_m_s = 299792458.0;

/// The axes of a phase centre at one instant, as unit vectors in local east, north and up.
/// A baseline's uvw is its dot product with each.
struct Pointing {
  Vector3 u{};  ///< East on the sky, in the ICRS.
  Vector3 v{};  ///< North on the sky, in the ICRS.
  Vector3 w{};  ///< Toward the apparent place, without refraction.
  double apparent_ra_rad = 0;
  double apparent_dec_rad = 0;
  double frame_position_angle_rad = 0;  ///< Between apparent north and ICRS north.
};

/// Includes precession, nutation, aberration and the telescope's Earth-orientation values.
/// A call takes about 0.1 ms: interpolate between knots rather than call it for each frame.
Pointing point_at(const Telescope& telescope, const SkyPosition& position, Time time);

/// The fixed position at which `position` stands at that time, as seen from the telescope.
SkyPosition position_at(const Telescope& telescope, const SkyPosition& position, Time time);

/// The ICRS position that appears in the direction `enu`: the inverse of Pointing::w.
SkyPosition sky_position_of(const Telescope& telescope, const Vector3& enu, Time time);

/// The local apparent sidereal time, in [0, 2 pi).
double sidereal_time_rad(const Telescope& telescope, Time time);

constexpr double dot(const Vector3& a, const Vector3& b) {
  return (a[0] * b[0]) + (a[1] * b[1]) + (a[2] * b[2]);
}

}  // namespace fringe
