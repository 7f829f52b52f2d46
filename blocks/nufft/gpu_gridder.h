// Between sorted points and the fine grid on the GPU.
#pragma once

#include "blocks/kit/window.h"
#include "blocks/nufft/engine.h"
#include "blocks/nufft/gpu_strips.h"
#include "fringe/dtype.h"

namespace fringe::nufft {

/// A kernel's argument. Grids and values are [transform of the batch][...].
template <class Real>
struct GriddingJob {
  static constexpr int widest = std::is_same_v<Real, float> ? 8 : 16;

  Strips strips;
  std::array<unsigned, 3> cells = {};
  SortedPoints<Real> points = {};
  Batch batch = {};
  int warp_points = warp_lanes;
  /// [tap][power], for the first half of the taps. The rest mirror them.
  Real polynomials[widest / 2][degree_for(widest) + 1] = {};
};

/// The most transforms that one launch takes.
constexpr std::int64_t most_launch_transforms = 32768;

/// Adds to the grids.
template <class Real>
void spread_on_gpu(const GriddingJob<Real>& job, int width, const Complex<Real>* values,
                   Complex<Real>* grids, Stream stream);
template <class Real>
void interpolate_on_gpu(const GriddingJob<Real>& job, int width, const Complex<Real>* grids,
                        Complex<Real>* values, Stream stream);

}  // namespace fringe::nufft
