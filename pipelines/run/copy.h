// The block behind the planner's `copy`, `tap` and `pace` steps.
//
// It passes a stream on unchanged, into another ring: on another device, or one that a lossy block
// may hold up, or one that keeps time with the other ranks (see pacing.cpp). Only the last gives it
// steps without input, and for those it writes frames that are marked missing.
#pragma once

#include "fringe/block.h"

namespace fringe::detail {

class Copy : public Block {
  Input<> in_{this, "in", "", {.scaled = true, .packed = true, .records = true}};
  Output<> out_{this};

  void plan() override { out_.forwards(); }
  void process(Step& step) override {
    if (step.frames(in_) > 0) return step.forward(in_, out_);
    for (const auto bytes : {step.write_bytes(out_), as_writable_bytes(step.write_weights(out_))}) {
      executor().zero(bytes.data(), std::ssize(bytes));
    }
  }
};

}  // namespace fringe::detail
