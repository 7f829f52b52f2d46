// The program's commands. main.cpp parses their options, and turns what they throw into a status.
#pragma once

#include <string>
#include <vector>

#include "fringe/pipeline.h"
#include "fringe/registry.h"

namespace fringe::cli {

/// What `run` and `check` share.
struct PipelineArguments {
  std::string file;
  std::vector<std::string> overrides;
  PipelineOptions options;
};

/// Parses a command line, does what it says, and returns the exit status.
int run_command_line(int argc, char** argv);

void run(const PipelineArguments& arguments, const std::string& report_path);
/// The rate, the time gone and, if the sources know their length, how much is left.
std::string progress_text(const Report& report, bool with_bar);
/// With `ranks` above 0, shows what that many would each do.
void check(const PipelineArguments& arguments, bool dot, bool json, int ranks);
/// Lists the kinds of block, describes the one named, or prints the manual's reference page.
void blocks(const std::string& name, bool markdown);
/// One kind's part of that reference.
std::string describe_kind(const BlockKind& kind, bool markdown);
/// Prints a JSON Schema of pipeline files.
void schema();
/// Writes a project with the block `name` into a new folder of that name.
void new_block(const std::string& name, bool cuda, bool python);
/// The commit that this program was built from. The build generates the definition.
const char* commit();
/// Prints what a recording holds, and a pipeline file with the source that reads it.
void inspect(const std::string& path);
/// Finishes the outputs that a crash left as FILE.partial.
void recover(const std::vector<std::string>& paths, bool force);

}  // namespace fringe::cli
