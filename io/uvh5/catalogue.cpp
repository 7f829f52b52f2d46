#include "io/uvh5/catalogue.h"

#include <erfa.h>
#include <erfam.h>

#include <cmath>
#include <map>

#include "core/stream/provenance.h"
#include "fringe/error.h"
#include "fringe/sky.h"
#include "io/uvh5/header.h"

namespace fringe::uvh5 {
namespace {

// The standard has no type for data that is phased to an unknown direction. Such an entry says so
// in its name, and in its `info_source`, which starts with these words.
constexpr std::string_view also_phased = "also phased by ";
constexpr const char* unknown_direction = "unknown direction";
constexpr const char* nameless = "field ";  // Followed by the entry's number.

SkyPosition icrs_position(const hdf5::Group& entry, const std::string& frame, double epoch,
                          SkyPosition position) {
  if (!std::isfinite(position.ra_rad) || !(std::abs(position.dec_rad) <= ERFA_DPI / 2 + 1e-9)) {
    throw Error(entry.label(), " gives a phase centre that is not on the sky");
  }
  if (frame == "fk5" && epoch == 2000) {
    eraFk5hz(position.ra_rad, position.dec_rad, ERFA_DJ00, 0, &position.ra_rad, &position.dec_rad);
  } else if (frame != "icrs") {
    throw Error(entry.label(), " gives a phase centre in the frame '", frame, "' of epoch ", epoch,
                "; only ICRS and FK5 J2000 can be read, so rephase it with pyuvdata");
  }
  return position;
}

// pyuvdata stores an empty dataset for a value that it lacks.
double number_or(const hdf5::Group& entry, const std::string& name, double otherwise) {
  const bool stated = entry.has_dataset(name) && hdf5::count_of(entry.dataset(name).shape()) > 0;
  return stated ? read_numbers(entry, name, 1)[0] : otherwise;
}

bool is_drift(const SkyPosition& center) {
  return center.motion && center.motion->kind == Motion::Kind::horizon &&
         center.motion->rows.size() == 1;
}

SkyPosition read_moving(const hdf5::Group& entry, bool drifts, const std::string& name) {
  const std::vector<double> dates =
      drifts ? std::vector<double>{0} : entry.read("cat_times").reals();
  const std::vector<double> longitudes = read_numbers(entry, "cat_lon", std::ssize(dates));
  const std::vector<double> latitudes = read_numbers(entry, "cat_lat", std::ssize(dates));
  std::map<Time, SkyPosition> places;
  for (std::size_t i = 0; i < dates.size(); ++i) {
    const SkyPosition given{longitudes[i], latitudes[i]};
    places[drifts ? Time{} : Time::from_utc_julian_date({dates[i], 0})] =
        drifts ? given
               : icrs_position(entry, entry.read("cat_frame").text(),
                               number_or(entry, "cat_epoch", 2000), given);
  }
  if (places.empty()) throw Error(entry.label(), " is an ephemeris without any row");
  auto motion =
      std::make_shared<Motion>(Motion{drifts ? Motion::Kind::horizon : Motion::Kind::sky});
  for (const auto& [time, place] : places)
    motion->rows.push_back({time, place.ra_rad, place.dec_rad});
  return {0, 0, name, std::move(motion)};
}

Field read_only_field(const hdf5::Group& header) {
  Field field{.name = text_or(header, "object_name", "")};
  const std::string type = text_or(header, "phase_type", "drift");
  if (type == "drift") return field;
  if (type != "phased") {
    throw Error(header.label(), " has the phase_type '", type, "', not drift or phased");
  }
  const auto number = [&](const char* name) { return header.read(name).real(); };
  field.center = icrs_position(header, text_or(header, "phase_center_frame", "icrs"),
                               number("phase_center_epoch"),
                               {number("phase_center_ra"), number("phase_center_dec"), field.name});
  return field;
}

}  // namespace

Field Field::of(const Spec& spec) {
  return {spec.phase_center,
          spec.phase_center ? spec.phase_center->name : attribute(spec, label::source),
          attribute(spec, label::phased_by)};
}

void Field::describe(Spec& spec) const {
  spec.phase_center = center;
  const bool named = !name.starts_with(nameless) && !spec.attributes.contains(label::source);
  if (named) state(spec, label::source, name);
  state(spec, label::phased_by, phased_by);
}

Field read_field(const hdf5::Group& header, std::int64_t id, double julian_date) {
  if (!header.has("phase_center_catalog")) return read_only_field(header);
  const std::string path = concat("phase_center_catalog/", id);
  if (!header.has(path) || header.has_dataset(path)) {
    throw Error(header.label(), " has no group for phase centre ", id,
                "; if its catalogue is JSON text, rewrite the file with pyuvdata");
  }
  const hdf5::Group entry = header.group(path);
  Field field{.name = text_or(entry, "cat_name", "")};
  if (const std::string origin = text_or(entry, "info_source", "");
      origin.starts_with(also_phased)) {
    field.phased_by = origin.substr(also_phased.size());
  }
  const std::string type = entry.read("cat_type").text();
  if (type == "unprojected" || type == "unphased") {
    if (field.name == "unprojected" || field.name == unknown_direction) field.name.clear();
    return field;
  }
  if (type == "ephem" || type == "driftscan") {
    field.center = read_moving(entry, type == "driftscan", field.name);
    return field;
  }
  if (type != "sidereal") {
    throw Error(entry.label(), " is of the type '", type,
                "', not unprojected, sidereal, ephem or driftscan; rephase it with pyuvdata");
  }
  SkyPosition position{entry.read("cat_lon").real(), entry.read("cat_lat").real(), field.name};
  const double epoch = number_or(entry, "cat_epoch", 2000);
  // As in pyuvdata, cat_pm_ra is the change of the RA itself, without a factor of cos(dec).
  const double rad_per_mas_a_year = ERFA_DMAS2R * (eraEpj(julian_date, 0) - epoch);
  position.ra_rad += number_or(entry, "cat_pm_ra", 0) * rad_per_mas_a_year;
  position.dec_rad += number_or(entry, "cat_pm_dec", 0) * rad_per_mas_a_year;
  field.center = icrs_position(entry, entry.read("cat_frame").text(), epoch, position);
  return field;
}

void write_field(const hdf5::Group& header, std::int64_t id, const Field& field) {
  const std::optional<SkyPosition>& center = field.center;
  const hdf5::Group entry = header.create_group(concat("phase_center_catalog/", id));
  std::string name = field.name;
  if (name.empty() && center) name = concat(nameless, id);
  if (name.empty()) name = field.phased_by.empty() ? "unprojected" : unknown_direction;
  entry.write("cat_name", name);
  const bool on_sky = center && !is_drift(*center);
  if (on_sky && center->motion) {
    entry.write("cat_type", "ephem");
    for (const char* column : {"cat_times", "cat_lon", "cat_lat"}) {
      static_cast<void>(entry.create_dataset(column, DType::f64, {0}, {.chunk = {512}}));
    }
  } else if (center && center->motion) {
    entry.write("cat_type", "driftscan");
    entry.write("cat_lon", eraAnp(center->motion->rows[0].longitude_rad));
    entry.write("cat_lat", center->motion->rows[0].latitude_rad);
  } else {
    entry.write("cat_type", center ? "sidereal" : "unprojected");
    entry.write("cat_lon", center ? center->ra_rad : 0.0);
    entry.write("cat_lat", center ? center->dec_rad : ERFA_DPI / 2);
  }
  entry.write("cat_frame", on_sky ? "icrs" : "altaz");
  if (on_sky) entry.write("cat_epoch", 2000.0);
  if (!field.phased_by.empty()) entry.write("info_source", concat(also_phased, field.phased_by));
  header.write("Nphase", id + 1);
}

void extend_field(const hdf5::Group& header, std::int64_t id, const Telescope& telescope,
                  const SkyPosition& center, Time time) {
  if (!center.motion || is_drift(center)) return;
  const hdf5::Group entry = header.group(concat("phase_center_catalog/", id));
  const SkyPosition place = position_at(telescope, center, time);
  for (const auto& [column, value] : {std::pair{"cat_times", time.utc_julian_date().sum()},
                                      {"cat_lon", place.ra_rad},
                                      {"cat_lat", place.dec_rad}}) {
    entry.dataset(column).append(1, &value);
  }
}

}  // namespace fringe::uvh5
