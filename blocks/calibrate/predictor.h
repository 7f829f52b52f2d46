// Works out the visibilities of point sources for the baselines and channels of a stream, one frame
// at a time. model_kernels.h has the arithmetic.
#pragma once

#include <functional>

#include "blocks/calibrate/model_kernels.h"
#include "blocks/kit/point_sources.h"
#include "fringe/buffer.h"

namespace fringe::calibrate {

class Predictor {
 public:
  using Warn = std::function<void(const std::string&)>;

  /// For plan(). Throws a ConfigError if the stream lacks what those sources need.
  static void check(const std::vector<PointSource>& sources, const Spec& stream, const Warn& warn);
  static std::int64_t scratch_bytes(const Spec& stream);
  /// How much of an unpolarised source's flux a product sees.
  static float share_of(const Spec& stream, const std::string& product);

  /// The executor must outlive it.
  Predictor(Executor& executor, const Spec& stream);

  /// Takes up the stream's labels, which may have changed.
  void follow(const Spec& stream);
  /// Returns [channel][baseline] on the executor's device, for the upper sideband. It lasts until
  /// the next call.
  const Cf* predict(const std::vector<PointSource>& sources, const Spec& stream, std::int64_t frame,
                    const Warn& warn);

 private:
  Executor& executor_;
  Buffer<Baseline> baselines_;
  std::vector<Baseline> sent_baselines_;
  Buffer<Vector3> positions_s_;
  Buffer<double> frequencies_hz_;
  Buffer<ModelSource> sources_;
  Buffer<Cf> arrivals_;
  Buffer<Cf> model_;
};

}  // namespace fringe::calibrate
