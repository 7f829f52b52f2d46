// Spreads visibilities onto a stack of uv grids, one for each plane of w. This is the "improved
// w-stacking" of Ye and others (2022, MNRAS 510, 4110): a visibility goes into a few neighbouring
// cells along all three axes, so its cost does not depend on how many planes there are.
#pragma once

#include <vector>

#include "blocks/image/problem.h"
#include "fringe/device.h"

namespace fringe::image {

inline constexpr int widest_window = 8;
/// A grid has this many more rows and columns, so that no window wraps round. They are folded back
/// before the transform.
inline constexpr int grid_margin = 2 * widest_window;

/// One image's visibilities, and the planes that are in memory. The arrays lie on the device.
struct Gridding {
  const Spacing* spacings;    ///< [spacing][frame], with no w below 0.
  const Cf* values;           ///< [spacing][frame][channel], with their weights.
  const double* waves_per_m;  ///< For each channel.
  std::int64_t spacing_count;
  std::int64_t frames;
  std::int64_t frame_room;  ///< The length of the axis `frame`.
  std::int64_t channels;

  int cells;  ///< Across a grid, without its margin.
  int width;  ///< Of the window.
  double cells_per_wave;
  double planes_per_wave;
  /// [power, descending][tap]: the window, as Window::polynomials() gives it.
  std::array<std::array<float, widest_window>, widest_window + 1> polynomials;

  int first_plane;
  int planes;
  Cf* grids;  ///< [plane][v][u]

  /// Where a window begins on one axis, and the argument of its polynomials.
  struct Place {
    int cell;
    float offset;
  };

  [[nodiscard]] FRINGE_HOST_DEVICE std::int64_t pitch() const { return cells + grid_margin; }
  [[nodiscard]] FRINGE_HOST_DEVICE static Place place_at(double start) {
    const double cell = ceil(start);
    return {static_cast<int>(cell), static_cast<float>((2 * (cell - start)) - 1)};
  }
  /// For u or v. Baselines beyond the grid wrap round it.
  [[nodiscard]] FRINGE_HOST_DEVICE Place across(double waves) const {
    const double start = (waves * cells_per_wave) - (0.5 * width);
    return place_at(start - (cells * floor(start / cells)));
  }
  /// For w, counted from `first_plane`. Plane p is at w = (p - width / 2) / planes_per_wave.
  [[nodiscard]] FRINGE_HOST_DEVICE Place along(double waves) const {
    return place_at((waves * planes_per_wave) - first_plane);
  }
  [[nodiscard]] FRINGE_HOST_DEVICE bool is_in_memory(Place w) const {
    return w.cell > -width && w.cell < planes;
  }
};

/// Both add to the grids.
void grid_on_gpu(Stream stream, const Gridding& job);

/// Each thread takes a band of the grids' rows at a time. Even bands go first and odd ones after,
/// so that no two threads meet in a cell, and the sums do not depend on how many there are.
class CpuGridder {
 public:
  /// Neighbouring channels of one spacing and frame, whose windows begin in one band.
  struct Run {
    std::int32_t row, first, end;
  };

  void add(Executor& executor, const Gridding& job);

 private:
  std::vector<std::vector<std::vector<Run>>> runs_;  // [share of the spacings][band]
};

}  // namespace fringe::image
