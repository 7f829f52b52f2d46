#include "pipelines/describe/antenna_columns.h"

#include <algorithm>

namespace fringe::detail {
namespace {

constexpr std::array<std::string_view, 3> enu_spellings{"|east|e|easting|", "|north|n|northing|",
                                                        "|up|u|height|"};
constexpr std::array<std::string_view, 3> xyz_spellings{"|x|", "|y|", "|z|"};

}  // namespace

bool names_positions(const Cells& names) {
  const auto count = [&](const std::array<std::string_view, 3>& axes) {
    return std::ranges::count_if(
        axes, [&](std::string_view spellings) { return has_title(names, spellings); });
  };
  return count(enu_spellings) >= 2 || count(xyz_spellings) >= 2;
}

AntennaColumns antenna_columns(NamedTable& table) {
  AntennaColumns columns;
  columns.name = table.take("|name|names|antname|stationname|");
  if (!columns.name) columns.name = table.take("|antenna|ant|station|stand|tile|label|");
  columns.number = table.take("|number|numbers|num|no|antnum|");
  if (!columns.number) columns.number = table.take("|idx|index|");
  if (!columns.name) columns.name = table.take("|id|");
  columns.input = table.take("|input|");
  columns.clock_rate = table.take("|clockrate|");
  columns.swapped = table.take("|swapped|swap|polswapped|polsswapped|swappedpols|swappols|");
  columns.rotation = table.take("|rotation|feedrotation|rotated|");
  for (int axis = 0; axis < 3; ++axis) {
    columns.enu[axis] = table.take(enu_spellings[axis]);
    columns.xyz[axis] = table.take(xyz_spellings[axis]);
  }
  for (int pol = 0; pol < 2; ++pol) {
    columns.delay[pol] = table.take("|delay|delays|", pol);
    columns.flagged[pol] = table.take("|flagged|flag|flags|", pol);
    if (columns.delay[pol] && columns.delay[pol]->unit.empty()) {
      throw ConfigError(table.where(), "the column '", table.title(*columns.delay[pol]),
                        "' states no unit; call it delay_ns");
    }
  }
  // Beside a whole set of positions, a lone 'height' or 'n' is just another column.
  const auto whole = [](const auto& set) { return set[0] && set[1] && set[2]; };
  if (whole(columns.xyz) && !whole(columns.enu)) columns.enu = {};
  if (whole(columns.enu) && !whole(columns.xyz)) columns.xyz = {};
  table.require_together(columns.enu, "east, north and up");
  table.require_together(columns.xyz, "x, y and z");
  table.require_together(columns.delay, "delay_ns_x and delay_ns_y, or one delay_ns");
  table.require_together(columns.flagged, "flagged_x and flagged_y, or one flagged");
  if (columns.clock_rate && !is_one_of(columns.clock_rate->unit, "||s/s|")) {
    throw ConfigError(table.where(), "clock_rate is in s/s, not ", columns.clock_rate->unit);
  }
  table.settle(std::array{columns.enu[0], columns.enu[1], columns.enu[2], columns.xyz[0],
                          columns.xyz[1], columns.xyz[2], columns.delay[0], columns.delay[1],
                          columns.rotation});
  return columns;
}

}  // namespace fringe::detail
