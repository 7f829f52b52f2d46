// How a description states the sources and the tones.
#pragma once

#include "blocks/sources/simulate/simulator.h"

namespace fringe {
namespace simulate {

struct Sources {
  std::vector<Signal> list;
};
struct Tone : Signal {};

inline Pulse read_pulse(const Value& value) {
  value.allow_keys({"at", "width", "dm"});
  const Value* dm = value.find("dm");
  const Pulse pulse{parse<Seconds>(value.at("at")).s, parse<Seconds>(value.at("width")).s,
                    dm != nullptr ? parse<double>(*dm) : 0};
  if (pulse.width_s <= 0 || pulse.width_s > 1e6)
    value.at("width").fail("a pulse's 'width' must be above zero, and at most 1e6 s");
  return pulse;
}

}  // namespace simulate

template <>
struct ValueType<simulate::Sources> {
  static std::string name() { return ValueType<PointSources>::name(); }
  static simulate::Sources parse(const Value& value) {
    simulate::Sources sources;
    for (const PointSource& source : read_point_sources(value, {"pulse"})) {
      simulate::Signal& signal = sources.list.emplace_back(simulate::Signal{source});
      if (const Value* pulse = source.more.find("pulse"))
        signal.pulse = simulate::read_pulse(*pulse);
    }
    return sources;
  }
};

/// Its flux is the power of a complex tone.
template <>
struct ValueType<simulate::Tone> {
  static std::string name() { return "{frequency, amplitude, and optionally a direction}"; }
  static simulate::Tone parse(const Value& value) {
    simulate::Tone tone;
    if (!value.is_text()) value.allow_keys(with_direction_keys({"name", "frequency", "amplitude"}));
    tone.tone_hz = fringe::parse<Frequency>(value.is_text() ? value : value.at("frequency")).hz();
    if (value.is_text()) return tone;
    const Value* given = value.find("amplitude");
    const double amplitude = given != nullptr ? fringe::parse<double>(*given) : 1;
    if (amplitude < 0) value.fail("'amplitude' is negative");
    tone.flux = amplitude * amplitude;
    const Value place = without(value, {"name", "frequency", "amplitude"});
    if (!place.keys().empty()) tone.direction = read_direction(place);
    return tone;
  }
};

}  // namespace fringe
