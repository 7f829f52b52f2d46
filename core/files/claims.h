// Which files a run reads, and which names its writers hold.
//
// Whatever opens a file for reading calls note_read(). Whatever writes one first asks the run's
// Claims for the name. That is refused if the file is an input, under any name or link; if another
// writer of this run or of another has it; or if it exists and the user has not asked to replace
// it. A claim on NAME includes NAME.partial, under which the file is written. An output that is a
// folder, as a Measurement Set is, also claims all that lies in it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "fringe/param.h"

namespace fringe::detail {

inline constexpr const char* partial_suffix = ".partial";

/// Tells every run of this program that the file is read. A path that does not exist is taken as a
/// glob. Returns the files that it stands for. Any thread may call it.
std::vector<std::string> note_read(const std::string& path);

/// The absolute path, with symbolic links followed even if they lead to no file yet.
std::string real_path(const std::string& path);
/// Whether it is a device, a pipe or a file without a name: these are written in place.
bool is_stream(const std::string& path);

/// What stays the same under every name of a file: its device and inode.
using FileId = std::pair<dev_t, ino_t>;
std::optional<FileId> file_id(const std::string& path);

/// An open file, closed with its last copy. Null if `open` failed, and errno then says why.
using Descriptor = std::shared_ptr<const int>;
Descriptor open_descriptor(const std::string& path, int flags);

class Claims;

/// A block that writes files, or the report.
struct FileWriter {
  Claims* claims = nullptr;
  std::string name;
  bool may_replace = false;
  std::function<void(const std::string&)> warn = {};
  /// Whether the run is draining or aborted. Only the block's own thread may ask.
  std::function<bool()> stopping = [] { return false; };
  /// For an output that is a folder: a file that every such folder holds. No other is replaced.
  std::string folder_mark = {};
};

/// The `path` of a sink that claims each file as it begins it. For a plain OutputFile, the runtime
/// claims the one path for the whole run.
class ClaimedOutput : public OutputFile {
 public:
  using OutputFile::OutputFile;

  FileWriter writer;  ///< Filled in by the planner, but for its folder_mark.
};

/// Why a name cannot be had, as the end of "out.h5, which ...". None if it can.
using Objection = std::optional<std::string>;

/// The claims of one run. Any thread may use them.
class Claims {
 public:
  Claims();
  Claims(const Claims&) = delete;
  Claims& operator=(const Claims&) = delete;
  ~Claims();

  /// Whether note_read() counts for this run: while it is planned, and from its start.
  void listen(bool on);
  [[nodiscard]] bool reads(const std::string& path) const;

  /// While planning: keeps the name from the run's other writers. It touches no file.
  [[nodiscard]] Objection reserve(const std::string& path, const FileWriter& writer);
  /// Before writing: also keeps it from other runs, until release(). A file's name is given once.
  [[nodiscard]] Objection take(const std::string& path, const FileWriter& writer);
  /// Takes the first of NAME_2.EXT, NAME_3.EXT and so on that holds no file, and returns it.
  [[nodiscard]] std::string take_another(const std::string& path, const FileWriter& writer);
  /// For a folder that is taken: whether what it has come to hold meanwhile forbids replacing it.
  [[nodiscard]] Objection object_to_replacing(const std::string& folder,
                                              const FileWriter& writer) const;
  /// Lets other runs have the name again.
  void release(const std::string& path);
  void release_all(const std::string& writer);

 private:
  struct Claim {
    std::string writer;
    bool taken = false;
    Descriptor hold = {};  // The lock; or for a pipe, an end that keeps its reader waiting.
  };

  friend std::vector<std::string> note_read(const std::string& path);
  [[nodiscard]] Objection object(const std::string& path, const FileWriter& writer) const;
  [[nodiscard]] Objection object_to_folder(const std::string& folder,
                                           const FileWriter& writer) const;

  bool listening_ = true;
  std::set<FileId> inputs_;
  std::map<std::string, Claim> claims_;   // By real path.
  std::map<FileId, std::string> linked_;  // Outputs with hard links, and the path of each claim.
};

/// Keeps other programs' Claims from the name for as long as the result lives. Null if one has it.
Descriptor lock_name(const std::string& path);

/// NAMETAG.EXT. A device such as /dev/null keeps its name.
std::string tagged_path(const std::string& path, const std::string& tag);

}  // namespace fringe::detail
