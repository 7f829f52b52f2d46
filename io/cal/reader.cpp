#include "io/cal/reader.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/stream/products.h"
#include "core/text/text.h"
#include "io/cal/stored_table.h"
#include "io/hdf5/hdf5.h"

namespace fringe::cal {
namespace {

/// Also gives the places of the parallel hands among the file's Jones terms.
GainLabels labels_of(const StoredTable& stored, const std::string& path,
                     std::vector<std::size_t>& hands) {
  GainLabels labels{.frequencies_hz = stored.frequencies_hz, .x_orientation = stored.x_orientation};
  for (const double width : stored.widths_hz) labels.widths_hz.push_back(std::abs(width));
  for (const std::int64_t number : stored.antennas) {
    const auto place =
        std::ranges::find(stored.antenna_numbers, number) - stored.antenna_numbers.begin();
    if (place >= std::ssize(stored.antenna_names))
      throw Error("'", path, "' has gains for antenna ", number, ", which it does not list");
    labels.names.push_back(stored.antenna_names[place]);
    labels.numbers.push_back(static_cast<int>(number));
  }
  for (std::size_t term = 0; term < stored.jones.size(); ++term) {
    const std::int64_t code = stored.jones[term];
    if (code < lowest_product_code || code > -1)
      throw Error("'", path, "' has the Jones term ", code, ", which is none");
    const std::string name = product_name(static_cast<int>(code));
    if (name[0] != name[1]) {
      throw Error("'", path, "' has the leakage term ", name,
                  ", and only the gains of single feeds can be ",
                  "applied; select the parallel hands with pyuvdata");
    }
    labels.feeds += name[0];
    hands.push_back(term);
  }
  return labels;
}

void check(const StoredTable& stored, const std::string& path) {
  if (stored.type != "gain" && stored.type != "delay") {
    throw Error("'", path, "' has the cal_type '", stored.type, "', not gain or delay");
  }
  if (stored.convention != "divide" && stored.convention != "multiply") {
    throw Error("'", path, "' has the gain_convention '", stored.convention,
                "', not divide or multiply");
  }
  const std::int64_t count =
      hdf5::count_of({std::ssize(stored.antennas), std::ssize(stored.frequencies_hz),
                      std::ssize(stored.julian_dates), std::ssize(stored.jones)});
  const auto is_finite = [](double value) { return std::isfinite(value); };
  const auto is_date = [](const auto& range) {
    return range[0] > 2.4e6 && range[0] <= range[1] && range[1] < 2.6e6;
  };
  if (count == 0 || std::ssize(stored.values) != count || std::ssize(stored.flags) != count ||
      stored.widths_hz.size() != stored.frequencies_hz.size() ||
      !std::ranges::all_of(stored.frequencies_hz, is_finite) ||
      !std::ranges::all_of(stored.julian_dates, is_date)) {
    throw Error(
        "'", path,
        "' is damaged: its gains do not fit its antennas, frequencies, times and Jones terms");
  }
}

}  // namespace

std::optional<XOrientation> x_orientation_of(const std::string& word, const std::string& feed,
                                             double angle_rad) {
  const std::string plain = detail::lower(word);
  if (!plain.empty()) return plain[0] == 'n' ? XOrientation::north : XOrientation::east;
  const std::string letter = detail::lower(feed);
  if ((letter != "x" && letter != "y") || !(std::abs(std::sin(2 * angle_rad)) < 1e-3))
    return std::nullopt;
  return (std::abs(std::cos(angle_rad)) > 0.5) == (letter == "x") ? XOrientation::north
                                                                  : XOrientation::east;
}

GainTable read_gain_table(const std::string& path) {
  const StoredTable stored = hdf5::is_hdf5(path) ? read_calh5(path) : read_calfits(path);
  check(stored, path);
  std::vector<std::size_t> hands;
  GainTable table{.path = path,
                  .labels = labels_of(stored, path, hands),
                  .holds_delays = stored.type == "delay",
                  .holds_cables = stored.holds_cables,
                  .units = stored.units,
                  .pol_convention = stored.pol_convention};
  const std::size_t times = stored.julian_dates.size();
  const std::size_t channels = stored.frequencies_hz.size();
  std::vector<std::size_t> order(times);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t time) { return stored.julian_dates[time]; });
  const bool divides = stored.convention == "divide";
  // pyuvdata divides by G1 conj(G2), and its G for a delay is exp(-2 pi i f delay).
  const auto gain_of = [&](cf64 value) {
    if (table.holds_delays) {
      const double delay_s = divides ? value.real() : -value.real();
      return cf64(delay_s, delay_s - static_cast<float>(delay_s));
    }
    return divides ? std::conj(value) : 1.0 / std::conj(value);
  };
  for (const std::size_t time : order) {
    const auto [from, to] = stored.julian_dates[time];
    table.times.emplace_back(Time::from_utc_julian_date({from, 0}),
                             Time::from_utc_julian_date({to, 0}));
    for (std::size_t channel = 0; channel < channels; ++channel) {
      for (std::size_t antenna = 0; antenna < stored.antennas.size(); ++antenna) {
        for (const std::size_t hand : hands) {
          const std::size_t index =
              (((((antenna * channels) + channel) * times) + time) * stored.jones.size()) + hand;
          table.gains.emplace_back(stored.flags[index] ? NAN : gain_of(stored.values[index]));
        }
      }
    }
  }
  return table;
}

}  // namespace fringe::cal
