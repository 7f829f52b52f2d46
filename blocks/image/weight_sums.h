// Adds up the weights of each image, with the steps of weight_kernels.h.
#pragma once

#include "blocks/image/weight_kernels.h"
#include "blocks/kit/gpu/for_each.h"
#include "fringe/buffer.h"

namespace fringe::image {

/// A step may have few indices and much work for each, so even a short one is shared out.
template <class Work>
void run_step(Executor& executor, std::int64_t count, const Work& work) {
  for_each(executor, count, work, std::max<std::int64_t>(4, (16 << 16) / (count + 1)));
}

class WeightSums {
 public:
  WeightSums(Executor& executor, const Problem& problem)
      : executor_(executor),
        images_(problem.images()),
        shares_(executor.device().is_gpu() ? std::llround(std::ceil(std::cbrt(problem.points)))
                                           : 1),
        parts_(executor, images_ * shares_ * (shares_ + 1)) {}

  /// Adds to `totals`, which has one for each image. `density` is as SumShares takes it.
  void add(const Problem& problem, const float* weights, const float* density,
           const Buffer<Sums>& totals) {
    sum(problem, weights, density, totals, true);
  }
  void set(const Problem& problem, const float* weights, const float* density,
           const Buffer<Sums>& totals) {
    sum(problem, weights, density, totals, false);
  }

 private:
  void sum(const Problem& problem, const float* weights, const float* density,
           const Buffer<Sums>& totals, bool adds) {
    const std::int64_t groups = images_ * shares_;
    Sums* finest = parts_.data() + groups;
    run_step(executor_, groups * shares_,
             SumShares{problem, weights, density, shares_ * shares_, finest});
    run_step(executor_, groups, SumParts{finest, shares_, parts_.data(), false});
    run_step(executor_, images_, SumParts{parts_.data(), shares_, totals.data(), adds});
  }

  Executor& executor_;
  std::int64_t images_;
  std::int64_t shares_;
  Buffer<Sums> parts_;
};

}  // namespace fringe::image
