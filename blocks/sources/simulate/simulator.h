// Makes the voltages that a telescope would record from a sky of point sources and tones.
#pragma once

#include <optional>
#include <vector>

#include "blocks/kit/point_sources.h"
#include "blocks/sources/simulate/instrument.h"
#include "fringe/buffer.h"
#include "fringe/spec.h"

namespace fringe::simulate {

/// Its middle reaches the highest channel `at_s` after the start.
struct Pulse {
  double at_s = 0;
  double width_s = 0;
  double dm = 0;
};

/// Its flux is the mean squared magnitude. A zero vector is no direction.
struct Signal : PointSource {
  std::optional<double> tone_hz = {};  ///< Else it is white noise.
  std::optional<Pulse> pulse = {};     ///< Else it is steady.
};

struct Sky {
  double noise_rms = 1;
  std::vector<Signal> signals;
  std::uint64_t seed = 0;
  double gain = 1;  ///< Applies to the sum.
  Instrument instrument = {};
};

/// The channel that holds a sky frequency, if any does.
std::optional<std::int64_t> channel_of(const Band& band, double frequency_hz);

/// Any run of frames can be rendered, in any order, and is always the same.
class Simulator {
 public:
  /// `spec` is [channel,] antenna, pol, with a clock. Signals also need its band, and those with
  /// a direction its telescope. A call renders `most_frames` at most.
  /// It renders `share`, which is `spec` or one rank's part of it.
  Simulator(Executor& executor, Spec spec, const Spec& share, Sky sky, std::int64_t most_frames);

  void render(std::int64_t first, std::int64_t frames, void* output);

 private:
  void aim(std::int64_t first, std::int64_t frames);
  void follow_faults(std::int64_t frame);

  Executor& executor_;
  Spec spec_;
  Sky sky_;
  Buffer<Emitter> emitters_;
  Buffer<Receiver> receivers_;
  Buffer<double> frequencies_hz_;
  Buffer<Vector3> directions_;
  std::int64_t knots_ = 0;          ///< How many directions_ holds.
  std::int64_t faults_until_ = -1;  ///< What receivers_ holds is for the frames just before.
  Scene scene_;
};

}  // namespace fringe::simulate
