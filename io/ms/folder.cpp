#include "io/ms/folder.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "core/block/modules.h"
#include "core/ranks/message.h"
#include "fringe/error.h"
#include "fringe/rational.h"

namespace fringe::ms {

using detail::Message;

// NOLINTBEGIN(misc-use-anonymous-namespace): Message finds these beside their types.
static void carry(Message& message, Station& x) {
  message(x.name, x.mount, x.position_m, x.diameter_m, x.feeds, x.feed_angles_rad);
}
static void carry(Message& message, Setup& x) {
  message(x.telescope, x.observer, x.project, x.units, x.pol_convention, x.site_m, x.stations,
          x.knows_feeds, x.first, x.second, x.products, x.frequencies_hz, x.channel_width_hz,
          x.channels);
}
static void carry(Message& message, Field& x) { message(x.name, x.ra_rad, x.dec_rad); }
static void carry(Message& message, Log& x) { message(x.fields, x.integrations, x.history); }
// NOLINTEND(misc-use-anonymous-namespace)

namespace {

namespace fs = std::filesystem;

// The journal's first entry is the Setup, and each later one a Log. Its name holds its version.
constexpr const char* journal_name = "fringe-journal-1";
// Holds disk space for the tables, so that they can be made on a full disk.
constexpr const char* reserve_name = "fringe-reserve";
constexpr const char* workshop_name = "fringe-tables";

struct EntryHead {
  std::uint64_t bytes = 0;
  std::uint64_t checksum = 0;

  static EntryHead of(const std::string& entry) {
    return {entry.size(), std::hash<std::string>{}(entry)};
  }
};

std::string rows_name(const LargeColumn& column) { return concat("fringe-", column.name); }

MakeTables& module_function() {
  static MakeTables* const function = [] {
    void* module = dlopen(detail::module_path("ms").c_str(), RTLD_NOW | RTLD_LOCAL);
    void* entry = module != nullptr ? dlsym(module, "fringe_make_tables") : nullptr;
    if (entry == nullptr) {
      throw ConfigError("a Measurement Set needs its module and casacore (", dlerror(),
                        "); install casacore-dev and build Fringe again, or use write_uvfits");
    }
    return reinterpret_cast<MakeTables*>(entry);
  }();
  return *function;
}

// Up to the first entry that a crash cut short.
std::pair<Setup, Log> read_journal(const fs::path& path) {
  std::ifstream journal(path, std::ios::binary);
  if (!journal) throw Error("cannot read '", path.string(), "'");
  const std::uintmax_t size = fs::file_size(path);
  const auto next = [&]() -> std::optional<std::string> {
    EntryHead head;
    if (!journal.read(reinterpret_cast<char*>(&head), sizeof head) || head.bytes > size) return {};
    std::string entry(head.bytes, 0);
    journal.read(entry.data(), ssize(entry));
    if (!journal || EntryHead::of(entry).checksum != head.checksum) return {};
    return entry;
  };
  const std::optional<std::string> first = next();
  if (!first) return {};
  Log log;
  while (const std::optional<std::string> entry = next()) {
    const Log more = Message::unpack<Log>(*entry);
    std::ranges::copy(more.fields, std::back_inserter(log.fields));
    std::ranges::copy(more.integrations, std::back_inserter(log.integrations));
    std::ranges::copy(more.history, std::back_inserter(log.history));
  }
  return {Message::unpack<Setup>(*first), log};
}

// Returns the names of the large columns' files.
std::vector<std::string> make_tables(const fs::path& folder, const Setup& setup, const Log& log,
                                     const std::vector<LargeColumn>& columns) {
  fs::remove_all(folder / workshop_name);
  // casacore would take a $ or a ~ in the folder's own name for a variable.
  const detail::Descriptor held = detail::open_descriptor(folder, O_RDONLY);
  if (!held) throw Error("cannot open '", folder.string(), "'");
  MakeTables& make = module_function();
  std::vector<std::string> files;
  try {
    make(concat("/proc/self/fd/", *held, "/", workshop_name), setup, log, columns, files);
  } catch (const std::exception& error) {
    throw Error("cannot make the tables of '", folder.string(), "': ", error.what(),
                "; its data is safe, so mend that and run `fringe recover`");
  }
  return files;
}

void sync_all(const fs::path& folder) {
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (const auto file = detail::open_descriptor(entry.path(), O_RDONLY)) fsync(*file);
  }
  if (const auto file = detail::open_descriptor(folder, O_RDONLY)) fsync(*file);
}

}  // namespace

void require_casacore() { module_function(); }

std::vector<LargeColumn> large_columns(const Setup& setup) {
  const std::int64_t products = ssize(setup.products);
  const std::int64_t size = products * setup.channels;
  const std::int64_t tile_rows = round_up(ceil_div(1 << 15, size), 8);
  constexpr std::int64_t small_tile_rows = 1024;
  return {{"UVW", {3}, 3 * 64L, small_tile_rows},
          {"DATA", {products, setup.channels}, size * 64, tile_rows},
          {"FLAG", {products, setup.channels}, size, tile_rows},
          {"WEIGHT_SPECTRUM", {products, setup.channels}, size * 32, tile_rows},
          {"WEIGHT", {products}, products * 32, small_tile_rows},
          {"SIGMA", {products}, products * 32, small_tile_rows}};
}

