// A Measurement Set that is being written, and how it becomes a whole one.
//
// casacore changes its indices in place, so a crash can spoil a table that it has open. While data
// flows, the folder therefore holds only files that grow at their ends: one for each large column,
// and a journal of the rest. When the run ends, or in `fringe recover`, casacore makes the tables
// of the journal, and the large columns' files are renamed into them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/files/claims.h"
#include "io/ms/contents.h"

namespace fringe::ms {

/// Every table of casacore has this file.
inline constexpr const char* folder_mark = "table.info";

/// Loads the module. Throws a ConfigError if it or casacore is missing.
void require_casacore();

/// The places in large_columns().
enum Column : std::uint8_t { uvw, data, flag, weight_spectrum, weight, sigma };
std::vector<LargeColumn> large_columns(const Setup& setup);

/// Each function throws if the disk fails it.
class Folder {
 public:
  /// `path` is an empty folder.
  Folder(const std::string& path, const Setup& setup, bool sync);

  /// Sizes the large columns for so many integrations, and keeps room on the disk for their tables,
  /// with so many `lines` of fields and history.
  void make_room(std::int64_t integrations, std::int64_t lines);
  /// Several threads may call these at once. What was never written reads as zeros.
  void write(Column column, std::int64_t offset, std::span<const std::byte> bytes) const;
  void read(Column column, std::int64_t offset, std::span<std::byte> bytes) const;
  /// From now on a crash keeps `more`, and the rows of its integrations.
  void commit(const Log& more);

 private:
  struct File {
    std::string path;
    detail::Descriptor descriptor;
    std::int64_t size = 0;

    explicit File(std::string name);
    void write(std::int64_t offset, std::span<const std::byte> bytes) const;
    void check(bool succeeded) const;
  };

  void append(const std::string& entry);

  bool sync_;
  std::int64_t rows_per_integration_;
  std::vector<LargeColumn> columns_;
  std::int64_t fixed_reserve_bytes_;
  File mark_, journal_, reserve_;
  std::vector<File> files_;
};

/// Makes a Measurement Set of what was committed to the folder, and returns its integrations. With
/// none it changes nothing. It may be interrupted and called again.
std::int64_t finish(const std::string& path, bool sync);
/// The same for whatever a crash left. Says what the folder then holds, unless that is nothing.
/// Throws if Fringe did not make it.
std::optional<std::string> recover(const std::string& path);

}  // namespace fringe::ms
