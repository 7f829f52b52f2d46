// The NUFFT's element-wise steps that both devices share, for for_each(). Each call makes one
// element.
#pragma once

#include "blocks/kit/gpu/complex.h"
#include "blocks/kit/gpu/for_each.h"
#include "fringe/cells.h"
#include "fringe/step.h"

namespace fringe::nufft {

/// Over [set][member][size]: type 3 multiplies each point's value, and each target's, by a factor
/// that makes up for centring the two lists. `from` may be `to`.
template <class Real>
struct ApplyPhaseFactors {
  const Complex<Real>* from;
  Complex<Real>* to;
  const Complex<Real>* factors;  ///< [set][size]
  std::int64_t members, size;
  bool conjugate;

  FRINGE_HOST_DEVICE void operator()(std::int64_t index) const {
    const auto [transform, place] = divide(index, size);
    const Complex<Real> factor = factors[(divide(transform, members).quotient * size) + place];
    to[index] = from[index] * (conjugate ? conj(factor) : factor);
  }
};

/// Over {transforms * planes, rows, columns}: rolls each axis of the modes, to change their order.
template <class Real>
struct RollModes {
  const Complex<Real>* from;
  Complex<Real>* to;
  std::int64_t sizes[3];
  std::int64_t shifts[3];  ///< Where in `from` index 0 of `to` lies.

  FRINGE_HOST_DEVICE void operator()(std::int64_t sheet, int row, int column) const {
    const auto rolled = [&](int axis, std::int64_t index) {
      index += shifts[axis];
      return index < sizes[axis] ? index : index - sizes[axis];
    };
    const std::int64_t plane = divide(sheet, sizes[0]).rest;
    const std::int64_t line = ((sheet - plane + rolled(0, plane)) * sizes[1]) + rolled(1, row);
    to[(((sheet * sizes[1]) + row) * sizes[2]) + column] =
        from[(line * sizes[2]) + rolled(2, column)];
  }
};

/// Over a span of streamed points: copies them, with 0 for a flagged one, which may hold anything.
template <class Real>
struct KeepValidPoints {
  const Real* from;
  Real* to;
  std::int64_t elements;  ///< In a frame.
  Weights weights;
  CellMap map;

  FRINGE_HOST_DEVICE void operator()(std::int64_t index) const {
    const auto [frame, element] = divide(index, elements);
    to[index] = weights.at(frame, map.cell(element)) > 0 ? from[index] : 0;
  }
};

}  // namespace fringe::nufft
