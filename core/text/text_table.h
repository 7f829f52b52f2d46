// Cuts a text file into a header and rows of cells. It finds the header line and the separator
// itself, so that a table may come from a spreadsheet, a web page or an editor.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "fringe/value.h"

namespace fringe::detail {

using Cells = std::vector<std::string>;

struct TextRow {
  Location where;
  Cells cells;
};

struct TextTable {
  TextRow header;             ///< Has no cells if the file has no header.
  std::vector<TextRow> rows;  ///< Each as long as the header.
};

/// The header is the line, or comment, that `is_header` accepts when it is cut at commas,
/// semicolons, tabs or spaces. What stands above it is a title.
TextTable read_text_table(const Value& path, const std::function<bool(const Cells&)>& is_header);

}  // namespace fringe::detail
