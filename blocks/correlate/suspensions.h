// Carries suspended weights (fringe/finding.h) through the correlator.
//
// The correlator is given the weights as they were before, so it correlates a suspended input like
// any other. Meanwhile those inputs are marked, and at the end of the integration the weights of
// their baselines are suspended in turn.
#pragma once

#include "blocks/kit/antenna_inputs.h"
#include "blocks/kit/gpu/for_each.h"
#include "blocks/kit/visibilities.h"
#include "fringe/buffer.h"
#include "fringe/finding.h"
#include "fringe/step.h"

namespace fringe::correlate {

/// Over {runs, 1, cells}.
struct LiftSuspensions {
  const float* given;
  float* lifted;
  std::uint8_t* marks;  ///< [cell]
  std::int64_t cells;

  FRINGE_HOST_DEVICE void operator()(std::int64_t run, int /*row*/, int cell) const {
    const float weight = given[(run * cells) + cell];
    lifted[(run * cells) + cell] = unsuspended(weight);
    if (is_suspended(weight)) marks[cell] = 1;
  }
};

/// Over the output's cells: {channels, baselines, products}.
struct SuspendBaselines {
  const std::uint8_t* marks;
  VoltageStrides inputs;
  const Baseline* baselines;
  int pols;
  VisibilityLayout::Strides cells;
  float* weights;

  FRINGE_HOST_DEVICE void operator()(std::int64_t channel, int baseline, int product) const {
    const auto [a, b] = baselines[baseline];
    if (marks[inputs.at(channel, a, product / pols)] == 0 &&
        marks[inputs.at(channel, b, product % pols)] == 0)
      return;
    float& weight = weights[cells.at(channel, baseline, product)];
    weight = suspended(weight);
  }
};

class Suspensions {
 public:
  /// The executor must outlive it.
  Suspensions(Executor& executor, const Spec& input, std::int64_t gulp)
      : executor_(executor),
        lifted_(executor, (ceil_div(gulp, input.validity->run) + 1) * input.cells()),
        marks_(executor, input.cells()),
        baselines_(executor, std::span<const Baseline>(
                                 all_baselines(static_cast<int>(input.size("antenna"))))) {}

  /// The weights for the correlator, of `frames` from `first` of a span.
  Weights lift(Weights given, std::int64_t first, std::int64_t frames) {
    if (given.complete() || frames == 0) return given;
    const std::int64_t from = (given.phase + first) / given.run;
    const std::int64_t skipped = from * given.cells;
    for_each(executor_, {ceil_div(given.phase + first + frames, given.run) - from, 1, given.cells},
             LiftSuspensions{given.data + skipped, lifted_.data() + skipped, marks_.data(),
                             given.cells});
    given.data = lifted_.data();
    return given;
  }

  /// Ends an integration, whose weights these are; none if it is dropped.
  void finish(const Spec& input, const Spec& output, std::span<float> weights) {
    const auto size = [&](const char* axis) {
      return output.cell_stride(axis) > 0 ? output.size(axis) : 1;
    };
    if (!weights.empty()) {
      for_each(executor_, {size("channel"), size("baseline"), size("product")},
               SuspendBaselines{marks_.data(),
                                VoltageStrides::of_cells(input),
                                baselines_.data(),
                                static_cast<int>(input.size("pol")),
                                {output.cell_stride("channel"), output.cell_stride("baseline"),
                                 output.cell_stride("product")},
                                weights.data()});
    }
    executor_.zero(marks_.data(), marks_.bytes());
  }

 private:
  Executor& executor_;
  Buffer<float> lifted_;
  Buffer<std::uint8_t> marks_;
  Buffer<Baseline> baselines_;
};

}  // namespace fringe::correlate
