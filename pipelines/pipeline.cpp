// The class Pipeline, which ties the stages together. Its constructor plans a Graph from the
// description, and start() hands that to a Run. With several ranks, every request goes through the
// Coordinator instead, so that all ranks act on it. The monitor is a client of this class.
#include "fringe/pipeline.h"

#include <system_error>

#include "fringe/log.h"
#include "pipelines/run/coordinator.h"
#include "pipelines/run/run.h"
#include "pipelines/run/schedule.h"
#include "pipelines/watch/server.h"

namespace fringe {

struct Pipeline::State {
  State(const Description& description, PipelineOptions chosen)
      : name(description.name), options(std::move(chosen)), graph(description, options, team()) {
    queue_schedule(description, graph, run);
    if (link) coordinator.emplace(*graph.team.world, *link, run);
  }

  detail::Team team() {
    detail::World* world = options.across_ranks ? detail::join_world() : nullptr;
    if (world == nullptr) return {};
    world->in_step = false;
    return {world->rank, world, &link.emplace(*world, 0)};
  }

  std::string name;
  PipelineOptions options;
  std::optional<detail::Link> link;
  detail::Graph graph;
  std::mutex changing;
  detail::Run run{graph, options};
  std::optional<detail::Coordinator> coordinator;
  std::unique_ptr<detail::Server> server;
};

Pipeline::Pipeline(const Description& description, const PipelineOptions& options)
    : state_(std::make_unique<State>(description, options)) {}

// The server calls back into this object, so it ends first.
Pipeline::~Pipeline() { state_->server.reset(); }

std::string Pipeline::plan_text() const { return detail::plan_text(state_->graph); }
std::string Pipeline::plan_dot() const { return detail::plan_dot(state_->graph); }

const Spec& Pipeline::spec(const std::string& output) const {
  return detail::named_output(state_->graph.node(output.substr(0, output.find('.'))), output).spec;
}

void Pipeline::start() {
  const detail::Graph& graph = state_->graph;
  if (!graph.device_note.empty()) {
    log(LogLevel::info, concat("device auto: ", graph.device.text(), " (", graph.device_note, ")"));
  }
  const PipelineOptions& options = state_->options;
  if (!(options.stall_s > 0)) throw ConfigError("the time that makes a stall must be above 0");
  try {
    if (!options.monitor.empty() && !state_->server && graph.team.rank.index == 0) {
      state_->server = std::make_unique<detail::Server>(*this, graph, options);
    }
    if (state_->coordinator) state_->coordinator->start();
  } catch (const std::system_error& error) {
    throw Error(describe(error));
  }
  if (state_->server) log(LogLevel::info, concat("monitor at http://", monitor_address(), "/"));
  state_->run.start(std::chrono::duration<double>(options.stall_s));
}

std::string Pipeline::monitor_address() const {
  return state_->server ? state_->server->address().text() : "";
}

detail::Claims& Pipeline::claims() const { return *state_->graph.claims; }

bool Pipeline::wait_for(std::chrono::nanoseconds timeout) {
  return state_->coordinator ? state_->coordinator->wait_for(timeout)
                             : state_->run.wait_for(timeout);
}

Report Pipeline::wait() {
  state_->coordinator ? state_->coordinator->wait() : state_->run.wait();
  return report();
}

Report Pipeline::run() {
  start();
  return wait();
}

void Pipeline::drain() { state_->coordinator ? state_->coordinator->drain() : state_->run.drain(); }
void Pipeline::abort() { state_->coordinator ? state_->coordinator->abort() : state_->run.abort(); }

void Pipeline::set(const std::string& block, const std::string& param, const Value& value,
                   std::optional<Time> at) {
  const detail::ChangeRequest request{block, param, value, at};
  const std::scoped_lock lock(state_->changing);
  if (state_->coordinator) return state_->coordinator->change(request);
  state_->run.check(request);
  state_->run.change(request);
}

std::vector<WaitingChange> Pipeline::waiting() const {
  std::vector<WaitingChange> changes;
  for (const detail::ChangeRequest& each : state_->run.waiting()) {
    changes.push_back({each.id, each.block, each.param, each.value, each.at});
  }
  return changes;
}

void Pipeline::cancel(std::int64_t id) {
  const std::scoped_lock lock(state_->changing);
  const std::vector<detail::ChangeRequest> waiting = state_->run.waiting();
  const auto found = std::ranges::find(waiting, id, &detail::ChangeRequest::id);
  if (found != waiting.end() && state_->coordinator) return state_->coordinator->change(*found);
  if (found == waiting.end() || !state_->run.cancel(*found))
    throw ConfigError("no change ", id, " is waiting");
}

Report Pipeline::report() const {
  Report report = state_->coordinator ? state_->coordinator->report() : state_->run.report();
  report.name = state_->name;
  return report;
}

}  // namespace fringe
