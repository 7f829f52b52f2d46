// A block's inputs and outputs.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "fringe/spec.h"

namespace fringe {

class Block;
namespace detail {
struct InputState;
struct OutputState;
}  // namespace detail

namespace detail {
/// The DType of T, or none for `void`. Any other type does not compile.
template <class T>
constexpr std::optional<DType> element_type() {
  static_assert(
      std::is_void_v<T> || dtype_of<T>.has_value(),
      "a Fringe stream cannot carry this type: use one of fringe/dtype.h, such as float, "
      "std::int8_t, ci8 or cf32, and give a struct's fields an axis or ports of their own");
  return dtype_of<T>;
}
}  // namespace detail

/// What an input copes with. For the rest, the planner puts a conversion in front.
struct Accepts {
  bool scaled = false;   ///< Integers with a Spec::scale; else they arrive as floats.
  bool packed = false;   ///< Layout::packed; else they arrive unpacked.
  bool tiled = false;    ///< Layout::tiled, which is chosen if the producer offers it.
  bool absent = false;   ///< The port may be left unconnected.
  bool records = false;  ///< A stream of records, as well as one of frames.
  /// The input sets no pace. A step sees one of its frames: the one that covers the middles of the
  /// step's other frames, or else the latest before. Until there is one, the span is empty.
  bool held = false;
  bool on_host = false;  ///< For a held input: its span is in host memory, also on a GPU.
};

class InputPort {
 public:
  InputPort(Block* block, std::string name, std::string doc, Accepts accepts,
            std::optional<DType> type);
  InputPort(const InputPort&) = delete;
  InputPort& operator=(const InputPort&) = delete;
  ~InputPort();

  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] bool connected() const;
  /// The current sequence. The layout is final from prepare() on.
  [[nodiscard]] const Spec& spec() const;

  /// For plan(): returns only once the stream has one of these types. The planner converts to the
  /// first that holds the input exactly, or refuses the description.
  void require_types(const std::vector<DType>& types) const;
  /// For plan(): returns only once those of `names` that the stream has are its last axes, in that
  /// order. The planner transposes if they are not.
  void require_order(const std::vector<std::string>& names) const;
  /// For plan(): returns only once NaN and infinity come flagged. The planner adds a step that
  /// flags them, unless the stream can hold none. It does so unasked for a block that accumulates,
  /// or that makes integers of floats.
  void require_finite() const;
  /// For plan(): steps may call Step::weights_on_host().
  void show_weights_on_host() const;

  [[nodiscard]] detail::InputState& state() const { return *state_; }

 private:
  std::unique_ptr<detail::InputState> state_;
};

/// An input of elements of type T, or of any type for `Input<>`.
template <class T = void>
class Input : public InputPort {
 public:
  explicit Input(Block* block, std::string name = "in", std::string doc = "", Accepts accepts = {})
      : InputPort(block, std::move(name), std::move(doc), accepts, detail::element_type<T>()) {}
};

/// Any number of inputs, which the description names: `input: {a: x, b: y}` or `input: [x, y]`.
/// A single one without a name is `x`.
class Inputs {
 public:
  explicit Inputs(Block* block, std::string doc = "", Accepts accepts = {});

  [[nodiscard]] std::size_t size() const { return ports_.size(); }
  const InputPort& operator[](std::size_t index) const { return *ports_.at(index); }
  [[nodiscard]] const std::string& doc() const { return doc_; }
  InputPort& add(std::string name);

 private:
  Block* block_;
  std::string doc_;
  Accepts accepts_;
  std::vector<std::unique_ptr<InputPort>> ports_;
};

/// plan() fills in spec() and may make the declarations below. A source states its whole spec. For
/// any other block the runtime then derives the clock, length, validity and layout.
class OutputPort {
 public:
  OutputPort(Block* block, std::string name, std::string doc, std::optional<DType> type);
  OutputPort(const OutputPort&) = delete;
  OutputPort& operator=(const OutputPort&) = delete;
  ~OutputPort();

  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] Spec& spec();
  [[nodiscard]] const Spec& spec() const;
  /// Whether any block reads this output. Known from prepare() on.
  [[nodiscard]] bool connected() const;

  /// Every `input_frames` give `output_frames`. Steps hold whole multiples of both.
  void set_ratio(std::int64_t output_frames, std::int64_t input_frames);
  /// One frame comes of every `input_frames`, however many steps that takes. A step calls
  /// Step::produced for the frames that it completes, and end_sequence() may add one. The block
  /// handles validity.
  void accumulates(std::int64_t input_frames);
  /// The output starts this many input frames later than the input.
  void set_time_offset(Rational input_frames);
  /// Leaves spec().clock as plan() set it.
  void own_clock();

  /// By default an output sample is missing if any input frame that it comes from is, on the axes
  /// that keep their name and size. This says that the block combines or reorders along `axis`,
  /// so a missing sample spoils all of it.
  void mixes(std::string axis);
  /// Says that each index of the input's `axis` becomes several neighbours on the output's.
  void splits(std::string axis);
  /// The block writes weights itself, with Step::write_weights, or has nothing missing.
  void own_validity(std::optional<Validity> validity);
  /// The block inherits its weights, and may then lower some through Step::write_weights. So the
  /// output has weights on at least these axes; and in runs of this length, if no input has any.
  void refines_validity(Validity validity);

  /// Finite input may give NaN or infinity, as in a division.
  void may_be_non_finite();
  /// The runtime ends the sequence of a block that combines frames wherever the phase centre
  /// changes. This says that the block's update() keeps the two apart itself.
  void follows_phase_center();
  /// The runtime warns of inputs whose labels differ. This says that plan() has compared them.
  void compares_labels();

  /// The output is the first input unchanged, in whatever layout; process() calls Step::forward.
  void forwards();
  /// The output's samples are the only input's bytes, and no more of them are missing. The planner
  /// may then give both the same memory, so process() copies only if the two spans lie apart.
  void passes_samples();
  /// The block can write Layout::tiled. It is chosen if every reader accepts it.
  void offers_tiles();

  /// For sources: each span is `frames` longer than the gulp, and what a step writes past the
  /// frames that it produces is still there in the next step.
  void holds_open(std::int64_t frames);
  /// For sources whose data repeats every `frames`: asks for a ring of whole periods.
  void repeats(std::int64_t frames);
  /// From prepare() on: the number of frames after which spans come round to the same memory,
  /// with its contents intact; 0 if repeats() was not called or could not be granted.
  [[nodiscard]] std::int64_t ring_period() const;

  [[nodiscard]] detail::OutputState& state() const { return *state_; }

 private:
  std::unique_ptr<detail::OutputState> state_;
};

/// An output of elements of type T, or of the type in its spec for `Output<>`.
template <class T = void>
class Output : public OutputPort {
 public:
  explicit Output(Block* block, std::string name = "out", std::string doc = "")
      : OutputPort(block, std::move(name), std::move(doc), detail::element_type<T>()) {}
};

}  // namespace fringe
