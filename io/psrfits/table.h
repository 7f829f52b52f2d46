// Finds the headers and columns of a PSRFITS file, so that its rows can be read at their offsets.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <string>
#include <vector>

#include "io/recording/text_header.h"

namespace fringe::psrfits {

/// One column of a FITS binary table.
struct Column {
  char type = 0;  ///< The letter of TFORM.
  std::int64_t count = 0;
  std::int64_t offset = 0;  ///< In a row.
  std::int64_t bytes = 0;
  double scale = 1;  ///< TSCAL and TZERO.
  double zero = 0;
};

/// The header that starts at `offset`, which is moved to its end.
TextHeader read_header(const InputFile& file, std::int64_t& offset,
                       const TextHeader::Values& corrections);

/// The table SUBINT.
class Table {
 public:
  Table(const InputFile& file, const TextHeader::Values& corrections);

  [[nodiscard]] const TextHeader& primary() const { return primary_; }
  [[nodiscard]] const TextHeader& header() const { return header_; }
  /// Those that are whole in the file.
  [[nodiscard]] std::int64_t rows() const { return rows_; }
  /// The column, or null.
  [[nodiscard]] const Column* find(const std::string& name) const;
  [[nodiscard]] std::int64_t offset_of(const Column& column, std::int64_t row) const {
    return start_ + (row * row_bytes_) + column.offset;
  }
  /// The floating-point numbers of one row; none if there is no such column.
  [[nodiscard]] std::vector<double> numbers(const std::string& name, std::int64_t row) const;

 private:
  TextHeader find_table(const TextHeader::Values& corrections);

  InputFile file_;
  std::int64_t start_ = 0;
  TextHeader primary_;
  TextHeader header_;
  std::int64_t row_bytes_ = 0;
  std::int64_t rows_ = 0;
  std::map<std::string, Column> columns_;
};

/// FITS stores every number with its top byte first.
template <class T>
T from_big_endian(const char* bytes) {
  std::array<char, sizeof(T)> reversed{};
  std::reverse_copy(bytes, bytes + sizeof(T), reversed.begin());
  return std::bit_cast<T>(reversed);
}

}  // namespace fringe::psrfits
