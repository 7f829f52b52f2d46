// Labels as lists, for the code that selects and joins them and the code that compares them.
#pragma once

#include <algorithm>
#include <cmath>
#include <sstream>
#include <tuple>

#include "fringe/error.h"
#include "fringe/labels.h"

namespace fringe::label {

using Names = std::vector<std::string>;

/// Where each beam points; none if that is not known.
inline Names beams_of(const Spec& spec) {
  Names beams;
  std::istringstream lines(attribute(spec, label::beams));
  for (std::string line; std::getline(lines, line);) beams.push_back(line);
  return std::ssize(beams) == spec.size("beam") ? beams : Names{};
}

/// The telescope's feed at each place of the `pol` axis. A stream without that axis has one.
inline Names feeds_of(const Spec& spec) {
  Names feeds;
  std::istringstream words(attribute(spec, label::pols));
  for (std::string word; words >> word;) feeds.push_back(word);
  if (std::ssize(feeds) == spec.size("pol")) return feeds;
  feeds.clear();
  for (std::int64_t place = 0; place < spec.size("pol"); ++place) feeds.push_back(concat(place));
  return feeds;
}

inline bool same_antenna(const Antenna& a, const Antenna& b) {
  constexpr double tolerance_m = 1e-3;  // Files hold positions on other axes, and round them.
  return a.name == b.name && a.number == b.number &&
         std::ranges::equal(a.enu_m, b.enu_m,
                            [](double x, double y) { return std::abs(x - y) < tolerance_m; });
}

/// In all that the antenna table says of them, but for where they stand.
inline bool same_but_for_place(const Antenna& a, const Antenna& b) {
  const auto rest = [](const Antenna& own) {
    return std::tie(own.name, own.number, own.delay_s, own.flagged, own.clock_rate, own.swapped,
                    own.rotation_rad);
  };
  return rest(a) == rest(b);
}

}  // namespace fringe::label
