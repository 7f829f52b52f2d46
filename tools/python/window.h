// NumPy arrays on a ring in the host's memory.
//
// Python cannot be kept from holding on to an array. So it gets a mapping of its own of the ring's
// pages. If a span is still referred to when its step ends, a private copy takes the place of that
// mapping, and the next step gets a new one. The span then keeps its values, and nothing that is
// written to it reaches the ring.
#pragma once

#include "tools/python/bindings.h"

namespace fringe::python {

/// One port's view of its ring. It is used with the GIL.
class Window {
 public:
  explicit Window(bool writeable);

  /// The step's span. One that lies in no ring, as the frame of a held input may, is copied.
  nb::object open(Address address, nb::handle shape, nb::handle dtype);
  /// At the end of each step.
  void close();

 private:
  class Mapping;
  bool find(Address address);
  [[nodiscard]] std::int64_t span_bytes() const;

  bool writeable_;
  nb::object array_type_;
  nb::object memory_;  // The whole mapping, which it owns. Every array refers to this.
  Mapping* mapping_ = nullptr;
  Address start_ = 0;
  Address size_ = 0;
  Address offset_ = 0;
  nb::object shape_, dtype_;
};

}  // namespace fringe::python
