// What every step of the imager knows: which visibilities make each image, and where they lie in
// the uv plane.
#pragma once

#include <array>
#include <numbers>

#include "blocks/kit/gpu/complex.h"
#include "blocks/kit/visibilities.h"
#include "fringe/sky.h"

namespace fringe::image {

inline constexpr double pi = std::numbers::pi;
inline constexpr int most_planes_per_pass = 16;

/// A cross-correlation's baseline, reversed if need be so that w is hardly negative.
struct Spacing {
  Vector3 uvw_m{};
  std::int32_t baseline = 0;
  bool reversed = false;

  bool operator==(const Spacing&) const = default;
};

/// The directions along which baselines are measured.
struct Basis {
  Vector3 u{1, 0, 0};
  Vector3 v{0, 1, 0};
  Vector3 w{0, 0, 1};
  /// A recent w, which says which baselines are reversed. Each reversal moves a point a long way.
  Vector3 reversing_w{0, 0, 1};

  /// `level` is measured east, north and up.
  [[nodiscard]] FRINGE_HOST_DEVICE Spacing measure(const Spacing& level) const {
    const Vector3& enu = level.uvw_m;
    const double sign = dot(enu, reversing_w) < 0 ? -1 : 1;
    return {{sign * dot(enu, u), sign * dot(enu, v), sign * dot(enu, w)}, level.baseline, sign < 0};
  }
};

/// A Stokes parameter, as the weighted sum of two products.
struct Stokes {
  std::array<int, 2> products{};
  std::array<Cf, 2> factors{};
  /// Whether either product alone stands for it, at half the weight, where the other is flagged.
  bool either = false;
  float scale = 1;  ///< 2 where the input says that I is the sum of its products, not their mean.
};

/// A set is a channel, or all channels together. Each has an image for every Stokes parameter,
/// made from the same points. The arrays lie on the device.
struct Problem {
  VisibilityLayout layout;
  std::array<Stokes, 4> stokes{};
  int stokes_count = 1;
  const Spacing* spacings = nullptr;
  std::int64_t spacing_count = 0;
  std::int64_t spacing_stride = 1;
  const double* waves_per_m = nullptr;  ///< For each channel.
  std::int64_t sets = 1;
  std::int64_t points = 0;  ///< In each set.
  std::int64_t size = 0;
  double pixel = 0;     ///< In direction cosines.
  double lowest_y = 0;  ///< At the corner of the field, or at the horizon.
  double middle_w = 0;  ///< In wavelengths. Planes are made for w less this, which halves them.
  int planes = 1;
  /// If not 0, weights are counted in WSClean's cells: so many along u, and half as many along v.
  int wsclean_cells = 0;

  struct Point {
    std::int64_t channel;
    Spacing spacing;
    double u, v, w;  ///< In wavelengths.
  };

  /// Where a pixel looks.
  struct Direction {
    Vector3 lmn;
    double y;  ///< n - 1, which is below -1 off the sky.

    [[nodiscard]] FRINGE_HOST_DEVICE bool is_above(const Vector3& zenith) const {
      return y >= -1 && dot(lmn, zenith) >= 0;
    }
  };

  [[nodiscard]] FRINGE_HOST_DEVICE std::int64_t images() const { return sets * stokes_count; }
  [[nodiscard]] FRINGE_HOST_DEVICE std::int64_t pixels() const { return size * size; }
  /// `index` counts through [set][point].
  [[nodiscard]] FRINGE_HOST_DEVICE Point point(std::int64_t index) const {
    const std::int64_t channel = index / spacing_count;
    return point(channel, index - (channel * spacing_count));
  }
  [[nodiscard]] FRINGE_HOST_DEVICE Point point(std::int64_t channel, std::int64_t place) const {
    const Spacing& spacing = spacings[place * spacing_stride];
    const double scale = waves_per_m[channel];
    return {channel, spacing, scale * spacing.uvw_m[0], scale * spacing.uvw_m[1],
            scale * spacing.uvw_m[2]};
  }
  /// `index` counts through [image][point].
  [[nodiscard]] FRINGE_HOST_DEVICE Point image_point(std::int64_t index) const {
    return point((index / points / stokes_count * points) + (index % points));
  }
  [[nodiscard]] FRINGE_HOST_DEVICE const Stokes& stokes_at(std::int64_t index) const {
    return stokes[index / points % stokes_count];
  }
  /// The cell of the image's Fourier grid, counted through [image][cell], that holds a point or
  /// its mirror.
  [[nodiscard]] FRINGE_HOST_DEVICE std::int64_t cell_at(std::int64_t index) const {
    return cell_of(index / points, image_point(index));
  }
  [[nodiscard]] FRINGE_HOST_DEVICE std::int64_t cell_of(std::int64_t image, const Point& at) const {
    if (wsclean_cells > 0) return (image * pixels()) + wsclean_cell_of(at);
    const auto wrapped = [&](double waves) {
      std::int64_t place = llround(waves * pixel * static_cast<double>(size));
      if (place <= -size || place >= size) place %= size;
      return place < 0 ? place + size : place;
    };
    const std::int64_t column = wrapped(at.u);
    const std::int64_t row = wrapped(at.v);
    const std::int64_t cell = (row * size) + column;
    const std::int64_t mirror =
        (row > 0 ? (size - row) * size : 0) + (column > 0 ? size - column : 0);
    return (image * pixels()) + (cell < mirror ? cell : mirror);
  }
  /// Their edges lie on the axes. A point beyond the grid counts in the nearest.
  [[nodiscard]] FRINGE_HOST_DEVICE std::int64_t wsclean_cell_of(const Point& at) const {
    const double scale = (at.v < 0 ? -pixel : pixel) * wsclean_cells;
    const double half = wsclean_cells / 2.0;
    const auto column = static_cast<int>(fmin(fmax((at.u * scale) + half, 0.0), (2 * half) - 1));
    return (static_cast<std::int64_t>(fmin(at.v * scale, half - 1)) * wsclean_cells) + column;
  }
  [[nodiscard]] FRINGE_HOST_DEVICE Direction direction(std::int64_t index) const {
    const std::int64_t centre = size / 2;
    const std::int64_t row = index / size;
    const double l = static_cast<double>((index % size) - centre) * pixel;
    const double m = static_cast<double>(row - centre) * pixel;
    const double radius_squared = (l * l) + (m * m);
    const double n = sqrt(fmax(0.0, 1 - radius_squared));
    return {{l, m, n}, -radius_squared / (1 + n)};
  }
  [[nodiscard]] FRINGE_HOST_DEVICE double node_angle(int plane) const {
    return pi * (plane + 0.5) / planes;
  }
};

}  // namespace fringe::image
