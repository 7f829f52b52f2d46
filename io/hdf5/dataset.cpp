#include <array>
#include <map>

#include "fringe/error.h"
#include "io/hdf5/driver.h"

namespace fringe::hdf5 {
namespace {

std::vector<Filter> filters_of(const Call& call, hid_t dataset) {
  static const std::map<H5Z_filter_t, std::string> known{
      {1, "gzip"},    {307, "bzip2"},        {32001, "blosc"}, {32004, "lz4"},
      {32013, "zfp"}, {32008, "bitshuffle"}, {32015, "zstd"},  {32026, "blosc2"}};
  const Handle settings = call.own(H5Dget_create_plist(dataset));
  std::vector<Filter> filters(call(H5Pget_nfilters(*settings)));
  for (unsigned index = 0; index < filters.size(); ++index) {
    std::array<char, 64> name{};
    std::vector<unsigned> values(8);
    std::size_t count = values.size();
    const H5Z_filter_t id = call(H5Pget_filter2(*settings, index, nullptr, &count, values.data(),
                                                name.size() - 1, name.data(), nullptr));
    values.resize(std::min(count, values.size()));
    filters[index] = {id, std::move(values), known.contains(id) ? known.at(id) : name.data()};
  }
  return filters;
}

// HDF5 blames a missing filter on its plugin folder, so after a failure look for one.
template <class Read>
void read_or_name_filter(const Call& call, hid_t dataset, const Read& read) {
  try {
    read();
  } catch (const Error&) {
    for (const Filter& filter : filters_of(call, dataset)) {
      if (H5Zfilter_avail(filter.id) > 0) continue;
      call.fail(concat("it needs the HDF5 filter ", filter.id, " (", filter.name,
                       "); install that plugin and name its folder in HDF5_PLUGIN_PATH"));
    }
    throw;
  }
}

Handle select(const Call& call, hid_t dataset, const Slab& slab) {
  Handle space = call.own(H5Dget_space(dataset));
  const auto rank = static_cast<std::size_t>(call(H5Sget_simple_extent_ndims(*space)));
  if (slab.start.size() != rank || slab.count.size() != rank) {
    call.fail(concat("it has ", rank, " axes, not ", slab.count.size()));
  }
  if (rank > 0) {
    call(H5Sselect_hyperslab(*space, H5S_SELECT_SET, to_sizes(slab.start).data(), nullptr,
                             to_sizes(slab.count).data(), nullptr));
  }
  return space;
}

}  // namespace

Shape Dataset::shape() const {
  const Call call("read " + label());
  return shape_of(call, *call.own(H5Dget_space(*handle_)));
}

std::optional<DType> Dataset::dtype() const {
  const Call call("read " + label());
  return dtype_for(call, *call.own(H5Dget_type(*handle_)));
}

bool Dataset::is_text() const {
  const Call call("read " + label());
  return H5Tget_class(*call.own(H5Dget_type(*handle_))) == H5T_STRING;
}

Shape Dataset::chunk() const {
  const Call call("read " + label());
  const Handle settings = call.own(H5Dget_create_plist(*handle_));
  if (H5Pget_layout(*settings) != H5D_CHUNKED) return {};
  std::array<hsize_t, H5S_MAX_RANK> sizes{};
  const int rank = call(H5Pget_chunk(*settings, sizes.size(), sizes.data()));
  return {sizes.begin(), sizes.begin() + rank};
}

std::vector<Filter> Dataset::filters() const {
  return filters_of(Call("read " + label()), *handle_);
}

Data Dataset::read() const {
  const Call call("read " + label());
  Data data;
  read_or_name_filter(call, *handle_, [&] {
    data = read_whole(call, *call.own(H5Dget_type(*handle_)), *call.own(H5Dget_space(*handle_)),
                      [&](hid_t type, void* to) {
                        return H5Dread(*handle_, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, to);
                      });
  });
  data.label = label();
  return data;
}

void Dataset::read(const Slab& slab, DType type, void* to) const {
  if (count_of(slab.count) == 0) return;
  const Call call("read " + label());
  const Handle memory = memory_type(call, *call.own(H5Dget_type(*handle_)), type);
  read_or_name_filter(call, *handle_, [&] {
    call(H5Dread(*handle_, *memory, *make_space(call, slab.count), *select(call, *handle_, slab),
                 H5P_DEFAULT, to));
  });
}

std::vector<std::byte> Dataset::stored_chunk(const Shape& corner) const {
  const Call call("read " + label());
  const std::optional<StoredChunk> chunk = find_chunk(call, *handle_, corner);
  if (!chunk || chunk->skipped_filters != 0) call.fail("it has no such chunk");
  std::vector<std::byte> bytes(chunk->bytes);
  input_file_of(call, *handle_).read(chunk->offset, bytes.data(), chunk->bytes);
  return bytes;
}

Slab Dataset::rows(std::int64_t first, std::int64_t count) const {
  Shape sizes = shape();
  if (sizes.empty()) throw Error(label(), " is a single value, not an array");
  Shape start(sizes.size());
  start[0] = first;
  sizes[0] = count;
  return {start, sizes};
}

void Dataset::write(const Slab& slab, const void* from) const {
  if (count_of(slab.count) == 0) return;
  const Call call("write " + label());
  call(H5Dwrite(*handle_, *call.own(H5Dget_type(*handle_)), *make_space(call, slab.count),
                *select(call, *handle_, slab), H5P_DEFAULT, from));
}

void Dataset::append(std::int64_t count, const void* from) const {
  const std::int64_t length = shape().at(0);
  resize(length + count);
  try {
    write(rows(length, count), from);
  } catch (const Error&) {
    const Call call("shorten " + label());
    H5Dset_extent(*handle_, to_sizes(rows(0, length).count).data());
    throw;
  }
}

void Dataset::resize(std::int64_t length, int axis) const {
  const Call call("write " + label());
  Shape sizes = shape();
  sizes.at(axis) = length;
  call(H5Dset_extent(*handle_, to_sizes(sizes).data()));
}

}  // namespace fringe::hdf5
