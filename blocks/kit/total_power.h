// Where a frame of powers holds the total intensity of each beam and channel.
#pragma once

#include <algorithm>
#include <vector>

#include "fringe/error.h"
#include "fringe/spec.h"

namespace fringe {

/// Every axis but `channel`, `pol` and `product` counts beams, the last of them fastest.
struct TotalPower {
  std::int64_t beams = 1;
  std::int64_t first = 0;   ///< The element of beam 0 and channel 0.
  std::int64_t second = 0;  ///< How far from each the polarisation is that must be added; or 0.

  /// Throws a ConfigError if the stream has no total intensity.
  static TotalPower of(const Spec& spec) {
    TotalPower power;
    power.channel_stride_ = spec.stride("channel");
    for (auto axis = spec.axes.rbegin(); axis != spec.axes.rend(); ++axis) {
      if (axis->name == "channel" || axis->name == "pol" || axis->name == "product") continue;
      power.beams *= axis->size;
      power.beam_axes_.emplace_back(axis->size, spec.stride(axis->name));
    }
    if (spec.size("pol") == 2 && spec.size("product") == 1) {
      power.second = spec.stride("pol");
    } else if (spec.size("pol") > 1) {
      throw ConfigError("it is not known which of the ", spec.size("pol"),
                        " places of 'pol' add up ",
                        "to the total intensity; 'select' the one or two that do");
    } else if (spec.size("product") > 1) {
      power.choose_products(spec);
    }
    return power;
  }

  [[nodiscard]] std::int64_t element(std::int64_t beam, std::int64_t channel) const {
    std::int64_t place = first + (channel * channel_stride_);
    for (const auto& [size, stride] : beam_axes_) {
      place += beam % size * stride;
      beam /= size;
    }
    return place;
  }

 private:
  void choose_products(const Spec& spec) {
    for (const auto& [one, other] : {std::pair{"I", "I"}, {"XX", "YY"}, {"RR", "LL"}}) {
      const auto [low, high] = std::minmax(
          {std::ranges::find(spec.products, one), std::ranges::find(spec.products, other)});
      if (high == spec.products.end()) continue;
      first = (low - spec.products.begin()) * spec.stride("product");
      second = (high - low) * spec.stride("product");
      return;
    }
    throw ConfigError("the input's products (", join(spec.products),
                      ") hold no total intensity; 'select' the one to take");
  }

  std::int64_t channel_stride_ = 0;
  std::vector<std::pair<std::int64_t, std::int64_t>>
      beam_axes_;  // Size and stride, innermost first.
};

}  // namespace fringe
