// How `check_antennas` names antennas and feeds, and how `flag` finds them again.
#pragma once

#include <string>
#include <vector>

#include "fringe/spec.h"
#include "fringe/value_types.h"

namespace fringe::flagging {

/// Those of the telescope. Without one, antennas go by their places on the axis.
std::vector<Antenna> antennas_of(const Spec& spec);

/// The telescope's feed at place 0 or 1 of the `pol` axis, or of a product's letters. A selection
/// may have put them in another order.
int feed_at(const Spec& spec, int place);

/// Names or numbers, each with an optional "/x" or "/y".
struct AntennaList {
  std::vector<std::string> entries;
  bool found = false;  ///< Whether they are the records of a steer whose state is not "good".
};

}  // namespace fringe::flagging

template <>
struct fringe::ValueType<fringe::flagging::AntennaList> {
  static constexpr bool takes_findings = true;
  static std::string name() { return ValueType<std::vector<std::string>>::name(); }
  static flagging::AntennaList parse(const Value& value);
};
