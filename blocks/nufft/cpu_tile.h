// The vector loops that spread points onto a tile, and interpolate them from one.
#pragma once

#include <complex>
#include <cstdint>
#include <span>

#include "blocks/kit/window.h"
#include "blocks/nufft/geometry.h"
#include "fringe/buffer.h"

namespace fringe::nufft {

template <class Real>
struct TilePoint {
  std::array<Real, 3> offsets;
  std::uint32_t cell;   ///< The window's corner in the tile.
  std::uint32_t index;  ///< In the caller's order.
};

template <class Real>
class TileKernel {
 public:
  using Element = std::complex<Real>;
  using Points = std::span<const TilePoint<Real>>;

  /// For tiles whose windows cover `reach` cells.
  TileKernel(const Geometry& geometry, const Window& window, const Shape& reach);

  [[nodiscard]] std::int64_t row_stride() const { return row_stride_; }
  [[nodiscard]] std::int64_t plane_stride() const { return plane_stride_; }

  /// Adds to the tile.
  void spread(Points points, const Element* values, Element* tile) const;
  void interpolate(Points points, const Element* tile, Element* values) const;
  static void add(const Element* from, Element* to, std::int64_t count);

 private:
  int dimensions_;
  int width_;
  std::int64_t row_stride_;
  std::int64_t plane_stride_;
  Buffer<Real> polynomials_;
};

}  // namespace fringe::nufft
