// The weights of beams: each is the valid share of the antennas that the beam uses.
//
// A beam uses an antenna unless the antenna table flags it, or its factor in `weights` is 0. An
// antenna whose factor is not finite, or whose gain has no solution, is used, but never valid.
#pragma once

#include "blocks/beamform/engine.h"

namespace fringe::beamform {

/// Called for a run of the output's weights, a channel, and a beam and polarisation. Where all
/// beams use the same antennas, it is called for the first beam only, and writes for them all.
struct ValidShares {
  Shape shape;
  Steering steering;
  Weights input;
  std::int64_t channel_cells;  ///< 1 if the output's weights lack the axis.
  std::int64_t beam_cells;
  std::int64_t beams_alike;  ///< 1, or beam_cells.
  float sign;                ///< -1 to flag everything.
  float* shares;
  std::int64_t run_frames;  ///< Of the input, in a run of the output.
  std::int64_t frames;      ///< If not 0, a run that ends beyond these lacks the rest.
  int pol_cells;            ///< 1 for Stokes parameters, which have the lesser of two shares.

  FRINGE_HOST_DEVICE void operator()(std::int64_t run, int channel, int column) const {
    const std::int64_t beam = column / pol_cells;
    float share = of(run, channel, beam, column % pol_cells);
    if (pol_cells < shape.pols) share = fminf(share, of(run, channel, beam, 1));
    if (const std::int64_t left = frames - (run * run_frames); frames > 0 && left < run_frames) {
      share *= static_cast<float>(left) / static_cast<float>(run_frames);
    }
    float* to = shares + ((((run * channel_cells) + channel) * beam_cells * pol_cells) + column);
    for (std::int64_t n = 0; n < beams_alike; ++n) to[n * pol_cells] = share > 0 ? sign * share : 0;
  }

  [[nodiscard]] FRINGE_HOST_DEVICE float of(std::int64_t run, int channel, std::int64_t beam,
                                            std::int64_t pol) const {
    float used = 0;
    float valid = 0;
    for (std::int64_t antenna = 0; antenna < shape.antennas; ++antenna) {
      const Cf given = steering.given(channel, beam, antenna, pol);
      const std::int64_t place = (channel * shape.inputs()) + (antenna * shape.pols) + pol;
      if (steering.gains[place] == 0 || (given.re == 0 && given.im == 0)) continue;
      used += 1;
      if (!is_finite(given)) continue;
      if (steering.calibration != nullptr && power_of<float>(steering.calibration[place]) == 0)
        continue;
      valid += fmaxf(0, input.at(run * run_frames, shape.cells.at(channel, antenna, pol)));
    }
    return valid > 0 ? valid / used : 0;
  }
};

/// Which antennas the beams use, as far as that decides their weights.
struct Usage {
  bool by_channel = false;  ///< Whether it differs between channels.
  bool by_beam = false;
  /// The elements of an output frame that use no antenna, or one whose factor is not finite.
  std::int64_t spoiled = 0;

  /// `steering` points to host memory.
  static Usage of(const Shape& shape, const Steering& steering);
};

}  // namespace fringe::beamform
