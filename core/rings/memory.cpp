#include "core/rings/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <map>
#include <mutex>
#include <system_error>

#include "core/device/gpu.h"
#include "core/rings/mappings.h"
#include "fringe/error.h"

namespace fringe::detail {
namespace {

struct KnownRing {
  std::weak_ptr<void> memory;
  std::int64_t bytes;
  Space space;
};
std::mutex known_rings_mutex;
std::map<const void*, KnownRing> known_rings;

void check_mapping(bool succeeded, std::int64_t bytes) {
  if (succeeded) return;
  const std::string cause = std::generic_category().message(errno);
  throw Error("cannot allocate a ring of ", si(static_cast<double>(bytes), "B"), ": ", cause);
}

constexpr std::int64_t huge_page_bytes = 2 << 20;

// A large ring takes far fewer page faults to make with huge pages. Linux gives them to shared
// memory only when asked in this way, since 6.1, and only for a range that already has a page. If
// it refuses, the ring has small ones.
void ask_for_huge_pages(std::byte* start, std::int64_t bytes) {
  constexpr int collapse = 25;  // MADV_COLLAPSE, which older headers lack.
  for (std::int64_t at = 0; at + huge_page_bytes <= bytes; at += huge_page_bytes) {
    start[at] = {};
    if (madvise(start + at, huge_page_bytes, collapse) != 0) return;
  }
}

std::shared_ptr<void> map_host_twice(std::int64_t bytes) {
  const auto check = [&](bool succeeded) { check_mapping(succeeded, bytes); };
  const std::int64_t reserved = (2 * bytes) + huge_page_bytes;
  void* room = mmap(nullptr, reserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  check(room != MAP_FAILED);
  std::byte* base =
      static_cast<std::byte*>(room) + (-reinterpret_cast<std::uintptr_t>(room) % huge_page_bytes);
  std::shared_ptr<void> mapping(base, [=](void* /*base*/) { munmap(room, reserved); });

  // Unlike a memfd, anonymous memory is not bound by a limit on the size of files. Remapping none
  // of a shared mapping's bytes maps the same pages again.
  constexpr int shared = MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED;
  check(mmap(base, bytes, PROT_READ | PROT_WRITE, shared, -1, 0) != MAP_FAILED);
  ask_for_huge_pages(base, bytes);
  check(mremap(base, 0, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, base + bytes) != MAP_FAILED);
  // So that a live source meets no page fault on its first lap. Kernels before 5.14 refuse this.
  if (madvise(base, 2 * bytes, MADV_POPULATE_WRITE) != 0 && errno == EINVAL)
    std::memset(base, 0, bytes);
  return mapping;
}

}  // namespace

std::int64_t RingMemory::granule(Space space) {
  return space == Space::gpu ? gpu::granule_bytes : sysconf(_SC_PAGESIZE);
}

RingMemory::RingMemory(Space space, std::int64_t bytes)
    : bytes_(bytes),
      mapping_(space == Space::gpu ? gpu::map_twice(bytes) : map_host_twice(bytes)),
      pin_(space == Space::pinned ? gpu::pin(mapping_.get(), 2 * bytes) : nullptr) {
  const std::scoped_lock lock(known_rings_mutex);
  std::erase_if(known_rings, [](const auto& entry) { return entry.second.memory.expired(); });
  known_rings[mapping_.get()] = {mapping_, bytes, space};
}

std::optional<RingMapping> find_ring(const void* address) {
  const std::scoped_lock lock(known_rings_mutex);
  auto found = known_rings.upper_bound(address);
  if (found == known_rings.begin()) return std::nullopt;
  const auto& [start, ring] = *--found;
  const bool within = std::less()(
      address, static_cast<const void*>(static_cast<const std::byte*>(start) + (2 * ring.bytes)));
  if (!within || ring.memory.expired()) return std::nullopt;
  return RingMapping{ring.memory.lock(), ring.bytes, ring.space};
}

std::byte* map_again(const RingMapping& ring) {
  void* room = mmap(nullptr, 2 * ring.bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  check_mapping(room != MAP_FAILED, ring.bytes);
  auto* base = static_cast<std::byte*>(room);
  for (std::byte* half : {base, base + ring.bytes}) {
    const void* mapped =
        mremap(ring.memory.get(), 0, ring.bytes, MREMAP_MAYMOVE | MREMAP_FIXED, half);
    check_mapping(mapped != MAP_FAILED, ring.bytes);
  }
  return base;
}

bool RingMemory::open_to(Device peer) {
  return gpu::open_to_peer(mapping_.get(), 2 * bytes_, peer);
}

}  // namespace fringe::detail
