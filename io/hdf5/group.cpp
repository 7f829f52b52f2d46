#include <algorithm>
#include <filesystem>

#include "fringe/error.h"
#include "io/hdf5/coverage.h"
#include "io/hdf5/library.h"

namespace fringe::hdf5 {
namespace {

namespace fs = std::filesystem;

herr_t collect(hid_t /*group*/, const char* name, const H5L_info_t* /*info*/, void* list) {
  static_cast<std::vector<std::string>*>(list)->emplace_back(name);
  return 0;
}

Handle with_parents(const Call& call) {
  Handle settings = call.own(H5Pcreate(H5P_LINK_CREATE));
  call(H5Pset_create_intermediate_group(*settings, 1));
  return settings;
}

Handle dataset_access(const Call& call, std::int64_t cache_bytes) {
  constexpr std::size_t cache_slots = 12421;  // A prime.
  Handle access = call.own(H5Pcreate(H5P_DATASET_ACCESS));
  call(H5Pset_chunk_cache(*access, cache_slots, cache_bytes, 1.0));
  // A virtual dataset that grows with its sources ends with the shortest of them.
  call(H5Pset_virtual_view(*access, H5D_VDS_FIRST_MISSING));
  return access;
}

// Null if it is no dataset. Raw files that hold a dataset's bytes are looked for beside the HDF5
// file. Only such datasets get that setting, because every handle on a dataset must agree on it.
Handle open_dataset(const Call& call, hid_t group, const std::string& name,
                    std::int64_t cache_bytes) {
  const Handle access = dataset_access(call, cache_bytes);
  if (const hid_t id = H5Dopen2(group, name.c_str(), *access); id >= 0) {
    Handle dataset = call.own(id);
    if (H5Pget_external_count(*call.own(H5Dget_create_plist(id))) == 0) return dataset;
  }
  call(H5Pset_efile_prefix(*access, "${ORIGIN}"));
  const hid_t id = H5Dopen2(group, name.c_str(), *access);
  return id >= 0 ? call.own(id) : nullptr;
}

}  // namespace

std::string Group::path_of(const std::string& name) const {
  return (fs::path(path_) / name).string();
}

std::vector<std::string> Group::names() const {
  const Call call("list " + label());
  std::vector<std::string> list;
  call(H5Literate(*handle_, H5_INDEX_NAME, H5_ITER_INC, nullptr, collect, &list));
  return list;
}

std::vector<std::string> Group::descendants() const {
  const Call call("list " + label());
  std::vector<std::string> list;
  call(H5Lvisit(*handle_, H5_INDEX_NAME, H5_ITER_INC, collect, &list));
  return list;
}

bool Group::has(const std::string& name) const {
  const Call call("list " + label());
  return H5Oexists_by_name(*handle_, name.c_str(), H5P_DEFAULT) > 0;
}

bool Group::has_dataset(const std::string& name) const {
  const Call call("list " + label());
  return has(name) && H5Iget_type(*open_member(name)) == H5I_DATASET;
}

Handle Group::open_member(const std::string& name, std::int64_t cache_bytes) const {
  const Call call(concat("open '", path_of(name), "' in '", file_, "'"));
  if (has(name)) {
    const Handle dataset = open_dataset(call, *handle_, name, cache_bytes);
    return dataset ? dataset : call.own(H5Oopen(*handle_, name.c_str(), H5P_DEFAULT));
  }
  H5L_info_t link{};
  if (H5Lget_info(*handle_, name.c_str(), &link, H5P_DEFAULT) >= 0 &&
      link.type == H5L_TYPE_EXTERNAL) {
    std::string value(link.u.val_size, '\0');
    const char* file = nullptr;
    const char* target = nullptr;
    call(H5Lget_val(*handle_, name.c_str(), value.data(), value.size(), H5P_DEFAULT));
    call(H5Lunpack_elink_val(value.data(), value.size(), nullptr, &file, &target));
    call.fail(concat("it is a link to '", target, "' in '", file,
                     "', which is missing or cannot be opened"));
  }
  std::vector<std::string> known = descendants();
  known.resize(std::min<std::size_t>(known.size(), 40));
  call.fail(known.empty() ? "there is no such object"
                          : "there is no such object; " + suggest(name, known));
}

Object Group::object(const std::string& name) const {
  return {open_member(name), file_, path_of(name)};
}

Group Group::group(const std::string& name) const {
  const Call call(concat("open '", path_of(name), "' in '", file_, "'"));
  Handle member = open_member(name);
  if (H5Iget_type(*member) != H5I_GROUP) call.fail("it is not a group");
  return {std::move(member), file_, path_of(name)};
}

Dataset Group::dataset(const std::string& name, std::int64_t cache_bytes) const {
  const Call call(concat("open '", path_of(name), "' in '", file_, "'"));
  Handle member = open_member(name, cache_bytes);
  if (H5Iget_type(*member) != H5I_DATASET) {
    call.fail("it is not a dataset but a group of " + join(group(name).names()));
  }
  Dataset found(std::move(member), file_, path_of(name));
  require_sources(found);
  return found;
}

Group Group::create_group(const std::string& name) const {
  const Call call(concat("create '", path_of(name), "' in '", file_, "'"));
  return {
      call.own(H5Gcreate2(*handle_, name.c_str(), *with_parents(call), H5P_DEFAULT, H5P_DEFAULT)),
      file_, path_of(name)};
}

Dataset Group::create_dataset(const std::string& name, DType type, const Shape& shape,
                              const Storage& storage) const {
  const Call call(concat("create '", path_of(name), "' in '", file_, "'"));
  const Handle settings = call.own(H5Pcreate(H5P_DATASET_CREATE));
  const Handle space = make_space(call, shape);
  const std::int64_t chunk_bytes = count_of(storage.chunk) * size_of(type);
  if (!storage.chunk.empty()) {
    const auto rank = static_cast<int>(shape.size());
    std::vector<hsize_t> limits = to_sizes(shape);
    limits.at(storage.growing_axis) = H5S_UNLIMITED;
    call(H5Sset_extent_simple(*space, rank, to_sizes(shape).data(), limits.data()));
    call(H5Pset_chunk(*settings, rank, to_sizes(storage.chunk).data()));
  }
  if (!storage.fill.bytes.empty()) {
    call(H5Pset_fill_value(*settings, *make_type(call, storage.fill.dtype, storage.fill.boolean),
                           storage.fill.bytes.data()));
  }
  // Without a cache, plain chunks go from the caller's memory straight to the file.
  const bool compressed = storage.compression != Compression::none;
  const std::int64_t cache_bytes = compressed ? std::max<std::int64_t>(chunk_bytes, 16 << 20) : 0;
  if (storage.fill.bytes.empty() && !compressed)
    call(H5Pset_fill_time(*settings, H5D_FILL_TIME_NEVER));
  if (storage.compression == Compression::gzip) call(H5Pset_deflate(*settings, 4));
  if (storage.compression == Compression::lzf) {
    const std::vector<unsigned> parameters{4, 0x0105, static_cast<unsigned>(chunk_bytes)};
    call(H5Pset_filter(*settings, Filter::lzf, H5Z_FLAG_OPTIONAL, 3, parameters.data()));
  }
  if (storage.compression == Compression::bitshuffle) {
    const std::vector<unsigned> parameters{0, 4, static_cast<unsigned>(size_of(type)), 0, 2};
    call(H5Pset_filter(*settings, Filter::bitshuffle, H5Z_FLAG_OPTIONAL, 5, parameters.data()));
  }
  return {
      call.own(H5Dcreate2(*handle_, name.c_str(), *make_type(call, type, storage.boolean), *space,
                          *with_parents(call), *settings, *dataset_access(call, cache_bytes))),
      file_, path_of(name)};
}

void Group::remove(const std::string& name) const {
  const Call call(concat("replace '", path_of(name), "' in '", file_, "'"));
  call(H5Ldelete(*handle_, name.c_str(), H5P_DEFAULT));
}

void Group::write(const std::string& name, const Data& data) const {
  const Call call(concat("write '", path_of(name), "' in '", file_, "'"));
  if (has(name)) remove(name);
  const Handle type =
      data.is_text ? call.own(H5Tcopy(H5T_C_S1)) : make_type(call, data.dtype, data.boolean);
  const void* from = data.bytes.data();
  std::string padded;
  if (data.is_text) {
    std::size_t length = 1;
    for (const std::string& text : data.texts) length = std::max(length, text.size());
    for (const std::string& text : data.texts) padded.append(text).append(length - text.size(), 0);
    call(H5Tset_size(*type, length));
    call(H5Tset_strpad(*type, H5T_STR_NULLPAD));
    if (std::ranges::any_of(padded, [](unsigned char c) { return c >= 0x80; })) {
      call(H5Tset_cset(*type, H5T_CSET_UTF8));
    }
    from = padded.data();
  }
  const Handle dataset =
      call.own(H5Dcreate2(*handle_, name.c_str(), *type, *make_space(call, data.shape),
                          *with_parents(call), H5P_DEFAULT, H5P_DEFAULT));
  if (data.size() > 0) call(H5Dwrite(*dataset, *type, H5S_ALL, H5S_ALL, H5P_DEFAULT, from));
}

}  // namespace fringe::hdf5
