// Takes some cells of a stage's output out of use, such as those of an antenna whose gain is zero.
//
// The host marks the cells. For each step the output's weights come in, and those of marked cells
// are made missing or flagged, in place. Each call of the kernel takes one weight.
#pragma once

#include <algorithm>
#include <vector>

#include "blocks/kit/gpu/for_each.h"
#include "fringe/buffer.h"
#include "fringe/cells.h"
#include "fringe/finding.h"

namespace fringe::fengine {

/// What becomes of marked cells: they are missing, flagged or suspended.
enum class Lowering : std::uint8_t { drops, flags, suspends };

/// Called for a run and a cell of the weights.
struct LowerWeights {
  float* weights;
  std::int64_t cells;
  const std::uint8_t* marks;  ///< [cell]
  Lowering how;

  FRINGE_HOST_DEVICE void operator()(std::int64_t run, int /*row*/, int cell) const {
    float& weight = weights[(run * cells) + cell];
    if (marks[cell] == 0) return;
    weight = how == Lowering::suspends               ? suspended(weight)
             : how == Lowering::flags && weight != 0 ? -fabsf(weight)
                                                     : 0;
  }
};

class CellMarks {
 public:
  CellMarks(Executor& executor, const Spec& output, Lowering how)
      : executor_(executor),
        map_(CellMap::of(output)),
        frame_elements_(output.elements()),
        run_(output.validity.value_or(Validity{}).run),
        how_(how),
        marks_(std::max<std::int64_t>(output.cells(), 1)),
        on_device_(executor, std::ssize(marks_)) {}

  /// Marks the cells of the elements for which `is_bad(element)`, and no others.
  template <class IsBad>
  void set(const IsBad& is_bad) {
    std::ranges::fill(marks_, 0);
    for (std::int64_t element = 0; element < frame_elements_; ++element) {
      if (is_bad(element)) marks_[map_.cell(element)] = 1;
    }
    elements_ = std::ranges::count(marks_, 1) * (frame_elements_ / std::ssize(marks_));
    if (elements_ > 0) on_device_.upload(executor_, marks_);
  }
  [[nodiscard]] bool has(std::int64_t cell) const { return marks_[cell] != 0; }
  /// The elements of a frame that lie in marked cells.
  [[nodiscard]] std::int64_t elements() const { return elements_; }

  /// Lowers those of a step's `weights` that cover its frames from `first` to before `end`.
  void apply(std::span<float> weights, std::int64_t first, std::int64_t end) const {
    const std::int64_t cells = std::ssize(marks_);
    for_each(executor_, {ceil_div(end, run_) - (first / run_), 1, cells},
             LowerWeights{&weights[first / run_ * cells], cells, on_device_.data(), how_});
  }

 private:
  Executor& executor_;
  CellMap map_;
  std::int64_t frame_elements_;
  std::int64_t run_;
  Lowering how_;
  std::vector<std::uint8_t> marks_;
  Buffer<std::uint8_t> on_device_;
  std::int64_t elements_ = 0;
};

}  // namespace fringe::fengine
