// The memory that Python sees: rings, and arrays on a GPU.
//
// Python cannot be kept from holding on to an array. So on the host it gets a mapping of its own of
// a ring's pages. If a span is still referred to when its step ends, a private copy takes the place
// of that mapping, and the next step gets a new one. The span then keeps its values, and nothing
// written to it reaches the ring.
#include <nanobind/ndarray.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <system_error>

#include "core/device/gpu.h"
#include "core/rings/mappings.h"
#include "tools/python/bindings.h"

namespace fringe::python {
namespace {

class RingView {
 public:
  explicit RingView(const detail::RingMapping& ring) : ring_(ring), size_(2 * ring.bytes) {
    if (ring.space != Space::gpu) own_ = detail::map_again(ring);
  }
  RingView(const RingView&) = delete;
  RingView& operator=(const RingView&) = delete;
  ~RingView() {
    if (own_ != nullptr) munmap(own_, size_);
    if (!ring_.memory) --kept;
  }

  [[nodiscard]] Address start() const { return address_of(ring_.memory.get()); }
  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] Address own() const { return address_of(own_); }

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
      std::memcpy(static_cast<std::byte*>(copy) + (offset - first), own_ + offset, bytes);
      copy = mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, own_ + first);
    }
    if (copy == MAP_FAILED) {
      throw Error("cannot copy a span that is kept: ", std::generic_category().message(errno));
    }
    if (first > 0) munmap(own_, first);
    if (first + size < size_) munmap(own_ + first + size, size_ - first - size);
    own_ += first;
    size_ = size;
    ring_.memory.reset();
    ++kept;
  }

 private:
  static inline std::atomic<int> kept = 0;

  detail::RingMapping ring_;
  std::int64_t size_;
  std::byte* own_ = nullptr;
};

struct GpuMemory {
  std::shared_ptr<void> memory;
};

using AnyArray = nb::ndarray<nb::ro>;

// Returns the address, shape, strides, type code and bits of a DLPack capsule, and what owns it.
nb::tuple from_dlpack(const AnyArray& array) {
  const Sizes shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  const Sizes strides(array.stride_ptr(), array.stride_ptr() + array.ndim());
  const nb::capsule owner(new AnyArray(array), [](void* held) noexcept { delete static_cast<AnyArray*>(held); });
  return nb::make_tuple(address_of(array.data()), shape, strides, array.dtype().code, array.dtype().bits, owner);
}

nb::object to_dlpack(Address address, const Sizes& shape, std::uint8_t code, std::uint8_t bits, int gpu, nb::handle owner) {
  const std::vector<std::size_t> sizes(shape.begin(), shape.end());
  return nb::ndarray<>(pointer(address), sizes.size(), sizes.data(), owner, nullptr, {code, bits, 1},
                       nb::device::cuda::value, gpu).cast();
}

}  // namespace

void bind_memory(nb::module_& module) {
  nb::class_<RingView>(module, "RingView")
      .def_prop_ro("start", &RingView::start)
      .def_prop_ro("size", &RingView::size)
      .def_prop_ro("own", &RingView::own)
      .def("keep_only", &RingView::keep_only);
  module.def("view_ring", [](Address address) {
    const std::optional<detail::RingMapping> ring = detail::find_ring(pointer(address));
    return ring ? new RingView(*ring) : nullptr;
  });
  module.def("read", [](Address address, std::size_t bytes) { return nb::bytes(pointer(address), bytes); });

  nb::class_<GpuMemory>(module, "GpuMemory")
      .def("__init__", [](GpuMemory* self, int gpu, std::int64_t bytes) {
            detail::gpu::use(Device{gpu});
            new (self) GpuMemory{allocate(Space::gpu, std::max<std::int64_t>(bytes, 1))};
          })
      .def_prop_ro("address", [](const GpuMemory& self) { return address_of(self.memory.get()); });
  module.def("copy", [](Address to, Address from, std::int64_t bytes, int gpu) {
        const Executor executor(Device{gpu}, 1);
        executor.copy(pointer(to), pointer(from), bytes);
        executor.synchronize();
      }, WithoutGil());
  module.def("order_streams", [](Address first, Address then) {
    const detail::gpu::Event event = detail::gpu::create_event(false);
    detail::gpu::record(event, pointer<CUstream_st>(first));
    detail::gpu::wait(event, pointer<CUstream_st>(then));
  });
  module.def("from_dlpack", from_dlpack);
  module.def("to_dlpack", to_dlpack);
}

}  // namespace fringe::python
