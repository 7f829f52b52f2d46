#include "tools/cli/python.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "core/block/scripts.h"
#include "fringe/error.h"

namespace fringe::cli {
namespace {

std::vector<std::string> own_arguments;

std::vector<char*> as_argv(const std::vector<std::string>& command) {
  std::vector<char*> argv(command.size() + 1);
  std::ranges::transform(command, argv.begin(),
                         [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  return argv;
}

void become_python(const std::string& plugin) {
  const auto is_pipe = [](const std::string& word) {
    std::error_code ignored;
    return std::filesystem::is_fifo(word, ignored);
  };
  if (std::ranges::any_of(own_arguments, is_pipe)) {
    throw ConfigError("the plugin ", plugin,
                      " needs Python, which cannot read the pipe a second time; ",
                      "give an ordinary file, or start with 'python3 -m fringe'");
  }
  const std::optional<std::string> python = find_python();
  if (!python) {
    throw ConfigError("the plugin ", plugin,
                      " needs a Python that can import fringe and NumPy, and none was found; ",
                      "run 'pip install .' in Fringe's source, or name one in FRINGE_PYTHON");
  }
  std::vector<std::string> command{*python, "-P", "-m", "fringe"};
  command.insert(command.end(), own_arguments.begin(), own_arguments.end());
  execvp(python->c_str(), as_argv(command).data());
  throw Error("cannot start ", *python, ": ", std::generic_category().message(errno));
}

}  // namespace

std::optional<std::string> output_of(const std::vector<std::string>& command, bool quiet) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return std::nullopt;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  if (quiet) posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
  pid_t child = 0;
  const int trouble = posix_spawnp(&child, command.front().c_str(), &actions, nullptr,
                                   as_argv(command).data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  std::string text;
  std::array<char, 4096> piece{};
  for (ssize_t count = 0; (count = read(ends[0], piece.data(), piece.size())) > 0;)
    text.append(piece.data(), count);
  close(ends[0]);
  int status = 1;
  if (trouble == 0) waitpid(child, &status, 0);
  return status == 0 ? std::optional(text) : std::nullopt;
}

std::optional<std::string> find_python() {
  namespace fs = std::filesystem;
  const fs::path prefix = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  std::vector<std::string> candidates{"python3"};
  if (std::string built_for;
      std::getline(std::ifstream(prefix / "python/interpreter"), built_for)) {
    const char* others = std::getenv("PYTHONPATH");
    const bool has_others = others != nullptr && *others != '\0';
    setenv("PYTHONPATH",
           concat((prefix / "python").string(), has_others ? ":" : "", has_others ? others : "")
               .c_str(),
           1);
    candidates.push_back(built_for);
  }
  if (const char* named = std::getenv("FRINGE_PYTHON"); named != nullptr && *named != '\0')
    candidates = {named};
  for (const std::string& python : candidates) {
    if (output_of({python, "-P", "-c", "import fringe._core"}, true)) return python;
  }
  return std::nullopt;
}

void hand_scripts_to_python(char** argv) {
  while (*++argv != nullptr) own_arguments.emplace_back(*argv);
  detail::set_script_loader(become_python);
}

}  // namespace fringe::cli
