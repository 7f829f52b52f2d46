#include "fringe/kit/fft.h"

#include "blocks/kit/plain_fft.h"
#include "fringe/buffer.h"
#include "tests/harness/transform_reference.h"

namespace fringe::transforms_test {
namespace {

FRINGE_DEVICE_SUITE(KitFft);

// Five arrays of 6 by 9, through a plan for batches of two.
template <class Sample>
void check_against_sums(Device device) {
  using Bin = typename FftPlan<Sample>::Bin;
  Executor executor(device);
  FftPlan<Sample> plan(executor, {6, 9}, 2);
  const std::vector<Sample> samples = noise<Sample>(5 * plan.samples());
  const Buffer<Sample> arrays(executor, samples);
  const Buffer<Bin> spectra(executor, 5 * plan.bins());
  const auto found = [&] {
    const std::vector<Bin> bins = spectra.download(executor);
    return Values(bins.begin(), bins.end());
  };

  Tensor expected{{5, 6, 9}, {samples.begin(), samples.end()}};
  expected.apply(1, 6, [](int k, int n) { return turn(-k * n / 6.0); });
  expected.apply(2, std::is_same_v<Sample, Bin> ? 9 : 5,
                 [](int k, int n) { return turn(-k * n / 9.0); });
  plan.forward(arrays.span(), spectra.span());
  EXPECT_LT(error_of(found(), expected.values), rounding(*dtype_of<Sample>));

  if constexpr (std::is_same_v<Sample, Bin>) {
    plan.backward(spectra.span(), spectra.span());
    Values scaled(samples.begin(), samples.end());
    for (cf64& value : scaled) value *= 54;
    EXPECT_LT(error_of(found(), scaled), rounding(*dtype_of<Sample>));
  }
}

TEST_P(KitFft, GivesTheSumsForEachSampleType) {
  check_against_sums<float>(device());
  check_against_sums<double>(device());
  check_against_sums<cf32>(device());
  check_against_sums<cf64>(device());
}

TEST_P(KitFft, TheStandInForCufftGivesWhatFftwDoes) {
  Executor cpu(Device::cpu());
  Executor executor(device());
  const auto check = [&]<class Real>(Real, const std::vector<std::int64_t>& sizes, FftKind kind) {
    const FftShape shape{sizes, kind, std::is_same_v<Real, double>, 3};
    std::vector<Real> input = noise<Real>(3 * shape.input_bytes() / shape.real_bytes());
    if (kind == FftKind::to_real) {
      Fft::make(cpu, {sizes, FftKind::from_real, shape.is_double, 3})
          ->run(noise<Real>(3 * product(sizes)).data(), input.data(), 3);
    }
    const Buffer<Real> from(executor, input);
    std::vector<Real> expected(3 * shape.output_bytes() / shape.real_bytes());
    const Buffer<Real> to(executor, std::ssize(expected));
    const CufftPlan plan = plan_plain_fft(executor, shape);
    plan(from.data(), to.data(), 1);
    Fft::make(cpu, shape)->run(input.data(), expected.data(), 3, 1);
    const std::vector<Real> found = to.download(executor);
    EXPECT_LT(
        error_of(Values(found.begin(), found.end()), Values(expected.begin(), expected.end())),
        rounding(*dtype_of<Real>));
  };
  for (const std::vector<std::int64_t>& sizes :
       {std::vector<std::int64_t>{1}, {360}, {101}, {6, 9}, {5, 4, 14}}) {
    for (const FftKind kind : {FftKind::complex, FftKind::from_real, FftKind::to_real}) {
      check(float{}, sizes, kind);
      check(double{}, sizes, kind);
    }
  }
}

TEST_P(KitFft, RefusesSpansThatDoNotFit) {
  Executor executor(device());
  EXPECT_TRUE(refuses([&] { FftPlan<cf32>(executor, {8, 0}, 1); }, "each at least 1"));
  FftPlan<cf32> plan(executor, {8}, 1);
  const Buffer<cf32> memory(executor, 32);
  const std::span<cf32> all = memory.span();
  EXPECT_TRUE(testing::fails([&] { plan.forward(all.first(9), all.last(9)); }, "input has 9"));
  EXPECT_TRUE(testing::fails([&] { plan.forward(all.first(16), all.last(8)); }, "its output 8"));
  EXPECT_TRUE(testing::fails([&] { plan.forward(all.first(24), all.last(24)); }, "overlap"));
  plan.forward({}, {});
}

}  // namespace
}  // namespace fringe::transforms_test
