// What a pipeline file says: the blocks, their settings and the telescope.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "fringe/telescope.h"
#include "fringe/value.h"

namespace fringe {

class Block;

struct BlockDescription {
  std::string kind;
  /// A map of its parameters and of `name`, `input`, `device`, `gulp`, `buffer`, `lossy`, `cores`.
  Value settings = {};
  /// For a block that is not in the registry.
  std::function<std::unique_ptr<Block>()> make = nullptr;
};

/// Every function here throws ConfigError, with the file and line, for a bad description.
struct Description {
  std::string name;
  Value device;  ///< auto, cpu, gpu or gpu:N; none means auto.
  std::vector<std::string> plugins;
  std::shared_ptr<const Telescope> telescope;
  std::vector<BlockDescription> blocks;
  /// The `telescope` section as it was written, for yaml().
  Value telescope_section;
  /// A list of `{at: TIME or DURATION, set: {BLOCK.PARAM: VALUE}}`; or none.
  Value schedule;

  /// `overrides` are "VAR=VALUE" or "BLOCK.PARAM=VALUE".
  static Description load(const std::string& path, const std::vector<std::string>& overrides = {});
  static Description parse(const std::string& yaml, const std::vector<std::string>& overrides = {},
                           const Location& origin = {"pipeline"});

  /// Each block's name: its own, or its kind, then KIND_2 and so on.
  [[nodiscard]] std::vector<std::string> block_names() const;
  /// As a pipeline file, with variables and overrides filled in.
  [[nodiscard]] std::string yaml() const;
};

/// Reads one YAML document.
Value parse_yaml(const std::string& text, const Location& origin = {"yaml"});

/// Reads a `telescope` section, and the antenna table that it names.
Telescope parse_telescope(const Value& section);

}  // namespace fringe
