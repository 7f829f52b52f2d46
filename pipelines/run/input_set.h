// All the inputs of a block, kept in step.
//
// It reads one ring for each input, skips ahead until all stand at the same time, and makes their
// next frames the ports' spans. It also decides where the block's sequence ends: where any input's
// does, or at a break, which is a place that no output frame may reach across. None of its calls
// waits: the runner does the waiting.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <optional>
#include <set>

#include "core/block/state.h"
#include "core/rings/reader.h"
#include "pipelines/run/meter.h"

namespace fringe::detail {

/// The block's sequence is a stretch of time in which no input's sequence begins or ends, and
/// that has no break.
class InputSet {
 public:
  InputSet(BlockState& block, Tally<std::int64_t>& skipped) : block_(block), skipped_(skipped) {}

  void add(InputState& port, Ring& ring, Signal& signal) {
    sides_.emplace_back(port, ring, signal);
  }
  [[nodiscard]] bool empty() const { return sides_.empty(); }

  /// Makes breaks of the updates that relabel at least so much, and perhaps of the gaps between
  /// unevenly spaced frames; but of none before a sequence has lasted for `bridged`.
  void break_at(Relabelling least, bool gaps, std::optional<Duration> bridged) {
    bridged_ = bridged;
    least_relabelling_ = least;
    breaks_at_gaps_ = gaps;
  }

  /// Skips toward the next frames that all inputs have in common. True once they stand there, or
  /// there can be none.
  bool try_to_meet();
  [[nodiscard]] bool exhausted() const;
  /// Makes where they stand frame 0 of the block's sequence, and sets the ports' specs.
  void begin_sequence();
  /// Leaves the sequence that has cut the block's short.
  void end_sequence();
  [[nodiscard]] Origin origin() const { return sides_.front().reader.origin(); }
  [[nodiscard]] std::int64_t frame() const { return frame_; }
  /// In the first input's ring.
  [[nodiscard]] std::int64_t position() const {
    return empty() ? 0 : sides_.front().reader.position();
  }

  /// If the inputs tell the time: no frame starts before this that is still unread, or with
  /// `unwritten`, still to be written.
  std::optional<Moment> reached(bool unwritten);

  /// True once each input has `frames` more, or all that there is before its end or a break.
  bool try_to_gather(std::int64_t frames);
  [[nodiscard]] std::int64_t available() const;
  /// The frames that the first input's ring can hold.
  [[nodiscard]] std::int64_t capacity() const { return sides_.front().reader.ring().size().frames; }
  /// Frames until the next update of any input; Ring::gone if none is known. An update at a break
  /// belongs to the next sequence.
  [[nodiscard]] std::int64_t next_update() const {
    std::int64_t nearest = Ring::gone;
    for (const Side& side : sides_) nearest = std::min(nearest, side.reader.next_update());
    return nearest == Ring::gone || nearest < next_break() ? nearest : Ring::gone;
  }
  /// Takes the updates up to `frames` ahead into the ports' specs; returns the events not yet seen.
  Events take_updates(std::int64_t frames);

  template <class Visit>
  void for_each_pending(std::int64_t frames, const Visit& visit) const {
    for (const Side& side : sides_) {
      if (const gpu::Event event = side.reader.pending(frames)) visit(event);
    }
  }
  /// Makes the next `frames` the ports' spans.
  void open(std::int64_t frames);
  void advance(std::int64_t frames, const gpu::Event& done);
  /// Advances over frames that no step will see.
  void skip(std::int64_t frames);
  void retire(const gpu::Event& event);
  void leave();

 private:
  struct Side {
    Side(InputState& input, Ring& ring, Signal& signal) : port(input), reader(ring, signal) {}

    InputState& port;
    RingReader reader;
    /// The frame of its own sequence that the block's began or may begin at.
    std::int64_t from = 0;
    bool stale = false;  ///< The rest of its sequence has no partner.
  };

  /// Skips as far toward `frame` as has arrived. True if that moved it to its next sequence.
  bool skip_toward(Side& side, std::int64_t frame);
  [[nodiscard]] bool is_behind(const Side& side) const;
  void restart();
  /// Frames until the next break that is known; Ring::gone if none is.
  [[nodiscard]] std::int64_t next_break() const;
  /// The input's spec, for the frames of the block's sequence.
  [[nodiscard]] Spec spec_of(const Side& side) const;

  BlockState& block_;
  Tally<std::int64_t>& skipped_;
  std::deque<Side> sides_;
  std::int64_t frame_ = 0;
  Relabelling least_relabelling_ = Relabelling::beyond;
  bool breaks_at_gaps_ = false;
  std::optional<Duration> bridged_;
  std::int64_t gap_ = Ring::gone;  // The frame before which time jumps, or the inputs part.
  // An event may come by several inputs. It is forgotten once no ring holds it.
  std::set<std::weak_ptr<const Event>, std::owner_less<>> seen_;
};

}  // namespace fringe::detail
