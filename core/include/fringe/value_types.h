// The types that a Value can be read as: numbers, quantities with units, times, paths and lists.
#pragma once

#include <concepts>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "fringe/dtype.h"
#include "fringe/rational.h"
#include "fringe/telescope.h"
#include "fringe/time.h"
#include "fringe/value.h"

namespace fringe {

struct Spec;

/// "196 MHz", "200/3 Hz", or a bare number of hertz.
struct Frequency {
  Rational exact_hz;

  [[nodiscard]] double hz() const { return exact_hz.value(); }
};

/// "1.5 ms", "4096 samples", or a bare number of seconds.
struct Duration {
  Rational amount;
  bool in_samples = false;

  /// The nearest whole number of the stream's frames. Throws ConfigError if that needs a clock
  /// and the stream has none.
  [[nodiscard]] std::int64_t frames(const Spec& stream) const;
};

/// A time interval that is no count of samples, such as a delay: "12 ns".
struct Seconds {
  double s = 0;
};

/// "633 nm", or a bare number of metres.
struct Length {
  double m = 0;
};

/// "34.2 deg", "0.1 rad", "23h23m24s" or "+58d48m54s". Only zero may go without a unit.
struct Angle {
  double rad = 0;
};

/// An input file. A relative path is resolved against the place where it was written.
struct Path {
  std::string text;
};

/// Specialise this to use a type of your own as a parameter. `name()` is for the reference,
/// `parse(value)` throws ConfigError, and the optional `show(x)` prints a default. With
/// `static constexpr bool takes_findings = true`, a `steer` gives it Value::finding() and no text.
template <class T>
struct ValueType;

namespace detail {
template <class T>
concept TakesFindings = ValueType<T>::takes_findings;
}

template <class T>
T parse(const Value& value) {
  return ValueType<T>::parse(value);
}

#define FRINGE_DECLARE_VALUE_TYPE(Type, text)    \
  template <>                                    \
  struct ValueType<Type> {                       \
    static std::string name() { return (text); } \
    static Type parse(const Value& value);       \
    static std::string show(const Type& value);  \
  }
FRINGE_DECLARE_VALUE_TYPE(bool, "true or false");
FRINGE_DECLARE_VALUE_TYPE(std::int64_t, "integer");
FRINGE_DECLARE_VALUE_TYPE(double, "number");
FRINGE_DECLARE_VALUE_TYPE(std::string, "text");
FRINGE_DECLARE_VALUE_TYPE(Value, "any");
FRINGE_DECLARE_VALUE_TYPE(DType, "element type");
FRINGE_DECLARE_VALUE_TYPE(Frequency, "frequency");
FRINGE_DECLARE_VALUE_TYPE(Duration, "duration");
FRINGE_DECLARE_VALUE_TYPE(Seconds, "time interval");
FRINGE_DECLARE_VALUE_TYPE(Length, "length");
FRINGE_DECLARE_VALUE_TYPE(Angle, "angle");
FRINGE_DECLARE_VALUE_TYPE(Time, "UTC time");
FRINGE_DECLARE_VALUE_TYPE(Path, "path");
FRINGE_DECLARE_VALUE_TYPE(SkyPosition, "{ra, dec}, {body}, {azimuth, elevation} or {ephemeris}");
#undef FRINGE_DECLARE_VALUE_TYPE

/// int and float, which are read as their wider kin.
template <class T, class Wide>
struct NarrowValueType : ValueType<Wide> {
  static T parse(const Value& value) {
    const Wide wide = fringe::parse<Wide>(value);
    if (wide < std::numeric_limits<T>::lowest() || wide > std::numeric_limits<T>::max()) {
      value.fail(value.text(), " is out of range");
    }
    return static_cast<T>(wide);
  }
  static std::string show(T value) { return (std::ostringstream() << value).str(); }
};
template <>
struct ValueType<int> : NarrowValueType<int, std::int64_t> {};
template <>
struct ValueType<float> : NarrowValueType<float, double> {};

/// A parameter that may be left out.
template <class T>
struct ValueType<std::optional<T>> {
  static constexpr bool takes_findings = detail::TakesFindings<T>;
  static std::string name() { return ValueType<T>::name(); }
  static std::optional<T> parse(const Value& value) { return fringe::parse<T>(value); }
};

/// A list. A single item may stand without brackets.
template <class T>
struct ValueType<std::vector<T>> {
  static std::string name() { return "list of " + ValueType<T>::name(); }
  static std::vector<T> parse(const Value& value) {
    if (!value.is_list()) return {fringe::parse<T>(value)};
    std::vector<T> list;
    for (const Value& item : value.items()) list.push_back(fringe::parse<T>(item));
    return list;
  }
};

}  // namespace fringe
