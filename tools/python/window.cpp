#include "tools/python/window.h"

#include <nanobind/ndarray.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <system_error>

#include "core/rings/mappings.h"

namespace fringe::python {

class Window::Mapping {
 public:
  explicit Mapping(const detail::RingMapping& ring)
      : data_(detail::map_again(ring)), size_(2 * ring.bytes) {}
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() {
    munmap(data_, size_);
    if (is_copy_) --kept;
  }

  [[nodiscard]] std::byte* data() const { return data_; }

  /// Leaves only a copy of these bytes mapped.
  void keep_only(std::int64_t offset, std::int64_t bytes) {
    // Linux allows a process 65,530 mappings, and fails in obscure ways beyond.
    constexpr int most_kept = 40'000;
    if (kept >= most_kept) {
      throw Error("over ", most_kept, " spans are kept beyond their steps; keep x.copy() instead");
    }
    const std::int64_t page = sysconf(_SC_PAGESIZE);
    const std::int64_t first = offset / page * page;
    const std::int64_t size = round_up(offset + std::max<std::int64_t>(bytes, 1), page) - first;
    constexpr int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
    void* copy = mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (copy != MAP_FAILED) {
      std::memcpy(static_cast<std::byte*>(copy) + (offset - first), data_ + offset, bytes);
      copy = mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, data_ + first);
    }
    if (copy == MAP_FAILED) {
      throw Error("cannot copy a span that is kept: ", std::generic_category().message(errno));
    }
    if (first > 0) munmap(data_, first);
    if (first + size < size_) munmap(data_ + first + size, size_ - first - size);
    data_ += first;
    size_ = size;
    is_copy_ = true;
    ++kept;
  }

 private:
  static inline std::atomic<int> kept = 0;

  std::byte* data_;
  std::int64_t size_;
  bool is_copy_ = false;
};

Window::Window(bool writeable)
    : writeable_(writeable), array_type_(nb::module_::import_("numpy").attr("ndarray")) {}

bool Window::find(Address address) {
  const std::optional<detail::RingMapping> ring = detail::find_ring(pointer(address));
  if (!ring) return false;
  mapping_ = new Mapping(*ring);
  const nb::capsule owner(mapping_,
                          [](void* held) noexcept { delete static_cast<Mapping*>(held); });
  const std::size_t size = 2 * ring->bytes;
  memory_ = nb::ndarray<nb::numpy, std::uint8_t>(mapping_->data(), {size}, owner).cast();
  memory_.attr("setflags")(writeable_);
  start_ = address_of(ring->memory.get());
  size_ = size;
  return true;
}

std::int64_t Window::span_bytes() const {
  auto bytes = nb::cast<std::int64_t>(dtype_.attr("itemsize"));
  for (const nb::handle size : shape_) bytes *= nb::cast<std::int64_t>(size);
  return bytes;
}

nb::object Window::open(Address address, nb::handle shape, nb::handle dtype) {
  shape_ = nb::borrow(shape);
  dtype_ = nb::borrow(dtype);
  if (address - start_ >= size_) {
    if (span_bytes() == 0) return array_type_(shape, dtype);
    if (!find(address)) return array_type_(shape, dtype, nb::bytes(pointer(address), span_bytes()));
  }
  offset_ = address - start_;
  return array_type_(shape, dtype, memory_, offset_);
}

void Window::close() {
  if (!memory_.is_valid() || Py_REFCNT(memory_.ptr()) == 1) return;
  const nb::object kept = std::move(memory_);
  size_ = 0;
  mapping_->keep_only(static_cast<std::int64_t>(offset_), span_bytes());
}

}  // namespace fringe::python
