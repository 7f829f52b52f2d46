// The calls that a block's process() makes on its Step. They give it the spans and weights that the
// runner has put in its ports' states (state.h), and note what the runner is to do afterwards, such
// as ending the sequence.
#include "fringe/step.h"

#include "core/block/state.h"

namespace fringe {

std::int64_t Step::frames(const InputPort& port) const { return port.state().span.frames; }
std::int64_t Step::frames(const OutputPort& port) const { return port.state().span.frames; }

std::int64_t Step::first_frame(const InputPort& port) const {
  return port.state().span.first_frame;
}

std::int64_t Step::first_frame(const OutputPort& port) const {
  return port.state().span.first_frame;
}

bool Step::is_fresh(const InputPort& port) const { return port.state().fresh; }

std::span<const std::byte> Step::read_bytes(const InputPort& port) const {
  return {port.state().span.data, static_cast<std::size_t>(port.state().span.bytes)};
}

std::span<std::byte> Step::write_bytes(const OutputPort& port) const {
  return {port.state().span.data, static_cast<std::size_t>(port.state().span.bytes)};
}

Weights Step::weights(const InputPort& port) const { return port.state().weights; }

Weights Step::weights_on_host(const InputPort& port) const {
  if (port.state().accepts.on_host) return weights(port);
  if (!port.state().shows_weights_on_host) {
    throw Error("weights_on_host() needs show_weights_on_host() in plan()");
  }
  const bool is_there = weights(port).complete() || !block_.device.is_gpu();
  return is_there ? weights(port) : port.state().fetch_weights();
}

std::span<float> Step::write_weights(const OutputPort& port) {
  if (!port.spec().validity) {
    throw Error("output '", port.name(), "' has no weights to write; call own_validity in plan()");
  }
  port.state().weighted = true;
  return port.state().weights;
}

void Step::forward(const InputPort& from, const OutputPort& to) {
  if (!to.state().plan.forwards) throw Error("forward() needs forwards() in plan()");
  const Executor& executor = *block_.executor;
  if (!to.state().borrows) {
    executor.copy(to.state().span.data, from.state().span.data, to.state().span.bytes);
  }
  if (weights(from).complete()) return;
  const std::span<float> target = write_weights(to);
  executor.copy(target.data(), weights(from).data, static_cast<std::int64_t>(target.size_bytes()));
}

void Step::produced(const OutputPort& port, std::int64_t count) {
  if (count < 0 || count > frames(port)) {
    throw Error("produced() was given ", count, " frames, but the span of '", port.name(),
                "' holds ", frames(port));
  }
  port.state().produced = count;
}

void Step::revise() { block_.requests.revise = true; }
void Step::end_sequence() { block_.requests.end_sequence = true; }
void Step::finish() { block_.requests.finish = true; }

bool Step::sleep_until(std::chrono::steady_clock::time_point when) {
  return block_.sleep_until(when);
}

Stream Step::stream() const { return block_.executor->stream(); }

void Step::then(std::function<void()> action) { block_.deferred.push_back(std::move(action)); }

void Step::check_type(const Spec& spec, DType asked) {
  if (spec.dtype != asked) {
    throw Error("the stream holds ", name_of(spec.dtype), ", not ", name_of(asked));
  }
}

}  // namespace fringe
