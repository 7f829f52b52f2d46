#include "io/partial_file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <limits>

namespace fringe {

namespace fs = std::filesystem;

namespace {

[[noreturn]] void fail_to(const std::string& action) {
  const int cause = errno;
  throw Error("cannot ", action, ": ", std::generic_category().message(cause));
}

// Returns false if `to` exists and is to be kept.
bool rename_file(const std::string& from, const std::string& to, bool replace) {
  if (!replace) {
    if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0) return true;
    // Some file systems, such as NFS, cannot test and rename in one step.
    if (fs::exists(fs::symlink_status(to))) return false;
  }
  if (std::rename(from.c_str(), to.c_str()) != 0)
    fail_to(concat("rename '", from, "' to '", to, "'"));
  return true;
}

// Of a folder, that of its largest file.
std::uintmax_t size_of_file(const std::string& path) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) return fs::file_size(path, ignored);
  std::uintmax_t largest = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, ignored)) {
    if (entry.is_regular_file(ignored)) largest = std::max(largest, entry.file_size(ignored));
  }
  return largest;
}

}  // namespace

void remove_output(const std::string& path, const std::string& mark) {
  if (fs::is_directory(fs::symlink_status(path))) {
    for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
      if (entry.path().filename() != mark) fs::remove_all(entry.path());
    }
  }
  fs::remove_all(path);
}

PartialFile::PartialFile(const detail::ClaimedOutput& output, const std::string& path,
                         IfTaken if_taken)
    : writer_(output.writer), may_replace_(writer_.may_replace) {
  const detail::Objection objection = writer_.claims->take(path, writer_);
  if (objection && if_taken == IfTaken::refuse) {
    output.fail(path == *output ? "is " : "leads to ", path, ", which ", *objection);
  }
  path_ = path;
  if (objection) take_another(*objection);
  name(path_);
  begin_again();
}

PartialFile::~PartialFile() {
  std::error_code ignored;
  if (working_ && fs::is_empty(working_path_, ignored)) fs::remove(working_path_, ignored);
  writer_.claims->release(path_);
}

void PartialFile::name(const std::string& path) {
  working_path_ = path_ = path;
  if (detail::is_stream(path)) return;
  if (fs::is_symlink(path)) path_ = detail::real_path(path);
  working_path_ = path_ + detail::partial_suffix;
}

void PartialFile::take_another(const std::string& objection) {
  const std::string wanted = std::exchange(path_, writer_.claims->take_another(path_, writer_));
  may_replace_ = false;
  writer_.warn(concat("the data goes to ", path_, " in place of ", wanted, ", which ",
                      objection.substr(0, objection.find(';'))));
}

void PartialFile::begin_again() {
  name(path_);
  if (working_path_ == path_) return;
  if (!writer_.folder_mark.empty()) {
    remove_output(working_path_, writer_.folder_mark);
    if (mkdir(working_path_.c_str(), 0777) != 0) fail_to(concat("create '", working_path_, "'"));
    working_ = true;
    return;
  }
  // What an earlier run left may be written over, but not a file that it is a link to.
  const fs::file_status left = fs::symlink_status(working_path_);
  if (fs::exists(left) && (!fs::is_regular_file(left) || fs::hard_link_count(working_path_) > 1)) {
    fs::remove(working_path_);
  }
  if (!detail::open_descriptor(working_path_, O_WRONLY | O_CREAT)) {
    fail_to(concat("create '", working_path_, "'"));
  }
  working_ = true;
}

std::int64_t PartialFile::room() const {
  auto bytes = std::numeric_limits<std::int64_t>::max();
  if (!working_) return bytes;
  if (rlimit limit{};
      getrlimit(RLIMIT_FSIZE, &limit) == 0 && std::cmp_less(limit.rlim_cur, bytes)) {
    bytes = static_cast<std::int64_t>(limit.rlim_cur - size_of_file(working_path_));
  }
  if (struct statvfs disk{}; statvfs(working_path_.c_str(), &disk) == 0 && disk.f_blocks > 0) {
    bytes = std::min(bytes, static_cast<std::int64_t>(disk.f_bavail * disk.f_frsize));
  }
  return bytes;
}

void PartialFile::sync() {
  if (!working_) return;
  const detail::Descriptor file = detail::open_descriptor(working_path_, O_RDONLY);
  if (!file || fdatasync(*file) != 0) fail_to(concat("write '", working_path_, "'"));
  if (std::exchange(folder_synced_, true)) return;
  // For the new name. Not every file system needs or allows it.
  if (const auto folder = detail::open_descriptor(fs::absolute(path_).parent_path(), O_RDONLY)) {
    fsync(*folder);
  }
}

void PartialFile::finish(bool complete) {
  if (!std::exchange(working_, false)) return;
  const std::optional<detail::FileId> there = detail::file_id(path_);
  const bool is_own = there && there == finished_ && fs::last_write_time(path_) == finished_at_;
  if (there && !is_own && !complete) {
    return writer_.warn(concat("the run was cut short, so '", path_,
                               "' is unchanged and the new data is in '", working_path_, "'"));
  }
  const bool is_input = !is_own && writer_.claims->reads(path_);
  bool replace = is_own || (may_replace_ && !is_input && fs::is_regular_file(path_));
  // A folder cannot be renamed onto another.
  if (const std::string& mark = writer_.folder_mark; !mark.empty()) {
    if (may_replace_ && !is_input && !writer_.claims->object_to_replacing(path_, writer_)) {
      remove_output(path_, mark);
    }
    replace = false;
  }
  while (!rename_file(working_path_, path_, std::exchange(replace, false))) {
    take_another(is_input ? "is also an input" : "now exists");
  }
  std::error_code ignored;  // Another program may already have moved it away.
  finished_ = detail::file_id(path_);
  finished_at_ = fs::last_write_time(path_, ignored);
}

}  // namespace fringe
