#include "io/journaled_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <limits>
#include <string_view>
#include <system_error>
#include <utility>

#include "fringe/error.h"
#include "fringe/rational.h"

namespace fringe {
namespace {

constexpr std::int64_t page_bytes = 8192;
constexpr std::int64_t everything = std::numeric_limits<std::int64_t>::max();

// What a file starts with until its first commit.
constexpr std::string_view blank_mark = "Fringe has flushed nothing to this file.\n";

// A journal is entries, each an offset and a page, and then this, at the very end of the file.
struct Trailer {
  static constexpr std::uint64_t version_1 = 0x314A'4547'4E49'5246;  // "FRINGEJ1"

  std::uint64_t magic = version_1;
  std::int64_t start = 0;  // Of the journal.
  std::int64_t size = 0;   // Of the file without it.
  std::uint64_t checksum = 0;
};
constexpr std::int64_t entry_bytes = sizeof(std::int64_t) + page_bytes;

template <class T>
std::span<std::byte> bytes_of(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

// FNV-1a, begun from the trailer's other fields.
std::uint64_t checksum_of(const Trailer& trailer, std::span<const std::byte> entries) {
  std::uint64_t sum = trailer.magic + trailer.start + (31 * trailer.size);
  for (const std::byte byte : entries)
    sum = (sum ^ std::to_integer<unsigned>(byte)) * 0x100000001B3;
  return sum;
}

}  // namespace

JournaledFile::JournaledFile(std::string path, Mode mode)
    : path_(std::move(path)),
      descriptor_(
          open(path_.c_str(), O_RDWR | O_CLOEXEC | (mode == Mode::recover ? 0 : O_CREAT), 0666)),
      synced_(mode != Mode::create) {
  if (descriptor_ < 0) {
    throw Error("cannot ", mode == Mode::recover ? "open '" : "create '", path_,
                "': ", std::generic_category().message(errno));
  }
  regular_ = std::filesystem::is_regular_file(path_);
  if (lseek(descriptor_, 0, SEEK_SET) < 0) {
    ::close(descriptor_);
    throw Error("cannot write '", path_, "': this format needs an ordinary file, not a pipe");
  }
  if (!regular_) return;
  if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    ::close(descriptor_);
    throw Error("another program has '", path_, "' open; stop that first");
  }
  if (mode == Mode::recover) {
    replay_journal();
    return;
  }
  // Truncating even an empty file would make ext4 write all of it out when it is closed.
  if (stored_size() > 0) note(ftruncate(descriptor_, 0) == 0);
  store(0, std::as_bytes(std::span(blank_mark)));
  size_ = std::ssize(blank_mark);
  held_below_ = page_bytes;
  pages_[0].resize(page_bytes);
}

JournaledFile::~JournaledFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

void JournaledFile::note(bool succeeded) {
  if (!succeeded && !failed()) error_ = errno;
}

void JournaledFile::check() const {
  if (!failed()) return;
  has_thrown_ = true;
  const std::string cause = std::generic_category().message(error_);
  const bool full = error_ == ENOSPC || error_ == EDQUOT;
  throw Error("cannot write '", path_, "': ", full ? "the disk is full (" + cause + ")" : cause);
}

std::int64_t JournaledFile::stored_size() const { return lseek(descriptor_, 0, SEEK_END); }

void JournaledFile::sync() {
  if (synced_ && !failed()) note(fdatasync(descriptor_) == 0);
}

void JournaledFile::read_stored(std::int64_t offset, std::span<std::byte> bytes) {
  while (!bytes.empty() && descriptor_ >= 0) {
    const ssize_t count = pread(descriptor_, bytes.data(), bytes.size(), offset);
    note(count >= 0);
    if (count <= 0) break;
    offset += count;
    bytes = bytes.subspan(count);
  }
  std::ranges::fill(bytes, std::byte{});
}

void JournaledFile::store(std::int64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty() && !failed()) {
    const ssize_t count = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    note(count >= 0);
    if (count < 0) break;
    offset += count;
    bytes = bytes.subspan(count);
  }
}

