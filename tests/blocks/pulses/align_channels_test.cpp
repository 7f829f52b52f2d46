#include "tests/blocks/pulses/sky.h"

namespace fringe::transforms_test {
namespace {

FRINGE_DEVICE_SUITE(AlignChannels);

TEST_P(AlignChannels, ShiftsSamplesAndWeightsByEachChannelsDelay) {
  const std::vector<double> hz{1300e6, 1500e6, 1200e6, 1410e6};
  const Spec spec{.axes = {{"beam", 2}, {"channel", 4}, {"pol", 2}},
                  .clock = Clock{{}, 1000},
                  .band = Band{hz, 1e6},
                  .validity = Validity{{"beam"}, 10}};
  std::vector<std::uint8_t> bytes(200 * 16);
  std::ranges::generate(bytes, std::mt19937(1));
  for (Recording input : {noise_of(DType::f32, 200, spec), noise_of(DType::f64, 200, spec),
                          Recording::of(spec, bytes)}) {
    input.weights.assign(40, 1);
    input.weights[17] = -1;
    input.weights[20] = 0.5;
    const Recording output =
        testing::run_at_gulps("{block: align_channels, dm: 56.7}", {input}, {device()}).only();
    ASSERT_EQ(output.frames, 200 - 59);
    EXPECT_EQ(output.spec.clock->start, spec.clock->start);
    EXPECT_EQ(output.spec.attributes.at("refdm"), "56.7");
    const Values before = input.values();
    for (std::int64_t i = 0; const cf64 value : output.values()) {
      const std::int64_t frame =
          (i / 16) + std::llround(delay_frames(56.7, hz[i / 2 % 4], 1500e6, 1000));
      ASSERT_EQ(value, before[(frame * 16) + (i % 16)]);
      ASSERT_EQ(output.weight(i / 16, i % 16), input.weight(frame, i % 16));
      ++i;
    }
  }
}

}  // namespace
}  // namespace fringe::transforms_test
