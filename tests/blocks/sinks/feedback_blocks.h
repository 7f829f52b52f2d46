// The blocks of docs/feedback.md, as a plugin would have them.
#pragma once

#include <algorithm>

#include "fringe/block.h"

namespace feedback_example {

using namespace fringe;

class FindPeaks : public Block {
  Param<float> above_{this, "above", "The level that makes a record"};
  Input<float> in_{this, "in", "Powers"};
  RecordOutput out_{this, "out", "A record for each frame whose largest sample is above the level"};
  std::vector<Buffer<float>> copies_;
  std::size_t steps_ = 0;

  [[nodiscard]] Devices devices() const override { return Devices::both; }
  void plan() override {
    out_.spec() = in_.spec();
    out_.set_columns({{"power"}, {.name = "side", .words = {"low", "high"}}});
  }
  void prepare() override {
    while (copies_.size() < Step::most_deferred) {
      copies_.emplace_back(device().is_gpu() ? Space::pinned : Space::host,
                           gulp() * in_.spec().elements());
    }
  }
  void process(Step& step) override {
    const auto copy = copies_[steps_++ % copies_.size()].span().first(step.read(in_).size());
    executor().copy(copy.data(), step.read(in_).data(), std::ssize(as_bytes(copy)));
    step.then([this, copy, first = step.first_frame(in_)] {
      const std::int64_t size = in_.spec().elements();
      for (std::int64_t n = 0; n * size < std::ssize(copy); ++n) {
        const auto frame = copy.subspan(n * size, size);
        const auto peak = std::ranges::max_element(frame);
        const double side = 2 * (peak - frame.begin()) < size ? 0 : 1;
        if (*peak > *above_) out_.add(in_.spec().clock->time_of(first + n), {*peak, side});
      }
    });
  }
};

class Latest : public Block {
  Input<float> in_{this, "in", "Sets the pace"};
  Input<float> slow_{this, "slow", "A slower stream of the same shape", {.held = true}};
  Output<float> out_{this, "out", "The slow frame that is in force, or zeros"};

  [[nodiscard]] Devices devices() const override { return Devices::both; }
  void plan() override {
    if (slow_.spec().elements() != in_.spec().elements()) throw ConfigError("the shapes differ");
    out_.spec() = in_.spec();
  }
  void process(Step& step) override {
    const std::int64_t bytes = in_.spec().bytes();
    for (std::int64_t n = 0; n < step.frames(in_); ++n) {
      std::byte* to = &step.write_bytes(out_)[n * bytes];
      step.frames(slow_) > 0 ? executor().copy(to, step.read(slow_).data(), bytes)
                             : executor().zero(to, bytes);
    }
  }
};

}  // namespace feedback_example
