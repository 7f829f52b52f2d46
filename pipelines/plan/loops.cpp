// The stages of planning for blocks that wait for something slower: a held input, or a steer that
// has a latency.
//
// Each block keeps some time back: its gulp, its overlap and what it has not yet integrated. A
// stream's lag is the sum of those on the longest way to it. In a loop, the target stands still
// until its steer has come within the latency, so the lag from the one to the other must be less
// than that. Outside a loop, the ring before the target must hold what passes in the meantime.
#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "pipelines/plan/block_plan.h"
#include "pipelines/plan/graph.h"

namespace fringe::detail {
namespace {

constexpr double unreached = -std::numeric_limits<double>::infinity();

double period_s(const Spec& spec) {
  return spec.clock ? 1 / spec.clock->rate.value() : spec.records ? spec.records->duration_s : 0;
}

/// How long `frames` of the block's input last. Records are passed on as they come.
double lasting_s(const Node& node, std::int64_t frames) {
  return node.pace().clock ? static_cast<double>(frames) * period_s(node.pace()) : 0;
}

/// The lag of each stream, in seconds.
class TimeLags {
 public:
  enum class From : std::uint8_t { target, sources, sources_but_target };

  TimeLags(const Graph& graph, From from, const Node* target)
      : graph_(graph), from_(from), target_(target) {
    // A steer may come after its target in the list, so each may need another round.
    for (std::size_t round = 0; round <= graph.steers.size(); ++round) {
      for (const auto& node : graph.nodes) add(*node);
    }
  }

  /// Up to the end of what a sink has taken.
  [[nodiscard]] double of_sink(const Node& sink) const {
    return before(sink) + lasting_s(sink, sink.state().gulp - 1);
  }
  [[nodiscard]] double of_held(const Connection& input) const {
    return of(input) + period_s(input.spec);
  }
  [[nodiscard]] double before(const Node& node) const {
    double lag = node.inputs.empty() && from_ != From::target ? 0 : unreached;
    for (const Connection& input : node.inputs) lag = std::max(lag, of(input));
    for (const Connection& input : node.held) lag = std::max(lag, of_held(input));
    for (const Steer& steer : graph_.steers) {
      if (steer.target != &node || steer.node == nullptr || !steer.has_latency) continue;
      if (steer.how == Steered::ahead)
        lag = std::max(lag, of_sink(*steer.node) - steer.latency_s.value());
    }
    return lag;
  }

 private:
  [[nodiscard]] double of(const Connection& input) const {
    const auto found = lags_.find(input.edge);
    return found != lags_.end() ? found->second : unreached;
  }

  void add(const Node& node) {
    const BlockState& block = node.state();
    double lag = before(node) + lasting_s(node, block.plan.overlap + block.gulp - 1);
    if (&node == target_) {
      // It waits until a change could no longer fall within its next step.
      lag = from_ == From::target ? lasting_s(node, block.gulp - step_unit(block) + 1) : unreached;
    }
    for (const Edge& edge : node.outputs) {
      const OutputPlan& plan = edge.port->plan;
      lags_[&edge] = lag + lasting_s(node, (plan.accumulates ? plan.input_frames - 1 : 0) +
                                               plan.record_lag + plan.open_frames);
    }
  }

