#include "blocks/kit/uploader.h"

#include <algorithm>

#include "core/device/gpu.h"

namespace fringe {

// Huge tables make long steps, and so need fewer slots.
Uploader::Uploader(const Executor& executor, std::int64_t most_bytes) : executor_(executor) {
  if (!executor.device().is_gpu()) return;
  const std::int64_t count =
      std::clamp<std::int64_t>((64 << 20) / (most_bytes + 1), 2, std::ssize(slots_));
  for (Slot& slot : std::span(slots_).first(count)) {
    slot = {{Space::pinned, most_bytes}, detail::gpu::create_event(false)};
  }
}

void Uploader::send(void* to, std::span<const std::byte> bytes) {
  if (!slots_.front().taken) return executor_.copy(to, bytes.data(), std::ssize(bytes));
  if (next_ == slots_.size() || !slots_[next_].taken) next_ = 0;
  const Slot& slot = slots_[next_++];
  if (!detail::gpu::is_done(slot.taken)) detail::gpu::wait(slot.taken, nullptr);
  std::ranges::copy(bytes, slot.bytes.data());
  executor_.copy(to, slot.bytes.data(), std::ssize(bytes));
  detail::gpu::record(slot.taken, executor_.stream());
}

}  // namespace fringe
