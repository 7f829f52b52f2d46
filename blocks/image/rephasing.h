// The work of `rephase`, for for_each(). One frame of visibilities goes in, and comes out with each
// turned by the change of its baseline's w.
#pragma once

#include "blocks/kit/gpu/complex.h"
#include "blocks/kit/visibilities.h"
#include "fringe/sky.h"

namespace fringe::image {

/// Over a grid of [1][channel][baseline].
struct Rephasing {
  VisibilityLayout layout;
  Vector3 shift;  ///< The new centre's direction less the old one's, in east, north and up.
  const Vector3* baselines_m;
  const double* waves_per_m;
  const Cf* in;
  Cf* out;

  FRINGE_HOST_DEVICE void operator()(std::int64_t /*sheet*/, int channel, int baseline) const {
    Cf turn = unit_phasor(-dot(baselines_m[baseline], shift) * waves_per_m[channel]);
    turn.im *= layout.imaginary_sign;
    for (std::int64_t product = 0; product < layout.products; ++product) {
      const std::int64_t at = layout.sample.at(channel, baseline, product);
      out[at] = in[at] * turn;
    }
  }
};

}  // namespace fringe::image
