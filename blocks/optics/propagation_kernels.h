// The element-wise steps of wave propagation, for for_each(). FillTransfer makes the table that the
// angular spectrum multiplies by. Resize and ApplyTransfer go around a library's FFT where no
// faster engine applies, and ApplyFactors does for Fresnel and Fraunhofer. A tilted beam has
// a table of its own, from FillTiltedTransfer, which MultiplySheets applies. Each call makes one
// element of the result, but for SumPower, which adds up the power of the planes.
#pragma once

#include "blocks/kit/gpu/complex.h"
#include "blocks/kit/gpu/for_each.h"

namespace fringe::optics {

/// One axis of the transfer function, in units of 1 / wavelength.
struct TransferAxis {
  double step;   ///< Between bins.
  double limit;  ///< Of the band. For a correction: half the grid's width over the distance.
};

/// 1 up to 0.8, and 0 from 1 on.
FRINGE_HOST_DEVICE inline double taper(double s) {
  if (s <= 0.8 || s >= 1) return s < 1 ? 1 : 0;
  const double sine = sin(1.5707963267948966 * (1 - s) / 0.2);
  return sine * sine;
}

/// What a distance of `waves` wavelengths does to a plane wave whose direction has this squared
/// cosine to the axis, times `size` and `turns` of phase. An evanescent wave decays either way.
template <class Real>
FRINGE_HOST_DEVICE Complex<Real> travelled(double cosine_squared, double waves, double turns,
                                           double size) {
  const double root = sqrt(fabs(cosine_squared));
  if (cosine_squared >= 0) return phasor<Real>((waves * root) + turns, size);
  return phasor<Real>(turns, size * exp(-6.283185307179586477 * fabs(waves) * root));
}

/// Over {1, outer bins, inner bins}: one plane's transfer function, which is even along both axes,
/// from frequency 0 to Nyquist's.
template <class Real>
struct FillTransfer {
  Complex<Real>* table;
  std::int64_t pitch;
  TransferAxis outer, inner;
  double waves;  ///< The distance, in wavelengths.
  double scale;
  bool band_limited;
  bool corrects;  ///< Gives only what Fresnel's transfer function lacks of the true one.

  /// Whether the correction moves a wave by less than half the grid, so that it does not alias.
  FRINGE_HOST_DEVICE static bool is_sampled(double own, double other, double limit) {
    const double slope = limit + sqrt(own);
    return own + (own / (slope * slope)) + other <= 1;
  }

  FRINGE_HOST_DEVICE void operator()(std::int64_t /*sheet*/, int row, int column) const {
    const double a = (row * outer.step) * (row * outer.step);
    const double b = (column * inner.step) * (column * inner.step);
    double size = scale;
    if (band_limited && corrects) {
      size *= is_sampled(a, b, outer.limit) && is_sampled(b, a, inner.limit) ? 1 : 0;
    } else if (band_limited) {
      size *= taper((a / (outer.limit * outer.limit)) + b) *
              taper((b / (inner.limit * inner.limit)) + a);
    }
    const double turns = corrects ? waves * (((a + b) / 2) - 1) : 0;
    table[(row * pitch) + column] = travelled<Real>(1 - a - b, waves, turns, size);
  }
};

/// One axis of a tilted beam's transfer function.
struct TiltedAxis {
  int points;
  double step;           ///< Between bins, in units of 1 / wavelength.
  double sine, tangent;  ///< Of the tilt.
  double reach;          ///< The distance over half the padded grid's width.
};

/// Over {1, rows, columns} of the padded grid: the transfer function about the beam's own
/// frequency, with the phase slope that moves the grid along with the beam. The band limit drops
/// the waves that stray from it by half the padded grid. Without a tilt this equals FillTransfer.
template <class Real>
struct FillTiltedTransfer {
  Complex<Real>* table;
  TiltedAxis y, x;
  double waves, scale;
  bool band_limited;

