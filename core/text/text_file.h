// Reads a pipeline file or a table into memory. It may be a pipe, as in `fringe run <(script)`, so
// the wait for its text is bounded.
#pragma once

#include <string>

#include "fringe/error.h"

namespace fringe::detail {

/// Stops soon after `most_bytes`, so a longer result means that the file is too long. Throws a
/// ConfigError at `where` if the file cannot be read, or does not end in time.
std::string read_text_file(const std::string& path, std::size_t most_bytes, const Location& where);

}  // namespace fringe::detail
