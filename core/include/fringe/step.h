// One call's worth of data.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "fringe/device.h"
#include "fringe/port.h"

namespace fringe {

namespace detail {
struct BlockState;
}

/// The weights of an input span (see Validity), in the same memory as its samples.
struct Weights {
  const float* data = nullptr;  ///< [run][cell]; null if nothing in the span is missing.
  std::int64_t cells = 1;
  std::int64_t run = 1;
  std::int64_t phase = 0;  ///< Frames of the first run that lie before the span.

  [[nodiscard]] FRINGE_HOST_DEVICE bool complete() const { return data == nullptr; }
  /// `frame` counts from the start of the span.
  [[nodiscard]] FRINGE_HOST_DEVICE float at(std::int64_t frame, std::int64_t cell) const {
    return complete() ? 1.0F : data[((frame + phase) / run * cells) + cell];
  }
};

/// The spans of one step. They are contiguous, lie on the block's device, and are valid until the
/// call returns, or on a GPU until the work that it queued on stream() is done. They are aligned
/// to their element type, and to any power of two up to 4096 that divides a frame's size.
class Step {
 public:
  explicit Step(detail::BlockState& block) : block_(block) {}

  /// The frames in the span. For an input that includes the overlap.
  [[nodiscard]] std::int64_t frames(const InputPort& port) const;
  [[nodiscard]] std::int64_t frames(const OutputPort& port) const;
  /// The index, within its sequence, of the span's first frame.
  [[nodiscard]] std::int64_t first_frame(const InputPort& port) const;
  [[nodiscard]] std::int64_t first_frame(const OutputPort& port) const;

  /// For a held input: whether no earlier step has seen its frame.
  [[nodiscard]] bool is_fresh(const InputPort& port) const;

  [[nodiscard]] std::span<const std::byte> read_bytes(const InputPort& port) const;
  [[nodiscard]] std::span<std::byte> write_bytes(const OutputPort& port) const;
  template <class T>
  [[nodiscard]] std::span<const T> read(const Input<T>& port) const {
    return read_as<T>(port);
  }
  template <class T>
  [[nodiscard]] std::span<T> write(const Output<T>& port) const {
    return write_as<T>(port);
  }
  /// For `Input<>` and `Output<>`. Throws unless T is the stream's type.
  template <class T>
  [[nodiscard]] std::span<const T> read_as(const InputPort& port) const {
    return cast<const T>(port.spec(), *detail::element_type<T>(), read_bytes(port));
  }
  template <class T>
  [[nodiscard]] std::span<T> write_as(const OutputPort& port) const {
    return cast<T>(port.spec(), *detail::element_type<T>(), write_bytes(port));
  }

  [[nodiscard]] Weights weights(const InputPort& port) const;
  /// The same in host memory, for a port that asked in plan(). On a GPU this waits for the block
  /// that wrote them, while this block's own stream works on.
  [[nodiscard]] Weights weights_on_host(const InputPort& port) const;
  /// [run][cell], already filled with ones. Call it only when something is missing; the runtime
  /// then zeroes the samples of weight 0.
  [[nodiscard]] std::span<float> write_weights(const OutputPort& port);
  /// Copies samples and weights, for an output that forwards().
  void forward(const InputPort& from, const OutputPort& to);

  /// Says that only the first `count` frames were written. Unless the sequence ends with this
  /// step, they must fill whole quanta of the layout and whole runs of the validity.
  void produced(const OutputPort& port, std::int64_t count);
  /// Runs plan() again after this step and passes the new specs on from this step's first frame,
  /// without ending the sequence: for what the data itself decides, such as a quantiser's scale.
  void revise();
  /// For sources: the sequence ends with this step, and plan() describes the next.
  void end_sequence();
  /// For sources: the data ends with this step.
  void finish();

  /// Waits without counting as busy. Returns false, early, once the run drains or aborts.
  bool sleep_until(std::chrono::steady_clock::time_point when);
  /// Queue GPU work here and return; never wait for it.
  [[nodiscard]] Stream stream() const;
  /// Calls `action` on the block's thread once this step's work is done: for a GPU block that has
  /// copied results to pinned memory. Actions run in order, between steps, and all before the
  /// sequence ends. When a step begins, those of fewer than `most_deferred` steps are waiting.
  void then(std::function<void()> action);
  static constexpr int most_deferred = 4;

 private:
  static void check_type(const Spec& spec, DType asked);
  template <class T, class Byte>
  static std::span<T> cast(const Spec& spec, DType asked, std::span<Byte> bytes) {
    check_type(spec, asked);
    return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  detail::BlockState& block_;
};

}  // namespace fringe
