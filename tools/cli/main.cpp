#include <unistd.h>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <iostream>

#include "core/device/gpu.h"
#include "fringe/device.h"
#include "fringe/registry.h"
#include "pipelines/commands.h"
#include "tools/cli/commands.h"
#include "tools/cli/program.h"
#include "tools/cli/python.h"

namespace fringe::cli {
namespace {

std::string version() {
  std::string text =
      concat("fringe " FRINGE_VERSION, " (commit ", commit(), with_cuda ? ", CUDA)" : ", no CUDA)",
             "\ncpu: ", available_cores(), " cores");
  for (int index = 0; index < gpu_count(); ++index) {
    text += concat("\ngpu:", index, ": ", gpu_info(Device::gpu(index)).name);
  }
  if (const std::string trouble = detail::gpu::driver_trouble(); !trouble.empty())
    text += "\ngpu: " + trouble;
  return text;
}

void add_plugin_option(CLI::App& command) {
  command
      .add_option_function<std::vector<std::string>>(
          "--plugin", [](const auto& paths) { std::ranges::for_each(paths, load_plugin); },
          "Load a library of blocks, or a .py file of them")
      ->type_name("LIB")
      ->allow_extra_args(false);
}

CLI::App& add_pipeline_command(CLI::App& app, const char* name, const char* doc,
                               PipelineArguments& arguments) {
  CLI::App& command = *app.add_subcommand(name, doc);
  command.add_option("file", arguments.file, "The pipeline file")->required();
  command.add_option("--device", arguments.options.device, "auto, cpu, gpu or gpu:N");
  command.add_option("--set", arguments.overrides, "VAR=VALUE or BLOCK.PARAM=VALUE")
      ->allow_extra_args(false);
  command.add_option("--output-dir", arguments.options.output_dir, "Where outputs go");
  command.add_flag("!--no-join", arguments.options.join, "Let no block share work with its reader");
  command.add_flag("--force", arguments.options.force, "Replace outputs that exist");
  add_plugin_option(command);
  return command;
}

/// Becomes the benchmarks' program, which lies beside this one. `words` starts with "bench".
void start_benchmarks(char** words) {
  const std::filesystem::path program =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("fringe-bench");
  execv(program.c_str(), words);
  throw Error("cannot start ", program.string(), ": ", std::generic_category().message(errno),
              "; 'tools/dev build' builds it");
}

int dispatch(CLI::App& app, int argc, char** argv) {
  if (argc > 1 && std::string_view(argv[1]) == "bench") start_benchmarks(argv + 1);
  app.set_version_flag("--version", version, "Show the version and the devices");
  app.require_subcommand(0, 1);

  PipelineArguments pipeline;
  std::string report;
  CLI::App& run_command = add_pipeline_command(app, "run", "Run a pipeline", pipeline);
  run_command.add_option("--report", report, "Write the closing summary to this JSON file");
  run_command
      .add_option("--monitor", pipeline.options.monitor, "Serve metrics, a page and changes")
      ->type_name("[HOST:]PORT");
  run_command
      .add_option("--stall-after", pipeline.options.stall_s,
                  "Seconds without data that make a stall")
      ->capture_default_str();
  const char* token = std::getenv("FRINGE_TOKEN");
  pipeline.options.monitor_token = token != nullptr ? token : "";
  run_command.callback([&] { run(pipeline, report); });

  bool dot = false;
  CLI::App& check_command =
      add_pipeline_command(app, "check", "Validate a pipeline and print its plan", pipeline);
  check_command.add_flag("--dot", dot, "Print the graph for Graphviz");
  bool json = false;
  check_command.add_flag("--json", json, "Print the plan as JSON, for scripts")->excludes("--dot");
  int ranks = 0;
  check_command.add_option("--ranks", ranks, "Plan for this many ranks of mpirun")
      ->check(CLI::Range(1, 1 << 16));
  check_command.callback([&] { check(pipeline, dot, json, ranks); });

  std::string kind;
  bool markdown = false;
  CLI::App& blocks_command = *app.add_subcommand("blocks", "Show the block reference");
  blocks_command.add_option("name", kind, "One block, with its parameters");
  blocks_command.add_flag("--markdown", markdown, "Print the whole reference as Markdown");
  bool as_schema = false;
  blocks_command.add_flag("--schema", as_schema, "Print a JSON Schema of pipeline files")
      ->excludes("--markdown", "name");
  add_plugin_option(blocks_command);
  blocks_command.callback([&] { as_schema ? schema() : blocks(kind, markdown); });

  bool cuda = false;
  CLI::App& new_command = *app.add_subcommand("new-block", "Write a project with a custom block");
  new_command.add_option("name", kind, "The name of the block and of its new folder")->required();
  new_command.add_flag("--cuda", cuda, "With a CUDA kernel");
  bool python = false;
  new_command.add_flag("--python", python, "In Python, for either device")->excludes("--cuda");
  new_command.callback([&] { new_block(kind, cuda, python); });

  std::string address;
  std::string setting;
  std::string at;
  CLI::App& set_command = *app.add_subcommand("set", "Change a running pipeline");
  set_command.add_option("address", address, "Its monitor, as [HOST:]PORT")->required();
  bool list = false;
  std::optional<std::int64_t> cancelled;
  CLI::App& request = *set_command.add_option_group("request")->require_option(1);
  CLI::Option* setting_option = request.add_option("setting", setting, "BLOCK.PARAM=VALUE");
  request.add_flag("--list", list, "Show the changes that are waiting");
  request.add_option("--cancel", cancelled, "Drop the waiting change of this id");
  set_command.add_option("--at", at, "The sample time to apply it from, in UTC")
      ->needs(setting_option);
  set_command.callback([&] {
    const auto monitor = detail::HttpAddress::parse(address);
    const std::string& token = pipeline.options.monitor_token;
    if (list) {
      std::cout << detail::request_list(monitor, token);
    } else if (cancelled) {
      detail::request_cancel(monitor, *cancelled, token);
    } else {
      detail::request_change(monitor, setting, at, token);
    }
  });

  std::string recording;
  CLI::App& inspect_command =
      *app.add_subcommand("inspect", "Show what a recording holds, and the YAML that reads it");
  inspect_command.add_option("file", recording, "A file, or a Digital RF folder")->required();
  inspect_command.callback([&] { inspect(recording); });

  std::vector<std::string> partials;
  bool replace = false;
  CLI::App& recover_command =
      *app.add_subcommand("recover", "Finish the outputs that a crash left as FILE.partial");
  recover_command.add_option("file", partials, "FILE or FILE.partial")->required();
  recover_command.add_flag("--force", replace, "Replace a FILE that exists");
  recover_command.callback([&] { recover(partials, replace); });

  app.add_subcommand("bench", "Time the blocks, each beside its baseline");

  app.parse(argc, argv);
  if (app.get_subcommands().empty()) {
    std::cerr << app.help();
    return bad_usage;
  }
  return 0;
}

}  // namespace

int run_command_line(int argc, char** argv) {
  CLI::App app("Streaming signal processing for radio telescopes", "fringe");
  return run_program(app, [&] { return dispatch(app, argc, argv); });
}

}  // namespace fringe::cli

int main(int argc, char** argv) {
  fringe::cli::hand_scripts_to_python(argv);
  return fringe::cli::run_command_line(argc, argv);
}
