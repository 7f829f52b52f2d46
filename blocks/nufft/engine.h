// What each device provides: transforms between points and the modes of one geometry.
#pragma once

#include <algorithm>
#include <complex>
#include <cstdint>
#include <memory>

#include "blocks/kit/gpu/complex.h"
#include "blocks/kit/gpu/for_each.h"
#include "blocks/nufft/geometry.h"
#include "fringe/buffer.h"

namespace fringe::nufft {

/// Transforms [set][member] that lie together in memory. The members of a set share its points.
struct Batch {
  std::int64_t first_set = 0;
  std::int64_t sets = 1;
  std::int64_t members = 1;

  [[nodiscard]] FRINGE_HOST_DEVICE std::int64_t size() const { return sets * members; }
};

/// Calls `work(part, first)` for parts of at most `capacity` transforms, where `first` counts the
/// transforms of `batch` that come before the part.
template <class Work>
void for_each_part(const Batch& batch, std::int64_t capacity, const Work& work) {
  if (batch.size() == 0) return;
  const std::int64_t members = std::min(batch.members, capacity);
  const std::int64_t sets = capacity / members;
  for (std::int64_t set = 0; set < batch.sets; set += sets) {
    for (std::int64_t member = 0; member < batch.members; member += members) {
      work(Batch{batch.first_set + set, std::min(sets, batch.sets - set),
                 std::min(members, batch.members - member)},
           (set * batch.members) + member);
    }
  }
}

/// Makes room for `size` elements, keeping none.
template <class T>
void reserve(Buffer<T>& buffer, const Executor& executor, std::int64_t size) {
  if (buffer.size() >= size) return;
  buffer = {};
  buffer = Buffer<T>(executor, size);
}

/// Where the modes of NufftPlan::add_stacks go.
template <class Real>
struct Stacks {
  const Complex<Real>* factors = nullptr;  ///< Null if the modes are wanted themselves.
  Real* sums = nullptr;
  std::int64_t depth = 1;
  std::int64_t modes = 0;
  std::int64_t first = 0;  ///< The transforms that come before those in hand.

  [[nodiscard]] FRINGE_HOST_DEVICE const Complex<Real>* factors_of(std::int64_t transform) const {
    return factors + (divide(first + transform, depth).rest * modes);
  }
  [[nodiscard]] FRINGE_HOST_DEVICE Real* sums_of(std::int64_t transform) const {
    return sums + (divide(first + transform, depth).quotient * modes);
  }
};

/// Every array is in the executor's memory.
template <class Real>
class Engine {
 public:
  using Element = std::complex<Real>;

  virtual ~Engine() = default;

  /// Sorts the points, and waits. Throws if one is not finite.
  virtual void set_points(const PointList& points) = 0;
  /// As NufftPlan::move_points.
  virtual void move_points(const PointList& points, double /*reach*/, double /*moved*/) {
    set_points(points);
  }
  virtual void to_modes(const Element* values, Element* modes, const Batch& batch, int sign) = 0;
  virtual void add_stacks(const Element* values, const Stacks<Real>& stacks, const Batch& batch,
                          int sign) = 0;
  virtual void to_points(const Element* modes, Element* values, const Batch& batch, int sign) = 0;
};

/// `usual` is the batch to take memory for.
template <class Real>
std::unique_ptr<Engine<Real>> make_cpu_engine(Executor& executor, const Geometry& geometry,
                                              const Batch& usual);
template <class Real>
std::unique_ptr<Engine<Real>> make_gpu_engine(Executor& executor, const Geometry& geometry,
                                              const Batch& usual);

/// An engine that is made again only when the geometry changes or the batch grows.
template <class Real>
class EngineSlot {
 public:
  void prepare(Executor& executor, const Geometry& geometry, const Batch& usual) {
    if (engine_ && geometry == geometry_ && usual.size() <= transforms_) return;
    engine_.reset();
    if (!executor.device().is_gpu()) {
      engine_ = make_cpu_engine<Real>(executor, geometry, usual);
    } else if constexpr (with_cuda) {
      engine_ = make_gpu_engine<Real>(executor, geometry, usual);
    }
    geometry_ = geometry;
    transforms_ = usual.size();
  }
  Engine<Real>* operator->() const { return engine_.get(); }

 private:
  std::unique_ptr<Engine<Real>> engine_;
  Geometry geometry_;
  std::int64_t transforms_ = 0;
};

}  // namespace fringe::nufft
