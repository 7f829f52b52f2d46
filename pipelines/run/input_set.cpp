#include "pipelines/run/input_set.h"

#include <algorithm>

#include "pipelines/plan/block_plan.h"
#include "pipelines/plan/frame_times.h"

namespace fringe::detail {
namespace {

std::int64_t frames_to_break(const Spec& spec, std::int64_t from, std::optional<Duration> bridged) {
  const std::int64_t to_gap = frames_to_gap(spec, from);
  if (to_gap == Ring::gone || !bridged) return to_gap;
  const std::vector<Time>& times = *spec.clock->times;
  // The latest that a frame of the same length can start, give or take half of one.
  const Time end = times[from].after((2 * bridged->frames(spec)) - 1, spec.clock->rate * 2);
  const auto beyond = std::find_if(times.begin() + from, times.end(),
                                   [&](Time time) { return time >= end || time < times[from]; });
  // A break at the very end could begin a sequence of no frames.
  if (beyond == times.end()) return Ring::gone;
  return std::max<std::int64_t>(to_gap, beyond - times.begin() - from);
}

}  // namespace

bool InputSet::exhausted() const {
  return std::ranges::any_of(sides_, [](const Side& side) { return side.reader.exhausted(); });
}

// Branches of one source are matched by sequence first, because its time may jump back.
bool InputSet::is_behind(const Side& side) const {
  const Origin own = side.reader.origin();
  return side.stale || std::ranges::any_of(sides_, [&](const Side& other) {
           return other.reader.in_sequence() && other.reader.origin().source == own.source &&
                  other.reader.origin().number > own.number;
         });
}

bool InputSet::skip_toward(Side& side, std::int64_t frame) {
  RingReader& reader = side.reader;
  const std::int64_t frames = std::min(frame - reader.frame(), reader.available());
  if (frames > 0) reader.advance(frames);
  skipped_ += std::max<std::int64_t>(frames, 0);
  if (reader.frame() >= frame || !reader.ended()) return false;
  reader.leave_sequence();
  side.stale = false;
  restart();
  return true;
}

void InputSet::restart() {
  for (Side& side : sides_) side.from = side.reader.in_sequence() ? side.reader.frame() : 0;
}

// Every input moves as far as it can on each call: one that stood still could fill its ring and
// so starve the others.
bool InputSet::try_to_meet() {
  for (bool moved = true; std::exchange(moved, false);) {
    for (Side& side : sides_) side.reader.poll();
    if (exhausted()) return true;
    std::vector<const Spec*> specs;
    std::vector<std::int64_t> from;
    for (Side& side : sides_) {
      if (!side.reader.in_sequence()) continue;
      if (is_behind(side)) {
        moved |= skip_toward(side, Ring::gone);
      } else {
        specs.push_back(&side.reader.spec());
        from.push_back(side.from);
      }
    }
    if (moved || specs.size() < sides_.size()) continue;
    if (sides_.size() == 1) return true;

    const std::vector<std::int64_t> targets = meeting_frames(block_, specs, from);
    bool met = true;
    for (std::size_t i = 0; i < sides_.size() && !moved; ++i) {
      moved = skip_toward(sides_[i], targets[i]);
      met = met && !moved && sides_[i].reader.frame() >= targets[i];
    }
    if (met) return true;
  }
  return false;
}

Spec InputSet::spec_of(const Side& side) const {
  Spec spec = advanced(side.reader.spec(), side.from);
  if (gap_ == Ring::gone) return spec;
  spec.frames = std::min(spec.frames.value_or(gap_), gap_);
  if (spec.clock && spec.clock->times && std::ssize(*spec.clock->times) > gap_) {
    const auto first = spec.clock->times->begin();
    spec.clock->times = std::make_shared<const std::vector<Time>>(first, first + gap_);
  }
  return spec;
}

void InputSet::begin_sequence() {
  frame_ = 0;
  restart();
  gap_ = Ring::gone;
  for (const Side& side : sides_) {
    const Spec& spec = side.reader.spec();
    if (breaks_at_gaps_) gap_ = std::min(gap_, frames_to_break(spec, side.from, bridged_));
    for (const Side& other : sides_) {
      if (&other == &side) continue;
      gap_ = std::min(gap_, frames_in_step(spec, side.from, other.reader.spec(), other.from));
    }
  }
  for (Side& side : sides_) side.port.spec = spec_of(side);
}

std::int64_t InputSet::next_break() const {
  std::int64_t frames = gap_ == Ring::gone ? gap_ : gap_ - frame_;
  for (const Side& side : sides_) {
    frames = std::min(frames, side.reader.next_relabelling(least_relabelling_, side.from));
  }
  return frames;
}

void InputSet::end_sequence() {
  const std::int64_t shortest = available();
  const bool at_break = shortest == next_break();
  const bool timed = std::ranges::all_of(
      sides_, [](const Side& side) { return side.port.spec.clock.has_value(); });
  for (Side& side : sides_) {
    if (side.reader.ended() && side.reader.available() == shortest) {
      side.reader.leave_sequence();
    } else if (at_break) {
      side.reader.advance(shortest);
    } else {
      side.stale = !timed;
    }
  }
  restart();
}

std::optional<Moment> InputSet::reached(bool unwritten) {
  std::optional<Moment> earliest;
  for (Side& side : sides_) {
    side.reader.poll();
    const std::optional<Moment> own =
        unwritten ? side.reader.writer_reached() : side.reader.reached();
    if (!own) return std::nullopt;
    if (!earliest || own->is_before(*earliest)) earliest = own;
  }
  return earliest;
}

bool InputSet::try_to_gather(std::int64_t frames) {
  return std::ranges::all_of(sides_, [&](Side& side) {
    const auto enough = [&] {
      const std::int64_t available = side.reader.available();
      return available >= frames || side.reader.ended() || available >= next_break();
    };
    if (enough()) return true;
    side.reader.poll();
    return enough();
  });
}

std::int64_t InputSet::available() const {
  std::int64_t frames = next_break();
  for (const Side& side : sides_) frames = std::min(frames, side.reader.available());
  return frames;
}

Events InputSet::take_updates(std::int64_t frames) {
  frames = std::min(frames, next_break() - 1);
  std::erase_if(seen_, [](const auto& event) { return event.expired(); });
  Events fresh;
  for (Side& side : sides_) {
    while (side.reader.next_update() <= frames) {
      for (const auto& event : side.reader.take_update()) {
        if (sides_.size() == 1 || seen_.insert(event).second) fresh.push_back(event);
      }
      side.port.spec = spec_of(side);
    }
  }
  return fresh;
}

void InputSet::open(std::int64_t frames) {
  for (Side& side : sides_) {
    side.port.span = {side.reader.samples(), side.reader.ring().bytes(frames), frames, frame_};
    side.port.weights = frames > 0 ? side.reader.weights(frames) : Weights{};
  }
}

void InputSet::advance(std::int64_t frames, const gpu::Event& done) {
  frame_ += frames;
  for (Side& side : sides_) side.reader.advance(frames, done);
}

void InputSet::skip(std::int64_t frames) {
  advance(frames, nullptr);
  skipped_ += frames;
}

void InputSet::retire(const gpu::Event& event) {
  for (Side& side : sides_) side.reader.retire(event);
}

void InputSet::leave() {
  for (Side& side : sides_) {
    if (side.reader.in_sequence()) skipped_ += side.reader.available();
    side.reader.leave();
  }
}

}  // namespace fringe::detail
