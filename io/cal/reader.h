// Reads a file of antenna gains in one of pyuvdata's formats, calh5 or calfits, whole.
#pragma once

#include "core/stream/gain_table.h"

namespace fringe::cal {

/// Throws an Error that names the file, and what is wrong with it or cannot be used.
GainTable read_gain_table(const std::string& path);

}  // namespace fringe::cal
