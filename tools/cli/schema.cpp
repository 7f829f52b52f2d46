// `fringe blocks --schema`: a JSON Schema of pipeline files, from the blocks' own declarations.
#include <iostream>
#include <nlohmann/json.hpp>

#include "core/block/state.h"
#include "pipelines/commands.h"
#include "tools/cli/commands.h"

namespace fringe::cli {
namespace {

using Schema = nlohmann::json;

Schema map_schema(const ParamSet& set);

/// One of the words in "a | b", or text with a variable in it.
Schema choice_schema(const std::string& type) {
  Schema words = Schema::array();
  std::istringstream text(type);
  for (std::string word; text >> word;) {
    if (word == "|") continue;
    words.push_back(word);
    if (Schema::accept(word)) words.push_back(Schema::parse(word));  // YAML gives 8, not "8".
  }
  return {{"anyOf", {{{"enum", words}}, {{"type", "string"}, {"pattern", "\\$\\{"}}}}};
}

// Values go unchecked but for choices: most may be a number, text with a unit, or a variable.
Schema param_schema(const ParamBase& param) {
  const ParamBase::Info& info = param.info();
  Schema result = Schema::object();
  if (param.members() != nullptr) result = map_schema(*param.members());
  if (dynamic_cast<const Choice*>(&param) != nullptr) result = choice_schema(info.type);
  if (info.type == ValueType<bool>::name()) result["examples"] = {true, false};
  result["description"] =
      concat(info.doc, " (", info.type, info.default_text.empty() ? "" : "; default ",
             info.default_text, info.liveness == live ? "; live" : "", ")");
  return result;
}

Schema map_schema(const ParamSet& set) {
  Schema result{{"properties", Schema::object()}, {"additionalProperties", false}};
  for (const ParamBase* param : set.params()) {
    result["properties"][param->info().name] = param_schema(*param);
    if (param->info().required) result["required"].push_back(param->info().name);
  }
  return result;
}

Schema entry_schema() {
  const Schema common = map_schema(detail::CommonSettings())["properties"];
  Schema result{{"type", "object"}, {"required", {"block"}}, {"properties", common}};
  for (const BlockKind& kind : block_kinds()) {
    const Schema named{{"const", kind.name}, {"description", kind.doc}};
    Schema own = map_schema(*kind.make());
    own["properties"]["block"] = true;
    for (const auto& setting : common.items()) own["properties"][setting.key()] = true;
    result["properties"]["block"]["anyOf"].push_back(named);
    result["allOf"].push_back(
        {{"if", {{"required", {"block"}}, {"properties", {{"block", {{"const", kind.name}}}}}}},
         {"then", own}});
  }
  result["properties"]["block"]["anyOf"].push_back({{"type", "string"}, {"pattern", "\\$\\{"}});
  return result;
}

}  // namespace

void schema() {
  Schema file = Schema::parse(R"({
    "$schema": "http://json-schema.org/draft-07/schema#",
    "title": "Fringe pipeline",
    "type": "object",
    "required": ["blocks"],
    "additionalProperties": false,
    "properties": {
      "name": {"description": "For reports; by default the file's"},
      "vars": {"description": "Variables for ${name}"},
      "device": {"description": "Where blocks run", "examples": ["auto", "cpu", "gpu", "gpu:0"]},
      "plugins": {"description": "Libraries of blocks to load"},
      "telescope": {"description": "The site and antennas"},
      "blocks": {"type": "array", "minItems": 1},
      "schedule": {
        "description": "Live changes, each at a UTC time or a duration from the start",
        "type": "array",
        "items": {"type": "object", "required": ["at", "set"]}
      }
    }})");
  file["properties"]["blocks"]["items"] = entry_schema();
  std::cout << file.dump(1) << '\n';
}

}  // namespace fringe::cli
