// The calls that a block makes on its base class. Each reads or fills in a field of its BlockState
// (state.h), where the planner and the runner find what plan() declared. Warnings are kept there
// too, each once.
#include "fringe/block.h"
#include "core/block/hints.h"

#include <algorithm>

#include "core/block/state.h"
#include "fringe/log.h"

namespace fringe {

std::vector<detail::InputState*> detail::BlockState::connected_inputs() const {
  std::vector<InputState*> connected = inputs;
  std::erase_if(connected,
                [](const InputState* input) { return !input->connected || input->accepts.held; });
  return connected;
}

void detail::BlockState::warn(const std::string& message) {
  constexpr std::size_t most = 100;
  const std::scoped_lock lock(warnings_mutex);
  if (warnings.size() > most || std::ranges::count(warnings, message) > 0) return;
  warnings.push_back(warnings.size() < most ? message : "further warnings are not shown");
  if (!quiet) log(LogLevel::warning, concat(label(), ": ", warnings.back()));
}

Block::Block() : state_(std::make_unique<detail::BlockState>()) {}
Block::~Block() = default;

const std::string& Block::name() const { return state_->name; }
Device Block::device() const { return state_->device; }
const std::shared_ptr<const Telescope>& Block::telescope() const { return state_->telescope; }
const std::string& Block::pipeline_text() const { return state_->pipeline_text; }

Executor& Block::executor() const {
  if (!state_->executor) throw Error("executor() is not available before prepare()");
  return *state_->executor;
}

std::int64_t Block::gulp() const {
  if (state_->gulp == 0) throw Error("gulp() is not available before prepare()");
  return state_->gulp;
}

bool Block::completed() const { return state_->completed; }

void Block::set_overlap(std::int64_t frames) {
  if (frames < 0) throw Error("set_overlap() was given ", frames, " frames");
  state_->plan.overlap = frames;
}

void Block::set_tail(Tail tail) { state_->plan.tail = tail; }

void Block::set_gulp_multiple(std::int64_t frames) {
  if (frames < 1) throw Error("set_gulp_multiple() was given ", frames, " frames");
  state_->plan.gulp_multiple = frames;
}

void Block::prefer_gulp(std::int64_t frames) { state_->plan.preferred_gulp = frames; }

void Block::set_operations(double per_frame) { state_->plan.operations = per_frame; }

void detail::declare_scratch(const Block& block,
                             std::function<std::int64_t(std::int64_t)> bytes_at) {
  block.state().plan.scratch_at = std::move(bytes_at);
}

void detail::limit_scratch(const Block& block, std::int64_t frames) {
  block.state().plan.most_scratch_frames = frames;
}

detail::ScanFrames detail::scan_frames(const Block& block, const Spec& stream) {
  const auto [from, until] = block.state().scan;
  // A receiver's frames have no times yet.
  const bool has_times = stream.clock && !stream.clock->times && (!stream.live || stream.frames);
  if (!has_times) return {.end = stream.frames};
  const auto frame = [&](Time time) {
    return std::max<std::int64_t>(
        0, std::min(stream.clock->frame_at(time),
                    stream.frames.value_or(std::numeric_limits<std::int64_t>::max())));
  };
  return {from ? frame(*from) : 0, until ? frame(*until) : stream.frames, from.has_value()};
}

void detail::cut_steps(const Block& block, std::function<std::optional<Time>(Time)> next) {
  block.state().plan.next_cut = std::move(next);
}

void detail::shift_held_time(const Block& block, double seconds) {
  block.state().plan.held_shift_s = seconds;
}

std::span<const double> detail::fresh_records(const InputPort& port) {
  if (!port.state().fresh) return {};
  return port.state().fresh_records;
}

void Block::set_path(std::string text) { state_->plan.path = std::move(text); }

void Block::set_scratch(std::int64_t bytes, std::int64_t bytes_per_gulp_frame) {
  state_->plan.scratch_bytes = bytes;
  state_->plan.scratch_bytes_per_frame = bytes_per_gulp_frame;
}

void Block::warn_once(const std::string& message) const { state_->warn(message); }

Counter::Counter(Block* block, std::string name, std::string doc)
    : name_(std::move(name)), doc_(std::move(doc)) {
  block->state().counters.push_back(this);
}

}  // namespace fringe