  const Graph& graph_;
  From from_;
  const Node* target_;
  std::map<const Edge*, double> lags_;
};

double loop_lag_s(const Graph& graph, const Steer& steer) {
  return TimeLags(graph, TimeLags::From::target, steer.target).of_sink(*steer.node);
}

/// With four digits, and never less.
std::string at_least_text(double seconds) {
  const double step = std::pow(10.0, std::floor(std::log10(seconds)) - 3);
  return concat(std::ceil((seconds / step) - 1e-9) * step, " s");
}

double least_latency_s(Graph& graph, const Steer& steer) {
  for (const auto& node : graph.nodes) node->state().gulp = step_unit(node->state());
  const double least = loop_lag_s(graph, steer);
  choose_gulps(graph);
  return least;
}

/// Halves the gulp that shortens the loop most. Returns its block; null if none can be halved.
Node* shorten_loop(Graph& graph, const Steer& steer) {
  const auto half = [](const Node& node) {
    const std::int64_t unit = step_unit(node.state());
    return std::max(unit, node.state().gulp / 2 / unit * unit);
  };
  // Two branches may be equally long, so each gulp is judged with all the others at their least.
  std::vector<std::int64_t> gulps;
  gulps.reserve(graph.nodes.size());
  for (const auto& node : graph.nodes)
    gulps.push_back(std::exchange(node->state().gulp, step_unit(node->state())));
  double longest = loop_lag_s(graph, steer);
  Node* best = nullptr;
  for (std::size_t i = 0; i < gulps.size(); ++i) {
    Node& node = *graph.nodes[i];
    const std::int64_t unit = std::exchange(node.state().gulp, gulps[i]);
    if (const double lag = loop_lag_s(graph, steer); lag > longest) {
      longest = lag;
      best = &node;
    }
    node.state().gulp = unit;
  }
  for (std::size_t i = 0; i < gulps.size(); ++i) graph.nodes[i]->state().gulp = gulps[i];
  if (best != nullptr) best->state().gulp = best->loop_gulp = half(*best);
  return best;
}

void check_times(const Steer& steer) {
  const Spec& input = steer.node->pace();
  if (!input.clock && !input.records)
    throw ConfigError("its input has no clock, so it cannot have a 'latency'");
  if (!steer.target->pace().clock) {
    throw ConfigError("the stream of '", steer.target->state().name,
                      "' has no clock, so there can be no 'latency'");
  }
}

void fit_loop(Graph& graph, const Steer& steer) {
  if (steer.has_latency) check_times(steer);
  const double least = least_latency_s(graph, steer);
  if (least == unreached) return;
  // Without a latency, what is found should still apply soon.
  const double latency = steer.has_latency ? steer.latency_s.value() : 3 * least;
  if (latency < least * (1 - 1e-12)) {
    throw ConfigError("'", steer.target->state().name,
                      "' would wait for data that it holds up itself; ",
                      "the least 'latency' for this loop is ", at_least_text(least));
  }
  // Half of what is spare lets the blocks work side by side.
  std::map<Node*, int> halvings;
  while (loop_lag_s(graph, steer) > ((least + latency) / 2) + (least * 1e-13)) {
    Node* shortened = shorten_loop(graph, steer);
    if (shortened == nullptr) break;
    if (halvings[shortened]++ == 0) {
      shortened->join_notes.push_back(
          concat("its gulp is shortened for the loop of '", steer.name, "'"));
    }
  }
  const auto is_cramped = [](const auto& each) {
    return each.second >= 4 && each.first->state().gulp < 16;
  };
  if (steer.has_latency && latency < 1.1 * least && std::ranges::any_of(halvings, is_cramped)) {
    steer.node->state().warn(concat("this 'latency' leaves room only for very short gulps; ",
                                    at_least_text(2 * least), " would run faster"));
  }
}

/// Slow frames are small, so that by its bytes a gulp of them could last for hours, during all of
/// which the block that waits for them would have to keep its own input.
void hasten(const Connection& input, double most_s) {
  Node& writer = *input.edge->writer;
  if (lasting_s(writer, std::min(writer.state().gulp, writer.loop_gulp)) > most_s) {
    writer.loop_gulp = std::max(step_unit(writer.state()),
                                static_cast<std::int64_t>(most_s / lasting_s(writer, 1)));
  }
  for (const Connection& earlier : writer.inputs) hasten(earlier, most_s);
}

void hasten_for(const Node& waiting, const Connection& input) {
  if (!input.spec.clock || !waiting.pace().clock) return;
  hasten(input, std::max(period_s(input.spec), 16 * lasting_s(waiting, waiting.state().gulp)));
}

void tell_time(const Connection& input) {
  if (std::exchange(input.edge->tells_time, true)) return;
  for (const Connection& earlier : input.edge->writer->inputs) tell_time(earlier);
}

void wait_at_least(Node& node, double seconds) {
  if (seconds <= 0) return;
  const double frames = std::min(seconds * node.pace().clock->rate.value(), 1e15);
  node.waiting_frames = std::max(node.waiting_frames, static_cast<std::int64_t>(frames) + 1);
}

}  // namespace

void fit_loops(Graph& graph) {
  for (const Steer& steer : graph.steers) {
    if (steer.node != nullptr && steer.target != nullptr)
      steer.node->explain([&] { fit_loop(graph, steer); });
  }
  for (const auto& node : graph.nodes) {
    for (const Connection& input : node->held) hasten_for(*node, input);
  }
  for (const Steer& steer : graph.steers) {
    if (steer.node != nullptr && steer.target != nullptr && steer.has_latency)
      hasten_for(*steer.target, steer.node->inputs.front());
  }
  choose_gulps(graph);
}

void plan_waits(Graph& graph) {
  const TimeLags lags(graph, TimeLags::From::sources, nullptr);
  for (const auto& node : graph.nodes) {
    for (const Connection& input : node->held) {
      tell_time(input);
      wait_at_least(*node, lags.of_held(input));
    }
  }
  for (Steer& steer : graph.steers) {
    if (steer.node == nullptr || steer.target == nullptr) continue;
    Node& target = *steer.target;
    tell_time(steer.node->inputs.front());
    steer.lead_s = steer.latency_s.value() +
                   (2 * (lags.before(target) +
                         lasting_s(target, target.state().gulp + target.state().plan.overlap)));
    if (!steer.has_latency) continue;
    // A ring gets twice this, for the end of one sequence and the beginning of the next.
    const TimeLags beside(graph, TimeLags::From::sources_but_target, &target);
    wait_at_least(target, beside.of_sink(*steer.node) - (steer.latency_s.value() / 2));
  }
}

}  // namespace fringe::detail
