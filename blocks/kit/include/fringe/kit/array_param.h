// A parameter that is an array of real or complex numbers.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "fringe/value_types.h"

namespace fringe {

/// Written as a number, as nested lists, or as `{path, dataset}` of an HDF5 file. A complex number
/// is `1+2j` or `{re: 1, im: 2}`. Every value is finite.
struct Array {
  std::vector<std::int64_t> shape;  ///< Empty for a single number.
  /// The axes' names, from `axes` beside `path` or `values`, or from the dataset's attribute of
  /// that name; else empty. A last axis `complex` has been folded into the values.
  std::vector<std::string> axes;
  std::vector<double> real;  ///< In C order.
  std::vector<double> imag;  ///< Empty for a real array.

  [[nodiscard]] std::int64_t size() const { return std::ssize(real); }
  [[nodiscard]] bool is_complex() const { return !imag.empty(); }
  cf64 operator[](std::int64_t index) const {
    return {real[index], is_complex() ? imag[index] : 0};
  }
  /// "[24, 2]".
  [[nodiscard]] std::string shape_text() const;
};

template <>
struct ValueType<Array> {
  static constexpr bool takes_findings = true;
  static std::string name() { return "array: a list, or {path, dataset}"; }
  static Array parse(const Value& value);
};

}  // namespace fringe
