#include "fringe/block.h"

namespace fringe {
namespace {

class Discard : public Block {
  Input<> in_{
      this, "in", "Any stream", {.scaled = true, .packed = true, .tiled = true, .records = true}};

  [[nodiscard]] Devices devices() const override { return Devices::follow; }
  [[nodiscard]] Shares shares() const override { return Shares::any; }
  void process(Step& /*step*/) override {}
};

}  // namespace

FRINGE_BLOCK(Discard, "discard", "Reads a stream where it is, and keeps nothing");

}  // namespace fringe