  FRINGE_HOST_DEVICE void operator()(std::int64_t /*sheet*/, int row, int column) const {
    const double a = y.sine + (y.step * (2 * row >= y.points ? row - y.points : row));
    const double b = x.sine + (x.step * (2 * column >= x.points ? column - x.points : column));
    const double cosine_squared = 1 - (a * a) - (b * b);
    const auto kept = [&](const TiltedAxis& axis, double sine) {
      const double stray = axis.reach * (sine - (axis.tangent * sqrt(fmax(cosine_squared, 0.0))));
      const double of_beam = 1 - (y.sine * y.sine) - (x.sine * x.sine);
      return taper(1 - ((cosine_squared - (stray * stray)) / of_beam));
    };
    table[(std::int64_t{row} * x.points) + column] =
        travelled<Real>(cosine_squared, waves, waves * ((a * y.tangent) + (b * x.tangent)),
                        band_limited ? scale * kept(y, a) * kept(x, b) : scale);
  }
};

/// Fields in memory.
template <class T>
struct Sheets {
  T* data;
  std::int64_t stride;  ///< Between two of them.
  int height, width;

  [[nodiscard]] FRINGE_HOST_DEVICE T& at(std::int64_t sheet, int y, int x) const {
    return data[(sheet * stride) + (std::int64_t{y} * width) + x];
  }
};

/// Over `to`: pads with zeros, or crops; and multiplies.
template <class Real>
struct Resize {
  Sheets<const Complex<Real>> from;
  Sheets<Complex<Real>> to;
  Real factor;
  int top = 0, left = 0;  ///< Where in `from` the corner of `to` lies.
  bool add = false;       ///< To what `to` holds.

  FRINGE_HOST_DEVICE void operator()(std::int64_t sheet, int y, int x) const {
    const int row = y + top;
    const int column = x + left;
    const bool inside = row >= 0 && row < from.height && column >= 0 && column < from.width;
    const Complex<Real> value = inside ? from.at(sheet, row, column) * factor : Complex<Real>{};
    to.at(sheet, y, x) = add ? to.at(sheet, y, x) + value : value;
  }
};

/// Over `sheets`: multiplies each by a table of its own size.
template <class Real>
struct MultiplySheets {
  Sheets<Complex<Real>> sheets;
  const Complex<Real>* table;
  bool conjugate;

  FRINGE_HOST_DEVICE void operator()(std::int64_t sheet, int y, int x) const {
    const Complex<Real> h = table[(std::int64_t{y} * sheets.width) + x];
    sheets.at(sheet, y, x) = sheets.at(sheet, y, x) * (conjugate ? conj(h) : h);
  }
};

/// Over `to`, which may be `from`.
template <class Real>
struct ApplyTransfer {
  Sheets<Complex<Real>> from, to;
  const Complex<Real>* table;
  std::int64_t pitch;
  bool conjugate, add;

  FRINGE_HOST_DEVICE void operator()(std::int64_t sheet, int y, int x) const {
    const Complex<Real> h = table[(std::min(y, to.height - y) * pitch) + std::min(x, to.width - x)];
    const Complex<Real> value = from.at(sheet, y, x) * (conjugate ? conj(h) : h);
    to.at(sheet, y, x) = add ? to.at(sheet, y, x) + value : value;
  }
};

/// Over `to`, which may be `from`: multiplies by a factor for the row and one for the column.
template <class Real>
struct ApplyFactors {
  const Complex<Real>* from;
  Sheets<Complex<Real>> to;
  const Complex<Real>* factors;  ///< The rows', then the columns'.
  bool conjugate;
  Real scale;

  FRINGE_HOST_DEVICE void operator()(std::int64_t sheet, int y, int x) const {
    const Complex<Real> factor = factors[y] * factors[to.height + x] * scale;
    Complex<Real>& result = to.at(sheet, y, x);
    result = from[&result - to.data] * (conjugate ? conj(factor) : factor);
  }
};

/// Over {1, rows, lanes}: adds up `run` values, `lanes` apart, in an order that never varies.
/// Without `values` it adds up earlier sums.
template <class Real>
struct SumPower {
  const Complex<Real>* values;
  const double* earlier;
  std::int64_t count, run, lanes;
  double* sums;

  FRINGE_HOST_DEVICE void operator()(std::int64_t /*sheet*/, int row, int lane) const {
    const std::int64_t first = (row * run * lanes) + lane;
    const std::int64_t end = std::min(count, (row + 1) * run * lanes);
    double sum = 0;
    if (values == nullptr) {
      for (std::int64_t i = first; i < end; i += lanes) sum += earlier[i];
    } else {
      for (std::int64_t i = first; i < end; i += lanes) sum += power_of<double>(values[i]);
    }
    sums[(row * lanes) + lane] = sum;
  }
};

}  // namespace fringe::optics
