#include "pipelines/plan/scans.h"

#include "core/stream/observation.h"
#include "core/text/text.h"

namespace fringe::detail {

const Spec& source_of(const Node& node) {
  return node.inputs.empty() ? node.pace() : source_of(*node.inputs.front().edge->writer);
}

Time expected_start(const Spec& source) {
  const bool awaits_start = source.live && source.validity && !source.frames;
  return awaits_start ? Time::now() : source.require_clock().start;
}

ScheduledTime ScheduledTime::of(const Value& at, const Spec& source, const std::string& block) {
  if (!source.clock)
    at.fail("the stream of '", block, "' has no clock, so nothing can be scheduled");
  if (looks_like_date(at.text())) {
    if (!has_date(source))
      at.fail("the stream has no date; give the source a 'start_time', or 'at' a duration");
    return {parse<Time>(at)};
  }
  const auto [amount, in_samples] = parse<Duration>(at);
  const Rational seconds = in_samples ? amount / source.clock->rate : amount;
  const Time since = expected_start(source);
  return {since.after(seconds.numerator(), seconds.denominator()).plus(-2e-11), since};
}

bool begins_scan(const std::string& param, const Value& value) {
  return param.find("phase_center") != std::string::npos ||
         (value.is_map() && value.find("phase_center") != nullptr);
}

// What is wrong with the schedule's form is reported when it is queued.
void end_first_scan(const Node& node, const Value& schedule) {
  if (!schedule.is_list() || node.inputs.empty()) return;
  BlockState& block = node.state();
  for (const Value& entry : schedule.items()) {
    const Value* changes = entry.is_map() ? entry.find("set") : nullptr;
    if (changes == nullptr || !changes->is_map() || entry.find("at") == nullptr) continue;
    for (const std::string& key : changes->keys()) {
      if (!key.starts_with(block.name + ".")) continue;
      if (!begins_scan(key.substr(block.name.size() + 1), changes->at(key))) continue;
      const Time time = ScheduledTime::of(entry.at("at"), source_of(node), block.name).time;
      block.scan.until = std::min(time, block.scan.until.value_or(time));
    }
  }
}

}  // namespace fringe::detail
