// How busy a GPU block is said to be. No test here depends on how fast the card is: one step does
// thousands of times the work of the other, and only the two are compared.
#include "pipelines/run/timeline.h"

#include "fringe/buffer.h"
#include "tests/harness/harness.h"

namespace fringe::testing {
namespace {

FRINGE_GPU_SUITE(GpuBusy);

/// Stands for a block whose every step clears some memory several times.
struct Clearer {
  Clearer(std::int64_t bytes, int passes) : memory(executor, bytes), times(passes) {}

  /// `held_up_by` stands for the kernels of another block that fill the card.
  detail::gpu::Event step(const detail::gpu::Event& held_up_by = nullptr) {
    timeline.begin_step();
    if (held_up_by) detail::gpu::wait(held_up_by, executor.stream());
    for (int time = 0; time < times; ++time) executor.zero(memory.data(), memory.bytes());
    return timeline.end_step(1000);
  }
  double busy_s() {
    timeline.finish();
    return timeline.busy_s();
  }

  Executor executor{Device::gpu()};
  Buffer<std::byte> memory;
  int times;
  detail::Timeline timeline{executor, true};
};

TEST_P(GpuBusy, LeavesOutTheWaitForAnotherBlocksKernels) {
  Clearer heavy(512 << 20, 200);
  Clearer light(1024, 1);
  // A block's first steps have the card to themselves.
  for (int turn = 0; turn < 3; ++turn) {
    const detail::gpu::Event before = heavy.step();
    detail::gpu::wait(light.step(), nullptr);
    EXPECT_TRUE(detail::gpu::is_done(before));
  }
  const double heavy_before_s = heavy.busy_s();
  const double light_before_s = light.busy_s();
  light.step(heavy.step());
  const double light_s = light.busy_s() - light_before_s;
  EXPECT_GT(light_s, 0);
  EXPECT_LT(light_s, (heavy.busy_s() - heavy_before_s) / 2);
}

}  // namespace
}  // namespace fringe::testing
