// Reads the values of a table whose columns go by their titles, such as an antenna table. A title
// may be spelt in several ways and state a unit, and the numbers may be as a spreadsheet of any
// country saves them.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/text/text_table.h"
#include "fringe/value_types.h"

namespace fringe::detail {

struct Column {
  std::size_t index = 0;
  std::string unit;  ///< As the header gives it; may be empty.
};

/// Whether `word` is among `spellings`, which are written "|east|e|".
bool is_one_of(const std::string& word, std::string_view spellings);
/// Whether one of these titles is spelt so.
bool has_title(const Cells& titles, std::string_view spellings);

class NamedTable {
 public:
  /// A row of units under the header, such as ",m,m,m,ns", becomes part of it.
  explicit NamedTable(TextTable text);

  /// The column that is spelt so, and is for that polarisation if its title names one. Throws a
  /// ConfigError if there are two.
  std::optional<Column> take(std::string_view spellings, int pol = -1);
  /// Refuses a set of columns that is only partly there. `all` names them.
  void require_together(std::span<const std::optional<Column>> set, std::string_view all) const;
  /// Once all columns are taken: warns of the others, and finds the decimal mark of `numbers`.
  void settle(std::span<const std::optional<Column>> numbers);

  [[nodiscard]] int rows() const { return static_cast<int>(text_.rows.size()); }
  [[nodiscard]] const Location& where() const { return text_.header.where; }
  [[nodiscard]] const Location& where(int row) const { return text_.rows[row].where; }
  [[nodiscard]] const std::string& title(const Column& column) const {
    return text_.header.cells[column.index];
  }
  [[nodiscard]] const std::string& cell(int row, const Column& column) const {
    return text_.rows[row].cells[column.index];
  }
  /// The cell with a decimal point, a plain minus sign, and the column's unit if it has none.
  [[nodiscard]] std::string number(int row, const Column& column) const;
  /// An angle in two or three fields, such as -0:30, 23 23 24 or -00.30.00, as "-00d30m00s". Dots
  /// mean degrees, as in DP3's lists, and so does the sign for them.
  [[nodiscard]] std::optional<std::string> sexagesimal(int row, const Column& column,
                                                       bool in_hours) const;

  template <class T>
  [[nodiscard]] T read(int row, const Column& column) const {
    return read_text<T>(row, column, number(row, column));
  }
  /// Reads `text` in the place of that cell.
  template <class T>
  [[nodiscard]] T read_text(int row, const Column& column, const std::string& text) const {
    try {
      return parse<T>(text);
    } catch (const ConfigError& error) {
      fail(row, "in the column '", title(column), "': ", error.what());
    }
  }
  template <class... Parts>
  [[noreturn]] void fail(int row, const Parts&... parts) const {
    throw ConfigError(where(row), concat(parts...));
  }

 private:
  TextTable text_;
  std::vector<bool> used_;
  bool decimal_commas_ = false;
};

}  // namespace fringe::detail
