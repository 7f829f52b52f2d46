#include "pipelines/describe/antenna_table.h"

#include <algorithm>
#include <cmath>
#include <locale>
#include <map>

#include "core/text/text.h"
#include "fringe/value_types.h"
#include "pipelines/describe/antenna_columns.h"

namespace fringe::detail {
namespace {

TextTable table_of_maps(const Value& list) {
  TextTable table{{list.where()}};
  Cells& names = table.header.cells;
  for (const Value& item : list.items()) {
    for (const std::string& key : item.keys()) {
      if (std::ranges::find(names, key) == names.end()) names.push_back(key);
    }
  }
  for (const Value& item : list.items()) {
    TextRow& row = table.rows.emplace_back(TextRow{item.where()});
    for (const std::string& name : names) {
      const Value* cell = item.find(name);
      row.cells.push_back(cell != nullptr ? cell->text() : "");
    }
  }
  if (!names_positions(names)) names.clear();
  return table;
}

bool is_utf8(const std::string& text) {
  using Decoder = std::codecvt<char32_t, char8_t, std::mbstate_t>;
  const std::u8string bytes(text.begin(), text.end());
  std::mbstate_t state{};
  return std::use_facet<Decoder>(std::locale::classic())
             .length(state, bytes.data(), bytes.data() + bytes.size(), bytes.size()) ==
         ssize(bytes);
}

double distance(const Vector3& a, const Vector3& b = {}) {
  return std::hypot(a[0] - b[0], a[1] - b[1], a[2] - b[2]);
}

class RowReader : public NamedTable {
 public:
  explicit RowReader(TextTable table)
      : NamedTable(std::move(table)), columns_(antenna_columns(*this)) {}

  // The row's place on the antenna axis.
  [[nodiscard]] int input(int row) const {
    if (!columns_.input) return row;
    const int place = read<int>(row, *columns_.input);
    if (place < 0 || place >= rows()) {
      fail(row, "input ", place, " is not between 0 and ", rows() - 1);
    }
    return place;
  }

  [[nodiscard]] Antenna antenna(int row, const Telescope& site) const {
    Antenna antenna;
    antenna.number = columns_.number ? read<int>(row, *columns_.number) : input(row);
    if (antenna.number < 0) fail(row, "an antenna's number cannot be negative");
    antenna.name = columns_.name ? cell(row, *columns_.name) : concat(antenna.number);
    if (antenna.name.empty()) fail(row, "the name is empty");
    if (!is_utf8(antenna.name)) fail(row, "the name is not UTF-8; save the table as UTF-8");
    if (lower(antenna.name) == "total") fail(row, "a row of totals is no antenna; remove it");

    if (columns_.xyz[0]) antenna.enu_m = site.to_enu(position(row, columns_.xyz));
    if (columns_.enu[0]) {
      const Vector3 local = position(row, columns_.enu);
      if (columns_.xyz[0] && distance(local, antenna.enu_m) > 0.01) {
        fail(row, "east, north, up and x, y, z give different positions; remove one set");
      }
      antenna.enu_m = local;
    }
    for (int pol = 0; pol < 2; ++pol) {
      if (columns_.delay[pol]) antenna.delay_s[pol] = read<Seconds>(row, *columns_.delay[pol]).s;
      const std::optional<Column>& flagged = columns_.flagged[pol];
      antenna.flagged[pol] = flagged && !cell(row, *flagged).empty() && read<bool>(row, *flagged);
    }
    if (columns_.clock_rate) antenna.clock_rate = read<double>(row, {columns_.clock_rate->index});
    const auto is_given = [&](const auto& column) { return column && !cell(row, *column).empty(); };
    antenna.swapped = is_given(columns_.swapped) && read<bool>(row, *columns_.swapped);
    if (is_given(columns_.rotation))
      antenna.rotation_rad = read<Angle>(row, *columns_.rotation).rad;
    return antenna;
  }

 private:
  [[nodiscard]] Vector3 position(int row, const std::array<std::optional<Column>, 3>& axes) const {
    return {read<Length>(row, *axes[0]).m, read<Length>(row, *axes[1]).m,
            read<Length>(row, *axes[2]).m};
  }

  AntennaColumns columns_;
};

}  // namespace

std::vector<Antenna> read_antennas(const Value& table, const Telescope& site) {
  TextTable text = table.is_list() ? table_of_maps(table) : read_text_table(table, names_positions);
  if (text.header.cells.empty()) {
    throw ConfigError(text.header.where,
                      "the antenna table has no header that names the columns "
                      "'name' and 'east, north, up' or 'x, y, z'");
  }
  const RowReader reader(std::move(text));
  if (reader.rows() == 0) throw ConfigError(reader.where(), "no antenna follows the header");

  std::vector<Antenna> antennas(reader.rows());
  std::map<std::string, int> first_lines;
  for (int row = 0; row < ssize(antennas); ++row) {
    const int input = reader.input(row);
    const Antenna& antenna = antennas[input] = reader.antenna(row, site);
    for (const std::string& key : {concat("input ", input), concat("number ", antenna.number),
                                   concat("name '", antenna.name, "'")}) {
      const auto [first, is_new] = first_lines.emplace(key, reader.where(row).line);
      if (!is_new) reader.fail(row, "the ", key, " is already used on line ", first->second);
    }
  }
  const auto at_earth_radius = [](const Antenna& antenna) {
    return std::abs(distance(antenna.enu_m) - 6.37e6) < 2e4;
  };
  if (std::ranges::all_of(antennas, at_earth_radius)) {
    throw ConfigError(reader.where(),
                      "these positions count from the centre of the Earth; "
                      "subtract the site's own x, y, z");
  }
  return antennas;
}

}  // namespace fringe::detail
