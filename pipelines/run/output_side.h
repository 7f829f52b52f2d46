// A block's end of the ring behind one of its outputs.
//
// For each step it finds room in the ring, makes that the port's span, and afterwards hands the
// frames to the readers, with marks that tell them of sequences, new specs and missing data. None
// of its calls waits for a reader: the runner does the waiting.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "core/block/state.h"
#include "core/rings/ring.h"
#include "pipelines/run/weights.h"

namespace fringe::detail {

class OutputSide {
 public:
  OutputSide(BlockState& block, OutputState& port, Ring& ring, bool tells_time)
      : block_(block), port_(port), ring_(ring), tells_time_(tells_time) {}

  /// Once the block has its executor.
  void prepare();
  [[nodiscard]] OutputState& port() const { return port_; }
  [[nodiscard]] Ring& ring() const { return ring_; }
  /// Within the sequence.
  [[nodiscard]] std::int64_t frame() const { return head_ - start_; }

  /// Readers hear of a sequence with its first frames, so that a block may still revise it.
  /// `lent_from` is where the block stands in its input's ring.
  void begin_sequence(Origin origin, std::int64_t lent_from);
  /// Passes the port's spec and the events on, from the next frame.
  void update(const Events& events);
  void end_sequence();
  /// If a block further on needs to know: no later frame starts before `moment`.
  void reach(const Moment& moment);
  void close() { ring_.post({Mark::Kind::close}); }

  /// Whether every reader has given back the place of the next `frames`.
  [[nodiscard]] bool has_room(std::int64_t frames) {
    if (overwrites(frames) > tail_) tail_ = ring_.tail();
    return overwrites(frames) <= tail_;
  }
  /// Calls `visit` with each event that must be done before the next `frames` may be written.
  template <class Visit>
  void for_each_pending(std::int64_t frames, const Visit& visit) const {
    for (const Ring::Link& link : ring_.links()) {
      if (const gpu::Event event = link.released.pending(overwrites(frames))) visit(event);
    }
  }
  /// Whether the next `frames` could be written with no wait at all.
  [[nodiscard]] bool is_free(std::int64_t frames) {
    bool free = has_room(frames);
    for_each_pending(frames, [&](const gpu::Event& event) { free = free && gpu::is_done(event); });
    return free;
  }
  /// Whether it had readers, and all have left.
  [[nodiscard]] bool abandoned() const { return port_.connected && ring_.tail() == Ring::gone; }

  /// Makes the next `frames` the port's span, of which `produced` count unless the step says so.
  void open(std::int64_t frames, std::int64_t produced);
  /// After the step: finishes the span's weights, and shows it to the probes.
  void settle();
  /// Hands the frames produced to the readers, who may use them once `done` is, if there is one.
  void commit(const gpu::Event& done);

  /// Any thread may ask these two.
  [[nodiscard]] std::int64_t total_frames() const { return total_frames_.load(); }
  [[nodiscard]] double missing_frames() const { return weights_ ? weights_->missing_frames() : 0; }

 private:
  /// The end of the older frames in whose place the next `frames` go.
  [[nodiscard]] std::int64_t overwrites(std::int64_t frames) const {
    const std::int64_t alignment = ring_.alignment();
    return head_ + (alignment == 1 ? frames : round_up(frames, alignment)) - ring_.size().frames;
  }
  void announce();
  void open_weights(std::int64_t frames);
  void settle_weights();

  BlockState& block_;
  OutputState& port_;
  Ring& ring_;
  bool tells_time_;
  std::optional<Moment> told_;
  std::int64_t start_ = 0;
  std::int64_t head_ = 0;
  std::int64_t tail_ = 0;  // Of the slowest reader, when last looked at.
  Origin origin_;
  std::int64_t lent_from_ = 0;
  bool announced_ = false;
  std::shared_ptr<const Spec> posted_;  // What the readers were last told.
  Events early_events_;
  std::atomic<std::int64_t> total_frames_ = 0;

  // The weights are ones wherever no step wrote them: what one did is refilled on the next lap.
  std::unique_ptr<OutputWeights> weights_;
  std::int64_t filled_run_ = 0;
  std::int64_t refill_until_run_ = 0;
  std::int64_t weighted_until_ = 0;
};

}  // namespace fringe::detail
