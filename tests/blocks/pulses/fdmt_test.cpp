#include "tests/blocks/pulses/sky.h"

namespace fringe::transforms_test {
namespace {

FRINGE_DEVICE_SUITE(Fdmt);

Spec filterbank(int channels, double step_hz) {
  Spec spec{.axes = {{"channel", channels}, {"pol", 2}}, .clock = Clock{{}, 1000}, .band = Band{}};
  for (int c = 0; c < channels; ++c) spec.band->frequencies_hz.push_back(600e6 + (c * step_hz));
  return spec;
}

// Channel c alone has an impulse on pol 0, so each trial shows the delay that it gives that
// channel.
TEST_P(Fdmt, TakesEachChannelOnceWithinAFrameOfItsTrueDelay) {
  constexpr int channels = 13;
  constexpr int frames = 120;
  const Spec spec = filterbank(channels, 15e6);
  std::vector<float> impulses(channels * frames * spec.elements());
  for (int c = 0; c < channels; ++c)
    impulses[(((c * frames) + 60) * spec.elements()) + (2 * c)] = 1;
  const Recording output =
      run("{block: fdmt, max_delay: 50 ms}", {Recording::of(spec, impulses)}, {device(), 100})
          .only();
  ASSERT_EQ(output.spec.shape_text(), "f32 [time, pol 2, dm 51]");
  ASSERT_EQ(output.frames, (channels * frames) - 50);
  const std::vector<float> found = output.as<float>();
  std::vector<float> counts(channels * 51);
  for (int i = 0; i < std::ssize(found); ++i) {
    if (found[i] == 0) continue;
    const int c = i / 102 / frames;
    ASSERT_LT(i % 102, 51);
    counts.at((c * 51) + (i % 102)) += found[i];
    const double dm = output.spec.axis("dm").coordinates[i % 102];
    EXPECT_NEAR(60 - (i / 102 % frames), delay_frames(dm, 600e6 + (c * 15e6), 780e6, 1000), 1);
  }
  EXPECT_EQ(counts, std::vector<float>(counts.size(), 1));
}

// A pulse of one sample lies on the sweep of each of some trials.
TEST_P(Fdmt, KeepsMostOfTheNarrowestPulse) {
  for (const auto& [channels, longest, step_hz, least] :
       {std::tuple{64, 128, 5e6, 1.0}, {300, 200, 2e6, 0.85}, {1100, 90, -0.3e6, 0.85}}) {
    Spec spec = filterbank(channels, step_hz);
    spec.axes.pop_back();
    const std::vector<double>& hz = spec.band->frequencies_hz;
    const auto [low, high] = std::ranges::minmax(hz);
    std::vector<float> pulses(std::size_t{1} * (longest + 2) * 3 * channels);
    pulses.resize(pulses.size() + (std::size_t{1} * longest * channels));
    // Steeper sweeps start later, so none crosses another.
    for (int delay = 0; delay <= longest; ++delay) {
      for (int c = 0; c < channels; ++c) {
        const double late = delay * delay_frames(1, hz[c], high, 1) / delay_frames(1, low, high, 1);
        pulses[(((3 * delay) + std::lround(late)) * channels) + c] = 1;
      }
    }
    const std::vector<float> found = run(concat("{block: fdmt, max_delay: ", longest, " samples}"),
                                         {Recording::of(spec, pulses)}, {device()})
                                         .only()
                                         .as<float>();
    for (int delay = 0; delay <= longest; ++delay)
      ASSERT_GE(found[(3 * delay * (longest + 1)) + delay], least * channels)
          << delay << " of " << channels;
  }
}

// Every trial must take one sample of each channel, and only from its own span.
TEST_P(Fdmt, GivesTheSameAtAnyGulpForAnyShape) {
  std::mt19937 random(1);
  const char* setting = std::getenv("FRINGE_FUZZ_TRIALS");
  for (int trial = 0; trial < (setting != nullptr ? std::stoi(setting) : 6); ++trial) {
    const int channels = 2 + (random() % (trial % 2 == 0 ? 40 : 1500));
    const int longest = 1 + (random() % (trial % 3 == 0 ? 3 : 120));
    const Spec spec = filterbank(channels, 500e6 / channels);
    const std::string block = concat("{block: fdmt, max_delay: ", longest, " samples}");
    testing::run_at_gulps(block, {noise_of(DType::f32, longest + 300, spec)}, {device()}, {37}, 0);
    const std::vector<float> ones((longest + 9) * spec.elements(), 1);
    const std::vector<float> sums =
        run(block, {Recording::of(spec, ones)}, {device(), 2}).only().as<float>();
    EXPECT_EQ(sums, std::vector<float>(9 * 2 * (longest + 1), channels)) << block;
  }
}

TEST_P(Fdmt, AgreesWithBruteForceOnADispersedPulse) {
  constexpr int channels = 100;
  Spec spec = filterbank(channels, -2e6);
  spec.validity = Validity{{"channel"}, 500};
  const auto delay = [&](double dm, int c) {
    return delay_frames(dm, 600e6 - (c * 2e6), 600e6, 1000);
  };
  std::vector<float> power;
  for (int i = 0; i < 500 * spec.elements(); ++i) {
    const int frame = i / 200;
    const int c = i / 2 % channels;
    power.push_back(c == 7 ? 0 : std::exp(-std::pow((frame - 100 - delay(9, c)) / 6, 2)));
  }
  Recording input = Recording::of(spec, power);
  input.weights.assign(channels, 1);
  input.weights[7] = 0;
  const Recording output = run("{block: fdmt, max_dm: 15}", {input}, {device(), 64}).only();
  const std::vector<double>& dms = output.spec.axis("dm").coordinates;
  EXPECT_GE(dms.back(), 15);
  Values expected(output.frames * 2 * dms.size());
  for (std::size_t trial = 0; trial < dms.size(); ++trial) {
    for (int c = 0; c < channels; ++c) {
      const std::int64_t shift = std::llround(delay(dms[trial], c));
      for (std::int64_t row = 0; row < 2 * output.frames; ++row)
        expected[(row * dms.size()) + trial] += power[((((row / 2) + shift) * channels) + c) * 2];
    }
  }
  EXPECT_LT(error_of(output.values(), expected), 0.03);
  const std::vector<float> found = output.as<float>();
  const auto peak = std::ranges::max_element(found) - found.begin();
  EXPECT_NEAR(dms[peak % dms.size()], 9, 1.5 * dms[1]);
  EXPECT_NEAR(peak / (2 * std::ssize(dms)), 100, 1);  // NOLINT(bugprone-integer-division)
  EXPECT_FLOAT_EQ(output.weight(100, 0), 0.99F);
}

TEST_P(Fdmt, EachStreamHasWeightsOfItsOwn) {
  for (const bool pol_first : {false, true}) {
    Spec spec = filterbank(4, 50e6);
    if (pol_first) std::ranges::reverse(spec.axes);
    spec.validity = Validity{spec.axis_names(), 200};
    Recording input = noise_of(DType::f32, 200, spec);
    input.weights.assign(8, 1);
    input.weights[spec.stride("pol") + (2 * spec.stride("channel"))] = 0;
    const Recording output = run("{block: fdmt, max_delay: 9 ms}", {input}, {device()}).only();
    EXPECT_EQ(output.weight(70, 0), 1);
    EXPECT_EQ(output.weight(70, 10), 0.75F);
  }
  expect_flags_confine("{block: fdmt, max_delay: 9 ms}",
                       noise_of(DType::f32, 400, filterbank(4, 50e6)), 130, device());
}

TEST_P(Fdmt, ARetuneKeepsTheNumberOfTrialsAndRelabelsThem) {
  const auto result = run("{block: fdmt, max_dm: 10}",
                          {noise_of(DType::f32, 99, filterbank(4, 20e6)),
                           noise_of(DType::f32, 99, filterbank(4, 50e6))},
                          {device()});
  const std::vector<double>& dms = result.sequences.at(1).spec.axis("dm").coordinates;
  EXPECT_EQ(std::ssize(dms), result.sequences[0].spec.size("dm"));
  EXPECT_NEAR(delay_frames(dms.back(), 600e6, 750e6, 1000), dms.size() - 1, 1e-9);
  EXPECT_TRUE(warns(result, "the trials end at"));
}

}  // namespace
}  // namespace fringe::transforms_test
