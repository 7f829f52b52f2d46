#include <algorithm>
#include <iostream>

#include "fringe/block.h"

namespace fringe {
namespace {

class Print : public Block {
  Param<std::int64_t> frames_{
      this, "frames", "The most frames to print of each sequence; by default all records", 10};
  Param<std::int64_t> every_{this, "every", "Print one frame in this many", 1};
  Param<std::int64_t> elements_{this, "elements", "The most elements to print of each frame", 8};
  Input<> in_{this, "in", "Any stream", {.records = true}};

  [[nodiscard]] Shares shares() const override { return Shares::any; }

  void plan() override {
    frames_.require(*frames_ >= 0, "cannot be negative");
    every_.require(*every_ >= 1, "must be at least 1");
    elements_.require(*elements_ >= 0, "cannot be negative");
  }

  void begin_sequence() override {
    const Spec& spec = in_.spec();
    std::string line = spec.shape_text();
    if (spec.clock) {
      line += concat(" at ", si(spec.clock->rate.value(), "Hz"), " from ", spec.clock->start.iso());
    }
    print(line);
  }

  void record(const Event& event) override {
    print(concat(event.block, ".", event.param, " = ", event.value, " from frame ", event.frame));
  }

  void process(Step& step) override {
    const std::int64_t first = step.first_frame(in_);
    const bool all = in_.spec().records && !frames_.given();
    for (std::int64_t frame = round_up(first, *every_);
         frame < first + step.frames(in_) && (all || frame / *every_ < *frames_);
         frame += *every_) {
      print(concat("[", frame, "]", frame_text(step, frame - first)));
    }
  }

  [[nodiscard]] std::string frame_text(const Step& step, std::int64_t frame) const {
    const Spec& spec = in_.spec();
    std::ostringstream text;
    if (spec.records) {
      for (std::int64_t i = 0; i < spec.elements(); ++i) {
        text << ' ' << spec.records->columns[i].name << '='
             << spec.records->text(i, step.read_as<double>(in_)[(frame * spec.elements()) + i]);
      }
      return text.str();
    }
    text.precision(is_integer(spec.dtype) ? 17 : 7);
    const std::byte* element = &step.read_bytes(in_)[spec.bytes(frame)];
    for (std::int64_t i = 0; i < std::min(*elements_, spec.elements()); ++i) {
      const cf64 value = load_element(spec.dtype, element + (i * size_of(spec.dtype)));
      text << ' ' << std::noshowpos << value.real();
      if (is_complex(spec.dtype)) text << std::showpos << value.imag() << 'j';
    }
    if (*elements_ < spec.elements()) text << " ...";
    const Weights weights = step.weights(in_);
    for (std::int64_t cell = 0; cell < weights.cells; ++cell) {
      if (weights.at(frame, cell) != 1) return text.str() + " (incomplete)";
    }
    return text.str();
  }

  void print(const std::string& line) const {
    std::cout << concat(name(), ": ", line, "\n") << std::flush;
  }
};

}  // namespace

FRINGE_BLOCK(Print, "print", "Prints a stream's shape and first frames on standard output");

}  // namespace fringe