Folder::File::File(std::string name)
    : path(std::move(name)), descriptor(detail::open_descriptor(path, O_RDWR | O_CREAT)) {
  check(descriptor != nullptr);
}

void Folder::File::check(bool succeeded) const {
  if (succeeded) return;
  const std::string cause = std::generic_category().message(errno);
  throw Error("cannot write '", path, "': ", cause);
}

void Folder::File::write(std::int64_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(*descriptor, bytes.data(), bytes.size(), offset);
    check(count >= 0);
    offset += count;
    bytes = bytes.subspan(count);
  }
}

Folder::Folder(const std::string& path, const Setup& setup, bool sync)
    : sync_(sync),
      rows_per_integration_(setup.rows_per_integration()),
      columns_(large_columns(setup)),
      fixed_reserve_bytes_((512 << 10) + (1024 * ssize(setup.stations)) +
                           (64 * ssize(setup.frequencies_hz))),
      mark_(fs::path(path) / folder_mark),
      journal_(fs::path(path) / journal_name),
      reserve_(fs::path(path) / reserve_name) {
  for (const LargeColumn& column : columns_) {
    files_.emplace_back(fs::path(path) / rows_name(column));
    fixed_reserve_bytes_ += column.file_bytes(1);
  }
  append(Message::pack(setup));
}

void Folder::make_room(std::int64_t integrations, std::int64_t lines) {
  const std::int64_t rows = integrations * rows_per_integration_;
  for (std::size_t n = 0; n < files_.size(); ++n) {
    const std::int64_t size = columns_[n].file_bytes(rows);
    if (size > files_[n].size) files_[n].check(ftruncate(*files_[n].descriptor, size) == 0);
    files_[n].size = size;
  }
  const std::int64_t size =
      round_up(fixed_reserve_bytes_ + (9 * rows) + (128 * integrations) + (512 * lines), 1 << 16);
  if (size <= reserve_.size) return;
  errno = posix_fallocate(*reserve_.descriptor, reserve_.size, size - reserve_.size);
  reserve_.check(errno == 0);
  reserve_.size = size;
}

void Folder::write(Column column, std::int64_t offset, std::span<const std::byte> bytes) const {
  files_[column].write(offset, bytes);
}

void Folder::read(Column column, std::int64_t offset, std::span<std::byte> bytes) const {
  const File& file = files_[column];
  file.check(pread(*file.descriptor, bytes.data(), bytes.size(), offset) == std::ssize(bytes));
}

void Folder::append(const std::string& entry) {
  const EntryHead head = EntryHead::of(entry);
  const std::string whole = std::string(reinterpret_cast<const char*>(&head), sizeof head) + entry;
  journal_.write(journal_.size, std::as_bytes(std::span(whole)));
  journal_.size += ssize(whole);
}

void Folder::commit(const Log& more) {
  for (const File& file : files_) file.check(!sync_ || fdatasync(*file.descriptor) == 0);
  append(Message::pack(more));
  journal_.check(!sync_ || fdatasync(*journal_.descriptor) == 0);
}

std::int64_t finish(const std::string& path, bool sync) {
  const fs::path folder = path;
  const auto [setup, log] = read_journal(folder / journal_name);
  if (log.integrations.empty()) return 0;
  require_casacore();
  fs::remove(folder / reserve_name);
  const std::vector<LargeColumn> columns = large_columns(setup);
  const std::vector<std::string> files = make_tables(folder, setup, log, columns);
  const fs::path workshop = folder / workshop_name;
  for (std::size_t n = 0; n < columns.size(); ++n) {
    const std::uintmax_t size =
        columns[n].file_bytes(ssize(log.integrations) * setup.rows_per_integration());
    if (const fs::path rows = folder / rows_name(columns[n]); fs::exists(rows)) {
      fs::rename(rows, folder / files[n]);
    }
    if (fs::file_size(workshop / files[n]) != size || fs::file_size(folder / files[n]) < size) {
      throw Error("the column ", columns[n].name, " of '", path,
                  "' does not have the size that casacore expects");
    }
    fs::resize_file(folder / files[n], size);
    fs::remove(workshop / files[n]);
  }
  const std::vector<fs::path> tables(fs::directory_iterator(workshop), {});
  for (const fs::path& table : tables) {
    if (fs::is_directory(table)) fs::remove_all(folder / table.filename());
    fs::rename(table, folder / table.filename());
  }
  fs::remove(workshop);
  if (sync) sync_all(folder);
  fs::remove(folder / journal_name);
  return ssize(log.integrations);
}

std::optional<std::string> recover(const std::string& path) {
  const fs::path folder = path;
  if (fs::exists(folder / journal_name)) {
    const std::int64_t integrations = finish(path, true);
    return integrations > 0 ? std::optional(concat(integrations, " integrations")) : std::nullopt;
  }
  if (fs::exists(folder / "table.dat")) return "all that was written";
  if (std::ranges::all_of(fs::directory_iterator(folder), [](const fs::directory_entry& entry) {
        return entry.path().filename() == folder_mark;
      })) {
    return std::nullopt;
  }
  throw Error("cannot recover '", path, "': it is no Measurement Set that Fringe began");
}

}  // namespace fringe::ms
