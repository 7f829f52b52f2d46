// A slow FFT that needs no library, as element-wise steps for for_each(). It serves where cuFFT has
// no kernel for the card, as on one that is newer than it.
//
// Arrays are widened to complex doubles. Stockham's method then makes one pass for each prime
// factor of each axis, and leaves the bins in order.
#pragma once

#include <array>

#include "blocks/kit/fft_engine.h"
#include "blocks/kit/gpu/complex.h"

namespace fringe {

/// Takes the same arguments as cuFFT's.
CufftPlan plan_plain_fft(Executor& executor, const FftShape& shape);

namespace plain_fft {

using Wide = Complex<double>;

/// The arrays that the caller holds, with `kept` places of the last axis.
struct Arrays {
  void* data;
  bool is_double, is_real;
  std::array<std::int64_t, 3> sizes;
  std::int64_t kept;

  [[nodiscard]] FRINGE_HOST_DEVICE double part(std::int64_t at) const {
    return is_double ? static_cast<double*>(data)[at] : static_cast<float*>(data)[at];
  }
  FRINGE_HOST_DEVICE void set_part(std::int64_t at, double value) const {
    if (is_double) {
      static_cast<double*>(data)[at] = value;
    } else {
      static_cast<float*>(data)[at] = static_cast<float>(value);
    }
  }
};

/// Over whole arrays. A bin that was not kept is the conjugate of its mirror image.
struct Widen {
  Arrays from;
  Wide* to;

  FRINGE_HOST_DEVICE void operator()(std::int64_t index) const {
    const auto [sheets, rows, columns] = from.sizes;
    const bool mirrored = index % columns >= from.kept;
    const auto place = [&](std::int64_t at, std::int64_t size) {
      return mirrored ? (size - (at % size)) % size : at % size;
    };
    const std::int64_t line = index / columns;
    const std::int64_t sheet = (line / rows / sheets * sheets) + place(line / rows, sheets);
    const std::int64_t at =
        (((sheet * rows) + place(line, rows)) * from.kept) + place(index, columns);
    to[index] = from.is_real
                    ? Wide{from.part(at), 0}
                    : Wide{from.part(2 * at), from.part((2 * at) + 1) * (mirrored ? -1 : 1)};
  }
};

/// Over whole arrays: makes transforms of `done * factor` points from those of `done`.
struct Pass {
  const Wide* from;
  Wide* to;
  std::int64_t size, stride;  ///< Of the axis.
  std::int64_t done, factor;
  int sign;

  FRINGE_HOST_DEVICE void operator()(std::int64_t index) const {
    const std::int64_t place = index / stride % size;
    const std::int64_t length = done * factor;
    const std::int64_t first = (place / length * done) + (place % done);
    Wide sum{0, 0};
    for (std::int64_t n = 0; n < factor; ++n) {
      const auto turns = static_cast<double>(n * place % length) / static_cast<double>(length);
      sum = sum + (from[index + ((first + (n * (size / factor)) - place) * stride)] *
                   phasor<double>(sign * turns));
    }
    to[index] = sum;
  }
};

/// Over what is kept of them.
struct Narrow {
  const Wide* from;
  Arrays to;

  FRINGE_HOST_DEVICE void operator()(std::int64_t index) const {
    const Wide value = from[(index / to.kept * to.sizes[2]) + (index % to.kept)];
    to.set_part(to.is_real ? index : 2 * index, value.re);
    if (!to.is_real) to.set_part((2 * index) + 1, value.im);
  }
};

}  // namespace plain_fft
}  // namespace fringe
