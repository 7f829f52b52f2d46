// Forms beams on the CPU or the GPU: y[time, channel, beam, pol] = sum over antennas of w * x.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "blocks/kit/detection.h"
#include "blocks/kit/gpu/tiles.h"

namespace fringe::beamform {

/// The powers that a GPU makes in place of the beams' voltages.
struct Powers {
  static constexpr int most_frames = 16;

  DetectionMode mode = DetectionMode::power;
  int frames = 1;  ///< That become one: a power of two, and for floats 1 or the most.
  bool is_sum = false;
  Polarisations feeds = {};
};

struct Shape {
  std::int64_t channels = 1;
  std::int64_t antennas = 1;
  std::int64_t pols = 1;  ///< 1 or 2.
  std::int64_t beams = 1;
  DType dtype = DType::ci8;  ///< ci4, ci8, cf16 or cf32.
  bool tiled = false;
  bool mma_only = false;      ///< Keeps a Hopper GPU from using wgmma.
  VoltageStrides cells = {};  ///< Of the input's weights.

  [[nodiscard]] FRINGE_HOST_DEVICE std::int64_t inputs() const { return antennas * pols; }
  /// Whether a GPU reads the samples as they are, without tiles, while none is missing.
  [[nodiscard]] bool is_read_plain() const {
    return is_integer(dtype) && !tiled && pols == 2 && channel_bytes() % 16 == 0 && !mma_only;
  }
  /// Of one plain frame.
  [[nodiscard]] std::int64_t channel_bytes() const { return inputs() * size_of(dtype); }
  [[nodiscard]] FRINGE_HOST_DEVICE Tiles tiles() const {
    return {channels, inputs(), dtype == DType::ci4 || dtype == DType::ci8 ? 1 : 2};
  }
};

/// What the weights are made of, in the executor's memory.
struct Steering {
  const float* gains = nullptr;  ///< [channel][antenna][pol]: the scale, or 0 to leave it out.
  const Cf* table = nullptr;     ///< The user's weights, or null. An Engine needs them finite.
  VoltageStrides table_strides;
  std::int64_t table_beam_stride = 0;
  const double* directions = nullptr;      ///< [beam][3], less the phase centre's; or null.
  const double* positions_s = nullptr;     ///< [antenna][3], in light seconds.
  const double* cables_s = nullptr;        ///< [antenna][pol]
  const double* frequencies_hz = nullptr;  ///< Negated for the lower sideband.
  const Cf* calibration = nullptr;         ///< As `gains`: 0 where there is no solution. Or null.

  /// The user's weight for an input: 0 if the beam does not use it.
  [[nodiscard]] FRINGE_HOST_DEVICE Cf given(std::int64_t channel, std::int64_t beam,
                                            std::int64_t antenna, std::int64_t pol) const {
    if (table == nullptr) return {1, 0};
    return table[table_strides.at(channel, antenna, pol) + (beam * table_beam_stride)];
  }

  /// The weight without the phase of its direction.
  [[nodiscard]] FRINGE_HOST_DEVICE Cf factor(const Shape& shape, std::int64_t channel,
                                             std::int64_t beam, std::int64_t antenna,
                                             std::int64_t pol) const {
    const std::int64_t input = (channel * shape.inputs()) + (antenna * shape.pols) + pol;
    const Cf size = given(channel, beam, antenna, pol) * gains[input];
    return calibration != nullptr ? size * calibration[input] : size;
  }

  [[nodiscard]] FRINGE_HOST_DEVICE Cf weight(const Shape& shape, std::int64_t channel,
                                             std::int64_t beam, std::int64_t antenna,
                                             std::int64_t pol) const {
    const Cf size = factor(shape, channel, beam, antenna, pol);
    if (directions == nullptr) return size;
    double late_s = cables_s[(antenna * shape.pols) + pol];
    for (int k = 0; k < 3; ++k)
      late_s -= positions_s[(3 * antenna) + k] * directions[(3 * beam) + k];
    return size * unit_phasor(frequencies_hz[channel] * late_s);
  }
};

/// A span of the input, which starts on a tile if it is tiled.
struct Voltages {
  const std::byte* data = nullptr;
  std::int64_t frames = 0;
  Weights weights = {};
};

class Engine {
 public:
  virtual ~Engine() = default;
  /// Works out the weights that later calls of form() use.
  virtual void steer(const Steering& steering) = 0;
  /// `beams` are Cf, or floats if there are `powers`.
  virtual void form(const Voltages& voltages, const std::optional<Powers>& powers, void* beams) = 0;
};

/// `staged_frames` is the longest span that may need tiles to be made; else 0.
std::unique_ptr<Engine> make_engine(Executor& executor, const Shape& shape,
                                    std::int64_t staged_frames);
std::unique_ptr<Engine> make_gpu_engine(Executor& executor, const Shape& shape,
                                        std::int64_t staged_frames);

}  // namespace fringe::beamform