void JournaledFile::read(std::int64_t offset, std::span<std::byte> bytes) {
  read_stored(offset, bytes);
  const std::int64_t end = offset + std::ssize(bytes);
  for (auto page = pages_.upper_bound(offset - page_bytes);
       page != pages_.end() && page->first < end; ++page) {
    const std::int64_t from = std::max(offset, page->first);
    std::memcpy(&bytes[from - offset], &page->second[from - page->first],
                std::min(end, page->first + page_bytes) - from);
  }
}

void JournaledFile::write(std::int64_t offset, std::span<const std::byte> bytes) {
  const std::int64_t held = std::clamp<std::int64_t>(held_below_ - offset, 0, std::ssize(bytes));
  store(offset + held, bytes.subspan(held));
  if (!failed()) bytes = bytes.first(held);
  while (!bytes.empty()) {
    const std::int64_t within = offset % page_bytes;
    const std::int64_t count = std::min(page_bytes - within, std::ssize(bytes));
    const auto [page, added] = pages_.try_emplace(offset - within, page_bytes);
    if (added && count < page_bytes) read_stored(page->first, page->second);
    std::memcpy(&page->second[within], bytes.data(), count);
    offset += count;
    bytes = bytes.subspan(count);
  }
}

void JournaledFile::append_journal(std::int64_t size) {
  std::vector<std::byte> journal;
  journal.reserve((pages_.size() * entry_bytes) + sizeof(Trailer));
  for (const auto& [offset, page] : pages_) {
    // A page may lie in a hole, and nothing may run out of room once the journal is whole.
    note(fallocate(descriptor_, 0, offset, page_bytes) == 0 || errno == EOPNOTSUPP);
    std::int64_t place = offset;
    journal.insert(journal.end(), bytes_of(place).begin(), bytes_of(place).end());
    journal.insert(journal.end(), page.begin(), page.end());
  }
  Trailer trailer{.start = std::max({size, held_below_, stored_size()}), .size = size};
  trailer.checksum = checksum_of(trailer, journal);
  journal.insert(journal.end(), bytes_of(trailer).begin(), bytes_of(trailer).end());
  sync();  // What the journal points at comes first.
  store(trailer.start, journal);
  sync();
}

bool JournaledFile::replay_journal() {
  Trailer trailer;
  const std::int64_t end = stored_size() - std::ssize(bytes_of(trailer));
  if (end < 0) return false;
  read_stored(end, bytes_of(trailer));
  if (trailer.magic != Trailer::version_1 || trailer.size < 0 || trailer.start < trailer.size ||
      trailer.start > end || (end - trailer.start) % entry_bytes != 0) {
    return false;
  }
  std::vector<std::byte> entries(end - trailer.start);
  read_stored(trailer.start, entries);
  if (checksum_of(trailer, entries) != trailer.checksum) return false;
  for (std::int64_t at = 0; at < std::ssize(entries); at += entry_bytes) {
    std::int64_t offset = 0;
    std::memcpy(&offset, &entries[at], sizeof offset);
    store(offset, std::span(entries).subspan(at + sizeof offset, page_bytes));
  }
  sync();
  if (!failed()) note(ftruncate(descriptor_, trailer.size) == 0);
  size_ = trailer.size;
  return true;
}

// A commit ends as a recovery does, so that every run exercises that code.
void JournaledFile::commit(std::int64_t size) {
  check();
  if (!regular_) return;
  append_journal(size);
  if (!failed() && !replay_journal() && !failed()) error_ = EIO;
  check();
  pages_.clear();
  held_below_ = round_up(size, page_bytes);
}

bool JournaledFile::is_blank() {
  std::string start(blank_mark.size(), 0);
  read_stored(0, std::as_writable_bytes(std::span(start)));
  return regular_ && (start == blank_mark || stored_size() == 0);
}

void JournaledFile::close() {
  const int earlier = std::exchange(error_, 0);
  if (regular_ && size_ >= 0 && stored_size() > size_ && !replay_journal()) {
    note(ftruncate(descriptor_, size_) == 0);
  }
  note(::close(std::exchange(descriptor_, -1)) == 0);
  held_below_ = everything;
  check();
  error_ = earlier;
}

}  // namespace fringe
