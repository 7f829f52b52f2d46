#include "pipelines/plan/graph.h"

#include <sched.h>
#include <algorithm>
#include <cmath>

#include "pipelines/plan/block_plan.h"
#include "pipelines/plan/frame_times.h"
#include "pipelines/plan/ranks.h"

namespace fringe::detail {
namespace {

void check_settings(const CommonSettings& settings) {
  settings.gulp.require(settings.gulp->value_or(1) >= 1, "must be at least 1 frame");
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  for (const int core : *settings.cores) {
    settings.cores.require(core >= 0 && core < CPU_SETSIZE && CPU_ISSET(core, &allowed),
                           "names core ", core, ", which this process may not use");
  }
}

}  // namespace

std::string Edge::name() const {
  const BlockState& block = writer->state();
  return block.outputs.size() == 1 ? block.name : block.name + "." + port->name;
}

Node::Node(BlockDescription described, const std::string& name)
    : description(std::move(described)) {
  try {
    block = description.make ? description.make() : find_block_kind(description.kind).make();
  } catch (const ConfigError& error) {
    description.settings.fail(error.what());
  }
  state().name = name;
  state().kind = description.kind;
  explain([this] {
    Value own = description.settings;
    Value common;
    std::vector<std::string> common_keys;
    for (const ParamBase* param : settings.params()) {
      const std::string& key = common_keys.emplace_back(param->info().name);
      if (const Value* value = own.find(key)) common.set(key, *value);
      own.erase(key);
    }
    block->configure(own, common_keys);
    settings.configure(common);
    check_settings(settings);
  });
  for (OutputState* port : state().outputs) outputs.push_back({this, port});
}

std::vector<const Connection*> Node::connections() const {
  std::vector<const Connection*> all;
  for (const auto* list : {&inputs, &held}) {
    for (const Connection& input : *list) all.push_back(&input);
  }
  return all;
}

void Node::explain(const std::function<void()>& action) const {
  const std::string label =
      serves == nullptr ? state().label()
                        : concat(serves->state().label(), ": the ", state().kind, " of its input");
  try {
    action();
  } catch (const ConfigError& error) {
    const Location& own = (serves != nullptr ? serves : this)->description.settings.where();
    throw ConfigError(error.where().file.empty() ? own : error.where(), label, ": ", error.what());
  } catch (const std::exception& error) {
    throw Error(label, ": ", describe(error));
  }
}

Graph::Graph(const Description& description, const PipelineOptions& options, const Team& ranks)
    : team(ranks) {
  for (const std::string& plugin : description.plugins) load_plugin(plugin);
  wire(*this, description, options);
  check_some_split(*this);
  join_blocks(*this, options.join);
  choose_layouts(*this);
  choose_gulps(*this);
  fit_loops(*this);
  plan_waits(*this);
  if (!team.is_sketch) fit_memory(*this);
  match_gulps(*this);
  size_rings(*this);
  if (!team.is_sketch) check_memory(*this);
  reserve_outputs(*this, description);
  for (const auto& node : nodes) {
    const BlockState& block = node->state();
    node->scratch_bytes = std::llround(block.plan.scratch_for(block.gulp));
    std::vector<std::string> notes = node->join_notes;
    if (!block.plan.path.empty()) notes.insert(notes.begin(), block.plan.path);
    node->path = join(notes, "; ");
  }
}

Node& Graph::node(const std::string& name) const {
  std::vector<std::string> names;
  for (const auto& candidate : nodes) {
    if (candidate->state().name == name) return *candidate;
    if (candidate->serves == nullptr) names.push_back(candidate->state().name);
  }
  throw ConfigError("there is no block '", name, "'; ", suggest(name, names));
}

std::vector<std::pair<Node*, Connection*>> Graph::readers(const Edge& edge) const {
  std::vector<std::pair<Node*, Connection*>> found;
  for (const auto& reader : nodes) {
    for (auto* list : {&reader->inputs, &reader->held}) {
      for (Connection& input : *list) {
        if (input.edge == &edge) found.emplace_back(reader.get(), &input);
      }
    }
  }
  return found;
}

Edge& named_output(Node& node, const Value& reference) {
  const std::string& name = node.state().name;
  if (node.outputs.empty()) {
    reference.fail("'", name, "' has no output; name the block to read with 'input'");
  }
  if (reference.text() == name) return node.outputs.front();
  const std::string port = reference.text().substr(name.size() + 1);
  std::vector<std::string> ports;
  for (Edge& edge : node.outputs) {
    if (edge.port->name == port) return edge;
    ports.push_back(edge.port->name);
  }
  reference.fail("'", name, "' has no output '", port, "'; ", suggest(port, ports));
}

void plan_node(Node& node) {
  std::vector<const Spec*> specs;
  specs.reserve(node.inputs.size());
  for (const Connection& input : node.inputs) specs.push_back(&input.edge->spec);
  const std::vector<std::int64_t> first =
      meeting_frames(node.state(), specs, std::vector<std::int64_t>(specs.size()));
  for (std::size_t i = 0; i < specs.size(); ++i) {
    node.inputs[i].port->spec = node.inputs[i].spec = advanced(*specs[i], first[i]);
  }
  for (Connection& input : node.held) input.port->spec = input.spec = input.edge->spec;
  plan_block(*node.block);
  for (Edge& edge : node.outputs) {
    edge.spec = edge.port->spec;
    edge.forwards = edge.port->plan.forwards;
  }
}

}  // namespace fringe::detail
