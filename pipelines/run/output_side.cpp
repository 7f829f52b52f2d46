#include "pipelines/run/output_side.h"

#include <algorithm>

#include "fringe/labels.h"
#include "pipelines/run/probe.h"

namespace fringe::detail {
namespace {

Relabelling relabelling(const Spec& before, const Spec& after) {
  // These have a meaning even where a single place is left of them, and no axis.
  std::vector<std::string> axes{"channel", "antenna", "pol", "product", "beam"};
  for (const Axis& axis : after.axes) {
    if (std::ranges::count(axes, axis.name) == 0) axes.push_back(axis.name);
  }
  const auto changes = [&](const char* key) {
    return attribute(before, key) != attribute(after, key);
  };
  const auto differs = [&](const auto& axis) {
    return axis_difference(before, after, axis).has_value();
  };
  if (changes(label::arrangement) || std::ranges::any_of(axes, differs)) {
    return Relabelling::places;
  }
  return label_difference(before, after, axes) || changes(label::gains) ? Relabelling::stream
                                                                        : Relabelling::none;
}

}  // namespace

void OutputSide::prepare() {
  for (const auto& probe : port_.probes) probe->prepare(*block_.executor);
  if (!port_.spec.validity) return;
  weights_ = std::make_unique<OutputWeights>(block_, port_);
  const RingSize& size = ring_.size();
  fill_ones(ring_.weights(0), size.weight_bytes / std::int64_t{sizeof(float)}, size.space,
            *block_.executor);
}

void OutputSide::begin_sequence(Origin origin, std::int64_t lent_from) {
  lent_from_ = lent_from;
  start_ = head_;
  origin_ = origin;
  announced_ = false;
}

void OutputSide::announce() {
  if (std::exchange(announced_, true)) return;
  posted_ = std::make_shared<const Spec>(port_.spec);
  ring_.post({.kind = Mark::Kind::begin,
              .position = start_,
              .spec = posted_,
              .origin = origin_,
              .lent_from = lent_from_});
  if (!early_events_.empty()) update(std::exchange(early_events_, {}));
}

void OutputSide::update(const Events& events) {
  if (!announced_) {
    early_events_.insert(early_events_.end(), events.begin(), events.end());
    return;
  }
  const auto before = std::exchange(posted_, std::make_shared<const Spec>(port_.spec));
  ring_.post({.kind = Mark::Kind::update,
              .position = head_,
              .spec = posted_,
              .events = events,
              .relabelling = relabelling(*before, *posted_)});
}

void OutputSide::end_sequence() {
  announce();
  ring_.post({Mark::Kind::end, head_});
  head_ = round_up(head_, ring_.alignment());
  weighted_until_ = 0;
  filled_run_ = std::min(filled_run_, head_ / ring_.run());
}

void OutputSide::reach(const Moment& moment) {
  if (!tells_time_ || (told_ && !moment.is_news_after(*told_))) return;
  told_ = moment;
  ring_.post({.kind = Mark::Kind::reached,
              .position = head_,
              .origin = moment.origin,
              .time = moment.time});
}

void OutputSide::open(std::int64_t frames, std::int64_t produced) {
  std::byte* samples =
      port_.borrows ? block_.connected_inputs().front()->span.data : ring_.samples(head_);
  port_.span = {samples, ring_.bytes(frames), frames, frame()};
  port_.produced = produced;
  if (weights_) open_weights(frames);
}

void OutputSide::open_weights(std::int64_t frames) {
  const std::int64_t first = head_ / ring_.run();
  const std::int64_t end = first + ceil_div(frames, ring_.run());
  if (filled_run_ < refill_until_run_ && filled_run_ < end) {
    fill_ones(ring_.weights(filled_run_), (end - filled_run_) * ring_.cells(), ring_.size().space,
              *block_.executor);
  }
  filled_run_ = std::max(filled_run_, end);
  port_.weights = {ring_.weights(first), static_cast<std::size_t>((end - first) * ring_.cells())};
  port_.weighted = false;
  if (frames > 0) weights_->inherit();
}

void OutputSide::settle() {
  settle_weights();
  if (port_.probes.empty() || port_.produced == 0) return;
  announce();
  for (const auto& probe : port_.probes) probe->take(port_, posted_, *block_.executor);
}

void OutputSide::settle_weights() {
  // Weights written into frames that are held open count in the steps that produce them.
  const bool holds_open = port_.plan.open_frames > 0;
  if (port_.weighted && holds_open) weighted_until_ = head_ + port_.span.frames;
  port_.weighted |= head_ < weighted_until_;
  if (!port_.weighted) return;
  weights_->settle();
  const std::int64_t run_bytes = ring_.cells() * std::int64_t{sizeof(float)};
  refill_until_run_ = filled_run_ + ceil_div(ring_.size().weight_bytes, run_bytes);
  if (!holds_open) filled_run_ = ceil_div(head_ + port_.produced, ring_.run());
}

void OutputSide::commit(const gpu::Event& done) {
  if (port_.produced == 0) return;
  if (ring_.alignment() > 1 && head_ % ring_.alignment() != 0) {
    throw Error("output '", port_.name, "' must grow in whole multiples of ", ring_.alignment(),
                " frames until its sequence ends, but it stands at frame ", frame());
  }
  announce();
  if (port_.weighted) ring_.post({Mark::Kind::weighted, head_, head_ + port_.produced});
  head_ += port_.produced;
  if (done) ring_.written().add(head_, done);
  ring_.publish(head_);
  total_frames_.store(total_frames_.load(std::memory_order_relaxed) + port_.produced,
                      std::memory_order_relaxed);
}

}  // namespace fringe::detail
