#include <algorithm>
#include <chrono>

#include "core/device/gpu.h"
#include "fringe/buffer.h"
#include "tools/bench/bench.h"

namespace fringe::bench {

bool Context::wants(const std::string& name) const {
  return name.find(filter) != std::string::npos;
}

double Context::copy_bytes_per_s() {
  if (!copy_bytes_per_s_) {
    const std::int64_t bytes = std::int64_t{quick ? 16 : device.is_gpu() ? 2048 : 256} << 20;
    Executor executor(device);
    const Buffer<std::byte> from(executor, bytes);
    const Buffer<std::byte> to(executor, bytes);
    copy_bytes_per_s_ = 2 * static_cast<double>(bytes) / median_seconds(executor, 5, [&] {
                          executor.copy(to.data(), from.data(), bytes);
                        });
  }
  return *copy_bytes_per_s_;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.empty() ? 0 : values[values.size() / 2];
}

double median_seconds(Executor& executor, int repeats, const std::function<void()>& work) {
  namespace gpu = detail::gpu;
  std::vector<double> seconds(repeats);
  work();
  if (executor.device().is_gpu()) {
    // Queued back to back, as a pipeline does, so that no launch is timed on an idle card.
    std::vector<gpu::Event> marks(repeats + 1);
    for (gpu::Event& mark : marks) mark = gpu::create_event(true);
    gpu::record(marks[0], executor.stream());
    for (int i = 0; i < repeats; ++i) {
      work();
      gpu::record(marks[i + 1], executor.stream());
    }
    executor.synchronize();
    for (int i = 0; i < repeats; ++i) seconds[i] = gpu::seconds_between(marks[i], marks[i + 1]);
  } else {
    for (double& time : seconds) {
      const auto start = std::chrono::steady_clock::now();
      work();
      time = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
  }
  return median(seconds);
}

}  // namespace fringe::bench
