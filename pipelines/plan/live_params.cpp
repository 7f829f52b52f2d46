#include "pipelines/plan/live_params.h"

#include <algorithm>

namespace fringe::detail {
namespace {

/// The live parameters, with dots for those in sub-maps.
void list_live(const ParamSet& set, const std::string& prefix, bool all,
               std::vector<std::string>& names) {
  for (const ParamBase* param : set.params()) {
    const std::string name = prefix + param->info().name;
    const bool is_live = all || param->info().liveness == live;
    if (is_live) names.push_back(name);
    if (param->members() != nullptr) list_live(*param->members(), name + ".", is_live, names);
  }
}

}  // namespace

ParamBase* find_param(const ParamSet& set, const std::string& name) {
  const std::size_t dot = name.find('.');
  const auto found = std::ranges::find(set.params(), name.substr(0, dot),
                                       [](const ParamBase* each) { return each->info().name; });
  if (found == set.params().end()) return nullptr;
  if (dot == std::string::npos) return *found;
  const ParamSet* members = (*found)->members();
  return members != nullptr ? find_param(*members, name.substr(dot + 1)) : nullptr;
}

void check_live(const Node& node, const std::string& param, const Value& settings) {
  std::vector<std::string> names;
  list_live(*node.block, "", false, names);
  // The entries of a live map, such as scalars.c, may change one by one.
  for (const std::string& name : std::vector(names)) {
    const Value* given = settings.find(name);
    if (given == nullptr || !given->is_map()) continue;
    for (const std::string& key : given->keys()) {
      if (std::ranges::count(names, name + "." + key) == 0) names.push_back(name + "." + key);
    }
  }
  if (std::ranges::count(names, param) > 0) return;
  throw ConfigError(node.state().label(), ": '", param, "' cannot change while the pipeline runs; ",
                    names.empty() ? "it has no live parameter" : suggest(param, names));
}

std::pair<std::string, std::string> split_target(const Value& target,
                                                 const std::vector<std::string>& blocks) {
  const std::size_t dot = target.text().find('.');
  if (dot == std::string::npos) target.fail("'", target.text(), "' is not BLOCK.PARAM");
  const std::string block = target.text().substr(0, dot);
  if (std::ranges::count(blocks, block) == 0)
    target.fail("there is no block '", block, "'; ", suggest(block, blocks));
  return {block, target.text().substr(dot + 1)};
}

}  // namespace fringe::detail
