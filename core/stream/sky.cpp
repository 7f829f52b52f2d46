#include "fringe/sky.h"

#include <erfa.h>
#include <erfam.h>

#include <cmath>

#include "core/stream/motion.h"
#include "fringe/error.h"

namespace fringe {
namespace {

// What ERFA knows of the observer at one instant. There is no atmosphere: refraction delays every
// antenna of a flat array equally.
class Observer {
 public:
  Observer(const Telescope& site, Time time) : latitude_rad_(site.latitude_rad), time_(time) {
    const JulianDate utc = time.utc_julian_date();
    if (eraApco13(utc.day, utc.fraction, site.dut1_s, site.longitude_rad, site.latitude_rad,
                  site.height_m, site.polar_motion_rad[0], site.polar_motion_rad[1], 0, 0, 0, 0,
                  &astrom_, &equation_of_origins_) < 0) {
      throw Error("there is no model of the sky for ", time.iso());
    }
  }

  struct Place {
    double hour_angle = 0;
    double dec = 0;
  };

  [[nodiscard]] Place place_of(const Vector3& enu) const {
    Place place;
    eraAe2hd(std::atan2(enu[0], enu[1]), std::atan2(enu[2], std::hypot(enu[0], enu[1])),
             latitude_rad_, &place.hour_angle, &place.dec);
    return place;
  }

  SkyPosition fix(const SkyPosition& position) {
    if (!position.motion) return position;
    const Motion& motion = *position.motion;
    Vector3 toward = motion.kind == Motion::Kind::body
                         ? toward_body(motion.body, std::to_array(astrom_.eb), time_)
                         : interpolate(motion, time_);
    SkyPosition fixed;
    eraC2s(toward.data(), &fixed.ra_rad, &fixed.dec_rad);
    if (motion.kind == Motion::Kind::horizon) fixed = position_at(place_of(toward));
    return {eraAnp(fixed.ra_rad), fixed.dec_rad, position.name};
  }

  Place place_of(const SkyPosition& position) {
    if (position.motion && position.motion->kind == Motion::Kind::horizon) {
      return place_of(interpolate(*position.motion, time_));
    }
    const SkyPosition fixed = fix(position);
    double ra = 0;
    double dec = 0;
    eraAtciqz(fixed.ra_rad, fixed.dec_rad, &astrom_, &ra, &dec);
    Place place;
    double unused = 0;
    eraAtioq(ra, dec, &astrom_, &unused, &unused, &place.hour_angle, &place.dec, &unused);
    return place;
  }

  SkyPosition position_at(const Place& place) {
    double ra = 0;
    double dec = 0;
    eraAtoiq("H", place.hour_angle, place.dec, &astrom_, &ra, &dec);
    SkyPosition position;
    eraAticq(ra, dec, &astrom_, &position.ra_rad, &position.dec_rad);
    return position;
  }

  [[nodiscard]] double sidereal_time() const { return eraAnp(astrom_.eral - equation_of_origins_); }

 private:
  double latitude_rad_;
  Time time_;
  eraASTROM astrom_{};
  double equation_of_origins_ = 0;
};

// The bearing is taken from half a degree south of the place to half a degree north of it, as
// pyuvdata defines it. The bearing at the place itself would move uvw by up to 1e-4 of its length
// against the values that readers of our files compute.
double frame_position_angle(Observer& observer, const Observer::Place& place) {
  constexpr double offset = 0.5 * ERFA_DD2R;
  const SkyPosition south = observer.position_at({place.hour_angle, place.dec - offset});
  const SkyPosition north = observer.position_at({place.hour_angle, place.dec + offset});
  return -eraPas(south.ra_rad, south.dec_rad, north.ra_rad, north.dec_rad);
}

Vector3 enu_of(const Observer::Place& place, double latitude_rad) {
  const double sin_dec = std::sin(place.dec);
  return {-std::cos(place.dec) * std::sin(place.hour_angle),
          (std::cos(latitude_rad) * sin_dec) -
              (std::sin(latitude_rad) * std::cos(place.dec) * std::cos(place.hour_angle)),
          (std::sin(latitude_rad) * sin_dec) +
              (std::cos(latitude_rad) * std::cos(place.dec) * std::cos(place.hour_angle))};
}

}  // namespace

std::vector<Vector3> directions_at(const Telescope& telescope,
                                   const std::vector<SkyPosition>& positions, Time time) {
  std::vector<Vector3> directions;
  if (positions.empty()) return directions;
  Observer observer(telescope, time);
  directions.reserve(positions.size());
  for (const SkyPosition& position : positions)
    directions.push_back(enu_of(observer.place_of(position), telescope.latitude_rad));
  return directions;
}

Pointing point_at(const Telescope& telescope, const SkyPosition& position, Time time) {
  Observer observer(telescope, time);
  const Observer::Place place = observer.place_of(position);
  Pointing pointing;
  pointing.apparent_ra_rad = eraAnp(observer.sidereal_time() - place.hour_angle);
  pointing.apparent_dec_rad = place.dec;
  pointing.frame_position_angle_rad = frame_position_angle(observer, place);

  const double sin_ha = std::sin(place.hour_angle);
  const double cos_ha = std::cos(place.hour_angle);
  const double sin_dec = std::sin(place.dec);
  const double cos_dec = std::cos(place.dec);
  const double sin_lat = std::sin(telescope.latitude_rad);
  const double cos_lat = std::cos(telescope.latitude_rad);
  const Vector3 east{cos_ha, -sin_lat * sin_ha, cos_lat * sin_ha};
  const Vector3 north{sin_dec * sin_ha, (cos_lat * cos_dec) + (sin_lat * sin_dec * cos_ha),
                      (sin_lat * cos_dec) - (cos_lat * sin_dec * cos_ha)};
  pointing.w = enu_of(place, telescope.latitude_rad);
  const double sin_angle = std::sin(pointing.frame_position_angle_rad);
  const double cos_angle = std::cos(pointing.frame_position_angle_rad);
  for (int i = 0; i < 3; ++i) {
    pointing.u[i] = (cos_angle * east[i]) - (sin_angle * north[i]);
    pointing.v[i] = (cos_angle * north[i]) + (sin_angle * east[i]);
  }
  return pointing;
}

SkyPosition sky_position_of(const Telescope& telescope, const Vector3& enu, Time time) {
  Observer observer(telescope, time);
  return observer.position_at(observer.place_of(enu));
}

SkyPosition position_at(const Telescope& telescope, const SkyPosition& position, Time time) {
  return position.motion ? Observer(telescope, time).fix(position) : position;
}

double sidereal_time_rad(const Telescope& telescope, Time time) {
  return Observer(telescope, time).sidereal_time();
}

}  // namespace fringe
