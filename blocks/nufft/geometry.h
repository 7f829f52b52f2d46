// The fine grid of a transform, and where points fall on it.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <vector>

#include "fringe/device.h"

namespace fringe::nufft {

/// Sizes along [z, y, x]. With fewer dimensions the first are 1.
using Shape = std::array<std::int64_t, 3>;

FRINGE_HOST_DEVICE constexpr std::int64_t volume(const Shape& shape) {
  return shape[0] * shape[1] * shape[2];
}

/// On a GPU, each side of a grid is two or more times this: the first radix of its FFT.
constexpr int gpu_cell_multiple = 16;

/// What the grids of a batch may take together.
constexpr std::int64_t most_gpu_grid_bytes = std::int64_t{1} << 30;

struct Geometry {
  int dimensions = 1;
  Shape modes = {1, 1, 1};
  Shape cells = {1, 1, 1};
  int width = 0;
  double upsampling = 2;
  /// If false there is no FFT, and the "modes" are the cells themselves.
  bool fourier = true;

  friend bool operator==(const Geometry&, const Geometry&) = default;
};

/// The grid and window that meet `tolerance` soonest. `points` is per transform.
template <class Real>
Geometry choose_geometry(const std::vector<std::int64_t>& modes, std::int64_t points,
                         double tolerance, Device device);

/// The caller's own grid, with no FFT.
template <class Real>
Geometry plain_grid(const std::vector<std::int64_t>& cells, double tolerance);

/// The narrowest window that meets `tolerance` at twofold upsampling, or else the widest.
template <class Real>
int choose_width(int dimensions, double tolerance);

/// Throws ConfigError if the engines cannot index a grid of this size.
void check_grid_size(const std::array<double, 3>& cells);

/// Where a point's window lies along one axis.
struct Place {
  int cell = 0;       ///< The first that it covers. The rest wrap round.
  double offset = 0;  ///< -1 if that cell is at the window's very edge, up to 1 a cell further in.
};

/// Points in the memory of the device that reads them.
struct PointList {
  const void* data = nullptr;
  bool is_double = false;
  int dimensions = 1;
  std::int64_t count = 0;  ///< In each set.
  std::int64_t sets = 1;
  const double* scales =
      nullptr;  ///< If present, `data` holds one set, which each of these scales.

  [[nodiscard]] FRINGE_HOST_DEVICE double at(std::int64_t set, std::int64_t point,
                                             int column) const {
    const std::int64_t index =
        (((scales != nullptr ? 0 : set * count) + point) * dimensions) + column;
    const double value = is_double ? static_cast<const double*>(data)[index]
                                   : static_cast<const float*>(data)[index];
    return scales != nullptr ? value * scales[set] : value;
  }

  /// Returns false if the point is not finite.
  FRINGE_HOST_DEVICE bool locate(std::int64_t set, std::int64_t point, const Geometry& geometry,
                                 std::array<Place, 3>& places) const {
    places = {};
    for (int axis = 0; axis < 3; ++axis) {
      const int column = axis - (3 - dimensions);
      if (column < 0) continue;
      const double turns = at(set, point, column) * (std::numbers::inv_pi / 2);
      if (!std::isfinite(turns)) return false;
      const auto cells = static_cast<int>(geometry.cells[axis]);
      const double edge = ((turns - std::rint(turns)) * cells) - (0.5 * geometry.width);
      const double first = std::ceil(edge);
      places[axis] = {static_cast<int>(first) + (first < 0 ? cells : 0), (2 * (first - edge)) - 1};
    }
    return true;
  }
};

/// Throws the Error for a point or target that is not finite. `index` counts through all sets.
[[noreturn]] void refuse_not_finite(const char* what, const PointList& points, std::int64_t index);

}  // namespace fringe::nufft
