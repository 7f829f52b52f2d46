// Works out from the titles of an antenna table what each column holds, in which unit and for which
// polarisation.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "core/text/named_table.h"

namespace fringe::detail {

struct AntennaColumns {
  std::optional<Column> name, number, input, clock_rate, swapped, rotation;
  std::array<std::optional<Column>, 3> enu, xyz;
  std::array<std::optional<Column>, 2> delay, flagged;  ///< Per polarisation.
};

/// Whether these names look like the header of an antenna table.
bool names_positions(const Cells& names);

/// Throws ConfigError if columns are missing or contradict each other.
AntennaColumns antenna_columns(NamedTable& table);

}  // namespace fringe::detail
