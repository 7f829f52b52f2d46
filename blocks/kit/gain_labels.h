// Says which antenna, feed and frequency each gain is for, and finds the gain of each input of a
// stream.
#pragma once

#include <functional>

#include "core/stream/gain_table.h"

namespace fringe {

/// The blocks that calibrate the stream from within a loop, each between brackets. Gains that are
/// solved from such a stream are only what those blocks have left.
inline constexpr const char* calibrating_loops = "calibrating_loops";

/// Of a stream's inputs, whether it holds gains, voltages or visibilities. Throws ConfigError if it
/// has no frequencies, or products that are not of two feeds.
cal::GainLabels inputs_of(const Spec& stream);

/// For each channel, antenna and feed of a stream, the place of its gains in a set; or -1.
struct GainMatch {
  std::vector<std::int32_t> channels;
  std::vector<std::int32_t> antennas;
  std::vector<std::int32_t> feeds;
  std::int64_t set_antennas = 0;
  std::int64_t set_feeds = 0;

  /// Warns of what `set`, which is called `what`, lacks of the stream. Throws ConfigError if that
  /// leaves nothing.
  static GainMatch of(const Spec& stream, const cal::GainLabels& set, const std::string& what,
                      const std::function<void(const std::string&)>& warn);

  [[nodiscard]] std::int64_t size() const {
    return std::ssize(channels) * std::ssize(antennas) * std::ssize(feeds);
  }
  /// Calls `visit(input, channel, place)` for each input; the place is -1 if it has none.
  template <class Visit>
  void for_each_input(const Visit& visit) const {
    std::int64_t input = 0;
    for (std::int64_t channel = 0; channel < std::ssize(channels); ++channel) {
      for (const std::int32_t antenna : antennas) {
        for (const std::int32_t feed : feeds) {
          const bool found = channels[channel] >= 0 && antenna >= 0 && feed >= 0;
          visit(input++, channel,
                found ? (((channels[channel] * set_antennas) + antenna) * set_feeds) + feed : -1);
        }
      }
    }
  }
};

}  // namespace fringe
