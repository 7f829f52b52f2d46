// Directions that move among the stars: the bodies of the solar system, and tables.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fringe/spec.h"

namespace fringe {

/// The names that Motion::body may have.
const std::vector<std::string>& bodies();

/// The vector in au, on the axes of the ICRS, from an observer to where a body was when its light
/// left it. `observer_au` counts from the barycentre.
Vector3 toward_body(const std::string& body, const Vector3& observer_au, Time time);

/// A cubic through the nearest four rows, as a unit vector: east, north and up for rows of the
/// horizon, and x, y and z for those of the sky. Beyond the table it goes on for one row's
/// interval and ten seconds, and then stands still.
Vector3 interpolate(const Motion& motion, Time time);

/// Pointing::w of many directions at one time, in hardly longer than point_at() takes for one.
std::vector<Vector3> directions_at(const Telescope& telescope,
                                   const std::vector<SkyPosition>& positions, Time time);

/// A bound on how fast the direction turns, as the telescope sees it.
double fastest_turn_rad_s(const SkyPosition& position);

/// Why the direction is not known at that time, which is beyond its table; else nothing.
std::optional<std::string> beyond_table(const SkyPosition& position, Time time);
/// Throws a ConfigError if that is so for the stream's start or, if that is known, its end.
void require_known(const SkyPosition& position, const Spec& stream);

}  // namespace fringe
