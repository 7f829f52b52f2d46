// Turns the text of a pipeline file into a Description: a list of blocks with their settings, and
// the telescope. It parses the YAML, fills in the variables, and applies what the command line
// overrides. The blocks' own parameters are not looked at until the planner makes them.
#include "fringe/description.h"

#include <algorithm>
#include <filesystem>

#include "core/text/text_file.h"
#include "fringe/value_types.h"
#include "pipelines/describe/variables.h"

namespace fringe {
namespace {

constexpr std::size_t largest_file_bytes = std::size_t{4} << 20;
constexpr std::size_t most_blocks = 1000;

BlockDescription describe_block(const Value& entry) {
  if (!entry.is_map() || entry.find("block") == nullptr) {
    entry.fail("each entry of 'blocks' needs 'block: KIND'; `fringe blocks` lists the kinds");
  }
  BlockDescription block{entry.at("block").text(), entry};
  block.settings.erase("block");
  return block;
}

void apply_override(Description& description, const detail::Override& change) {
  const std::size_t dot = change.name.find('.');
  const std::string target = change.name.substr(0, dot);
  const std::string key = change.name.substr(dot + 1);
  const std::vector<std::string> names = description.block_names();
  const auto found = std::ranges::find(names, target);
  if (found != names.end()) {
    detail::set_nested(description.blocks[found - names.begin()].settings, key, change.value);
  } else if (target == "telescope") {
    detail::set_nested(description.telescope_section, key, change.value);
  } else {
    change.value.fail("there is no block '", target, "'; ", suggest(target, names));
  }
}

}  // namespace

Description Description::load(const std::string& path, const std::vector<std::string>& overrides) {
  const std::string text = detail::read_text_file(path, largest_file_bytes, {});
  const std::filesystem::path name(path);
  Description description = parse(text, overrides, {path, 0, name.parent_path()});
  if (description.name.empty()) description.name = name.stem();
  return description;
}

Description Description::parse(const std::string& yaml, const std::vector<std::string>& overrides,
                               const Location& origin) {
  if (yaml.size() > largest_file_bytes) {
    throw ConfigError(origin, "a pipeline file is YAML of at most ", largest_file_bytes >> 20,
                      " MiB");
  }
  Value file = parse_yaml(yaml, origin);
  if (!file.is_map()) file.fail("a pipeline file is a YAML map with a 'blocks' list");
  file.allow_keys({"name", "vars", "device", "plugins", "telescope", "blocks", "schedule"});

  Value variable_overrides;
  std::vector<detail::Override> block_overrides;
  for (const std::string& text : overrides) {
    detail::Override change = detail::Override::parse(text);
    if (change.name.find('.') == std::string::npos) {
      variable_overrides.set(change.name, change.value);
    } else {
      block_overrides.push_back(std::move(change));
    }
  }
  detail::Variables variables(file.find("vars") != nullptr ? file.at("vars") : Value(),
                              variable_overrides);
  file.erase("vars");
  file = variables.fill(file);

  Description description;
  if (const Value* name = file.find("name")) description.name = name->text();
  if (const Value* device = file.find("device")) description.device = *device;
  if (const Value* section = file.find("telescope")) description.telescope_section = *section;
  if (const Value* schedule = file.find("schedule")) description.schedule = *schedule;
  if (const Value* plugins = file.find("plugins"); plugins != nullptr && !plugins->is_none()) {
    for (const Path& path : fringe::parse<std::vector<Path>>(*plugins)) {
      description.plugins.push_back(path.text);
    }
  }
  const Value& blocks = file.at("blocks");
  if (!blocks.is_list() || blocks.items().empty() || blocks.items().size() > most_blocks) {
    blocks.fail("'blocks' must be a list of 1 to ", most_blocks, " blocks, each after a '-'");
  }
  for (const Value& entry : blocks.items()) description.blocks.push_back(describe_block(entry));
  for (const detail::Override& change : block_overrides) apply_override(description, change);
  if (!description.telescope_section.is_none()) {
    description.telescope =
        std::make_shared<const Telescope>(parse_telescope(description.telescope_section));
  }
  return description;
}

std::vector<std::string> Description::block_names() const {
  std::vector<std::string> names(blocks.size());
  const auto taken = [&](const std::string& text) { return std::ranges::count(names, text) > 0; };
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    const Value* given = blocks[i].settings.find("name");
    if (given == nullptr) continue;
    if (given->text().empty() || given->text().find('.') != std::string::npos) {
      given->fail("a block's name cannot be empty or hold a dot");
    }
    if (taken(given->text())) given->fail("two blocks are named '", given->text(), "'");
    names[i] = given->text();
  }
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    std::string text = blocks[i].kind;
    for (int count = 2; taken(text); ++count) text = concat(blocks[i].kind, "_", count);
    if (names[i].empty()) names[i] = text;
  }
  return names;
}

std::string Description::yaml() const {
  std::string text;
  if (!name.empty()) text += concat("name: ", Value(name).yaml(), "\n");
  if (!device.is_none()) text += concat("device: ", device.yaml(), "\n");
  Value libraries;
  for (const std::string& plugin : plugins) libraries.push_back(plugin);
  if (!plugins.empty()) text += concat("plugins: ", libraries.yaml(), "\n");
  if (!telescope_section.is_none()) text += concat("telescope: ", telescope_section.yaml(), "\n");
  text += "blocks:\n";
  for (const BlockDescription& block : blocks) {
    Value entry;
    entry.set("block", block.kind);
    for (const std::string& key : block.settings.keys()) entry.set(key, block.settings.at(key));
    text += concat("  - ", entry.yaml(), "\n");
  }
  if (!schedule.is_none()) text += concat("schedule: ", schedule.yaml(), "\n");
  for (std::size_t at = 0; (at = text.find("${", at)) != std::string::npos; at += 3) {
    text.insert(at, 1, '$');
  }
  return text;
}

}  // namespace fringe
