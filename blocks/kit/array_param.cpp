// Parses an array parameter, from lists in the pipeline file or from an HDF5 dataset.
#include "fringe/kit/array_param.h"

#include <algorithm>
#include <cmath>
#include <ios>

#include "blocks/kit/gains.h"
#include "fringe/cells.h"
#include "fringe/finding.h"
#include "fringe/labels.h"
#include "io/hdf5/hdf5.h"

namespace fringe {
namespace {

// Unless it must be `finite`, it may be NaN or infinity as YAML, JSON or NumPy write them.
double parse_real(const Value& value, bool finite) {
  std::string word = value.text();
  std::erase_if(word, [](char c) { return c == '.' || c == '+' || c == '-'; });
  for (char& c : word) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (!finite && word == "nan") return NAN;
  return !finite && (word == "inf" || word == "infinity") ? INFINITY : parse<double>(value);
}

// "1.5", "2j", "1-2e-3i" or "(1+2j)".
cf64 parse_complex(const Value& value, bool finite) {
  const auto number = [&](const std::string& text) {
    return parse_real({text, value.where()}, finite);
  };
  if (value.is_map()) {
    value.allow_keys({"re", "im"});
    return {parse_real(value.at("re"), finite), parse_real(value.at("im"), finite)};
  }
  std::string text = value.text();
  std::erase_if(text, [](char c) { return c == ' ' || c == '(' || c == ')'; });
  if (!text.ends_with('j') && !text.ends_with('i')) return parse_real(value, finite);
  text.pop_back();
  std::size_t sign = text.find_last_of("+-");
  if (sign != std::string::npos && sign > 0 && (text[sign - 1] == 'e' || text[sign - 1] == 'E')) {
    sign = text.find_last_of("+-", sign - 1);
  }
  if (sign == std::string::npos) sign = 0;
  std::string imaginary = text.substr(sign);
  if (imaginary.empty() || imaginary == "+" || imaginary == "-") imaginary += "1";
  return {sign == 0 ? 0 : number(text.substr(0, sign)), number(imaginary)};
}

void flatten(const Value& value, std::size_t depth, bool finite, Array& array) {
  const bool leaf = depth == array.shape.size();
  if (value.is_list() == leaf || (!leaf && std::ssize(value.items()) != array.shape[depth])) {
    value.fail("the lists differ in length; the first ones have the shape ", array.shape_text());
  }
  if (leaf) {
    const cf64 number = parse_complex(value, finite);
    array.real.push_back(number.real());
    array.imag.push_back(number.imag());
    return;
  }
  for (const Value& item : value.items()) flatten(item, depth + 1, finite, array);
}

Array from_lists(const Value& value, bool finite) {
  Array array;
  for (const Value* first = &value; first->is_list(); first = first->items().data()) {
    if (first->items().empty()) first->fail("the list is empty");
    array.shape.push_back(std::ssize(first->items()));
  }
  flatten(value, 0, finite, array);
  if (std::ranges::count(array.imag, 0.0) == array.size()) array.imag.clear();
  return array;
}

Array from_file(const Value& value, bool finite) {
  const std::string path = parse<Path>(value.at("path")).text;
  const Value* name = value.find("dataset");
  try {
    const hdf5::Dataset dataset = hdf5::open(path).dataset(name != nullptr ? name->text() : "data");
    const hdf5::Data data = dataset.read();
    Array array{data.shape};
    if (dataset.has_attribute("axes")) array.axes = dataset.attribute("axes").words();
    if (is_complex(data.dtype)) {
      for (const cf64 number : data.complexes()) {
        array.real.push_back(number.real());
        array.imag.push_back(number.imag());
      }
    } else {
      array.real = data.reals();
    }
    if (array.size() == 0) throw Error(data.label, " is empty");
    for (std::int64_t i = 0; finite && i < array.size(); ++i) {
      if (!std::isfinite(array[i].real()) || !std::isfinite(array[i].imag())) {
        throw Error("element ", i, " of ", data.label, " is not finite");
      }
    }
    return array;
  } catch (const Error& error) {
    value.fail(error.what());
  }
}

void fold_complex_axis(Array& array) {
  array.axes.pop_back();
  array.shape.pop_back();
  const std::vector<double> pairs = std::exchange(array.real, {});
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    (i % 2 == 0 ? array.real : array.imag).push_back(pairs[i]);
  }
}

// What is missing or flagged becomes NaN.
Array from_finding(const Value& value, bool finite) {
  const Finding& finding = *value.finding();
  const Spec& spec = *finding.spec;
  if (spec.records) value.fail("it takes an array, and records are none");
  Array array{.axes = spec.axis_names()};
  for (const Axis& axis : spec.axes) array.shape.push_back(axis.size);
  const CellMap cells = CellMap::of(spec);
  for (std::int64_t i = 0; i < spec.elements(); ++i) {
    const bool counts = finding.weights.empty() || finding.weights[cells.cell(i)] > 0;
    const cf64 number =
        counts ? load_element(spec.dtype, &finding.bytes[i * size_of(spec.dtype)]) : NAN;
    if (finite && !std::isfinite(std::abs(number))) value.fail("a value is flagged, or not finite");
    array.real.push_back(number.real());
    if (is_complex(spec.dtype)) array.imag.push_back(number.imag());
  }
  return array;
}

Array parse_array(const Value& value, bool finite) {
  if (value.finding()) return from_finding(value, finite);
  if (!value.is_map() || value.find("re") != nullptr) return from_lists(value, finite);
  const Value* values = value.find("values");
  value.allow_keys(values != nullptr ? std::vector<std::string>{"values", "axes"}
                                     : std::vector<std::string>{"path", "dataset", "axes"});
  Array array = values != nullptr ? from_lists(*values, finite) : from_file(value, finite);
  if (const Value* axes = value.find("axes")) {
    array.axes = fringe::parse<std::vector<std::string>>(*axes);
  }
  if (array.axes.empty()) return array;
  if (array.axes.size() != array.shape.size()) {
    value.fail("the axes [", join(array.axes), "] do not match the shape ", array.shape_text());
  }
  if (array.axes.back() == "complex" && array.shape.back() == 2 && !array.is_complex()) {
    fold_complex_axis(array);
  }
  return array;
}

}  // namespace

std::string Array::shape_text() const { return hdf5::shape_text(shape); }

Array ValueType<Array>::parse(const Value& value) { return parse_array(value, true); }
Gains ValueType<Gains>::parse(const Value& value) { return {parse_array(value, false)}; }

void Gains::record(Spec& spec, const std::string& block) const {
  const auto hash = [](const std::vector<double>& parts) {
    return std::hash<std::string_view>{}(
        {reinterpret_cast<const char*>(parts.data()), parts.size() * sizeof(double)});
  };
  std::string& applied = spec.attributes[label::gains];
  applied += concat(applied.empty() ? "" : ", ", block, " ", std::hex,
                    static_cast<std::uint32_t>(hash(real) + (3 * hash(imag))));
}

}  // namespace fringe
