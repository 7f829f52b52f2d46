#include "pipelines/plan/ranks.h"

#include <algorithm>
#include <filesystem>
#include <iomanip>
#include <map>

#include "core/block/duties.h"
#include "core/ranks/message.h"
#include "core/text/table.h"
#include "pipelines/plan/block_plan.h"

namespace fringe::detail {
namespace {

/// What one rank does in a second of data.
struct Load {
  double sent_bytes = 0;
  double received_bytes = 0;
  double operations = 0;
};

void add_traffic(const Node& node, bool gathers, double rate_hz, Load& load) {
  const Spec& input = node.inputs.front().spec;
  const auto has = static_cast<double>(input.bytes());
  const double wants =
      node.outputs.empty() ? 0 : static_cast<double>(node.outputs.front().spec.bytes());
  const Axis& from = *split_axis(input);
  const double stays =
      wants * static_cast<double>(from.size) / static_cast<double>(from.global_size);
  load.sent_bytes += (gathers && wants > 0 ? 0 : has - stays) * rate_hz;
  load.received_bytes += (wants - stays) * rate_hz;
}

std::vector<std::string> rank_row(const Graph& graph) {
  Load load;
  std::vector<std::string> shares;
  for (const auto& node : graph.nodes) {
    for (const Edge& edge : node->outputs) {
      const Axis* axis = split_axis(edge.spec);
      if (axis == nullptr) continue;
      const std::string share =
          concat(axis->name, " ", axis->offset, "-", axis->offset + axis->size - 1);
      if (std::ranges::count(shares, share) == 0) shares.push_back(share);
    }
    if (node->inputs.empty() || !node->inputs.front().spec.clock) continue;
    const double rate_hz = node->inputs.front().spec.clock->rate.value();
    load.operations += node->state().plan.operations * rate_hz;
    if (const auto* collective = dynamic_cast<const Collective*>(node->block.get())) {
      add_traffic(*node, collective->gathers(), rate_hz, load);
    }
  }
  return {concat(graph.team.rank.index),
          join(shares),
          si(memory_bytes(graph, Device::cpu()), "B"),
          si(graph.device.is_gpu() ? memory_bytes(graph, graph.device) : 0, "B"),
          si(load.sent_bytes, "B/s"),
          si(load.received_bytes, "B/s"),
          si(load.operations, "op/s")};
}

struct Pace {
  std::int64_t gulp;
  std::int64_t waiting_frames;
};

std::map<std::string, Pace> gulps_of(const Graph& graph) {
  std::map<std::string, Pace> gulps;
  for (const auto& node : graph.nodes)
    gulps[node->state().name] = {node->state().gulp, node->waiting_frames};
  return gulps;
}

}  // namespace

void check_shares(const Node& node) {
  const auto is_file = [](ParamBase* param) { return dynamic_cast<OutputFile*>(param) != nullptr; };
  const bool writes_files =
      node.outputs.empty() && std::ranges::any_of(node.block->params(), is_file);
  if (writes_files || *node.settings.per_rank) return;
  if (dynamic_cast<const Collective*>(node.block.get()) != nullptr) return;
  const Shares taken = node.block->shares();
  if (taken == Shares::any) return;
  for (const Connection& input : node.inputs) {
    const Axis* axis = split_axis(input.edge->spec);
    if (axis == nullptr || (taken == Shares::channels && axis->name == "channel")) continue;
    throw ConfigError(
        "its input is split between ranks along '", axis->name, "', and it would see only ",
        axis->size, " of ", axis->global_size, "; put '",
        on_duty(taken == Shares::channels ? Duty::turns : Duty::gathers).kind,
        "' before it, or give it 'per_rank: true' if each share may be treated alone");
  }
}

void check_shares(const Steer& steer) {
  const Axis* from = split_axis(steer.node->pace());
  if (from == nullptr || *steer.node->settings.per_rank) return;
  const Axis* to = steer.target != nullptr ? split_axis(steer.target->pace()) : nullptr;
  if (to != nullptr && to->name == from->name) return;
  throw ConfigError("its input is split between ranks along '", from->name,
                    "', but the stream of its target is not; put '", on_duty(Duty::gathers).kind,
                    "' before it, and every rank will get the whole");
}

void check_some_split(const Graph& graph) {
  const auto splits = [](const auto& node) {
    const auto is_split = [](const Edge& edge) { return split_axis(edge.spec) != nullptr; };
    return std::ranges::any_of(node->outputs, is_split) || *node->settings.per_rank;
  };
  if (graph.team.rank.count == 1 || std::ranges::any_of(graph.nodes, splits)) return;
  graph.nodes.front()->explain([&] {
    throw ConfigError("all ", graph.team.rank.count, " ranks would do the same work; give the ",
                      "source 'split: antenna' or 'split: channel'");
  });
}

void name_outputs_by_rank(const Node& node) {
  const Rank rank = node.state().rank;
  const auto digits = static_cast<int>(concat(rank.count - 1).size());
  for (ParamBase* param : node.block->params()) {
    auto* file = dynamic_cast<OutputFile*>(param);
    if (file == nullptr) continue;
    std::filesystem::path path = **file;
    std::error_code ignored;
    if (is_character_file(path, ignored) || is_directory(path, ignored)) continue;
    path.replace_filename(concat(path.stem().string(), "-rank", std::setfill('0'),
                                 std::setw(digits), rank.index, path.extension().string()));
    file->assign(Value(path.string(), node.description.settings.at("path").where()));
  }
}

void introduce(const Graph& graph, Node& node, int tag) {
  if (graph.team.link == nullptr) return;
  node.state().link = std::make_unique<Link>(*graph.team.world, tag);
  auto* collective = dynamic_cast<Collective*>(node.block.get());
  if (collective == nullptr) return;
  node.inputs.front().port->spec = node.inputs.front().edge->spec;
  node.explain([&] { collective->meet(); });
}

void match_gulps(Graph& graph) {
  const Team& team = graph.team;
  std::map<std::string, Pace> gulps;
  if (team.link != nullptr) {
    const std::string own = team.rank.index == 0 ? Message::pack(gulps_of(graph)) : "";
    gulps = Message::unpack<decltype(gulps)>(team.link->tell_all(own).front());
  } else if (team.first != nullptr) {
    gulps = gulps_of(*team.first);
  }
  for (const auto& node : graph.nodes) {
    BlockState& block = node->state();
    if (!gulps.contains(block.name)) continue;
    block.gulp = round_up(gulps[block.name].gulp, step_unit(block));
    node->waiting_frames = std::max(node->waiting_frames, gulps[block.name].waiting_frames);
  }
}

std::string plan_ranks_text(const Description& description, const PipelineOptions& options,
                            int ranks, bool dot) {
  const Graph first(description, options, {.rank = {0, ranks}, .is_sketch = true});
  if (dot) return plan_dot(first);
  std::vector<std::vector<std::string>> rows{
      {"rank", "shares", "host memory", "GPU memory", "sends", "receives", "computes"},
      rank_row(first)};
  for (int index = 1; index < ranks; ++index) {
    rows.push_back(rank_row(
        Graph(description, options, {.rank = {index, ranks}, .is_sketch = true, .first = &first})));
  }
  return concat("rank 0 of ", ranks, ":\n", plan_text(first), "\n", table(rows));
}

}  // namespace fringe::detail
