// Brings a graph's inputs and outputs to its Claims (core/files/claims.h).
//
// Planning notes the files that the description names, and reserves each block's `path`, so that a
// clash is refused before anything runs. The names are taken when the blocks start.
#include <link.h>
#include <sys/stat.h>

#include <filesystem>
#include <set>

#include "pipelines/plan/graph.h"

namespace fringe::detail {
namespace {

namespace fs = std::filesystem;

std::vector<OutputFile*> output_files(const Node& node) {
  std::vector<OutputFile*> files;
  for (ParamBase* param : node.block->params()) {
    if (auto* file = dynamic_cast<OutputFile*>(param)) files.push_back(file);
  }
  return files;
}

FileWriter writer_of(const Graph& graph, const Node& node, const OutputFile& file) {
  BlockState& block = node.state();
  const auto* claimed = dynamic_cast<const ClaimedOutput*>(&file);
  return {graph.claims.get(),
          block.name,
          file.may_overwrite(),
          [&block](const std::string& message) { block.warn(message); },
          [&block] { return !block.sleep_until(std::chrono::steady_clock::now()); },
          claimed != nullptr ? claimed->writer.folder_mark : ""};
}

void require_free(const OutputFile& file, const Objection& objection) {
  if (objection) file.fail("is ", *file, ", which ", *objection);
}

/// Collects the text in `value` if it `is_path`, and that of any key "path" within it.
void collect_paths(const Value& value, bool is_path, std::vector<fs::path>& paths) {
  if (value.is_text() && is_path) paths.push_back(fs::path(value.where().folder) / value.text());
  if (value.is_text() || value.is_none()) return;
  for (std::size_t i = 0; i < value.items().size(); ++i) {
    collect_paths(value.items()[i], value.is_map() ? value.keys()[i] == "path" : is_path, paths);
  }
}

/// The files and patterns that the description names.
std::vector<fs::path> input_paths(const Graph& graph, const Description& description) {
  std::vector<fs::path> paths(description.plugins.begin(), description.plugins.end());
  if (const Value* table = description.telescope_section.find("antennas")) {
    collect_paths(*table, true, paths);
  }
  for (const auto& node : graph.nodes) {
    const Value& settings = node->description.settings;
    if (settings.where().line > 0) paths.emplace_back(settings.where().file);
    for (ParamBase* param : node->block->params()) {
      const Value* value = settings.find(param->info().name);
      if (value == nullptr || dynamic_cast<OutputFile*>(param) != nullptr) continue;
      collect_paths(*value, param->info().type.ends_with("path"), paths);
    }
  }
  return paths;
}

/// Returns the list that outputs store with the pipeline, as comments.
std::string note_inputs(const Graph& graph, const Description& description) {
  // Plugins may also have come from the command line, or from the program that embeds Fringe.
  dl_iterate_phdr([](dl_phdr_info* library, std::size_t /*size*/,
                     void* /*unused*/) { return note_read(library->dlpi_name), 0; },
                  nullptr);
  std::set<std::string> files;
  for (const fs::path& pattern : input_paths(graph, description)) {
    for (const std::string& file : note_read(pattern)) files.insert(real_path(file));
  }
  std::string text;
  for (const std::string& file : files) {
    struct stat status{};
    if (stat(file.c_str(), &status) != 0) continue;
    text += concat("# {input: ", Value(file).yaml(), ", bytes: ", status.st_size,
                   ", modified: ", Time::from_unix(status.st_mtime).iso(0), "}\n");
  }
  return text;
}

}  // namespace

void resolve_outputs(const Node& node, const PipelineOptions& options) {
  for (OutputFile* file : output_files(node)) {
    // A shell completes the name of a folder with a slash.
    const auto* claimed = dynamic_cast<const ClaimedOutput*>(file);
    if (claimed != nullptr && !claimed->writer.folder_mark.empty() && (**file).ends_with('/')) {
      const Value* given = node.description.settings.find(file->info().name);
      file->assign(Value(fs::path(**file).parent_path().string(), given->where()));
    }
    file->resolve(options.output_dir, options.force);
  }
}

void reserve_outputs(const Graph& graph, const Description& description) {
  const std::string inputs = note_inputs(graph, description);
  graph.claims->listen(false);
  for (const auto& node : graph.nodes) {
    const std::vector<OutputFile*> files = output_files(*node);
    if (!files.empty()) node->state().pipeline_text += inputs;
    for (OutputFile* file : files) {
      const FileWriter writer = writer_of(graph, *node, *file);
      node->explain([&] { require_free(*file, graph.claims->reserve(**file, writer)); });
      if (auto* claimed = dynamic_cast<ClaimedOutput*>(file)) claimed->writer = writer;
    }
  }
}

void take_outputs(const Graph& graph, const Node& node) {
  graph.claims->listen(true);
  for (const OutputFile* file : output_files(node)) {
    const fs::path folder = fs::path(**file).parent_path();
    std::error_code error;
    if (!folder.empty()) fs::create_directories(folder, error);
    if (error) throw Error("cannot make the folder ", folder.string(), ": ", error.message());
    if (dynamic_cast<const ClaimedOutput*>(file) != nullptr) continue;
    require_free(*file, graph.claims->take(**file, writer_of(graph, node, *file)));
  }
}

}  // namespace fringe::detail
