// Headers and binary tables of FITS, as bytes. CFITSIO wants a file of its own to change in place,
// which a crash would spoil.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace fringe::uvfits {

class Cards {
 public:
  /// What is not printable ASCII becomes '?', and what does not fit is cut.
  Cards& text(const std::string& key, const std::string& value);
  Cards& integer(const std::string& key, std::int64_t value, const std::string& comment = "");
  Cards& real(const std::string& key, double value);
  Cards& logical(const std::string& key, bool value);
  /// As many cards as its lines need.
  Cards& history(const std::string& lines);
  Cards& append(const Cards& more);

  /// With END, in whole blocks.
  [[nodiscard]] std::string bytes() const;

 private:
  Cards& add(std::string key, const std::string& rest);

  std::string cards_;
};

/// A binary table, given column by column.
class Table {
 public:
  Table(std::string name, std::int64_t rows) : name_(std::move(name)), rows_(rows) {}

  /// `type` is J, E or D, and `values` are [row][repeat].
  Table& numbers(const std::string& name, char type, const std::vector<double>& values,
                 const std::string& unit = "");
  /// As wide as the longest, and at least `width`.
  Table& texts(const std::string& name, const std::vector<std::string>& values, std::size_t width);

  [[nodiscard]] std::string bytes(const Cards& keywords) const;

 private:
  Table& add(const std::string& name, const std::string& form, const std::string& unit,
             std::string cells);

  std::string name_;
  std::int64_t rows_;
  Cards described_;
  std::vector<std::string> columns_;
};

}  // namespace fringe::uvfits
