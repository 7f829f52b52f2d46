// What the blocks that follow a dispersion sweep ask of their input.
#pragma once

#include <algorithm>

#include "core/stream/dedispersion.h"
#include "fringe/error.h"
#include "fringe/spec.h"

namespace fringe::pulses {

/// The longest sweep, in frames.
inline constexpr std::int64_t most_delay = 1 << 20;

/// Throws ConfigError unless the stream has a clock and evenly spaced frames.
inline double even_rate_hz(const Spec& spec) {
  if (spec.require_clock().times) throw ConfigError("the input's frames are unevenly spaced");
  return spec.clock->rate.value();
}

/// The frames by which one unit of dispersion measure delays the lowest channel after the highest.
/// Throws ConfigError unless the stream is one in which a sweep can be followed.
inline double sweep_frames_per_dm(const Spec& spec) {
  if (spec.axis("channel").global_size > 0)
    throw ConfigError("the channels are split between ranks, and a sweep needs them all");
  const auto [lowest_hz, highest_hz] = std::ranges::minmax(spec.require_band().frequencies_hz);
  if (lowest_hz <= 0 || lowest_hz == highest_hz)
    throw ConfigError("the input needs at least two channels, at sky frequencies above zero");
  return even_rate_hz(spec) * dispersion_delay_s(1, lowest_hz, highest_hz);
}

}  // namespace fringe::pulses
