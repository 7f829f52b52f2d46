// The memory that Python sees: rings, and arrays on a GPU, which cross as DLPack capsules.
#include <nanobind/ndarray.h>

#include "core/device/gpu.h"
#include "core/rings/mappings.h"
#include "tools/python/window.h"

namespace fringe::python {
namespace {

struct GpuMemory {
  std::shared_ptr<void> memory;
};

using AnyArray = nb::ndarray<nb::ro>;

// Returns the address, shape, strides, type code and bits of a DLPack capsule, and what owns it.
nb::tuple from_dlpack(const AnyArray& array) {
  const Sizes shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  const Sizes strides(array.stride_ptr(), array.stride_ptr() + array.ndim());
  const nb::capsule owner(new AnyArray(array),
                          [](void* held) noexcept { delete static_cast<AnyArray*>(held); });
  return nb::make_tuple(address_of(array.data()), shape, strides, array.dtype().code,
                        array.dtype().bits, owner);
}

nb::object to_dlpack(Address address, const Sizes& shape, std::uint8_t code, std::uint8_t bits,
                     int gpu, nb::handle owner) {
  const std::vector<std::size_t> sizes(shape.begin(), shape.end());
  return nb::ndarray<>(pointer(address), sizes.size(), sizes.data(), owner, nullptr,
                       {code, bits, 1}, nb::device::cuda::value, gpu)
      .cast();
}

}  // namespace

void bind_memory(nb::module_& module) {
  nb::class_<Window>(module, "Window")
      .def(nb::init<bool>())
      .def("open", &Window::open)
      .def("close", &Window::close);
  module.def("find_ring", [](Address address) -> nb::object {
    const std::optional<detail::RingMapping> ring = detail::find_ring(pointer(address));
    if (!ring) return nb::none();
    return nb::make_tuple(GpuMemory{ring->memory}, 2 * ring->bytes);
  });

  nb::class_<GpuMemory>(module, "GpuMemory")
      .def("__init__",
           [](GpuMemory* self, int gpu, std::int64_t bytes) {
             detail::gpu::use(Device{gpu});
             new (self) GpuMemory{allocate(Space::gpu, std::max<std::int64_t>(bytes, 1))};
           })
      .def_prop_ro("address", [](const GpuMemory& self) { return address_of(self.memory.get()); });
  module.def(
      "copy",
      [](Address to, Address from, std::int64_t bytes, int gpu) {
        const Executor executor(Device{gpu}, 1);
        executor.copy(pointer(to), pointer(from), bytes);
        executor.synchronize();
      },
      WithoutGil());
  module.def("order_streams", [](Address first, Address then) {
    const detail::gpu::Event event = detail::gpu::create_event(false);
    detail::gpu::record(event, pointer<CUstream_st>(first));
    detail::gpu::wait(event, pointer<CUstream_st>(then));
  });
  module.def("from_dlpack", from_dlpack);
  module.def("to_dlpack", to_dlpack);
}

}  // namespace fringe::python
