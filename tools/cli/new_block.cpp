// `fringe new-block`: a project with one block, from the templates in new_block/.
#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>

#include "fringe/registry.h"
#include "tools/cli/commands.h"

namespace fringe::cli {
namespace {

using Texts = std::map<std::string, std::string>;

void check_block_name(const std::string& name) {
  if (name.find_first_of("abcdefghijklmnopqrstuvwxyz") != 0 ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos) {
    throw ConfigError("'", name, "' cannot name a block: start with a lower-case letter, and go ",
                      "on with those, digits and underscores, as in my_filter");
  }
  if (std::ranges::count(block_kinds(), name, &BlockKind::name) > 0) {
    throw ConfigError("there is a block named '", name, "' already; choose another name");
  }
}

/// "my_filter" gives "MyFilterBlock".
std::string class_name(const std::string& name) {
  std::string text;
  char before = '_';
  for (const char letter : name) {
    if (letter != '_') text += before == '_' ? static_cast<char>(std::toupper(letter)) : letter;
    before = letter;
  }
  return text + "Block";
}

/// For the inside of a quoted CMake argument.
std::string cmake_escaped(const std::string& text) {
  std::string escaped;
  for (const char letter : text) {
    if (std::string_view("\\\"$;").find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
  }
  return escaped;
}

/// Replaces each @KEY@ of a template, and @@ by @.
std::string filled(const std::string& text, const Texts& words) {
  std::istringstream pieces(text);
  std::string result;
  bool is_key = false;
  for (std::string piece; std::getline(pieces, piece, '@'); is_key = !is_key) {
    result += is_key ? words.at(piece) : piece;
  }
  return result;
}

}  // namespace

void new_block(const std::string& name, bool cuda, bool python) {
  namespace fs = std::filesystem;
  check_block_name(name);
  if (cuda && !with_cuda) {
    throw ConfigError("this Fringe was built without CUDA; leave out --cuda, or build it again ",
                      "with nvcc on the PATH");
  }
  if (fs::exists(fs::symlink_status(name))) {
    throw ConfigError("./", name, " exists; move it away, or choose another name");
  }

  const Texts templates{
#include "new_block.inc"
  };
  const std::string extension = python ? ".py" : cuda ? ".cu" : ".cpp";
  const Texts words{
      {"", "@"},
      {"name", name},
      {"class", class_name(name)},
      {"source", name + extension},
      {"plugin", python ? name + extension : "build/lib" + name + "_plugin.so"},
      {"version", FRINGE_VERSION},
      {"prefix", cmake_escaped(fs::read_symlink("/proc/self/exe").parent_path().parent_path())},
      {"languages", cuda ? "CXX CUDA" : "CXX"},
      {"cuda_settings", cuda ? "set(CMAKE_CUDA_ARCHITECTURES 80 90 CACHE STRING \"The GPUs to "
                               "build for\")\nset(CMAKE_CUDA_RUNTIME_LIBRARY Shared)\n"
                             : ""}};
  Texts files{{name + extension, "block" + extension}, {"pipeline.yaml", "pipeline.yaml"}};
  if (python) {
    files.insert({"test_" + name + ".py", "test.py"});
  } else {
    files.insert({{name + "_test.cpp", "test.cpp"}, {"CMakeLists.txt", "CMakeLists.txt"}});
  }

  fs::create_directory(name);
  for (const auto& [file, source] : files) {
    std::ofstream out(fs::path(name) / file);
    if (!(out << filled(templates.at(source + ".in"), words) << std::flush)) {
      const std::string cause = std::generic_category().message(errno);
      throw Error("cannot write ", name, "/", file, ": ", cause);
    }
  }
  std::cout << "The block is " << name << "/" << name << extension << ". To try it:\n\n"
            << "  cd " << name << "\n"
            << (python ? "  pytest\n"
                       : "  cmake -B build && cmake --build build\n"
                         "  ctest --test-dir build --output-on-failure\n")
            << "  fringe run pipeline.yaml\n";
}

}  // namespace fringe::cli
