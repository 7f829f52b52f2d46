// A telescope as an HDF5 group, in SI units.
#include <cmath>

#include "fringe/error.h"
#include "io/hdf5/stream_file.h"

namespace fringe::hdf5 {

void write_telescope(const Group& group, const Telescope& telescope) {
  group.set_attribute("name", telescope.name);
  group.set_attribute("latitude", telescope.latitude_rad);
  group.set_attribute("longitude", telescope.longitude_rad);
  group.set_attribute("height", telescope.height_m);
  group.set_attribute("feeds", telescope.feeds == Feeds::xy ? "xy" : "rl");
  group.set_attribute("x_orientation",
                      telescope.x_orientation == XOrientation::east ? "east" : "north");
  group.set_attribute("dut1", telescope.dut1_s);
  group.set_attribute("polar_motion",
                      std::vector{telescope.polar_motion_rad[0], telescope.polar_motion_rad[1]});

  std::vector<std::string> names;
  std::vector<std::int32_t> numbers;
  std::vector<double> positions;
  std::vector<double> delays;
  std::vector<std::int8_t> flags;
  std::vector<double> clock_rates;
  std::vector<std::int8_t> swaps;
  std::vector<double> rotations;
  for (const Antenna& antenna : telescope.antennas) {
    names.push_back(antenna.name);
    numbers.push_back(antenna.number);
    positions.insert(positions.end(), antenna.enu_m.begin(), antenna.enu_m.end());
    delays.insert(delays.end(), antenna.delay_s.begin(), antenna.delay_s.end());
    flags.insert(flags.end(), antenna.flagged.begin(), antenna.flagged.end());
    clock_rates.push_back(antenna.clock_rate);
    swaps.push_back(antenna.swapped ? 1 : 0);
    rotations.push_back(antenna.rotation_rad);
  }
  const auto count = std::ssize(names);
  group.write("names", names);
  group.write("numbers", numbers);
  group.write("east_north_up", {positions, {count, 3}});
  group.write("delays", {delays, {count, 2}});
  group.write("flagged", {flags, {count, 2}});
  group.write("clock_rates", clock_rates);
  group.write("swapped", swaps);
  group.write("rotations", rotations);
}

Telescope read_telescope(const Group& group) {
  const auto values = [](const Data& data, std::size_t count) {
    if (std::cmp_not_equal(data.size(), count))
      throw Error(data.label, " should hold ", count, " values");
    return data.reals();
  };
  Telescope telescope{group.attribute("name").text(), group.attribute("latitude").real(),
                      group.attribute("longitude").real(), group.attribute("height").real()};
  if (group.attribute("feeds").text() == "rl") telescope.feeds = Feeds::rl;
  if (group.attribute("x_orientation").text() == "north")
    telescope.x_orientation = XOrientation::north;
  telescope.dut1_s = group.attribute("dut1").real();
  std::ranges::copy(values(group.attribute("polar_motion"), 2), telescope.polar_motion_rad.begin());

  const std::vector<std::string> names = group.read("names").words();
  const auto column = [&](const char* name, int width) {
    return values(group.read(name), names.size() * width);
  };
  const std::vector<double> numbers = column("numbers", 1);
  if (!std::ranges::all_of(numbers, [](double number) { return std::abs(number) < 0x1p31; })) {
    throw Error(group.label(), " is damaged: an antenna's number is out of range");
  }
  const std::vector<double> positions = column("east_north_up", 3);
  const std::vector<double> delays = column("delays", 2);
  const std::vector<double> flags = column("flagged", 2);
  const std::vector<double> clock_rates = column("clock_rates", 1);
  // Older files lack these.
  const auto column_or_zeros = [&](const char* name) {
    return group.has(name) ? column(name, 1) : std::vector<double>(names.size());
  };
  const std::vector<double> swaps = column_or_zeros("swapped");
  const std::vector<double> rotations = column_or_zeros("rotations");
  if (!std::ranges::all_of(rotations, [](double angle) { return std::isfinite(angle); })) {
    throw Error(group.label(), " is damaged: a feed's rotation is not finite");
  }
  for (std::size_t i = 0; i < names.size(); ++i) {
    telescope.antennas.push_back(
        {names[i],
         static_cast<int>(numbers[i]),
         {positions[3 * i], positions[(3 * i) + 1], positions[(3 * i) + 2]},
         {delays[2 * i], delays[(2 * i) + 1]},
         {flags[2 * i] != 0, flags[(2 * i) + 1] != 0},
         clock_rates[i],
         swaps[i] != 0,
         rotations[i]});
  }
  return telescope;
}

}  // namespace fringe::hdf5
