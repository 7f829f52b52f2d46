// A polarised signal is seen through swapped and rotated feeds. With the table that says so, every
// pipeline must give what it gives of the true signal.
#include <numbers>
#include <numeric>

#include "tests/harness/noise.h"

namespace fringe::testing {
namespace {

constexpr double feed_angle_rad = 0.4;

// A is swapped, B rotated, and C both; or with `rotated` false, A and C are swapped.
Recording with_faults(Recording recording, bool rotated = true) {
  auto telescope = std::make_shared<Telescope>(*recording.spec.telescope);
  telescope->antennas[0].swapped = telescope->antennas[2].swapped = true;
  telescope->antennas[1].rotation_rad = rotated ? feed_angle_rad : 0;
  telescope->antennas[2].rotation_rad = rotated ? -2 * feed_angle_rad : 0;
  recording.spec.telescope = telescope;
  return recording;
}

Recording true_voltages(Feeds feeds, XOrientation orientation) {
  Recording recording = labelled_voltages(64);
  auto telescope = std::make_shared<Telescope>(*recording.spec.telescope);
  telescope->feeds = feeds;
  telescope->x_orientation = orientation;
  for (Antenna& antenna : telescope->antennas) antenna.delay_s = {3e-9 * antenna.number, 0};
  recording.spec.telescope = telescope;
  recording.spec.cables_corrected = true;
  return recording;
}

// The field is projected on dipoles that are turned from north through east.
Recording as_measured(const Recording& truth, bool rotated = true) {
  const Recording labelled = with_faults(truth, rotated);
  const Telescope& telescope = *labelled.spec.telescope;
  const bool x_is_north = telescope.x_orientation == XOrientation::north;
  std::vector<cf32> x = truth.as<cf32>();
  for (std::size_t i = 0; i < x.size(); i += 2) {
    const Antenna& antenna = telescope.antennas[i / 2 % 3];
    const cf64 first = x[i];
    const cf64 second = x[i + 1];
    const cf64 j(0, 1);
    const double root = std::numbers::sqrt2;
    const bool circular = telescope.feeds == Feeds::rl;
    const cf64 north = circular ? (first + second) / root : (x_is_north ? first : second);
    const cf64 east = circular ? (first - second) / root / j : (x_is_north ? second : first);
    const auto along = [&](double angle) {
      return (std::cos(angle) * north) + (std::sin(angle) * east);
    };
    const cf64 n = along(antenna.rotation_rad);
    const cf64 e = along(antenna.rotation_rad + (std::numbers::pi / 2));
    x[i] = circular ? (n + (j * e)) / root : (x_is_north ? n : e);
    x[i + 1] = circular ? (n - (j * e)) / root : (x_is_north ? e : n);
    if (antenna.swapped) std::swap(x[i], x[i + 1]);
  }
  return Recording::of(labelled.spec, x);
}

void expect_alike(const Recording& got, const Recording& wanted, double tolerance = 5e-3) {
  const std::vector<cf64> a = got.values();
  const std::vector<cf64> b = wanted.values();
  ASSERT_EQ(got.spec.shape_text(), wanted.spec.shape_text());
  ASSERT_EQ(a.size(), b.size());
  const std::int64_t elements = got.spec.elements();
  for (std::int64_t i = 0; i < std::ssize(a); ++i) {
    ASSERT_NEAR(std::abs(a[i] - b[i]), 0, tolerance * (3 + std::abs(b[i]))) << i;
    ASSERT_EQ(got.weight(i / elements, i % elements), wanted.weight(i / elements, i % elements));
  }
}

FRINGE_DEVICE_SUITE(AlignFeeds);

TEST_P(AlignFeeds, EveryPipelineGivesWhatTrueFeedsWould) {
  for (const auto& [feeds, orientation] : {std::pair{Feeds::xy, XOrientation::east},
                                           {Feeds::xy, XOrientation::north},
                                           {Feeds::rl, XOrientation::east}}) {
    const Recording truth = true_voltages(feeds, orientation);
    for (const char* blocks :
         {"{block: correlate, integration: 16 samples}",
          "{block: beamform, directions: [{l: 0.1, m: 0}]}", "{block: detect, mode: stokes}",
          "[{block: select, axes: {pol: [1]}}, {block: correlate}]",
          "[{block: select, axes: {pol: [1, 0]}}, {block: correlate}]",
          "[{block: select, antennas: [C, B]}, {block: gain, gains: 2}, {block: correlate}]",
          "[{block: transpose, axes: [pol, channel, antenna]}, {block: detect}]",
          "[{block: transpose, axes: [antenna, channel, pol]}, {block: detect}]",
          "[{block: align_feeds}, {block: align_feeds}, {block: correlate}]"}) {
      SCOPED_TRACE(blocks);
      expect_alike(run(blocks, {as_measured(truth)}, {device()}).only(),
                   run(blocks, {truth}, {device()}).only());
    }
  }
}

TEST_P(AlignFeeds, DelaysFlagsWeightsAndScalesGoWithTheFeed) {
  Recording truth = true_voltages(Feeds::xy, XOrientation::east);
  truth.spec.cables_corrected = false;
  truth.spec.validity = Validity{{"pol"}, 8};
  truth.weights = {1, -1, 1, 1, 0.5F, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
  Recording measured = as_measured(truth, false);
  measured.spec.validity = Validity{{"antenna", "pol"}, 8};
  for (int i = 0; i < 8 * 6; ++i)
    measured.weights.push_back(truth.weights[(i / 6 * 2) + ((i % 2) ^ (i / 2 % 3 == 1 ? 0 : 1))]);
  for (const char* blocks : {"{block: correlate, integration: 32 samples}",
                             "[{block: delay}, {block: flag, antennas: [C/x]}]"}) {
    SCOPED_TRACE(blocks);
    expect_alike(run(blocks, {measured}, {device()}).only(),
                 run(blocks, {truth}, {device()}).only());
  }

  std::mt19937 random(1);
  for (const DType type : {DType::ci4, DType::ci8}) {
    Spec spec{.dtype = type, .axes = truth.spec.axes, .telescope = measured.spec.telescope};
    std::vector<float> scale(spec.elements());
    std::iota(scale.begin(), scale.end(), 1.0F);
    spec.scale = std::make_shared<const std::vector<float>>(scale);
    const Recording codes = random_bytes(spec, 20, random);
    const Recording out = run("{block: align_feeds}", {codes}, {device()}).only();
    EXPECT_EQ(out.spec.dtype, type);
    expect_moved(codes, out, [](std::int64_t i) { return i / 2 % 3 == 1 ? i : i ^ 1; });
  }
}

TEST_P(AlignFeeds, AFlagReachesBothPolarisationsOnlyOfARotatedAntenna) {
  const Recording input = with_faults(labelled_voltages(64));
  Recording flagged = input;
  flagged.spec.validity = Validity{{"antenna", "pol"}, 64};
  flagged.weights = {-1, 1, -1, 1, 1, 1};
  EXPECT_EQ(run("{block: align_feeds}", {flagged}, {device()}).only().weights,
            (std::vector<float>{1, -1, -1, -1, 1, 1}));
  run_at_gulps("{block: align_feeds}", {input}, {device()});
}

TEST(AlignFeedsPlan, FlagsASwappedAntennaWhoseOtherInputIsNotThere) {
  const Recording single =
      with_faults(run("{block: select, axes: {pol: [0]}}", {labelled_voltages(64)}).only(), false);
  const Result result = run("{block: correlate}", {single});
  for (int baseline = 0; baseline < 6; ++baseline)
    EXPECT_EQ(result.only().weight(0, baseline), baseline == 3 ? 1 : -1);
}

}  // namespace
}  // namespace fringe::testing
