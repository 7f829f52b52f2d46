#include "blocks/nufft/geometry.h"

#include <algorithm>
#include <limits>

#include "blocks/kit/window.h"
#include "fringe/error.h"
#include "fringe/rational.h"

namespace fringe::nufft {
namespace {

template <class Real>
constexpr auto widths = []<int... all>(std::integer_sequence<int, all...>) {
  return std::array{all...};
}(Widths<Real>());

// A fit to the error averaged over all modes. The outermost mode's is up to five times this.
bool aliasing_meets(double tolerance, int dimensions, int width, double upsampling) {
  const double margin = 1 - (1 / upsampling);
  const double error = 5.6 * margin * std::exp(-std::numbers::pi * width * std::sqrt(margin));
  return error * std::sqrt(dimensions) <= 1.5 * tolerance;
}

// How much undoing the window magnifies rounding, for the mode in the corner.
double rounding_gain(int dimensions, int width, double upsampling) {
  const double c = Window::bandwidth(width, upsampling);
  const double edge = std::numbers::pi * width / (2 * upsampling);
  return std::pow(0.6 * std::exp(c - std::sqrt((c * c) - (edge * edge))), dimensions);
}

// `unit` times a number above 1 that has no prime factor above 5.
std::int64_t fast_size(double at_least, int unit) {
  const auto units = static_cast<std::int64_t>(std::max(2.0, std::ceil(at_least / unit)));
  std::int64_t best = std::numeric_limits<std::int64_t>::max();
  for (std::int64_t fives = 1; fives < 5 * units; fives *= 5) {
    for (std::int64_t odd = fives; odd < 3 * units; odd *= 3) {
      std::int64_t size = odd;
      while (size < units) size *= 2;
      best = std::min(best, size);
    }
  }
  return unit * best;
}

// What a point costs, in units of what a cell costs to clear and transform.
double point_cost(int dimensions, int width, Device device) {
  if (device.is_gpu()) return dimensions == 3 ? 0.9 * width : 0.2 * (width + 2);
  return 0.05 * std::pow(width, dimensions - 1) * round_up(width, 4);
}

Geometry lay_out(const std::vector<std::int64_t>& modes, int width, double upsampling,
                 Device device) {
  Geometry geometry{static_cast<int>(modes.size())};
  geometry.width = width;
  geometry.upsampling = upsampling;
  for (int axis = 3 - geometry.dimensions, column = 0; axis < 3; ++axis, ++column) {
    geometry.modes[axis] = modes[column];
    geometry.cells[axis] = fast_size(std::max(upsampling * modes[column], 2.0 * width),
                                     device.is_gpu() ? gpu_cell_multiple : 4);
  }
  return geometry;
}

}  // namespace

template <class Real>
int choose_width(int dimensions, double tolerance) {
  for (const int width : widths<Real>) {
    if (aliasing_meets(tolerance, dimensions, width, 2)) return width;
  }
  return widths<Real>.back();
}

template <class Real>
Geometry choose_geometry(const std::vector<std::int64_t>& modes, std::int64_t points,
                         double tolerance, Device device) {
  const auto dimensions = static_cast<int>(modes.size());
  const auto cost = [&](const Geometry& geometry) {
    return volume(geometry.cells) + (points * point_cost(dimensions, geometry.width, device));
  };
  Geometry best = lay_out(modes, choose_width<Real>(dimensions, tolerance), 2, device);
  for (const double upsampling : {1.5, 1.25}) {
    for (const int width : widths<Real>) {
      const double rounding =
          std::numeric_limits<Real>::epsilon() * rounding_gain(dimensions, width, upsampling);
      if (!aliasing_meets(tolerance, dimensions, width, upsampling) || rounding > 3 * tolerance) {
        continue;
      }
      const Geometry candidate = lay_out(modes, width, upsampling, device);
      if (cost(candidate) < cost(best)) best = candidate;
    }
  }
  return best;
}

template <class Real>
Geometry plain_grid(const std::vector<std::int64_t>& cells, double tolerance) {
  Geometry geometry{.dimensions = static_cast<int>(cells.size()), .fourier = false};
  std::ranges::copy(cells, geometry.cells.end() - geometry.dimensions);
  geometry.modes = geometry.cells;
  geometry.width = choose_width<Real>(geometry.dimensions, tolerance);
  return geometry;
}

void check_grid_size(const std::array<double, 3>& cells) {
  constexpr double longest = 1 << 30;
  constexpr double largest = 16 * longest;
  if (std::ranges::all_of(cells, [](double size) { return size <= longest; }) &&
      cells[0] * cells[1] * cells[2] <= largest) {
    return;
  }
  throw ConfigError("the transform needs a grid of ", cells[0], " x ", cells[1], " x ", cells[2],
                    " cells, which is too large; use fewer modes or, for type 3, a smaller range "
                    "of points or targets");
}

void refuse_not_finite(const char* what, const PointList& points, std::int64_t index) {
  throw Error(what, " ", index % points.count,
              points.sets > 1 ? concat(" of set ", index / points.count) : "",
              " is not finite; remove it, or give it a finite position");
}

template Geometry plain_grid<float>(const std::vector<std::int64_t>&, double);
template Geometry plain_grid<double>(const std::vector<std::int64_t>&, double);
template int choose_width<float>(int, double);
template int choose_width<double>(int, double);
template Geometry choose_geometry<float>(const std::vector<std::int64_t>&, std::int64_t, double,
                                         Device);
template Geometry choose_geometry<double>(const std::vector<std::int64_t>&, std::int64_t, double,
                                          Device);

}  // namespace fringe::nufft
