// The arithmetic of a Predictor, for for_each(). Directions and fluxes come in, and the
// visibilities of those sources go out.
//
// A source's visibility is the product of what two antennas receive of it. So the phases, which
// need double precision, are worked out only for each antenna; a baseline then adds up one product
// for each source. On a GPU, neighbouring threads take baselines to neighbouring antennas.
#pragma once

#include "blocks/kit/gpu/complex.h"
#include "blocks/kit/gpu/for_each.h"
#include "blocks/kit/visibilities.h"
#include "fringe/sky.h"

namespace fringe::calibrate {

struct ModelSource {
  Vector3 offset;  ///< Its direction, less the phase centre's.
  float flux;      ///< 0 below the horizon.
  float spectral_index;
  float reference_hz;
};

/// What each antenna receives of each source, in each channel.
struct Arrivals {
  Cf* values;
  std::int64_t channel_stride;
  int source_stride;
  int antenna_stride;
};

/// Over {channels, sources, antennas}.
struct FindArrivals {
  Arrivals arrivals;
  const ModelSource* sources;
  const Vector3* positions_s;
  const double* frequencies_hz;

  FRINGE_HOST_DEVICE void operator()(std::int64_t channel, int index, int antenna) const {
    const ModelSource& source = sources[index];
    const double hz = frequencies_hz[channel];
    float flux = source.flux;
    if (source.spectral_index != 0)
      flux *= powf(fabsf(static_cast<float>(hz)) / source.reference_hz, source.spectral_index);
    arrivals.values[(channel * arrivals.channel_stride) + (index * arrivals.source_stride) +
                    (antenna * arrivals.antenna_stride)] =
        unit_phasor(hz * dot(positions_s[antenna], source.offset)) * sqrtf(flux);
  }
};

/// Over {channels, 1, baselines}: writes the sum, or adds it to that of earlier sources.
struct SumSources {
  Arrivals arrivals;
  int sources;
  const Baseline* baselines;
  std::int64_t baseline_count;
  bool adds;
  Cf* model;  ///< [channel][baseline]

  FRINGE_HOST_DEVICE void operator()(std::int64_t channel, int /*row*/, int baseline) const {
    const Cf* row = arrivals.values + (channel * arrivals.channel_stride);
    const auto [a, b] = baselines[baseline];
    const Cf* first = row + (a * arrivals.antenna_stride);
    const Cf* second = row + (b * arrivals.antenna_stride);
    Cf& result = model[(channel * baseline_count) + baseline];
    Cf sum = adds ? result : Cf{};
    for (int source = 0; source < sources; ++source) {
      sum = sum + (conj(first[source * arrivals.source_stride]) *
                   second[source * arrivals.source_stride]);
    }
    result = {sum.re, a == b ? 0 : sum.im};
  }
};

/// Over {channels, 1, baselines * products}, for a frame with its axes in that order.
struct WriteModel {
  static constexpr bool takes_several = true;

  const Cf* model;
  const float* shares;  ///< [product]: how much of the flux it sees, and -1 times that to subtract.
  int products;
  std::int64_t baselines;
  float imaginary_sign;
  const Cf* data;  ///< To add it to; or null.
  Cf* out;

  FRINGE_HOST_DEVICE void operator()(std::int64_t channel, int /*row*/, int column) const {
    const Cf sky = model[(channel * baselines) + (column / products)] * shares[column % products];
    const std::int64_t index = (channel * baselines * products) + column;
    out[index] = (data != nullptr ? data[index] : Cf{}) + Cf{sky.re, imaginary_sign * sky.im};
  }
};

}  // namespace fringe::calibrate
