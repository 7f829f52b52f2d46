// Writes a planned graph out for `fringe check`: as a table with a row for each block, or as a
// drawing for Graphviz.
#include <algorithm>
#include <iomanip>

#include "core/text/table.h"
#include "pipelines/plan/graph.h"

namespace fringe::detail {
namespace {

std::string rate_text(const Spec& spec) {
  if (!spec.clock) return "";
  const double rate = spec.clock->rate.value();
  const double bytes =
      static_cast<double>(spec.bytes(spec.quantum())) / static_cast<double>(spec.quantum());
  return concat(si(rate, "Hz"), ", ", si(rate * bytes, "B/s"));
}

std::string ring_text(const Edge& edge) {
  const char* host = edge.size.space == Space::pinned ? "pinned" : "host";
  return concat(si(static_cast<double>(edge.size.sample_bytes + edge.size.weight_bytes), "B"), " ",
                edge.memory.is_gpu() ? edge.memory.text() : host,
                edge.lender != nullptr ? ", no copy" : "");
}

}  // namespace

std::string plan_text(const Graph& graph) {
  std::vector<std::vector<std::string>> rows{
      {"block", "kind", "device", "input", "gulp", "output", "frames", "rate", "ring"}};
  std::vector<Device> devices;
  for (const auto& node : graph.nodes) {
    const BlockState& block = node->state();
    if (std::ranges::count(devices, block.device) == 0) devices.push_back(block.device);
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
  for (const Device device : devices) {
    const double own = program_bytes(device);
    text +=
        concat("\nmemory on ", device.text(), ": ", si(memory_bytes(graph, device) + own, "B"),
               ", of which ", si(own, "B"), device.is_gpu() ? " is CUDA's" : " is the program's");
  }
  const auto shortened = [](const auto& node) { return node->most_gulp != Ring::gone; };
  if (std::ranges::any_of(graph.nodes, shortened))
    text += "\ngulps were shortened to fit the free memory";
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
