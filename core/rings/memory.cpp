#include "core/rings/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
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

std::shared_ptr<void> map_host_twice(std::int64_t bytes) {
  const auto check = [&](bool succeeded) { check_mapping(succeeded, bytes); };
  void* base = mmap(nullptr, 2 * bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  check(base != MAP_FAILED);
  std::shared_ptr<void> mapping(base, [bytes](void* address) { munmap(address, 2 * bytes); });

  // Unlike a memfd, anonymous memory is not bound by a limit on the size of files. Remapping none
  // of a shared mapping's bytes maps the same pages again.
  constexpr int shared = MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE;
  check(mmap(base, bytes, PROT_READ | PROT_WRITE, shared, -1, 0) != MAP_FAILED);
  check(mremap(base, 0, bytes, MREMAP_MAYMOVE | MREMAP_FIXED,
               static_cast<std::byte*>(base) + bytes) != MAP_FAILED);
  // So that a live source meets no page fault on its first lap. Kernels before 5.14 refuse this.
  madvise(base, 2 * bytes, MADV_POPULATE_WRITE);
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
