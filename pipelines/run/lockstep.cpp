// The runner's loop for a block that exchanges data between ranks, which is a join across them.
//
// Before a sequence, the ranks skip ahead until all stand at the same time. Before each step they
// tell one another how many frames they have, and all take the least. At the end of this file is
// what lets their sources stop at one frame in a drain.
#include <algorithm>
#include <cmath>

#include "pipelines/plan/block_plan.h"
#include "pipelines/run/runner.h"

namespace fringe::detail {
namespace {

/// Where a rank's input stands, between sequences.
struct Position {
  bool over = false;
  bool timed = false;
  bool midway = false;  ///< Another rank ended the last sequence, and this one goes on.
  Time time;
  Rational rate = 1;
};

/// The step that a rank could take.
struct Offer {
  std::int64_t frames = 0;
  bool last = false;
  bool updated = false;
};

}  // namespace

void Runner::run_collective(Collective& block) {
  state_.link->on_wait = [this](int awaited) {
    meter_.time.switch_to(awaited < 0 ? Activity::working : Activity::awaiting_input);
    meter_.awaited_rank = awaited;
    if (flags_.aborted) throw Aborted{};
  };
  for (bool midway = false; find_common_start(midway);) {
    block.meet();
    replan();
    begin_sequence(inputs_.origin());
    while (collective_step(block)) {
    }
    midway = !leave_if_ended();
    end_sequence();
  }
}

bool Runner::leave_if_ended() {
  if (abandoned()) return false;
  await(Activity::awaiting_input, [this] { return inputs_.try_to_gather(1); });
  if (inputs_.available() > 0) return false;
  inputs_.end_sequence();
  return true;
}

bool Runner::find_common_start(bool midway) {
  while (true) {
    await(Activity::awaiting_input, [this] { return abandoned() || inputs_.try_to_meet(); });
    Position own{.over = abandoned() || inputs_.exhausted(), .midway = midway};
    const Spec& spec = state_.inputs.front()->spec;
    if (!own.over) inputs_.begin_sequence();
    if (!own.over && is_timed(spec))
      own = {false, true, midway, spec.clock->start, spec.clock->rate};

    const std::vector<Position> all = state_.link->collect(own);
    if (std::ranges::any_of(all, &Position::over)) return false;
    for (std::size_t rank = 0; rank < all.size(); ++rank) {
      if (all[rank].timed != own.timed || all[rank].rate != own.rate) {
        throw Error("the input has another rate on rank ", rank);
      }
      if (!own.timed && all[rank].midway != midway) {
        throw Error("a sequence has another length on rank ", rank,
                    ", and there is no clock to match them by");
      }
    }
    const Time latest = std::ranges::max(all, {}, &Position::time).time;
    const auto lag = [&](const Position& at) { return Clock{at.time, at.rate}.frame_at(latest); };
    if (std::ranges::all_of(all, [&](const Position& at) { return lag(at) == 0; })) {
      if (std::abs(latest.seconds_since(own.time)) * own.rate.value() > 1e-6) {
        throw Error("this rank's frames fall ", si(latest.seconds_since(own.time), "s"),
                    " before another's; start all ranks a whole number of frames apart");
      }
      return true;
    }
    const std::int64_t frames = std::min(lag(own), state_.gulp);
    if (frames == 0) continue;
    await(Activity::awaiting_input, [&] { return inputs_.try_to_gather(frames); });
    inputs_.skip(std::min(frames, inputs_.available()));
    leave_if_ended();
  }
}

bool Runner::collective_step(Collective& block) {
  await(Activity::awaiting_input, [this] { return inputs_.try_to_gather(state_.gulp); });
  Offer own{std::min(state_.gulp, inputs_.available())};
  own.updated = inputs_.next_update() <= 0;
  const Events events = own.updated ? inputs_.take_updates(0) : Events{};
  if (const auto next = inputs_.next_update(); next < own.frames) {
    own.frames = std::min(own.frames, round_up(next, unit_));
  }
  own.last = own.frames == inputs_.available() && own.frames < state_.gulp;
  if (abandoned()) own = {0, true, own.updated};

  const std::vector<Offer> all = state_.link->collect(own);
  if (std::ranges::any_of(all, &Offer::updated)) {
    block.meet();
    update(events);
  }
  const std::int64_t frames = std::ranges::min(all, {}, &Offer::frames).frames;
  if (frames > 0) process(frames, frames);
  meter_.frames += frames;
  return std::ranges::none_of(all, [&](Offer each) { return each.last && each.frames == frames; });
}

// Each side stores before it loads, so either the source sees the hold or this sees its promise.
std::int64_t Runner::hold() {
  held_ = true;
  return promised_;
}

std::int64_t Runner::allowance(std::int64_t frames) {
  if (state_.rank.count == 1) return frames;
  promised_ = meter_.frames.get() + frames;
  if (!held_) return frames;
  await(Activity::awaiting_input, [this] { return flags_.draining.load(); });
  return std::min(frames, round_up(std::max<std::int64_t>(0, goal_ - meter_.frames.get()), unit_));
}

}  // namespace fringe::detail
