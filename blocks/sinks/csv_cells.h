// Text as a cell of a CSV file.
#pragma once

#include <string>

namespace fringe {

/// In quotes, if it holds anything that would end the cell or the row, or start a comment.
inline std::string csv_cell(const std::string& text) {
  if (text.find_first_of(",;\"\t\r\n#") == std::string::npos && !text.starts_with(' ') &&
      !text.ends_with(' '))
    return text;
  std::string cell = "\"";
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + "\"";
}

/// The same for text that a spreadsheet must not take for a formula: that gets an apostrophe first.
inline std::string csv_text(const std::string& text) {
  const std::size_t first = text.find_first_not_of(' ');
  const bool is_formula =
      first != std::string::npos &&
      std::string_view("=+-@\t\r\n").find(text[first]) != std::string_view::npos;
  return csv_cell(is_formula ? "'" + text : text);
}

}  // namespace fringe
