// One line of label::beams, which says where a beam points. The label follows its beam through
// `select`, joins and files, so this is how later blocks learn the direction.
#pragma once

#include <algorithm>
#include <numbers>
#include <sstream>
#include <string>

#include "blocks/kit/direction.h"

namespace fringe {

/// Such as "Vela: ra 128.8 deg, dec -45.2 deg", "Sun: {body: sun}" or "l 0.5, m 0".
inline std::string beam_label(const Direction& direction) {
  constexpr double degree = std::numbers::pi / 180;
  const auto& [position, enu] = direction;
  std::ostringstream line;
  line.precision(12);
  if (!position) {
    line << "l " << enu[0] << ", m " << enu[1];
    return line.str();
  }
  std::string name = position->name;
  std::ranges::replace(name, '\n', ' ');
  line << name << (name.empty() ? "" : ": ");
  if (position->motion) {
    line << ValueType<SkyPosition>::show(*position);
  } else {
    line << "ra " << position->ra_rad / degree << " deg, dec " << position->dec_rad / degree
         << " deg";
  }
  return line.str();
}

/// The reverse. There is none for an ephemeris, whose rows are not in the label, or for other text.
inline std::optional<Direction> direction_of_beam(const std::string& label) {
  const std::size_t at = label.rfind(label.ends_with('}')     ? "{"
                                     : label.ends_with("deg") ? "ra "
                                                              : "l ");
  if (at == std::string::npos || label.find("{ephemeris", at) == at) return {};
  std::string pairs = label.substr(at);
  std::erase_if(pairs, [](char c) { return c == '{' || c == ':' || c == '}'; });
  std::istringstream words(pairs);
  Value place;
  for (std::string key, value; words >> key >> std::ws && std::getline(words, value, ',');)
    place.set(key, value);
  try {
    Direction direction = read_direction(place);
    if (direction.position && at >= 2) direction.position->name = label.substr(0, at - 2);
    return direction;
  } catch (const ConfigError&) {
    return {};
  }
}

}  // namespace fringe
