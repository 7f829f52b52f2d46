// Blocks that an interpreter defines. Core knows no Python: whoever has one sets the loader.
#pragma once

#include <string>

#include "fringe/registry.h"

namespace fringe::detail {

inline bool is_script(const std::string& plugin) { return plugin.ends_with(".py"); }

/// What load_plugin() calls for a script.
void set_script_loader(void (*load)(const std::string& path));

/// A script may define its block again, as a notebook does. Throws ConfigError for the name of a
/// compiled block.
void register_script_block(const BlockKind& kind);

/// For a block that may be told to run on a GPU, but is not put there unasked.
class OnCpuUnlessAsked {
 public:
  [[nodiscard]] virtual bool prefers_cpu() const = 0;

 protected:
  ~OnCpuUnlessAsked() = default;
};

}  // namespace fringe::detail
