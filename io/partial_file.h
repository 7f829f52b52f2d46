// One output, from the claim on its name until it is whole.
//
// It is written as NAME.partial and renamed at the end, so an older NAME stays safe meanwhile, and
// other programs can tell a finished file by its name. It is a folder if its writer has a
// folder_mark.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/files/claims.h"

namespace fringe {

/// Write to working_path(), close that, then call finish().
class PartialFile {
 public:
  /// What to do if the name cannot be had. A run that is under way must not end for that.
  enum class IfTaken : std::uint8_t { refuse, rename };

  /// Claims `path`, which is the output's own or one derived from it, and makes the working file.
  PartialFile(const detail::ClaimedOutput& output, const std::string& path, IfTaken if_taken);
  explicit PartialFile(const detail::ClaimedOutput& output)
      : PartialFile(output, *output, IfTaken::refuse) {}
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;
  /// Removes a working file to which nothing was written.
  ~PartialFile();

  [[nodiscard]] const std::string& path() const { return path_; }
  /// NAME.partial, or the path itself if that is a device or a pipe.
  [[nodiscard]] const std::string& working_path() const { return working_path_; }
  /// How many more bytes the disk and the limits allow, as far as the system tells.
  [[nodiscard]] std::int64_t room() const;
  /// Waits until the disk has the working file.
  void sync();

  /// Gives the file its final name, or with a warning NAME_2, if the name now holds a file that
  /// may not be replaced. The output of a run that was cut short replaces no other file: it then
  /// keeps its working name.
  void finish(bool complete);
  /// After finish(): makes a new working file, whose finish() replaces the last.
  void begin_again();

 private:
  void take_another(const std::string& objection);
  void name(const std::string& path);

  const detail::FileWriter& writer_;
  std::string path_;
  std::string working_path_;
  bool may_replace_;
  bool working_ = false;  // Whether the working file is this one's.
  bool folder_synced_ = false;
  // The file that finish() last left, to tell it from one that has since taken its place.
  std::optional<detail::FileId> finished_;
  std::filesystem::file_time_type finished_at_;
};

/// Removes a file or a folder. A folder's `mark` goes last, so that what an interruption leaves can
/// still be told for what it was.
void remove_output(const std::string& path, const std::string& mark);

}  // namespace fringe
