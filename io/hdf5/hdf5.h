// HDF5 files, groups, datasets and attributes. Any thread may use any of them. Every failure is an
// Error that names the file, the object and the cause.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/hdf5/data.h"
#include "io/hdf5/filters.h"
#include "io/journaled_file.h"

namespace fringe::hdf5 {

/// Shared ownership of an HDF5 identifier.
using Handle = std::shared_ptr<const std::int64_t>;

/// A group or a dataset. It keeps its file open.
class Object {
 public:
  Object() = default;
  Object(Handle handle, std::string file, std::string path)
      : handle_(std::move(handle)), file_(std::move(file)), path_(std::move(path)) {}

  /// Within the file, such as "/Header/latitude".
  [[nodiscard]] const std::string& path() const { return path_; }
  /// "'/data' in 'night.h5'", for messages.
  [[nodiscard]] std::string label() const;

  [[nodiscard]] std::vector<std::string> attribute_names() const;
  [[nodiscard]] bool has_attribute(const std::string& name) const;
  [[nodiscard]] Data attribute(const std::string& name) const;
  /// Replaces any of that name. Text is stored as variable-length UTF-8, which h5py reads as str.
  void set_attribute(const std::string& name, const Data& data) const;

  /// HDF5's own identifier, for the rest of this folder.
  [[nodiscard]] std::int64_t id() const { return *handle_; }

 protected:
  Handle handle_;
  std::string file_;
  std::string path_;
};

enum class Compression : std::uint8_t { none, gzip, lzf, bitshuffle };

/// How a new dataset is stored.
struct Storage {
  /// Empty for one contiguous piece. A chunked dataset can grow along one axis.
  Shape chunk = {};
  Compression compression = Compression::none;
  /// Stores i8 or u8 zeros and ones as the FALSE/TRUE enumeration that h5py reads as bool.
  bool boolean = false;
  /// One element of the dataset's type: what it holds wherever nothing is written.
  Data fill = {};
  int growing_axis = 0;
};

/// A box within a dataset.
struct Slab {
  Shape start;
  Shape count;
};

class Dataset : public Object {
 public:
  using Object::Object;

  /// Empty for a scalar.
  [[nodiscard]] Shape shape() const;
  /// The type that holds its elements in memory; none for text or records. A pair of numbers named
  /// r and i, re and im, or real and imag is complex, and a boolean is i8.
  [[nodiscard]] std::optional<DType> dtype() const;
  [[nodiscard]] bool is_text() const;
  /// Empty unless it is chunked.
  [[nodiscard]] Shape chunk() const;
  /// Its compression and other filters, in the order in which they were applied.
  [[nodiscard]] std::vector<Filter> filters() const;

  /// All of it. Refuses more than Data::max_bytes.
  [[nodiscard]] Data read() const;
  /// Into C order at `to`, converting to `type`, which is complex only if the dataset is.
  void read(const Slab& slab, DType type, void* to) const;
  /// The chunk that starts at `corner`, as it is stored. Throws unless all its filters ran.
  [[nodiscard]] std::vector<std::byte> stored_chunk(const Shape& corner) const;
  /// `count` whole indices of the first axis.
  [[nodiscard]] Slab rows(std::int64_t first, std::int64_t count) const;

  /// `from` holds elements of dtype(), in C order.
  void write(const Slab& slab, const void* from) const;
  /// Adds `count` indices to the first axis. If that fails, the dataset keeps its length.
  void append(std::int64_t count, const void* from) const;
  void resize(std::int64_t length, int axis = 0) const;
};

/// A name may be a path of several parts. Groups on the way to a new object are made.
class Group : public Object {
 public:
  using Object::Object;

  /// Its members, by name.
  [[nodiscard]] std::vector<std::string> names() const;
  /// Whether the name leads to a group or a dataset.
  [[nodiscard]] bool has(const std::string& name) const;
  [[nodiscard]] bool has_dataset(const std::string& name) const;
  /// The paths of all the groups and datasets below it, each once.
  [[nodiscard]] std::vector<std::string> descendants() const;

  [[nodiscard]] Object object(const std::string& name) const;
  [[nodiscard]] Group group(const std::string& name) const;
  /// `cache_bytes` is room for decompressed chunks. Refuses a dataset that lacks a source file.
  [[nodiscard]] Dataset dataset(const std::string& name, std::int64_t cache_bytes = 1 << 20) const;
  [[nodiscard]] Data read(const std::string& name) const { return dataset(name).read(); }

  [[nodiscard]] Group create_group(const std::string& name) const;
  /// Complex is a compound of `r` and `i`. There is no ci4.
  [[nodiscard]] Dataset create_dataset(const std::string& name, DType type, const Shape& shape,
                                       const Storage& storage = {}) const;
  /// A whole small dataset, replacing any of that name. Text is stored with a fixed length.
  void write(const std::string& name, const Data& data) const;
  void remove(const std::string& name) const;

 private:
  [[nodiscard]] std::string path_of(const std::string& name) const;
  [[nodiscard]] Handle open_member(const std::string& name,
                                   std::int64_t cache_bytes = 1 << 20) const;
};

/// The root group of an existing file, for reading. Of one that is being written in SWMR mode, it
/// shows what has been flushed.
Group open(const std::string& path);

/// Whether the file starts as HDF5 does.
bool is_hdf5(const std::string& path);

/// The root group of a new file. Whatever happens to
/// the program or the disk, the file holds just what it did at some flush(), and at least the last
/// that returned. A write that fails shows at the next check(), flush() or close().
class NewFile : public Group {
 public:
  /// With `sync`, a flush waits for the disk.
  explicit NewFile(const std::string& path, bool sync = false);

  void check() const;
  void flush() const;
  /// Flushes. After a failed write it keeps what was flushed before, and throws unless an earlier
  /// call has. Nothing may be written afterwards.
  void close();
  /// In place of close(): leaves no file.
  void discard();

 private:
  std::shared_ptr<JournaledFile> stored_;
};

/// Makes what a NewFile left at `path` just what had been flushed. Returns false if that is
/// nothing. Throws if the file is still being written, or is not one of Fringe's.
bool recover(const std::string& path);

}  // namespace fringe::hdf5
