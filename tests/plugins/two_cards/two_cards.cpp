// A library for LD_PRELOAD that shows one GPU as two, so that a pipeline across two cards can be
// tested on one. It notes which card each ring, stream and event belongs to, refuses what CUDA
// refuses between cards, and prints how each copy between them would travel. The cards have peer
// access unless TWO_CARDS_APART is set.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string_view>

namespace {

struct Ring {
  std::size_t bytes;
  int card;
  bool is_open_to_the_other = false;
};

thread_local int selected = 0;
std::mutex mutex;
std::map<CUdeviceptr, Ring, std::greater<>> rings;
std::map<const void*, int> cards;  // Of streams and events.
decltype(&cuMemSetAccess) driver_set_access = nullptr;

#define ORIGINAL(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

Ring* ring_at(const void* place) {
  const auto address = reinterpret_cast<CUdeviceptr>(place);
  const auto found = rings.lower_bound(address);
  return found != rings.end() && address < found->first + found->second.bytes ? &found->second
                                                                              : nullptr;
}

cudaError_t note_card(cudaError_t status, const void* made) {
  const std::scoped_lock lock(mutex);
  cards[made] = selected;
  return status;
}

// A ring's first call is for its own card.
CUresult set_access(CUdeviceptr address, size_t bytes, const CUmemAccessDesc* access,
                    size_t count) {
  const std::scoped_lock lock(mutex);
  const auto [ring, is_new] = rings.insert({address, {bytes, selected}});
  if (!is_new && access->location.id != ring->second.card && bytes == ring->second.bytes)
    ring->second.is_open_to_the_other = true;
  CUmemAccessDesc real = *access;
  real.location.id = 0;
  return driver_set_access(address, bytes, &real, count);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 2;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int card) {
  selected = card;
  return ORIGINAL(cudaSetDevice)(0);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*card*/) {
  return ORIGINAL(cudaGetDeviceProperties)(properties, 0);
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int card, int peer) {
  *can = card != peer && std::getenv("TWO_CARDS_APART") == nullptr ? 1 : 0;
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                             unsigned long long flags,
                                             cudaDriverEntryPointQueryResult* result) {
  const cudaError_t status =
      ORIGINAL(cudaGetDriverEntryPointByVersion)(name, function, version, flags, result);
  if (std::string_view(name) != "cuMemSetAccess") return status;
  const std::scoped_lock lock(mutex);
  driver_set_access = reinterpret_cast<decltype(&cuMemSetAccess)>(*function);
  *function = reinterpret_cast<void*>(&set_access);
  return status;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  const cudaError_t status = ORIGINAL(cudaPointerGetAttributes)(attributes, address);
  const std::scoped_lock lock(mutex);
  if (const Ring* ring = ring_at(address)) attributes->device = ring->card;
  return status;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  const cudaError_t status = ORIGINAL(cudaStreamCreateWithFlags)(stream, flags);
  return note_card(status, *stream);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  const cudaError_t status = ORIGINAL(cudaEventCreateWithFlags)(event, flags);
  return note_card(status, *event);
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  if (const std::scoped_lock lock(mutex); cards.contains(stream) && cards[stream] != cards[event])
    return cudaErrorInvalidResourceHandle;
  return ORIGINAL(cudaEventRecord)(event, stream);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  {
    const std::scoped_lock lock(mutex);
    const Ring* source = ring_at(from);
    const Ring* target = ring_at(to);
    if (source != nullptr && target != nullptr && source->card != target->card) {
      static_cast<void>(std::fprintf(stderr, "copied: %d to %d %s\n", source->card, target->card,
                                     source->is_open_to_the_other ? "directly" : "by the host"));
    }
  }
  return ORIGINAL(cudaMemcpyAsync)(to, from, bytes, kind, stream);
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
