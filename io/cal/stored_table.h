// What the two formats of gains have in common: pyuvdata's arrays, as a file holds them.
#pragma once

#include <array>

#include "core/stream/gain_table.h"

namespace fringe::cal {

struct StoredTable {
  std::string type;        ///< "gain" or "delay".
  std::string convention;  ///< "divide" or "multiply".
  std::string units;
  std::string pol_convention;
  std::vector<std::string> antenna_names;  ///< Of the whole telescope, like the next.
  std::vector<std::int64_t> antenna_numbers;
  std::vector<std::int64_t> antennas;  ///< The numbers of those that have gains.
  std::vector<std::int64_t> jones;
  std::optional<XOrientation> x_orientation;
  std::vector<double> frequencies_hz;
  std::vector<double> widths_hz;
  std::vector<std::array<double, 2>> julian_dates;  ///< From and to.
  std::vector<cf64> values;                         ///< [antenna][channel][time][jones]
  std::vector<bool> flags;
  bool holds_cables = false;
};

StoredTable read_calh5(const std::string& path);
StoredTable read_calfits(const std::string& path);

/// Of the word of an old file, or else of the first feed's letter and angle east of north.
std::optional<XOrientation> x_orientation_of(const std::string& word, const std::string& feed,
                                             double angle_rad);

}  // namespace fringe::cal
