#include "tests/harness/transform_reference.h"

namespace fringe::transforms_test {
namespace {

FRINGE_DEVICE_SUITE(Fold);

TEST_P(Fold, GivesTheWeightedMeanOfEachBin) {
  struct Case {
    double period, derivative, since_epoch;
    int bins, integration;
  };
  const Time start = Time::parse("2025-03-01T00:00:00Z");
  const Spec spec{.axes = {{"channel", 3}, {"pol", 2}},
                  .clock = Clock{start, 1000},
                  .validity = Validity{{"channel"}, 5}};
  Recording input = noise_of(DType::f32, 1000, spec);
  for (const float weight : noise<float>(600))
    input.weights.push_back(weight > -0.6 ? 1 - std::abs(weight) : weight);
  const Values samples = input.values();
  for (const auto& [period, derivative, since_epoch, bins, integration] :
       {Case{0.0337123, 0, 0, 16, 300},
        {0.0337123, 4.2e-13, 3e7, 50, 1000},
        {0.71451, 0.01, -2.5, 7, 90},
        {0.0021377, -1e-5, 1, 2, 333}}) {
    const std::string block =
        concat("{block: fold, period: ", period, " s, period_derivative: ", derivative,
               ", bins: ", bins, ", integration: ", integration, " samples",
               since_epoch != 0 ? ", epoch: " + start.plus(-since_epoch).iso() : "", "}");
    const Recording output = testing::run_at_gulps(block, {input}, {device()}, {7, 256}, 0).only();
    ASSERT_EQ(output.spec.shape_text(), concat("f32 [time, channel 3, pol 2, phase ", bins, "]"));
    ASSERT_EQ(output.frames, ceil_div(1000, integration));
    Values sums(output.frames * 6 * bins);
    std::vector<double> weights(sums.size());
    for (int i = 0; i < 6000; ++i) {
      const int frame = i / 6;
      const long double t = since_epoch + ((frame + 0.5L) / 1000);
      const long double turns = (t / period) - (derivative * t * t / (2.0L * period * period));
      const int place = (((frame / integration * 6) + (i % 6)) * bins) +
                        static_cast<int>((turns - std::floor(turns)) * bins);
      const double weight = std::max(0.0F, input.weight(frame, i % 6));
      sums[place] += weight * samples[i];
      weights[place] += weight;
    }
    for (int i = 0; i < std::ssize(sums); ++i) {
      if (weights[i] > 0) sums[i] /= weights[i];
      ASSERT_EQ(output.weight(i / (6 * bins), i % (6 * bins)) > 0, weights[i] > 0) << block;
    }
    EXPECT_LT(error_of(output.values(), sums), 1e-6) << block;
  }
}

TEST_P(Fold, KeepsItsPhaseAcrossAGapAndWeighsAShortIntegration) {
  std::vector<float> pulses(250);
  for (int frame = 35; frame < 250; frame += 50) pulses[frame] = 1;
  const Spec spec{.clock = Clock{{}, 1000}};
  Spec later = spec;
  later.clock = spec.clock->advanced(1020);
  const auto result = run("{block: fold, period: 50 ms, bins: 5, integration: 0.5 s}",
                          {Recording::of(spec, pulses), Recording::of(later, pulses)}, {device()});
  EXPECT_EQ(result.sequences.at(0).as<float>(), (std::vector<float>{0, 0, 0, 0.1, 0}));
  EXPECT_EQ(result.sequences.at(1).as<float>(), (std::vector<float>{0.1, 0, 0, 0, 0}));
  EXPECT_EQ(result.sequences.at(0).weight(0, 2), 0.5);
}

}  // namespace
}  // namespace fringe::transforms_test
