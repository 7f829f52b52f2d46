#include "blocks/kit/window.h"

#include <cmath>
#include <functional>
#include <numbers>

namespace fringe::nufft {
namespace {

// The widest window is good to 1e-15, so it is worked out in more than double precision.
using Wide = long double;
using Series = std::vector<Wide>;

// In even Legendre polynomials the prolate equation is a tridiagonal matrix. Its lowest
// eigenvalue lies just below c and the next near 5c, so inverse iteration converges quickly.
Series prolate_series(Wide c) {
  const int terms = 16 + static_cast<int>(0.7 * c);
  Series pivot(terms);
  Series beside(terms);
  for (int i = 0; i < terms; ++i) {
    const Wide k = 2 * i;
    const Wide diagonal =
        (k * (k + 1)) + (c * c * (2 * k * (k + 1) - 1) / (2 * k + 3) / (2 * k - 1));
    beside[i] = c * c * (k + 1) * (k + 2) / ((2 * k + 3) * std::sqrt((2 * k + 1) * (2 * k + 5)));
    pivot[i] = diagonal - (c - 1) - (i == 0 ? 0 : beside[i - 1] * beside[i - 1] / pivot[i - 1]);
  }
  Series series(terms);
  series[0] = 1;
  for (int iteration = 0; iteration < 16; ++iteration) {
    for (int i = 1; i < terms; ++i) series[i] -= series[i - 1] * beside[i - 1] / pivot[i - 1];
    for (int i = terms - 1; i >= 0; --i) {
      series[i] = (series[i] - (i + 1 < terms ? beside[i] * series[i + 1] : 0)) / pivot[i];
    }
  }
  for (int i = 0; i < terms; ++i) series[i] *= std::sqrt((2 * i) + Wide{0.5});
  return series;
}

Wide sum_legendre(const Series& even, Wide z) {
  Wide sum = 0;
  Wide previous = 0;
  Wide current = 1;
  for (int k = 0; k < 2 * std::ssize(even); ++k) {
    if (k % 2 == 0) sum += even[k / 2] * current;
    previous = std::exchange(current, ((2 * k + 1) * z * current - k * previous) / (k + 1));
  }
  return sum;
}

// Interpolates on [-1, 1].
Series fit_chebyshev(int terms, const std::function<Wide(Wide)>& function) {
  Series series(terms);
  for (int node = 0; node < terms; ++node) {
    const Wide x = std::cos(std::numbers::pi_v<Wide> * (node + Wide{0.5}) / terms);
    const Wide value = function(x) / terms;
    Wide previous = x;
    Wide current = 1;
    for (int k = 0; k < terms; ++k) {
      series[k] += (k == 0 ? 1 : 2) * value * current;
      previous = std::exchange(current, (2 * x * current) - previous);
    }
  }
  return series;
}

Series to_powers(const Series& chebyshev) {
  const std::size_t terms = chebyshev.size();
  Series powers(terms);
  Series previous(terms + 1);
  Series current(terms + 1);
  previous[1] = current[0] = 1;
  for (const Wide coefficient : chebyshev) {
    for (std::size_t p = 0; p < terms; ++p) {
      powers[p] += coefficient * current[p];
      previous[p] = (p == 0 ? 0 : 2 * current[p - 1]) - previous[p];
    }
    std::swap(previous, current);
  }
  return powers;
}

}  // namespace

// The pass band ends just short of the first alias, where that makes the error least.
double Window::bandwidth(int width, double upsampling) {
  return (std::numbers::pi * width * (1 - 0.5 / upsampling)) - 0.2;
}

Window::Window(int width, double upsampling)
    : width_(width),
      bandwidth_(bandwidth(width, upsampling)),
      legendre_(prolate_series(bandwidth_)),
      highest_(std::numbers::pi / upsampling) {
  const Wide peak = sum_legendre(legendre_, 0);
  for (Wide& coefficient : legendre_) coefficient /= peak;
  // The function is its own transform, up to a scale in each direction.
  const Series series = fit_chebyshev(20, [&](Wide x) {
    const Wide radians = highest_ * std::sqrt((x + 1) / 2);
    return width * legendre_[0] * sum_legendre(legendre_, radians * width / 2 / bandwidth_);
  });
  chebyshev_.assign(series.begin(), series.end());
}

double Window::transform(double radians_per_cell) const {
  const double fraction = radians_per_cell / highest_;
  const double x = (2 * fraction * fraction) - 1;
  double later = 0;
  double sum = 0;
  for (std::size_t k = chebyshev_.size() - 1; k > 0; --k) {
    later = std::exchange(sum, (2 * x * sum) - later + chebyshev_[k]);
  }
  return (x * sum) - later + chebyshev_[0];
}

std::vector<double> Window::corrections(std::int64_t modes, std::int64_t cells) const {
  if (cells == 1) return {1};
  std::vector<double> factors(modes);
  const std::int64_t zero = modes / 2;
  for (std::int64_t k = 0; k <= zero; ++k) {
    factors[zero - k] = 1 / transform(2 * std::numbers::pi * k / cells);
    if (zero + k < modes) factors[zero + k] = factors[zero - k];
  }
  return factors;
}

std::vector<double> Window::polynomials() const {
  const int terms = degree_for(width_) + 1;
  std::vector<double> table(terms * width_);
  for (int tap = 0; tap < width_; ++tap) {
    const Series powers = to_powers(fit_chebyshev(terms, [&](Wide offset) {
      return sum_legendre(legendre_, (2 * tap + offset + 1 - width_) / width_);
    }));
    for (int p = 0; p < terms; ++p) table[(p * width_) + tap] = static_cast<double>(powers[p]);
  }
  return table;
}

}  // namespace fringe::nufft
