// `fringe blocks`: the reference, from the blocks' own declarations.
#include <iostream>

#include "core/block/state.h"
#include "core/text/table.h"
#include "tools/cli/commands.h"

namespace fringe::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

void add_params(const ParamSet& set, const std::string& prefix, Rows& rows) {
  for (const ParamBase* param : set.params()) {
    const ParamBase::Info& info = param->info();
    rows.push_back({prefix + info.name, info.type, info.required ? "required" : info.default_text,
                    info.doc + (info.liveness == live ? " (live)" : "")});
    if (param->members() != nullptr) add_params(*param->members(), prefix + info.name + ".", rows);
  }
}

std::string markdown_table(Rows rows) {
  rows.insert(rows.begin() + 1, std::vector<std::string>(rows.front().size(), "---"));
  std::string text;
  for (const auto& row : rows) {
    for (const std::string& cell : row) {
      text += "| ";
      for (const char letter : cell) text += letter == '|' ? "\\|" : std::string(1, letter);
      text += ' ';
    }
    text += "|\n";
  }
  return text;
}

}  // namespace

std::string describe_kind(const BlockKind& kind, bool markdown) {
  constexpr std::array places{"the CPU", "a GPU", "the CPU or a GPU", "the device of its input"};
  const std::unique_ptr<Block> block = kind.make();
  std::string text = concat(markdown ? "## " : "", kind.name, "\n\n", kind.doc, ". Runs on ",
                            places.at(static_cast<std::size_t>(block->devices())), ".\n\n");
  const auto add_port = [&](const char* side, const auto& port) {
    text += concat("- ", side, " `", port.name, "`",
                   port.type ? concat(" (", name_of(*port.type), ")") : "",
                   port.doc.empty() ? "" : ": ", port.doc, "\n");
  };
  const detail::BlockState& state = block->state();
  for (const detail::InputState* input : state.inputs) add_port("Input", *input);
  if (state.named_inputs != nullptr) text += concat("- Inputs: ", state.named_inputs->doc(), "\n");
  for (const detail::OutputState* output : state.outputs) add_port("Output", *output);
  for (const Counter* counter : state.counters) {
    text += concat("- Counter `", counter->name(), "`: ", counter->doc(), "\n");
  }
  Rows rows{{"Parameter", "Type", "Default", "Meaning"}};
  add_params(*block, "", rows);
  if (rows.size() > 1) text += "\n" + (markdown ? markdown_table(rows) : detail::table(rows));
  return text;
}

void blocks(const std::string& name, bool markdown) {
  if (!name.empty()) {
    std::cout << describe_kind(find_block_kind(name), markdown);
  } else if (markdown) {
    std::cout
        << "# Block reference\n\nThis page is the output of `fringe blocks --markdown`. Every "
           "block also takes the\n[common settings](pipelines.md#settings-of-every-block).\n";
    for (const BlockKind& kind : block_kinds()) std::cout << '\n' << describe_kind(kind, true);
  } else {
    Rows rows;
    for (const BlockKind& kind : block_kinds()) rows.push_back({kind.name, kind.doc});
    std::cout << detail::table(rows);
  }
}

}  // namespace fringe::cli
