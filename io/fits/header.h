// The FITS header of a sky image.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "fringe/spec.h"

namespace fringe::fits {

struct Card {
  std::string key;
  std::variant<double, std::string> value;
  std::string comment = {};
};

struct Header {
  std::vector<long> sizes;  ///< Fastest first.
  std::vector<Card> cards;
  /// The channels, if a linear axis cannot describe them.
  std::vector<double> uneven_frequencies_hz;
};

/// For one frame of [channel,] [product,] m, l, stored with l reversed so that east is to the
/// left. Throws ConfigError if the stream is not such images, with a date and a telescope.
/// `true_middle` is for an image that ended before its clock says.
Header image_header(const Spec& spec, std::int64_t frame, std::optional<Time> true_middle = {});

}  // namespace fringe::fits
