// Finds a Python that has the package `fringe`, for what only that can run.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace fringe::cli {

/// Tries FRINGE_PYTHON, or else the python3 on the PATH and then the one that the package in the
/// build folder was made for. That package is put on PYTHONPATH.
std::optional<std::string> find_python();

/// Runs a program to its end, and returns what it printed; nothing if it failed.
std::optional<std::string> output_of(const std::vector<std::string>& command, bool quiet);

/// Makes a plugin that is written in Python start this command again, as `python -m fringe`.
void hand_scripts_to_python(char** argv);

}  // namespace fringe::cli
