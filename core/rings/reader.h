// One reader's view of a ring.
//
// It takes in the writer's head and marks, and from them knows which sequence it is in, how many
// frames are ready, where the next update lies and which frames have weights other than 1.
// Advancing gives frames back to the writer. It belongs to the reader's thread, and none of its
// calls waits.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "core/rings/ring.h"

namespace fringe::detail {

class RingReader {
 public:
  RingReader(Ring& ring, Signal& signal);

  /// Takes in what the writer has done. All that follows speaks of the last poll.
  void poll() {
    head_ = ring_.head();
    if (link_.has_marks.load()) take_marks();
  }
  [[nodiscard]] bool in_sequence() const { return !sequences_.empty(); }
  /// Whether no sequence is left or to come.
  [[nodiscard]] bool exhausted() const { return closed_ && sequences_.empty(); }
  /// If the writer tells the time: no frame that is still unread starts before this.
  [[nodiscard]] std::optional<Moment> reached();
  /// The same of the frames that are still unwritten.
  [[nodiscard]] std::optional<Moment> writer_reached() const {
    return ahead_.empty() ? reached_ : ahead_.back().second;
  }

  // Of the current sequence.
  [[nodiscard]] const Spec& spec() const { return *sequences_.front().spec; }
  [[nodiscard]] Origin origin() const { return sequences_.front().origin; }
  [[nodiscard]] std::int64_t frame() const { return position_ - sequences_.front().start; }
  /// Whether available() is all that is left.
  [[nodiscard]] bool ended() const { return sequences_.front().end.has_value(); }
  [[nodiscard]] std::int64_t available() const {
    return std::max<std::int64_t>(0, sequences_.front().end.value_or(head_) - position_);
  }
  /// Frames until the next update; 0 or less if one is due, and Ring::gone if none is known.
  [[nodiscard]] std::int64_t next_update() const {
    const std::deque<Mark>& updates = sequences_.front().updates;
    return updates.empty() ? Ring::gone : updates.front().position - position_;
  }
  /// Frames until the next update, after frame `from`, that relabels at least so much.
  [[nodiscard]] std::int64_t next_relabelling(Relabelling least, std::int64_t from) const {
    const Sequence& sequence = sequences_.front();
    if (sequence.updates.empty()) return Ring::gone;
    for (const Mark& update : sequence.updates) {
      if (update.relabelling >= least && update.position > sequence.start + from) {
        return update.position - position_;
      }
    }
    return Ring::gone;
  }
  /// Makes the next update's spec the current one, and returns its events.
  Events take_update();

  [[nodiscard]] const Ring& ring() const { return ring_; }
  [[nodiscard]] std::int64_t position() const { return position_; }
  [[nodiscard]] std::byte* samples() const {
    if (hold_ == nullptr) return ring_.samples(position_);
    return in_sequence() ? ring_.loan().lender->samples(lender_position()) : nullptr;
  }
  /// Of the next `frames`.
  [[nodiscard]] Weights weights(std::int64_t frames) const {
    return ring_.cells() == 0 ? Weights{} : find_weights(frames);
  }
  /// What must be done before the next `frames` may be read; null if nothing.
  [[nodiscard]] gpu::Event pending(std::int64_t frames) const {
    return ring_.written().pending(position_ + frames);
  }
  /// Forgets an event of advance() that is done.
  void retire(const gpu::Event& event);

  /// Gives `frames` back to the writer, who may use them once `done` is, if there is one.
  void advance(std::int64_t frames, const gpu::Event& done = nullptr) {
    position_ += frames;
    if (done || hold_ != nullptr || !weighted_.empty()) return give_back(done);
    ring_.release(link_, position_);
  }
  /// Gives back the rest of a sequence that has ended, and moves to the next.
  void leave_sequence();
  /// Stops holding the writer back, for good.
  void leave();

 private:
  struct Sequence {
    std::int64_t start;
    std::shared_ptr<const Spec> spec;
    Origin origin;
    std::int64_t lent_from;
    std::optional<std::int64_t> end = {};
    std::deque<Mark> updates = {};
  };
  struct Interval {
    std::int64_t from;
    std::int64_t until;
  };

  void take_marks();
  void pass_reached();
  void give_back(const gpu::Event& done);
  [[nodiscard]] Weights find_weights(std::int64_t frames) const;
  [[nodiscard]] std::int64_t lender_position() const;

  Ring& ring_;
  Ring::Link& link_;
  Ring::Link* hold_ = nullptr;  // On the ring that lends the samples, if one does.
  std::int64_t position_ = 0;
  std::int64_t head_ = 0;
  bool closed_ = false;
  std::deque<Sequence> sequences_;
  std::deque<Interval> weighted_;
  std::optional<Moment> reached_;
  std::deque<std::pair<std::int64_t, Moment>> ahead_;  // By position.
};

}  // namespace fringe::detail
