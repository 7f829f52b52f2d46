#include "pipelines/run/changes.h"

#include <algorithm>
#include <utility>

namespace fringe::detail {

void Changes::add(Change change) {
  const std::scoped_lock lock(mutex_);
  arrived_.push_back(std::move(change));
  any_ = true;
}

Changes::Line& Changes::add_line(bool has_latency, std::function<void()> wake_sender) {
  any_ = true;
  return lines_.emplace_back(Line{has_latency, std::move(wake_sender)});
}

void Changes::add(Line& line, const Moment& due, Change change) {
  const std::scoped_lock lock(mutex_);
  auto place = line.waiting.end();
  while (place != line.waiting.begin() && due.is_before(std::prev(place)->first)) --place;
  line.waiting.emplace(place, due, std::move(change));
}

void Changes::promise(Line& line, const std::optional<Moment>& until) {
  const std::scoped_lock lock(mutex_);
  line.closed = !until;
  line.sent_until = until;
}

// Many changes alone are no reason, since short sequences may bring them close together; nor is a
// long time alone, which may be a gap.
bool Changes::is_full(const Line& line, double lead_s) const {
  constexpr std::size_t few = 16;
  const std::scoped_lock lock(mutex_);
  if (ended_ || line.waiting.size() < few) return false;
  const Moment& first = line.waiting.front().first;
  const Moment& middle = line.waiting[few / 2].first;
  const bool may_be_awaited =
      line.has_latency && !(line.sent_until && first.is_before(*line.sent_until));
  return !may_be_awaited && line.waiting.back().first.time.seconds_since(middle.time) > lead_s;
}

bool Changes::cancel(std::int64_t id) {
  const std::scoped_lock lock(mutex_);
  return std::erase_if(arrived_, [&](const Change& each) { return each.id == id; }) +
             std::erase_if(waiting_, [&](const auto& each) { return each.second.id == id; }) >
         0;
}

bool Changes::are_known_at(const Moment& moment) const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::all_of(lines_, [&](const Line& line) {
    return !line.has_latency || line.closed ||
           (line.sent_until && moment.is_before(*line.sent_until));
  });
}

void Changes::end(bool takes_more) {
  const std::scoped_lock lock(mutex_);
  ended_ = true;
  over_ = !takes_more;
  for (const Line& line : lines_) line.wake_sender();
}

bool Changes::are_all_sent() const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::all_of(lines_, &Line::closed);
}

std::optional<Time> Changes::hold() {
  const std::scoped_lock lock(mutex_);
  held_ = true;
  return passed_;
}

bool Changes::try_to_pass(Time last_frame) {
  const std::scoped_lock lock(mutex_);
  if (!held_) passed_ = last_frame;
  return !held_;
}

std::vector<Change> Changes::take_due(const std::optional<Moment>& now) {
  const std::scoped_lock lock(mutex_);
  // Those that came too late for their times keep the order in which they came.
  for (Change& change : std::exchange(arrived_, {})) {
    std::optional<Time>& at = change.event.time;
    if (now && change.since && *change.since != now->origin.first) {
      at = now->origin.first.plus(at->seconds_since(*change.since));
    }
    const std::optional<Time> due = now ? std::max(at, std::optional(now->time)) : std::nullopt;
    waiting_.emplace(due, std::move(change));
  }
  std::vector<Change> taken;
  while (!waiting_.empty() && (!now || waiting_.begin()->first <= now->time)) {
    taken.push_back(std::move(waiting_.extract(waiting_.begin()).mapped()));
  }
  any_ = !waiting_.empty() || !lines_.empty();
  next_time_ = waiting_.empty() ? std::nullopt : waiting_.begin()->first;
  for (Line& line : lines_) {
    for (; !line.waiting.empty(); line.waiting.pop_front()) {
      auto& [due, change] = line.waiting.front();
      if (now && now->is_before(due)) {
        if (now->time < due.time) next_time_ = std::min(next_time_.value_or(due.time), due.time);
        break;
      }
      taken.push_back(std::move(change));
      line.wake_sender();
    }
  }
  return taken;
}

}  // namespace fringe::detail
