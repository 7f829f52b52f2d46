// The tables of blocks and packet formats by name. FRINGE_BLOCK fills them before main(), or while
// a plugin is loaded, and the planner makes its blocks from them. A plugin with any fault adds
// nothing.
#include "fringe/registry.h"

#include <cxxabi.h>
#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "core/block/duties.h"
#include "core/block/modules.h"
#include "core/block/scripts.h"
#include "fringe/block.h"
#include "fringe/packets.h"
#include "fringe/transport.h"

namespace fringe {
namespace {

struct Registry {
  std::recursive_mutex mutex;  // A plugin registers its blocks from inside load_plugin().
  std::map<std::string, BlockKind> kinds;
  std::map<std::string, PacketFormat* (*)()> packet_formats;
  std::map<detail::Duty, detail::OnDuty> duties;
  std::map<std::string, Transport* (*)()> transports;
  std::map<void*, std::string> plugin_problems;  // By handle; empty text for a good plugin.
  // By name: of the plugin being loaded, and otherwise of what the program itself links.
  std::map<std::string, std::string> problems;
  std::set<std::string> scripted;
  void (*load_script)(const std::string&) = nullptr;
};

Registry& registry() {
  static Registry instance;
  return instance;
}

template <class Entry>
bool enter(std::map<std::string, Entry>& entries, const char* what, int version, const char* name,
           const Entry& entry) {
  Registry& all = registry();
  const std::scoped_lock lock(all.mutex);
  if (version != interface_version) {
    all.problems[name] = concat("the ", what, " '", name, "' was built for interface version ",
                                version, ", and this is ", interface_version, "; build it again");
  } else if (entries.emplace(name, entry).second) {
    return true;
  } else {
    all.problems[name] = concat("there is a ", what, " named '", name, "' already; rename one");
  }
  return false;
}

/// Registering cannot throw before main(), so a linked block's problem waits until it is named.
void check_usable(const std::string& name) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().problems.find(name);
  if (found != registry().problems.end()) throw ConfigError(found->second);
}

template <class Made>
std::unique_ptr<Made> make_from(const std::map<std::string, Made* (*)()>& entries, const char* what,
                                const std::string& name) {
  check_usable(name);
  const std::scoped_lock lock(registry().mutex);
  std::vector<std::string> known;
  for (const auto& [each, make] : entries) {
    if (each == name) return std::unique_ptr<Made>(make());
    known.push_back(each);
  }
  throw ConfigError("unknown ", what, " '", name, "'; ", suggest(name, known));
}

/// The loader's message, with a missing symbol spelled as in C++ and a remedy for it.
std::string explain_load_error(const std::string& message) {
  const std::string marker = "undefined symbol: ";
  const std::size_t at = message.find(marker);
  if (at == std::string::npos) return message;
  const std::string symbol = message.substr(at + marker.size());
  const std::unique_ptr<char, decltype(&std::free)> readable(
      symbol.starts_with("_Z") ? abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr)
                               : nullptr,
      &std::free);
  return concat("it needs the symbol '", readable ? readable.get() : symbol,
                "', which nothing defines; build it again against Fringe " FRINGE_VERSION
                ", and link every library that it uses");
}

}  // namespace

bool register_block(int version, const char* name, const char* doc, Block* (*make)()) noexcept {
  const BlockKind kind{name, doc, [make] { return std::unique_ptr<Block>(make()); }};
  return enter(registry().kinds, "block", version, name, kind);
}

void detail::set_script_loader(void (*load)(const std::string&)) { registry().load_script = load; }

void detail::register_script_block(const BlockKind& kind) {
  Registry& all = registry();
  BlockKind replaced =
      kind;  // Dropping the earlier one may wait for the interpreter: not under the lock.
  const std::scoped_lock lock(all.mutex);
  if (all.kinds.contains(kind.name) && !all.scripted.contains(kind.name)) {
    throw ConfigError("there is a block named '", kind.name, "' already; choose another name");
  }
  all.scripted.insert(kind.name);
  std::swap(all.kinds[kind.name], replaced);
}

