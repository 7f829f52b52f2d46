// Between the fine grid and the modes on the CPU. Each axis is transformed, cut to its modes and
// corrected in turn, so that later axes have fewer lines.
#pragma once

#include <complex>
#include <functional>
#include <vector>

#include "blocks/kit/fft_engine.h"
#include "blocks/kit/window.h"
#include "blocks/nufft/cpu_team.h"
#include "blocks/nufft/geometry.h"
#include "fringe/buffer.h"

namespace fringe::nufft {

template <class Real>
class CpuFourier {
 public:
  using Element = std::complex<Real>;

  /// With scratch memory for `threads`.
  CpuFourier(int threads, const Geometry& geometry, const Window& window);

  /// Spoils the grid.
  void to_modes(const Team& team, Element* grid, Element* modes, int sign);
  void to_grid(const Team& team, const Element* modes, Element* grid, int sign);

 private:
  /// Neighbouring lines along one axis: `count` of them, from `cell` of the grid. Their modes lie
  /// from `mode`, `mode_step` apart: in the grid again, unless the axis is the outermost.
  struct Lines {
    std::int64_t cell, cell_step, mode, mode_step, count;
    Element* scratch;
  };

  void for_each_group(const Team& team, int axis, const std::function<void(const Lines&)>& work);

  Geometry geometry_;
  int outermost_;
  std::array<std::vector<Real>, 3> corrections_;
  std::array<FftwPlan, 3> ffts_;
  std::vector<Buffer<Element>> scratch_;
};

}  // namespace fringe::nufft
