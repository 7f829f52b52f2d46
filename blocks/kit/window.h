// The function that spreads a point over its neighbouring cells, for the NUFFT and the imager.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <type_traits>
#include <utility>
#include <vector>

namespace fringe::nufft {

/// The widths that kernels are compiled for. The choice of upsampling fills the gaps between them.
template <class Real>
using Widths =
    std::conditional_t<std::is_same_v<Real, float>, std::integer_sequence<int, 4, 5, 6, 7, 8>,
                       std::integer_sequence<int, 6, 8, 10, 13, 16>>;

/// Calls `work(std::integral_constant<int, width>)`.
template <class Real, class Work>
void with_width(int width, const Work& work) {
  const bool found = [&]<int... all>(std::integer_sequence<int, all...>) {
    return ((width == all && (work(std::integral_constant<int, all>()), true)) || ...);
  }(Widths<Real>());
  if (!found) throw std::logic_error("no kernel is compiled for this window width");
}

/// The degree at which a tap's polynomial adds under a tenth to the window's own error.
constexpr int degree_for(int width) { return width <= 6 ? width : ((3 * width) + 6) / 4; }

/// The prolate spheroidal wave function of order 0, stretched over `width` cells, with peak 1.
class Window {
 public:
  /// For a grid with `upsampling` cells to a mode.
  Window(int width, double upsampling);

  /// The parameter c of the function.
  static double bandwidth(int width, double upsampling);

  /// The Fourier transform, at up to pi / upsampling radians per cell.
  [[nodiscard]] double transform(double radians_per_cell) const;
  /// What undoes the window for each of `modes` ascending modes, on a grid of `cells`.
  [[nodiscard]] std::vector<double> corrections(std::int64_t modes, std::int64_t cells) const;
  /// [power][tap]: each tap's weight as a polynomial in Place::offset.
  [[nodiscard]] std::vector<double> polynomials() const;

 private:
  int width_;
  double bandwidth_;
  std::vector<long double> legendre_;  // Of the even orders.
  std::vector<double> chebyshev_;      // Of the transform, in the square of its argument.
  double highest_;                     // The end of the transform's range, in radians per cell.
};

}  // namespace fringe::nufft
