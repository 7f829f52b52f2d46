#include "io/hdf5/library.h"

#include <cstdlib>
#include <system_error>
#include <thread>

#include "fringe/error.h"

namespace fringe::hdf5 {
namespace {

static_assert(std::is_same_v<hid_t, std::int64_t>);

constexpr std::string_view own_cause = "Fringe: ";

std::unique_lock<std::recursive_mutex> enter() {
  static std::recursive_mutex mutex;
  // Reading threads hold it only to find a chunk, which is quicker than a sleep and a wake-up.
  constexpr int turns_before_sleep = 256;
  std::unique_lock lock(mutex, std::defer_lock);
  for (int turn = 0; turn < turns_before_sleep && !lock.try_lock(); ++turn)
    std::this_thread::yield();
  if (!lock) lock.lock();
  // HDF5's clean-up at exit crashes on a file that a full disk kept from closing.
  [[maybe_unused]] static const bool ready = (H5dont_atexit(), register_filters(), true);
  [[maybe_unused]] thread_local const herr_t silenced = H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  return lock;
}

std::optional<long long> number_after(const std::string& text, const std::string& key) {
  const std::size_t at = text.find(key);
  if (at == std::string::npos) return std::nullopt;
  return std::strtoll(text.c_str() + at + key.size(), nullptr, 10);
}

}  // namespace

Call::Call(std::string action) : lock_(enter()), action_(std::move(action)) {}

Handle Call::own(hid_t id) const {
  return {new hid_t((*this)(id)), [](const hid_t* owned) {
            const auto lock = enter();
            H5Idec_ref(*owned);
            delete owned;
          }};
}

void Call::fail(const std::string& cause) const { throw Error("cannot ", action_, ": ", cause); }

std::string Call::last_cause() {
  std::string cause;
  H5Ewalk2(
      H5E_DEFAULT, H5E_WALK_UPWARD,
      [](unsigned /*depth*/, const H5E_error2_t* error, void* innermost) {
        auto& text = *static_cast<std::string*>(innermost);
        if (text.empty() && error->desc != nullptr) text = error->desc;
        return 0;
      },
      &cause);
  if (cause.starts_with(own_cause)) return cause.substr(own_cause.size());
  if (cause.find("not already open for SWMR") != std::string::npos)
    return "its writer has not closed it; if that has crashed, run 'h5clear -s' on it";
  if (const auto code = number_after(cause, "errno = ")) {
    const std::string message = std::generic_category().message(static_cast<int>(*code));
    const bool full = *code == ENOSPC || *code == EDQUOT;
    return full ? concat("the disk is full (", message, ")") : message;
  }
  if (const auto expected = number_after(cause, "stored_eof = ")) {
    return concat("the file is truncated: it has ", number_after(cause, "eof = ").value_or(0),
                  " of its ", *expected, " bytes");
  }
  if (cause.starts_with("bad version number")) {
    return concat("it is damaged, or too new for HDF5 " H5_PACKAGE_VERSION " (", cause,
                  "); write it with libver='v110' in h5py, or build Fringe against a later HDF5");
  }
  if (cause.starts_with("file signature not found")) return "it is not an HDF5 file";
  return concat("HDF5 reports '", cause, "'");
}

herr_t push_cause(const std::string& cause) {
  H5Epush2(H5E_DEFAULT, __FILE__, "push_cause", __LINE__, H5E_ERR_CLS, H5E_IO, H5E_READERROR, "%s",
           concat(own_cause, cause).c_str());
  return -1;
}

std::string text_from(const Call& call, const std::function<ssize_t(char*, std::size_t)>& get) {
  std::string text(call(get(nullptr, 0)), '\0');
  call(get(text.data(), text.size() + 1));
  return text;
}

std::string file_of(const Call& call, hid_t object) {
  return text_from(call, [&](char* to, std::size_t room) { return H5Fget_name(object, to, room); });
}

std::vector<hsize_t> to_sizes(const Shape& shape) { return {shape.begin(), shape.end()}; }

Handle make_space(const Call& call, const Shape& shape) {
  if (shape.empty()) return call.own(H5Screate(H5S_SCALAR));
  return call.own(
      H5Screate_simple(static_cast<int>(shape.size()), to_sizes(shape).data(), nullptr));
}

Shape shape_of(const Call& call, hid_t space) {
  if (H5Sget_simple_extent_type(space) == H5S_NULL) return {0};
  std::vector<hsize_t> sizes(call(H5Sget_simple_extent_ndims(space)));
  call(H5Sget_simple_extent_dims(space, sizes.data(), nullptr));
  return {sizes.begin(), sizes.end()};
}

}  // namespace fringe::hdf5
