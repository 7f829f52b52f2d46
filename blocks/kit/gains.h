// Factors that a calibration gives, which may mark what it could not solve with NaN or infinity.
#pragma once

#include "fringe/kit/array_param.h"
#include "fringe/spec.h"

namespace fringe {

/// An Array whose values need not be finite.
struct Gains : Array {
  /// Adds `block`, with a checksum of the values, to the stream's label::gains.
  void record(Spec& spec, const std::string& block) const;
};

template <>
struct ValueType<Gains> {
  static constexpr bool takes_findings = true;
  static std::string name() { return ValueType<Array>::name(); }
  static Gains parse(const Value& value);
};

}  // namespace fringe
