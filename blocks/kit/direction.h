// A direction as a description states it: on the sky, or fixed above the array.
#pragma once

#include <cmath>
#include <optional>

#include "core/stream/motion.h"
#include "fringe/sky.h"
#include "fringe/value_types.h"

namespace fringe {

/// A place on the sky, or else a fixed unit vector in east, north and up.
struct Direction {
  std::optional<SkyPosition> position;
  Vector3 enu{};

  [[nodiscard]] Vector3 at(const Telescope& telescope, Time time) const {
    return position ? point_at(telescope, *position, time).w : enu;
  }
};

/// The keys of a direction, after `others`.
inline std::vector<std::string> with_direction_keys(std::vector<std::string> others) {
  others.insert(others.end(), {"ra", "dec", "l", "m", "azimuth", "elevation", "body", "ephemeris"});
  return others;
}

inline Value without(Value map, std::initializer_list<const char*> keys) {
  for (const char* key : keys) map.erase(key);
  return map;
}

/// Reads whichever pair of coordinates `place` holds.
inline Direction read_direction(const Value& place) {
  Direction direction;
  const auto has = [&](const char* key) { return place.find(key) != nullptr; };
  if (place.keys().size() > (has("body") || has("ephemeris") ? 1 : 2)) {
    place.fail("give only one of ra and dec, l and m, azimuth and elevation, body, or ephemeris");
  }
  if (has("l") || has("m")) {
    const auto l = parse<double>(place.at("l"));
    const auto m = parse<double>(place.at("m"));
    if ((l * l) + (m * m) > 1) place.fail("l and m lie beyond the horizon");
    direction.enu = {l, m, std::sqrt(1 - ((l * l) + (m * m)))};
  } else if (has("azimuth") || has("elevation")) {
    direction.enu = interpolate(*parse<SkyPosition>(place).motion, {});
  } else {
    direction.position = parse<SkyPosition>(place);
  }
  return direction;
}

}  // namespace fringe
