// Turns a Value into a direction, and back into text: a place among the stars, a body of the solar
// system, a fixed azimuth and elevation, or a table of those against time.
#include <array>
#include <cmath>
#include <numbers>

#include "core/stream/motion.h"
#include "core/text/named_table.h"
#include "core/text/text.h"

namespace fringe {
namespace {

constexpr double one_degree = std::numbers::pi / 180;

SkyPosition fixed_position(const Value& value) {
  const double dec = parse<Angle>(value.at("dec")).rad;
  if (std::abs(dec) > 90 * one_degree)
    value.at("dec").fail("a declination lies within 90 deg of 0");
  const double ra = std::fmod(parse<Angle>(value.at("ra")).rad, 360 * one_degree);
  return {ra < 0 ? ra + (360 * one_degree) : ra, dec};
}

SkyPosition moving(std::string name, Motion motion) {
  return {0, 0, std::move(name), std::make_shared<const Motion>(std::move(motion))};
}

SkyPosition body_position(const Value& value) {
  const std::string body = detail::lower(detail::trim(value.text()));
  if (std::ranges::count(bodies(), body) == 0) {
    value.fail("there is no model of '", value.text(), "'; ", suggest(body, bodies()),
               ". For anything else, give an 'ephemeris'");
  }
  std::string name = body;
  name[0] = static_cast<char>(std::toupper(name[0]));
  return moving(name, {Motion::Kind::body, body});
}

SkyPosition horizon_position(const Value& value) {
  const double elevation = parse<Angle>(value.at("elevation")).rad;
  if (elevation < 0 || elevation > std::numbers::pi / 2) {
    value.fail("an elevation lies between 0 and 90 deg");
  }
  return moving("", {.kind = Motion::Kind::horizon,
                     .rows = {{{}, parse<Angle>(value.at("azimuth")).rad, elevation}}});
}

SkyPosition ephemeris_position(const Value& path) {
  constexpr std::string_view azimuths = "|azimuth|az|azi|";
  constexpr std::string_view elevations = "|elevation|el|elev|altitude|alt|";
  detail::TextTable text = detail::read_text_table(path, [&](const detail::Cells& titles) {
    return detail::has_title(titles, azimuths) && detail::has_title(titles, elevations);
  });
  const bool has_header = !text.header.cells.empty();
  detail::NamedTable table(std::move(text));
  const auto time = table.take("|time|utc|timeutc|date|datetime|mjd|timemjd|");
  if (!has_header || !time) {
    throw ConfigError(table.where(),
                      "the ephemeris has no header that names the columns 'time', 'azimuth' and "
                      "'elevation'");
  }
  std::array angles{table.take(azimuths), table.take(elevations)};
  const bool in_days = detail::lower(table.title(*time)).find("mjd") != std::string::npos;
  table.settle(angles);
  for (auto& column : angles) {
    if (column->unit.empty()) column->unit = "deg";
  }
  Motion motion{Motion::Kind::horizon};
  for (int row = 0; row < table.rows(); ++row) {
    const auto angle = [&](const detail::Column& column) {
      const std::string cell =
          table.sexagesimal(row, column, false).value_or(table.number(row, column));
      return table.read_text<Angle>(row, column, cell).rad;
    };
    const Motion::Row next{
        in_days ? Time::from_utc_julian_date({2400000.5, table.read<double>(row, {time->index})})
                : table.read_text<Time>(row, *time, table.cell(row, *time)),
        angle(*angles[0]), angle(*angles[1])};
    if (std::abs(next.latitude_rad) > std::numbers::pi / 2) {
      table.fail(row, "an elevation lies within 90 deg of 0");
    }
    if (row > 0 && next.time <= motion.rows.back().time) table.fail(row, "the times must increase");
    motion.rows.push_back(next);
  }
  if (table.rows() < 2) throw ConfigError(table.where(), "an ephemeris needs at least two rows");
  return moving("", std::move(motion));
}

}  // namespace

SkyPosition ValueType<SkyPosition>::parse(const Value& value) {
  value.allow_keys({"ra", "dec", "body", "azimuth", "elevation", "ephemeris", "name"});
  const auto has = [&](const char* key) { return value.find(key) != nullptr; };
  const std::array forms{has("body"), has("ephemeris"), has("azimuth") || has("elevation"),
                         has("ra") || has("dec")};
  if (std::ranges::count(forms, true) > 1) {
    value.fail("give only one of ra and dec, body, azimuth and elevation, or ephemeris");
  }
  SkyPosition position = forms[0]   ? body_position(value.at("body"))
                         : forms[1] ? ephemeris_position(value.at("ephemeris"))
                         : forms[2] ? horizon_position(value)
                                    : fixed_position(value);
  if (has("name")) position.name = value.at("name").text();
  return position;
}

std::string ValueType<SkyPosition>::show(const SkyPosition& value) {
  if (!value.motion) {
    return concat("{ra: ", value.ra_rad / one_degree, " deg, dec: ", value.dec_rad / one_degree,
                  " deg}");
  }
  const auto& [kind, body, rows] = *value.motion;
  if (kind == Motion::Kind::body) return concat("{body: ", body, "}");
  if (kind == Motion::Kind::horizon && rows.size() == 1) {
    return concat("{azimuth: ", rows[0].longitude_rad / one_degree,
                  " deg, elevation: ", rows[0].latitude_rad / one_degree, " deg}");
  }
  return concat("{ephemeris: ", rows.size(), " rows from ", rows[0].time.iso(0), "}");
}

}  // namespace fringe
