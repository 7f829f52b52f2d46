#include "core/rings/reader.h"

#include <algorithm>

namespace fringe::detail {

RingReader::RingReader(Ring& ring, Signal& signal) : ring_(ring), link_(ring.add_reader(signal)) {
  if (ring.loan().lender != nullptr) hold_ = &ring.loan().lender->add_reader(signal, true);
}

// The gap between two sequences is not in the lender's ring.
std::int64_t RingReader::lender_position() const {
  const Sequence& sequence = sequences_.front();
  const std::int64_t frames =
      std::min(position_, sequence.end.value_or(position_)) - sequence.start;
  return sequence.lent_from + (frames / ring_.loan().own_frames * ring_.loan().lender_frames);
}

void RingReader::take_marks() {
  const std::scoped_lock lock(link_.mutex);
  for (Mark& mark : link_.marks) {
    switch (mark.kind) {
      case Mark::Kind::begin:
        sequences_.push_back({mark.position, mark.spec, mark.origin, mark.lent_from});
        break;
      case Mark::Kind::update:
        sequences_.back().updates.push_back(std::move(mark));
        break;
      case Mark::Kind::weighted:
        if (weighted_.empty() || weighted_.back().until < mark.position) {
          weighted_.push_back({mark.position, mark.until});
        }
        weighted_.back().until = std::max(weighted_.back().until, mark.until);
        break;
      case Mark::Kind::reached:
        if (!ahead_.empty() && ahead_.back().first == mark.position) ahead_.pop_back();
        ahead_.emplace_back(mark.position, Moment{mark.origin, mark.time});
        break;
      case Mark::Kind::end:
        sequences_.back().end = mark.position;
        break;
      case Mark::Kind::close:
        closed_ = true;
        break;
    }
  }
  link_.marks.clear();
  link_.has_marks = false;
  pass_reached();
}

void RingReader::pass_reached() {
  for (; !ahead_.empty() && ahead_.front().first <= position_; ahead_.pop_front()) {
    reached_ = ahead_.front().second;
  }
}

std::optional<Moment> RingReader::reached() {
  pass_reached();
  return reached_;
}

Events RingReader::take_update() {
  Sequence& sequence = sequences_.front();
  Mark update = std::move(sequence.updates.front());
  sequence.updates.pop_front();
  sequence.spec = update.spec;
  return std::move(update.events);
}

Weights RingReader::find_weights(std::int64_t frames) const {
  const bool complete = weighted_.empty() || weighted_.front().from >= position_ + frames;
  return {complete ? nullptr : ring_.weights(position_ / ring_.run()), ring_.cells(), ring_.run(),
          position_ % ring_.run()};
}

void RingReader::give_back(const gpu::Event& done) {
  while (!weighted_.empty() && weighted_.front().until <= position_) weighted_.pop_front();
  if (done) link_.released.add(position_, done);
  ring_.release(link_, position_);
  if (hold_ == nullptr) return;
  if (done) hold_->released.add(lender_position(), done);
  ring_.loan().lender->release(*hold_, lender_position());
}

void RingReader::retire(const gpu::Event& event) {
  link_.released.retire(event);
  if (hold_ != nullptr) hold_->released.retire(event);
}

void RingReader::leave() {
  ring_.release(link_, Ring::gone);
  if (hold_ != nullptr) ring_.loan().lender->release(*hold_, Ring::gone);
}

void RingReader::leave_sequence() {
  advance(round_up(*sequences_.front().end, ring_.alignment()) - position_);
  sequences_.pop_front();
}

}  // namespace fringe::detail
