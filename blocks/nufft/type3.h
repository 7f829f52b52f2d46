// Type 3: spreads the points onto a grid, and takes that grid as the modes of a type 2 transform.
#pragma once

#include <optional>
#include <vector>

#include "blocks/kit/window.h"
#include "blocks/nufft/engine.h"
#include "fringe/nufft.h"

namespace fringe::nufft {

template <class Real>
class Type3 {
 public:
  using Element = std::complex<Real>;

  Type3(Executor& executor, const NufftOptions& options, int sign);

  /// Both lists are on the host, and finite.
  void set_up(const PointList& points, const PointList& targets);
  void execute(const Element* values, Element* results, const Batch& batch);
  void adjoint(const Element* results, Element* values, const Batch& batch);

 private:
  /// How one axis is moved and scaled.
  struct Frame {
    double point_middle = 0;
    double target_middle = 0;
    double spacing = 1;  ///< Of the cells, in the points' unit.
  };

  Geometry lay_out(const PointList& points, const PointList& targets);
  void set_points(const PointList& points, const Geometry& geometry);
  void set_targets(const PointList& targets, const Geometry& geometry);
  /// `factors` are [set][size].
  void multiply(const Element* from, Element* to, const Batch& batch,
                const Buffer<Element>& factors, std::int64_t size, bool conjugate);

  Executor& executor_;
  int dimensions_;
  double stage_tolerance_;
  int sign_;
  std::int64_t members_;
  int width_;
  Window window_;

  std::vector<Frame> frames_;
  std::int64_t points_ = 0;
  std::int64_t targets_ = 0;
  std::int64_t capacity_ = 1;  // Transforms whose grids are held at once.
  EngineSlot<Real> spreader_;
  EngineSlot<Real> type2_;
  Buffer<double> positions_;
  Buffer<Element> point_factors_;
  Buffer<Element> target_factors_;
  Buffer<Element> grids_;
  Buffer<Element> weighted_;
};

}  // namespace fringe::nufft