bool detail::register_duty(Duty duty, OnDuty block) noexcept {
  const std::scoped_lock lock(registry().mutex);
  return registry().duties.emplace(duty, block).second;
}

detail::OnDuty detail::on_duty(Duty duty) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().duties.find(duty);
  return found != registry().duties.end() ? found->second : OnDuty{"Fringe::blocks"};
}

bool register_packet_format(int version, const char* name, PacketFormat* (*make)()) noexcept {
  return enter(registry().packet_formats, "packet format", version, name, make);
}

std::unique_ptr<PacketFormat> make_packet_format(const std::string& name) {
  return make_from(registry().packet_formats, "packet format", name);
}

bool register_transport(int version, const char* name, Transport* (*make)()) noexcept {
  return enter(registry().transports, "transport", version, name, make);
}

std::unique_ptr<Transport> make_transport(const std::string& name) {
  return make_from(registry().transports, "transport", name);
}

std::vector<BlockKind> block_kinds() {
  const std::scoped_lock lock(registry().mutex);
  std::vector<BlockKind> kinds;
  for (const auto& [name, kind] : registry().kinds) kinds.push_back(kind);
  return kinds;
}

BlockKind find_block_kind(const std::string& name) {
  check_usable(name);
  std::vector<std::string> known;
  for (const BlockKind& kind : block_kinds()) {
    if (kind.name == name) return kind;
    known.push_back(kind.name);
  }
  throw ConfigError("unknown block '", name, "'; ", suggest(name, known));
}

std::string detail::module_path(const std::string& name) {
  Dl_info core{};
  dladdr(reinterpret_cast<void*>(&module_path), &core);
  return std::filesystem::path(core.dli_fname).replace_filename("libfringe_" + name + ".so");
}

void load_plugin(const std::string& path) {
  if (std::error_code ignored; std::filesystem::is_other(path, ignored)) {
    throw ConfigError("cannot load the plugin ", path, ": it is a pipe or a device, not a file");
  }
  Registry& all = registry();
  if (detail::is_script(path)) {
    if (all.load_script != nullptr) return all.load_script(path);
    throw ConfigError("cannot load the plugin ", path, ": this program has no Python in it; ",
                      "run the pipeline with 'fringe run', or from Python");
  }
  const std::scoped_lock lock(all.mutex);
  auto kinds = all.kinds;
  auto packet_formats = all.packet_formats;
  auto transports = all.transports;
  auto problems = std::exchange(all.problems, {});
  // Without a slash, dlopen would search the system's folders and not the working one.
  const std::string file = path.find('/') == std::string::npos ? "./" + path : path;
  void* handle = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);  // Never closed: its blocks stay.
  std::swap(problems, all.problems);
  if (handle == nullptr) {
    throw ConfigError("cannot load the plugin ", path, ": ", explain_load_error(dlerror()));
  }

  std::vector<std::string> causes;
  causes.reserve(problems.size());
  for (const auto& [name, cause] : problems) causes.push_back(cause);
  if (causes.empty() && all.kinds.size() == kinds.size() &&
      all.packet_formats.size() == packet_formats.size() &&
      all.transports.size() == transports.size()) {
    causes.emplace_back("it holds no FRINGE_BLOCK or FRINGE_PACKET_FORMAT, nor a FRINGE_TRANSPORT");
  }
  const std::string& problem =
      all.plugin_problems.try_emplace(handle, join(causes, "; ")).first->second;
  if (problem.empty()) return;
  all.kinds = std::move(kinds);  // A plugin that is refused adds nothing.
  all.packet_formats = std::move(packet_formats);
  all.transports = std::move(transports);
  throw ConfigError("cannot use the plugin ", path, ": ", problem);
}

}  // namespace fringe
