// An input that sets no pace: each step sees just the one of its frames that is in force.
//
// When the block's time reaches the start of the next frame, that frame is copied out of the ring,
// so it outlasts its sequence and holds nobody up. None of the calls waits for the writer: the
// runner does the waiting.
#pragma once

#include <array>
#include <optional>

#include "core/block/state.h"
#include "core/rings/reader.h"

namespace fringe::detail {

class HeldInput {
 public:
  HeldInput(InputState& port, Ring& ring, Signal& signal) : port_(port), reader_(ring, signal) {}

  void prepare(const Executor& executor);
  /// Whether the next frame has come, or is known to start after `moment`.
  bool is_known_at(const Moment& moment);
  /// When the next frame starts, if that has come and belongs with the sequence `origin`.
  [[nodiscard]] std::optional<Time> next_start(const Origin& origin) const;
  /// Whether the next frame has come, and starts by `moment`.
  [[nodiscard]] bool is_due(const Moment& moment) const;
  /// Makes the next frame the port's span. Returns whether its spec is another.
  bool take(const Executor& executor);
  /// After a step has seen the frame.
  void age() { port_.fresh = false; }
  void leave() { reader_.leave(); }

 private:
  [[nodiscard]] bool has_frame() const { return reader_.in_sequence() && reader_.available() > 0; }
  [[nodiscard]] Time start() const;

  InputState& port_;
  RingReader reader_;
  bool is_new_sequence_ = true;
  Buffer<std::byte> samples_;
  Buffer<float> weights_;
  // On a GPU: the copies that may still be under way.
  std::array<gpu::Event, 32> copied_;
  std::size_t copies_ = 0;
};

}  // namespace fringe::detail
