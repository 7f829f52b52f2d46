// A moving direction, and the columns of records, as HDF5 groups.
#include "core/stream/motion.h"
#include "fringe/error.h"
#include "io/hdf5/stream_file.h"

namespace fringe::hdf5 {
namespace {

const std::vector<std::string>& motion_kinds() {
  static const std::vector<std::string> kinds{"body", "horizon", "sky"};
  return kinds;
}

}  // namespace

void write_motion(const Group& group, const Motion& motion) {
  group.set_attribute("kind", motion_kinds().at(static_cast<std::size_t>(motion.kind)));
  if (motion.kind == Motion::Kind::body) return group.set_attribute("body", motion.body);
  std::vector<std::string> times;
  std::vector<double> angles;
  for (const Motion::Row& row : motion.rows) {
    times.push_back(motion.rows.size() > 1 ? row.time.iso(18) : "");
    angles.insert(angles.end(), {row.longitude_rad, row.latitude_rad});
  }
  group.write("times", times);
  group.write("angles", {angles, {std::ssize(times), 2}});
}

Motion read_motion(const Group& group) {
  const auto require = [&](bool holds) {
    if (!holds) throw Error(group.label(), " is damaged: it describes no direction");
  };
  const auto kind = std::ranges::find(motion_kinds(), group.attribute("kind").text());
  require(kind != motion_kinds().end());
  Motion motion{static_cast<Motion::Kind>(kind - motion_kinds().begin())};
  if (motion.kind == Motion::Kind::body) {
    motion.body = group.attribute("body").text();
    require(std::ranges::count(bodies(), motion.body) > 0);
    return motion;
  }
  const std::vector<std::string> times = group.read("times").words();
  const std::vector<double> angles = group.read("angles").reals();
  require(!times.empty() && angles.size() == 2 * times.size());
  for (std::size_t i = 0; i < times.size(); ++i) {
    motion.rows.push_back(
        {times.size() > 1 ? Time::parse(times[i]) : Time{}, angles[2 * i], angles[(2 * i) + 1]});
    require(i == 0 || motion.rows[i - 1].time < motion.rows[i].time);
  }
  return motion;
}

void write_records(const Group& group, const Records& records) {
  group.set_attribute("start_time", records.start.iso(18));
  group.set_attribute("duration", records.duration_s);
  std::vector<std::string> names;
  std::vector<std::string> units;
  std::vector<std::int8_t> integers;
  for (const Records::Column& column : records.columns) {
    if (!column.words.empty()) group.write(concat("words/", names.size()), column.words);
    names.push_back(column.name);
    units.push_back(column.unit);
    integers.push_back(column.is_integer ? 1 : 0);
  }
  group.write("names", names);
  group.write("units", units);
  group.write("is_integer", integers);
}

Records read_records(const Group& group) {
  Records records{.start = Time::parse(group.attribute("start_time").text()),
                  .duration_s = group.attribute("duration").real()};
  const std::vector<std::string> names = group.read("names").words();
  const std::vector<std::string> units = group.read("units").words();
  const std::vector<std::int64_t> integers = group.read("is_integer").integers();
  if (units.size() != names.size() || integers.size() != names.size())
    throw Error(group.label(), " is damaged: its lists differ in length");
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::string words = concat("words/", i);
    records.columns.push_back(
        {names[i], units[i], integers[i] != 0,
         group.has(words) ? group.read(words).words() : std::vector<std::string>()});
  }
  return records;
}

}  // namespace fringe::hdf5
