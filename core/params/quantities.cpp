// Turns a Value such as "196 MHz", "10 s" or "23h23m24s" into a quantity in standard units, and
// back into text for the reference.
#include <cmath>
#include <initializer_list>
#include <numbers>

#include "core/params/located.h"
#include "core/text/text.h"
#include "fringe/spec.h"
#include "fringe/value_types.h"

namespace fringe {
namespace {

constexpr double degree = std::numbers::pi / 180;

struct Quantity {
  std::string number;
  std::string unit;  // As written.
};

Quantity split(const Value& value) {
  const std::string_view text = detail::trim(value.text());
  const std::size_t end = std::min(text.find_first_not_of("0123456789+-./eE "), text.size());
  Quantity quantity{std::string(detail::trim(text.substr(0, end))), std::string(text.substr(end))};
  if (quantity.number.empty()) value.fail("'", text, "' does not start with a number");
  if (quantity.unit.starts_with(',')) {
    value.fail("'", text, "' has a comma; write a decimal point, and no thousands separator");
  }
  constexpr std::string_view no_break_space = "\u00a0";
  if (quantity.unit.starts_with(no_break_space)) quantity.unit.erase(0, no_break_space.size());
  return quantity;
}

template <class Factor>
struct Unit {
  std::string_view spellings;  // Lower case, between bars; the first is the usual one.
  Factor factor;
};

template <class Factor>
Factor factor_of(const Value& value, const std::string& unit, std::string_view usual,
                 std::initializer_list<Unit<Factor>> units) {
  const std::string key = "|" + detail::lower(unit) + "|";
  for (const Unit<Factor>& known : units) {
    if (known.spellings.find(key) != std::string_view::npos) return known.factor;
  }
  value.fail("'", value.text(), "' needs one of the units ", usual);
}

Rational exact(const Value& value, const Quantity& quantity, Rational factor) {
  return detail::located(value, [&](auto&) { return Rational::parse(quantity.number) * factor; });
}

double inexact(const Value& value, const Quantity& quantity) {
  return parse<double>({quantity.number, value.where()});
}

Rational seconds_per(const Value& value, const std::string& unit, std::string_view usual) {
  return factor_of<Rational>(value, unit, usual,
                             {{"|s|sec|second|seconds||", 1},
                              {"|ms|", {1, 1'000}},
                              {"|us|\u00b5s|\u03bcs|", {1, 1'000'000}},
                              {"|ns|", {1, 1'000'000'000}},
                              {"|ps|", {1, 1'000'000'000'000}},
                              {"|min|minute|minutes|", 60},
                              {"|h|hr|hour|hours|", 3600},
                              {"|d|day|days|", 86400}});
}

// "23h23m24s" or "-58d48m54.5s"; the minutes and seconds may be left off from the right.
std::optional<double> sexagesimal(const Value& value) {
  std::string text = detail::lower(value.text());
  std::erase(text, ' ');
  const bool negative = text.starts_with('-');
  std::size_t at = negative || text.starts_with('+') ? 1 : 0;
  double total = 0;
  double unit = 0;
  for (int field = 0; at < text.size(); ++field) {
    const std::size_t end = text.find_first_not_of("0123456789.", at);
    if (end == at || end == std::string::npos || field > 2) return std::nullopt;
    const char letter = text[end];
    if (field == 0 ? letter != 'h' && letter != 'd' : letter != "ms"[field - 1])
      return std::nullopt;
    unit = field > 0 ? unit / 60 : degree * (letter == 'h' ? 15 : 1);
    const auto number = parse<double>({text.substr(at, end - at), value.where()});
    if (field > 0 && number >= 60) value.fail("'", value.text(), "' has a field of 60 or more");
    total += number * unit;
    at = end + 1;
  }
  return unit == 0 ? std::nullopt : std::optional(negative ? -total : total);
}

}  // namespace

Frequency ValueType<Frequency>::parse(const Value& value) {
  const Quantity quantity = split(value);
  if (quantity.unit.starts_with('m') && detail::lower(quantity.unit) == "mhz") {
    value.fail("'", value.text(), "' could be millihertz or megahertz; write MHz, or use Hz");
  }
  const auto factor = factor_of<std::int64_t>(value, quantity.unit, "Hz, kHz, MHz, GHz, THz",
                                              {{"|hz||", 1},
                                               {"|khz|", 1'000},
                                               {"|mhz|", 1'000'000},
                                               {"|ghz|", 1'000'000'000},
                                               {"|thz|", 1'000'000'000'000}});
  return {exact(value, quantity, factor)};
}
std::string ValueType<Frequency>::show(const Frequency& value) { return si(value.hz(), "Hz"); }

Duration ValueType<Duration>::parse(const Value& value) {
  const Quantity quantity = split(value);
  const std::string unit = detail::lower(quantity.unit);
  const bool in_samples =
      unit == "samples" || unit == "sample" || unit == "frames" || unit == "frame";
  const Rational amount =
      exact(value, quantity,
            in_samples ? 1 : seconds_per(value, unit, "ns, us, ms, s, min, h, d, samples"));
  if (amount.numerator() < 0) value.fail("'", value.text(), "' is negative");
  if (in_samples && amount.denominator() != 1) value.fail("'", value.text(), "' is not whole");
  return {amount, in_samples};
}
std::string ValueType<Duration>::show(const Duration& value) {
  return value.in_samples ? value.amount.text() + " samples" : si(value.amount.value(), "s");
}

std::int64_t Duration::frames(const Spec& stream) const {
  return (in_samples ? amount : amount * stream.require_clock().rate).nearest();
}

Seconds ValueType<Seconds>::parse(const Value& value) {
  const Quantity quantity = split(value);
  const Rational unit = seconds_per(value, quantity.unit, "ps, ns, us, ms, s, min, h, d");
  return {inexact(value, quantity) * static_cast<double>(unit.numerator()) /
          static_cast<double>(unit.denominator())};
}
std::string ValueType<Seconds>::show(const Seconds& value) { return si(value.s, "s"); }

Length ValueType<Length>::parse(const Value& value) {
  const Quantity quantity = split(value);
  return {inexact(value, quantity) * factor_of<double>(value, quantity.unit,
                                                       "nm, um, mm, cm, m, km",
                                                       {{"|m|metre|metres|meter|meters||", 1},
                                                        {"|km|", 1e3},
                                                        {"|cm|", 1e-2},
                                                        {"|mm|", 1e-3},
                                                        {"|um|\u00b5m|\u03bcm|", 1e-6},
                                                        {"|nm|", 1e-9}})};
}
std::string ValueType<Length>::show(const Length& value) { return si(value.m, "m"); }

Angle ValueType<Angle>::parse(const Value& value) {
  if (const std::optional<double> angle = sexagesimal(value)) return {*angle};
  const Quantity quantity = split(value);
  const double number = inexact(value, quantity);
  if (number == 0 && quantity.unit.empty()) return {};
  return {number *
          factor_of<double>(value, quantity.unit,
                            "deg, rad, arcmin, arcsec, mas, or the form 23h23m24s or +58d48m54s",
                            {{"|deg|degree|degrees|\u00b0|", degree},
                             {"|rad|radian|radians|", 1},
                             {"|arcmin|", degree / 60},
                             {"|arcsec|", degree / 3600},
                             {"|mas|", degree / 3600e3},
                             {"|hourangle|hour|hours|", degree * 15}})};
}
std::string ValueType<Angle>::show(const Angle& value) {
  return concat(value.rad / degree, " deg");
}

}  // namespace fringe
