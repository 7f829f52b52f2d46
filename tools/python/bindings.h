// What the files of the module fringe._core share. The module only passes values between Python and
// the C++ interface; the package in fringe/ has the conveniences, and fringe/_core.pyi the types.
//
// Any call that may wait for a block's thread first releases the GIL, since that thread may be
// running a Python block.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <functional>
#include <memory>

#include "fringe/block.h"

namespace fringe::python {

namespace nb = nanobind;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;
using Sizes = std::vector<std::int64_t>;

/// Python passes arrays as addresses, having checked their types and sizes.
using Address = std::uintptr_t;
template <class T = void>
T* pointer(Address address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}
inline Address address_of(const void* data) { return reinterpret_cast<Address>(data); }

/// Whether this thread is in a Python block's code. An error's file and line are then left to the
/// planner, which adds them on the way out.
inline thread_local bool in_block = false;

/// Makes blocks whose methods are those of `make_driver(host)`. Any thread may copy or call it.
std::function<std::unique_ptr<Block>()> block_maker(nb::handle make_driver);

void bind_streams(nb::module_& module);
void bind_blocks(nb::module_& module);
void bind_memory(nb::module_& module);
void bind_pipelines(nb::module_& module);
void bind_plans(nb::module_& module);

}  // namespace fringe::python
