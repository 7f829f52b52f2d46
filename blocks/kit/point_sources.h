// A sky of unpolarised point sources, as a description states it: in a list, or in a table's file.
#pragma once

#include <cmath>
#include <vector>

#include "blocks/kit/direction.h"

namespace fringe {

struct PointSource {
  Direction direction;
  double flux = 1;  ///< In each polarisation, at the reference frequency.
  double spectral_index = 0;
  double reference_hz = 1;
  Value more = {};  ///< The map that it was read from, for the keys that only one block has.

  [[nodiscard]] double flux_at(double hz) const {
    return spectral_index == 0 ? flux
                               : flux * std::pow(std::abs(hz) / reference_hz, spectral_index);
  }
};

/// An item of a list may also have the keys `more`.
std::vector<PointSource> read_point_sources(const Value& value,
                                            const std::vector<std::string>& more = {});

struct PointSources {
  std::vector<PointSource> list;
};

template <>
struct ValueType<PointSources> {
  static std::string name() {
    return "list of {flux, spectral_index, reference_frequency, and a direction}, or a table's "
           "path";
  }
  static PointSources parse(const Value& value) { return {read_point_sources(value)}; }
};

}  // namespace fringe
