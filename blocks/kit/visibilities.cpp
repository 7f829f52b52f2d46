#include "blocks/kit/visibilities.h"

#include <algorithm>

#include "blocks/kit/visibility_axes.h"
#include "core/stream/products.h"
#include "fringe/error.h"

namespace fringe {
namespace {

void require_visibilities(const Spec& spec) {
  if (spec.find("baseline") == nullptr) {
    throw ConfigError("the input is ", spec.shape_text(),
                      ", not visibilities; put a 'correlate' block before this one");
  }
  for (const Axis& axis : spec.axes) {
    if (axis.size > 1 && axis.name != "channel" && axis.name != "baseline" &&
        axis.name != "product") {
      throw ConfigError(
          "visibilities have the axes channel, baseline and product, but the input "
          "also has '",
          axis.name, "'; rename it or select one index");
    }
  }
  if (ssize(spec.baselines) != spec.size("baseline") ||
      ssize(spec.products) != spec.size("product")) {
    throw ConfigError(
        "the input does not say what its baselines and products are; state "
        "'products' in the source");
  }
  for (const std::string& product : spec.products) product_code(product);
}

void require_sky(const Spec& spec) {
  static_cast<void>(spec.require_band());
  int antennas = 0;
  for (const auto [first, second] : spec.baselines)
    antennas = std::max({antennas, first + 1, second + 1});
  if (antennas > ssize(spec.require_telescope().antennas)) {
    throw ConfigError("the data has ", antennas, " antennas, but the telescope's 'antennas' lists ",
                      spec.telescope->antennas.size());
  }
}

// A Stokes parameter takes both polarisations.
bool is_flagged(const Antenna& antenna, char feed) {
  return (antenna.flagged[0] && feed != 'Y' && feed != 'L') ||
         (antenna.flagged[1] && feed != 'X' && feed != 'R');
}

}  // namespace

VisibilityLayout VisibilityLayout::of(const Spec& spec) {
  const VisibilityLayout layout = layout_of_visibilities(spec);
  require_sky(spec);
  return layout;
}

VisibilityLayout layout_of_visibilities(const Spec& spec) {
  require_visibilities(spec);
  return {.channels = spec.size("channel"),
          .baselines = spec.size("baseline"),
          .products = spec.size("product"),
          .sample = {spec.stride("channel"), spec.stride("baseline"), spec.stride("product")},
          .cell = {spec.cell_stride("channel"), spec.cell_stride("baseline"),
                   spec.cell_stride("product")},
          .imaginary_sign = spec.band && spec.band->sideband == Sideband::lower ? -1.0F : 1.0F};
}

std::vector<std::int8_t> table_flags(const Spec& spec) {
  const std::vector<Antenna>& antennas = spec.telescope->antennas;
  std::vector<std::int8_t> flags;
  for (const auto [first, second] : spec.baselines) {
    for (const std::string& product : spec.products) {
      flags.push_back(is_flagged(antennas[first], product.front()) ||
                      is_flagged(antennas[second], product.back()));
    }
  }
  return flags;
}

}  // namespace fringe
