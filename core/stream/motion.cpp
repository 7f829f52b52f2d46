#include "core/stream/motion.h"

#include <erfa.h>
#include <erfam.h>

#include <algorithm>
#include <cmath>

#include "fringe/error.h"
#include "fringe/sky.h"

namespace fringe {
namespace {

/// From the barycentre, in au. TT stands for TDB, from which it differs by under 2 ms.
Vector3 body_at(const std::string& body, double day, double fraction) {
  double from_sun[2][3];
  double earth[2][3];
  eraEpv00(day, fraction, from_sun, earth);
  double offset[2][3] = {};
  if (body == "moon") {
    eraMoon98(day, fraction, offset);
  } else if (body != "sun") {
    // ERFA numbers the planets from 1, and the Earth's place in the list is the Moon's.
    const auto number = static_cast<int>(std::ranges::find(bodies(), body) - bodies().begin());
    if (eraPlan94(day, fraction, number, offset) < 0) throw Error("there is no model of ", body);
  }
  Vector3 position{};
  for (int k = 0; k < 3; ++k) {
    position[k] = earth[0][k] + offset[0][k] - (body == "moon" ? 0 : from_sun[0][k]);
  }
  return position;
}

Vector3 vector_of(const Motion& motion, const Motion::Row& row) {
  const double across = std::cos(row.latitude_rad);
  Vector3 vector{across * std::cos(row.longitude_rad), across * std::sin(row.longitude_rad),
                 std::sin(row.latitude_rad)};
  if (motion.kind == Motion::Kind::horizon) std::swap(vector[0], vector[1]);
  return vector;
}

}  // namespace

bool operator==(const SkyPosition& a, const SkyPosition& b) {
  if (a.ra_rad != b.ra_rad || a.dec_rad != b.dec_rad || a.name != b.name) return false;
  if (a.motion == b.motion || !a.motion || !b.motion) return a.motion == b.motion;
  const auto fields = [](const Motion::Row& row) {
    return std::tuple(row.time, row.longitude_rad, row.latitude_rad);
  };
  return a.motion->kind == b.motion->kind && a.motion->body == b.motion->body &&
         std::ranges::equal(a.motion->rows, b.motion->rows, {}, fields, fields);
}

const std::vector<std::string>& bodies() {
  static const std::vector<std::string> names{"sun",     "mercury", "venus",  "moon",   "mars",
                                              "jupiter", "saturn",  "uranus", "neptune"};
  return names;
}

Vector3 toward_body(const std::string& body, const Vector3& observer_au, Time time) {
  const JulianDate date = time.plus(ERFA_TTMTAI).tai_julian_date();
  Vector3 toward{};
  for (int round = 0; round < 3; ++round) {
    const double light_days = std::sqrt(dot(toward, toward)) / ERFA_DC;
    toward = body_at(body, date.day, date.fraction - light_days);
    for (int k = 0; k < 3; ++k) toward[k] -= observer_au[k];
  }
  return toward;
}

Vector3 interpolate(const Motion& motion, Time time) {
  const std::vector<Motion::Row>& rows = motion.rows;
  const std::int64_t count = std::ssize(rows);
  if (count == 1) return vector_of(motion, rows[0]);
  constexpr double further_s = 10;
  time = std::clamp(
      time, rows[0].time.plus(rows[0].time.seconds_since(rows[1].time) - further_s),
      rows.back().time.plus(rows.back().time.seconds_since(rows[count - 2].time) + further_s));
  const std::int64_t used = std::min<std::int64_t>(count, 4);
  const std::int64_t after =
      std::ranges::upper_bound(rows, time, {}, &Motion::Row::time) - rows.begin();
  const std::int64_t first = std::clamp<std::int64_t>(after - 2, 0, count - used);
  Vector3 sum{};
  for (std::int64_t i = first; i < first + used; ++i) {
    double share = 1;
    for (std::int64_t j = first; j < first + used; ++j) {
      if (j != i)
        share *= time.seconds_since(rows[j].time) / rows[i].time.seconds_since(rows[j].time);
    }
    const Vector3 vector = vector_of(motion, rows[i]);
    for (int k = 0; k < 3; ++k) sum[k] += share * vector[k];
  }
  const double length = std::sqrt(dot(sum, sum));
  for (double& part : sum) part /= length;
  return sum;
}

double fastest_turn_rad_s(const SkyPosition& position) {
  constexpr double earth_rad_s = 7.2922e-5;
  if (!position.motion) return earth_rad_s;
  const Motion& motion = *position.motion;
  double fastest = 0;
  for (std::size_t i = 1; i < motion.rows.size(); ++i) {
    const Vector3 from = vector_of(motion, motion.rows[i - 1]);
    const Vector3 to = vector_of(motion, motion.rows[i]);
    fastest = std::max(fastest, std::hypot(to[0] - from[0], to[1] - from[1], to[2] - from[2]) /
                                    motion.rows[i].time.seconds_since(motion.rows[i - 1].time));
  }
  return fastest + (motion.kind == Motion::Kind::horizon ? 0 : earth_rad_s);
}

std::optional<std::string> beyond_table(const SkyPosition& position, Time time) {
  if (!position.motion || position.motion->rows.size() < 2) return std::nullopt;
  const std::vector<Motion::Row>& rows = position.motion->rows;
  // A file's table has the middles of its integrations, so half a row's interval is allowed.
  const auto reach = [](const Motion::Row& end, const Motion::Row& next) {
    return end.time.plus(0.501 * end.time.seconds_since(next.time));
  };
  if (time >= reach(rows[0], rows[1]) && time <= reach(rows.back(), rows[rows.size() - 2])) {
    return std::nullopt;
  }
  return concat("the ephemeris goes from ", rows[0].time.iso(0), " to ", rows.back().time.iso(0),
                ", which does not cover the data; extend its table");
}

void require_known(const SkyPosition& position, const Spec& stream) {
  if (!stream.clock || stream.live) return;
  for (const std::int64_t frame : {std::int64_t{0}, stream.frames.value_or(1) - 1}) {
    if (const auto why =
            beyond_table(position, stream.clock->middle_of(std::max<std::int64_t>(frame, 0)))) {
      throw ConfigError(*why);
    }
  }
}

}  // namespace fringe
