// Writes a planned graph out for `fringe check`: as a table with a row for each block, as a
// drawing for Graphviz, or as JSON for scripts.
#include <algorithm>
#include <iomanip>
#include <nlohmann/json.hpp>

#include "core/text/table.h"
#include "pipelines/plan/graph.h"

namespace fringe::detail {
namespace {

using PlanJson = nlohmann::ordered_json;

double bytes_per_frame(const Spec& spec) {
  return static_cast<double>(spec.bytes(spec.quantum())) / static_cast<double>(spec.quantum());
}

std::string rate_text(const Spec& spec) {
  if (!spec.clock) return "";
  const double rate = spec.clock->rate.value();
  return concat(si(rate, "Hz"), ", ", si(rate * bytes_per_frame(spec), "B/s"));
}

std::string memory_text(const Edge& edge) {
  if (edge.memory.is_gpu()) return edge.memory.text();
  return edge.size.space == Space::pinned ? "pinned" : "host";
}

std::string ring_text(const Edge& edge) {
  return concat(si(static_cast<double>(edge.size.sample_bytes + edge.size.weight_bytes), "B"), " ",
                memory_text(edge), edge.lender != nullptr ? ", no copy" : "");
}

std::vector<Device> devices_in_use(const Graph& graph) {
  std::vector<Device> devices;
  for (const auto& node : graph.nodes) {
    if (std::ranges::count(devices, node->state().device) == 0)
      devices.push_back(node->state().device);
  }
  return devices;
}

bool has_shortened_gulps(const Graph& graph) {
  return std::ranges::any_of(graph.nodes,
                             [](const auto& node) { return node->most_gulp != Ring::gone; });
}

// Every key is always there, and is null where the stream has no such thing.
PlanJson stream_json(const Edge& edge) {
  const Spec& spec = edge.spec;
  PlanJson axes = PlanJson::array();
  for (const Axis& axis : spec.axes) {
    axes.push_back({{"name", axis.name},
                    {"size", axis.size},
                    {"offset", axis.offset},
                    {"whole_size", std::max(axis.size, axis.global_size)}});
  }
  PlanJson columns;
  for (const auto& column : spec.records ? spec.records->columns : std::vector<Records::Column>{})
    columns.push_back(column.name);
  const PlanJson none;
  const double rate_hz = spec.clock ? spec.clock->rate.value() : 0;
  constexpr std::array layouts{"plain", "packed", "tiled"};
  return {{"name", edge.name()},
          {"dtype", name_of(spec.dtype)},
          {"frame_axis", spec.frame_axis},
          {"axes", axes},
          {"columns", columns},
          {"layout", layouts.at(static_cast<int>(spec.layout))},
          {"frames", spec.frames ? PlanJson(*spec.frames) : none},
          {"frame_bytes", bytes_per_frame(spec)},
          {"rate_hz", spec.clock ? PlanJson(rate_hz) : none},
          {"bytes_per_s", spec.clock ? PlanJson(rate_hz * bytes_per_frame(spec)) : none},
          {"memory", memory_text(edge)},
          {"ring_bytes", edge.size.sample_bytes + edge.size.weight_bytes}};
}

PlanJson block_json(const Node& node) {
  const BlockState& block = node.state();
  PlanJson inputs = PlanJson::object();
  for (const Connection& input : node.inputs) inputs[input.port->name] = input.edge->name();
  PlanJson outputs = PlanJson::array();
  for (const Edge& edge : node.outputs) outputs.push_back(stream_json(edge));
  std::vector<std::string> files;
  for (const ParamBase* param : node.block->params()) {
    const auto* file = dynamic_cast<const OutputFile*>(param);
    if (file != nullptr && !(**file).empty()) files.push_back(**file);
  }
  return {{"name", block.name},
          {"kind", block.kind},
          {"inserted", node.serves != nullptr},
          {"device", block.device.text()},
          {"gulp", block.gulp},
          {"path", node.path},
          {"scratch_bytes", node.scratch_bytes},
          {"inputs", inputs},
          {"outputs", outputs},
          {"files", files},
          {"warnings", block.warnings}};
}

PlanJson graph_json(const Graph& graph) {
  PlanJson memory = PlanJson::object();
  for (const Device device : devices_in_use(graph))
    memory[device.text()] = std::llround(memory_bytes(graph, device) + program_bytes(device));
  PlanJson blocks = PlanJson::array();
  for (const auto& node : graph.nodes) blocks.push_back(block_json(*node));
  return {{"device", graph.device.text()},
          {"memory_bytes", memory},
          {"gulps_shortened", has_shortened_gulps(graph)},
          {"blocks", blocks}};
}

}  // namespace

std::string plan_json(const Description& description, const PipelineOptions& options, int ranks) {
  const Team team{.rank = {0, std::max(ranks, 1)}, .is_sketch = ranks > 0};
  const Graph first(description, options, team);
  PlanJson plan{{"format_version", 1}};
  plan.update(graph_json(first));
  if (ranks > 0) plan["ranks"] = PlanJson::array({graph_json(first)});
  for (int index = 1; index < ranks; ++index) {
    const Team other{.rank = {index, ranks}, .is_sketch = true, .first = &first};
    plan["ranks"].push_back(graph_json(Graph(description, options, other)));
  }
  return plan.dump(2, ' ', false, PlanJson::error_handler_t::replace) + "\n";
}

std::string plan_text(const Graph& graph) {
  std::vector<std::vector<std::string>> rows{
      {"block", "kind", "device", "input", "gulp", "output", "frames", "rate", "ring"}};
  for (const auto& node : graph.nodes) {
    const BlockState& block = node->state();
    std::vector<std::string> inputs;
    for (const Connection& input : node->inputs) inputs.push_back(input.edge->name());
    for (const Connection& input : node->held) inputs.push_back(input.edge->name() + " (held)");
    rows.push_back({block.name, block.kind + (node->serves != nullptr ? " (inserted)" : ""),
                    block.device.text(), join(inputs), concat(block.gulp)});
    for (const Edge& edge : node->outputs) {
      if (&edge != &node->outputs.front()) rows.push_back({edge.name(), "", "", "", ""});
      rows.back().insert(rows.back().end(),
                         {edge.spec.shape_text(), edge.spec.frames ? concat(*edge.spec.frames) : "",
                          rate_text(edge.spec), ring_text(edge)});
    }
  }
  std::string text = table(rows) + "\n";
  std::string paths;
  for (const auto& node : graph.nodes) {
    if (!node->path.empty())
      paths += concat("path of ", node->state().name, ": ", node->path, "\n");
  }
  if (!paths.empty()) text += paths + "\n";
  text += concat("device: ", graph.device.text());
  if (!graph.device_note.empty()) text += concat(" (auto: ", graph.device_note, ")");
  for (const Device device : devices_in_use(graph)) {
    const double own = program_bytes(device);
    text +=
        concat("\nmemory on ", device.text(), ": ", si(memory_bytes(graph, device) + own, "B"),
               ", of which ", si(own, "B"), device.is_gpu() ? " is CUDA's" : " is the program's");
  }
  if (has_shortened_gulps(graph)) text += "\ngulps were shortened to fit the free memory";
  return text + "\n";
}

std::string plan_dot(const Graph& graph) {
  std::ostringstream dot;
  dot << "digraph pipeline {\n  node [shape=box];\n";
  for (const auto& node : graph.nodes) {
    const BlockState& block = node->state();
    dot << "  " << std::quoted(block.name)
        << " [label=" << std::quoted(concat(block.label(), "\n", block.device.text()))
        << (node->serves != nullptr ? ", style=dashed" : "") << "];\n";
    for (const Connection* input : node->connections()) {
      dot << "  " << std::quoted(input->edge->writer->state().name) << " -> "
          << std::quoted(block.name) << " [label=" << std::quoted(input->edge->spec.shape_text())
          << "];\n";
    }
  }
  for (const Steer& steer : graph.steers) {
    if (steer.node == nullptr || steer.target == nullptr) continue;
    dot << "  " << std::quoted(steer.name) << " -> " << std::quoted(steer.target->state().name)
        << " [label=" << std::quoted(steer.param) << ", style=dotted, constraint=false];\n";
  }
  return dot.str() + "}\n";
}

}  // namespace fringe::detail
