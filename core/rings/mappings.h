// Finds the ring that a span lies in, for Python, whose arrays may outlive a step and a run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "fringe/buffer.h"

namespace fringe::detail {

struct RingMapping {
  std::shared_ptr<void> memory;  ///< It stays mapped while this is held.
  std::int64_t bytes = 0;        ///< Of the ring, which is mapped twice.
  Space space = Space::host;
};

std::optional<RingMapping> find_ring(const void* address);

/// Maps the pages of a ring on the host twice more, back to back. The caller unmaps them.
std::byte* map_again(const RingMapping& ring);

}  // namespace fringe::detail
