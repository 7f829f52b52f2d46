// Finds a block's parameters by the dotted names that a live change uses.
#pragma once

#include <string>

#include "pipelines/plan/graph.h"

namespace fringe::detail {

/// Null for an entry of a map, such as scalars.c.
ParamBase* find_param(const ParamSet& set, const std::string& name);

/// Throws a ConfigError unless a block with these settings can change `param` while it runs.
void check_live(const Node& node, const std::string& param, const Value& settings);

/// "BLOCK.PARAM", in its two parts. Throws a ConfigError unless the block is one of `blocks`.
std::pair<std::string, std::string> split_target(const Value& target,
                                                 const std::vector<std::string>& blocks);

}  // namespace fringe::detail
