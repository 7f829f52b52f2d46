#include "core/files/claims.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <mutex>
#include <thread>

namespace fringe::detail {
namespace {

namespace fs = std::filesystem;

// Readers do not know which run they serve, so what they note goes to all that listen.
struct Runs {
  std::mutex mutex;  // Also for the members of each.
  std::set<Claims*> all;
};

Runs& runs() {
  static Runs instance;
  return instance;
}

// Follows symbolic links, but stops at one of /proc that stands for a pipe or a nameless file.
fs::path follow_links(const fs::path& start) {
  constexpr int most_links = 40;
  std::error_code ignored;
  fs::path path = fs::absolute(start);
  for (int links = 0; links < most_links; ++links) {
    const fs::path folder = fs::weakly_canonical(path.parent_path(), ignored);
    if (!folder.empty()) path = folder / path.filename();
    if (!fs::is_symlink(path, ignored)) break;
    const fs::path target = folder / fs::read_symlink(path, ignored);
    if (path.string().starts_with("/proc/") && !fs::is_regular_file(target, ignored)) break;
    path = target;
  }
  return path.lexically_normal();
}

// Opening a pipe would wait for ever for a reader. One that starts with the run is given a moment.
Descriptor open_pipe(const std::string& path) {
  constexpr int tries = 60;
  for (int tried = 0; tried < tries; ++tried) {
    if (Descriptor end = open_descriptor(path, O_WRONLY | O_NONBLOCK)) return end;
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  return nullptr;
}

}  // namespace

std::optional<FileId> file_id(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return FileId{status.st_dev, status.st_ino};
}

Descriptor open_descriptor(const std::string& path, int flags) {
  const int number = ::open(path.c_str(), flags | O_CLOEXEC, 0666);
  if (number < 0) return nullptr;
  return {new int(number), [](const int* owned) {
            ::close(*owned);
            delete owned;
          }};
}

std::string real_path(const std::string& path) { return follow_links(path); }

bool is_stream(const std::string& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored) || real_path(path).starts_with("/proc/");
}

std::string tagged_path(const std::string& path, const std::string& tag) {
  if (std::error_code ignored; fs::is_character_file(path, ignored)) return path;
  fs::path tagged = path;
  return tagged.replace_filename(tagged.stem().string() + tag + tagged.extension().string());
}

std::vector<std::string> note_read(const std::string& path) {
  std::vector<std::string> files{path};
  if (!file_id(path)) {
    glob_t found{};
    glob(path.c_str(), 0, nullptr, &found);
    files.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
    globfree(&found);
  }
  for (const std::string& file : files) {
    const std::optional<FileId> id = file_id(file);
    const std::scoped_lock lock(runs().mutex);
    for (Claims* run : runs().all) {
      if (id && run->listening_) run->inputs_.insert(*id);
    }
  }
  return files;
}

// The lock is on one byte of the folder, chosen by the name, so it needs no file and dies with the
// program. A folder can only be locked for reading; the test is whether someone else has too.
Descriptor lock_name(const std::string& path) {
  const fs::path real = real_path(path);
  Descriptor folder = open_descriptor(real.parent_path(), O_RDONLY);
  if (!folder) return std::make_shared<int>(-1);  // Whoever writes there will learn why.
  for (const char* suffix : {"", partial_suffix}) {
    const std::size_t hash = std::hash<std::string>{}(real.filename().string() + suffix);
    flock range{.l_type = F_RDLCK, .l_start = static_cast<off_t>(hash >> 2), .l_len = 1};
    fcntl(*folder, F_OFD_SETLK, &range);
    range.l_type = F_WRLCK;
    const bool held = fcntl(*folder, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
    if (held && range.l_len == 1) return nullptr;
  }
  return folder;
}

Claims::Claims() {
  const std::scoped_lock lock(runs().mutex);
  runs().all.insert(this);
}

Claims::~Claims() {
  const std::scoped_lock lock(runs().mutex);
  runs().all.erase(this);
}

void Claims::listen(bool on) {
  const std::scoped_lock lock(runs().mutex);
  listening_ = on;
}

bool Claims::reads(const std::string& path) const {
  const std::optional<FileId> id = file_id(path);
  const std::scoped_lock lock(runs().mutex);
  return id && inputs_.contains(*id);
}

// Whatever the folder holds would go with it.
Objection Claims::object_to_folder(const std::string& folder, const FileWriter& writer) const {
  for (const auto& [name, claim] : claims_) {
    if (name.starts_with(folder + "/")) return concat("'", claim.writer, "' writes into");
  }
  std::error_code ignored;
  if (!fs::is_directory(folder, ignored) || fs::is_empty(folder, ignored)) return std::nullopt;
  if (!fs::exists(fs::path(folder) / writer.folder_mark, ignored)) {
    return concat("would replace the folder ", folder,
                  ", and that holds other things than this block writes; choose another name");
  }
  for (const auto& entry : fs::recursive_directory_iterator(folder, ignored)) {
    if (const auto id = file_id(entry.path()); id && inputs_.contains(*id)) {
      return concat("holds the input ", entry.path().string(), "; choose another name");
    }
  }
  return std::nullopt;
}

Objection Claims::object(const std::string& path, const FileWriter& writer) const {
  const std::string real = real_path(path);
  const std::string partial = real + partial_suffix;
  const auto is_input = [&](const std::string& name) {
    const std::optional<FileId> id = file_id(name);
    return id && inputs_.contains(*id);
  };
  std::error_code ignored;
  if (!writer.folder_mark.empty()) {
    if (is_stream(path)) return "is a pipe or a device; name a folder that may be made";
    for (const std::string& folder : {real, partial}) {
      if (Objection objection = object_to_folder(folder, writer)) return objection;
    }
  } else if (fs::is_directory(path, ignored)) {
    return "is a folder; give it a file name";
  }
  for (fs::path above = fs::path(real).parent_path(); above.has_filename();
       above = above.parent_path()) {
    const auto claim = claims_.find(
        above.extension() == partial_suffix ? above.parent_path() / above.stem() : above);
    if (claim != claims_.end())
      return concat("lies within what '", claim->second.writer, "' writes");
  }
  if (fs::is_character_file(path, ignored)) return std::nullopt;  // Such as /dev/null.
  if (is_input(path)) return "is also an input; choose another name";
  if (is_input(partial)) {
    return concat("is first written as ", path, partial_suffix,
                  ", and that is also an input; choose another name");
  }
  std::vector<std::string> rivals{real, partial};
  if (real.ends_with(partial_suffix)) rivals.push_back(fs::path(real).replace_extension());
  if (const auto id = file_id(path); id && linked_.contains(*id)) rivals.push_back(linked_.at(*id));
  for (const std::string& name : rivals) {
    const auto claim = claims_.find(name);
    if (claim == claims_.end()) continue;
    if (claim->second.writer != writer.name || name != real) {
      return concat("'", claim->second.writer, "' also writes");
    }
    if (claim->second.taken) return "this run has already written";
  }
  // A pipe holds nothing that could be lost.
  if (writer.may_replace || fs::is_fifo(path, ignored)) return std::nullopt;
  if (fs::exists(fs::symlink_status(partial, ignored)) && !fs::is_empty(partial, ignored)) {
    return concat("an unfinished run has begun as ", path, partial_suffix,
                  "; finish that with `fringe recover`, or use --force to replace it");
  }
  if (fs::exists(path, ignored)) return "exists; use --force or 'overwrite: true' to replace it";
  return std::nullopt;
}

Objection Claims::reserve(const std::string& path, const FileWriter& writer) {
  const std::scoped_lock lock(runs().mutex);
  if (Objection objection = object(path, writer)) return objection;
  claims_[real_path(path)].writer = writer.name;
  std::error_code ignored;
  if (const auto id = file_id(path); id && fs::hard_link_count(path, ignored) > 1) {
    linked_[*id] = real_path(path);
  }
  return std::nullopt;
}

Objection Claims::take(const std::string& path, const FileWriter& writer) {
  std::error_code ignored;
  const bool is_pipe = fs::is_fifo(path, ignored);
  Descriptor hold = is_pipe ? open_pipe(path) : nullptr;
  if (is_pipe && !hold) {
    return "is a pipe that nothing reads; start its reader first, or name a file";
  }
  const std::scoped_lock lock(runs().mutex);
  if (Objection objection = object(path, writer)) return objection;
  if (!is_stream(path)) {
    hold = lock_name(path);
    if (!hold) return "another run is writing; stop that, or choose another name";
  }
  claims_[real_path(path)] = {writer.name, true, hold};
  return std::nullopt;
}

std::string Claims::take_another(const std::string& path, const FileWriter& writer) {
  for (int number = 2;; ++number) {
    const std::string other = tagged_path(path, concat("_", number));
    if (!is_stream(other) && !take(other, {.name = writer.name})) return other;
  }
}

Objection Claims::object_to_replacing(const std::string& folder, const FileWriter& writer) const {
  const std::scoped_lock lock(runs().mutex);
  return object_to_folder(real_path(folder), writer);
}

void Claims::release(const std::string& path) {
  const std::scoped_lock lock(runs().mutex);
  if (const auto claim = claims_.find(real_path(path)); claim != claims_.end()) {
    claim->second.hold.reset();
  }
}

void Claims::release_all(const std::string& writer) {
  const std::scoped_lock lock(runs().mutex);
  for (auto& [path, claim] : claims_) {
    if (claim.writer == writer) claim.hold.reset();
  }
}

}  // namespace fringe::detail
