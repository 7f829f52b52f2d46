// `image` with `integration`, the beam in FITS files, and `rephase`.
#include <fstream>

#include "tests/blocks/image/reference.h"
#include "tests/harness/transform_reference.h"

namespace fringe::testing {
namespace {

class Track : public ImageTest {
 protected:
  static Recording tracked(int frames = 7, double width_m = 300) {
    return random_visibilities({.width_m = width_m,
                                .phase_center = SkyPosition{2.5, 0.4},
                                .frames = frames,
                                .seconds = 14400 / frames});
  }

  // Each image's BMAJ, BMIN and BPA, in degrees.
  static std::vector<Vector3> beams(const std::string& blocks, const Recording& input,
                                    int gulp = 0) {
    const TempFolder folder;
    run("[" + blocks + ", {block: write_fits, path: a.fits}]", {input},
        {.device = device(), .gulp = gulp, .output_dir = folder.path()});
    std::ifstream file(folder.file("a.fits"));
    std::vector<Vector3> found;
    for (std::string card(80, 0); file.read(card.data(), 80);) {
      if (card.starts_with("BMAJ ")) found.push_back({std::stod(card.substr(10))});
      if (card.starts_with("BMIN ")) found.back()[1] = std::stod(card.substr(10));
      if (card.starts_with("BPA ")) found.back()[2] = std::stod(card.substr(10));
    }
    return found;
  }

  // The point-spread function must be near a half at both ends of the beam's axes.
  static void expect_half_power(const Vector3& beam, const Recording& input, int first, int count) {
    constexpr double degree = std::numbers::pi / 180;
    const Spec& spec = input.spec;
    for (const int axis : {0, 1}) {
      const double angle = (beam[2] + (90 * axis)) * degree;
      const Vector3 lm{std::sin(angle), std::cos(angle), 0};
      double sum = 0;
      double weights = 0;
      for (int frame = first; frame < first + count; ++frame) {
        const Pointing at =
            point_at(*spec.telescope, *spec.phase_center, spec.clock->middle_of(frame));
        for (const Term& term : terms_of(input, frame, {}, at)) {
          sum += term.weight * std::cos(std::numbers::pi * beam[axis] * degree * dot(term.uvw, lm));
          weights += term.weight;
        }
      }
      EXPECT_NEAR(sum / weights, 0.5, 0.05) << "frame " << first << ", axis " << axis;
    }
  }
};
INSTANTIATE_TEST_SUITE_P(, Track, ::testing::Values("cpu", "gpu"),
                         [](const auto& test) { return test.param; });

TEST_P(Track, MatchesTheDirectSumToItsTolerance) {
  const Recording input = tracked();
  for (const int field : {1, 20, 170}) {
    SCOPED_TRACE(field);
    const std::string params = concat("integration: 4 h, field_of_view: ", field, " deg, size: ");
    expect_direct_sum(image(params + "24", input), input,
                      {.field_of_view_deg = 1.0 * field, .frames = 7});
    expect_direct_sum(image(params + "15, tolerance: 1e-6", input, 2), input,
                      {.size = 15, .field_of_view_deg = 1.0 * field, .frames = 7}, 0, 5e-5);
  }
}

TEST_P(Track, IsRightWhenItOutgrowsWhatCanBeHeld) {
  const Recording input = tracked(150, 20);
  expect_direct_sum(image("integration: 4 h, size: 8, field_of_view: 20 deg", input), input,
                    {.size = 8, .field_of_view_deg = 20, .frames = 150});
}

TEST_P(Track, MakesAnImageOfEachIntegrationAndWeighsAShortLastOne) {
  const Recording input = tracked();
  for (const int gulp : {1, 2, 7}) {
    const Recording made =
        image("integration: 3 samples, size: 24, field_of_view: 9 deg", input, gulp);
    expect_direct_sum(made, input, {.field_of_view_deg = 9, .frames = 3});
    EXPECT_EQ(made.weight(1, 0), 1);
    EXPECT_FLOAT_EQ(made.weight(2, 0), 1.0F / 3);
  }
  const Recording all = image("integration: 100 h, size: 8", input);
  EXPECT_EQ(all.weight(0, 0), 1);
  EXPECT_EQ(all.spec.clock->rate * 7, input.spec.clock->rate);
}

TEST_P(Track, TakesInTheGapsWithinItsTimeAndItsWeightSaysSo) {
  Recording input = tracked();
  Clock& clock = input.spec.clock.value();
  std::vector<Time> times;
  for (const int minutes : {0, 1, 2, 60, 119, 180, 239})
    times.push_back(clock.start.plus(60.0 * minutes));
  clock = {clock.start, {1, 60}, std::make_shared<std::vector<Time>>(times)};
  const Recording all = image("integration: 12 h, size: 24, field_of_view: 9 deg", input);
  expect_direct_sum(all, input, {.field_of_view_deg = 9, .frames = 7});
  EXPECT_FLOAT_EQ(all.weight(0, 0), 7.0F / 240);
  EXPECT_EQ(all.spec.clock->middle_of(0), clock.start.plus(7200));

  const Result halves = run("{block: image, integration: 2 h, size: 24, field_of_view: 9 deg}",
                            {input}, {.device = device(), .gulp = 3});
  ASSERT_EQ(halves.sequences.size(), 2);
  EXPECT_FLOAT_EQ(halves.sequences[0].weight(0, 0), 5.0F / 120);
  EXPECT_FLOAT_EQ(halves.sequences[1].weight(0, 0), 2.0F / 60);
}

TEST_P(Track, LeavesOutWhatIsFlaggedInEachPlaneOfACube) {
  const Recording input = with_weights(tracked());
  const std::string params = "integration: 4 h, size: 16, field_of_view: 9 deg";
  expect_direct_sum(image(params, input), input, {.size = 16, .field_of_view_deg = 9, .frames = 7});
  const Recording cube = image(params + ", stokes: IQ, per_channel: true", input);
  for (int index = 0; index < 6; ++index) {
    const std::map<int, cf64> sum{{0, 0.5}, {3, index % 2 == 0 ? 0.5 : -0.5}};
    expect_direct_sum(
        cube, input,
        {.size = 16, .field_of_view_deg = 9, .channel = index / 2, .sum = sum, .frames = 7}, index);
  }
}

TEST_P(Track, WeighsByTheDensityOfWhatIsValidInTheWholeTrack) {
  const Recording input = with_weights(tracked(7, 40));
  const std::string params = "integration: 4 h, size: 24, field_of_view: 20 deg, weighting: ";
  Definition definition{.field_of_view_deg = 20, .frames = 7};
  definition.reweigh = [](double weight, double cell, double /*mean*/) { return weight / cell; };
  expect_direct_sum(image(params + "uniform", input), input, definition);
  definition.reweigh = [](double weight, double cell, double mean) {
    return weight / (1 + (cell * 2.5 / mean));
  };
  expect_direct_sum(image(params + "briggs, robust: 0.5", input), input, definition);
}

TEST_P(Track, ForeseesTheDensityOfATrackThatOutgrowsWhatCanBeHeld) {
  const Recording input = random_visibilities(
      {.antennas = 3, .phase_center = SkyPosition{2.5, 0.4}, .frames = 4200, .seconds = 3});
  Definition definition{.size = 8, .field_of_view_deg = 20, .frames = 4200};
  definition.reweigh = [](double weight, double cell, double mean) {
    return weight / (1 + (cell * 25 / mean));
  };
  expect_direct_sum(
      image("integration: 4 h, size: 8, field_of_view: 20 deg, weighting: briggs", input), input,
      definition, 0, 1e-2);
}

TEST_P(Track, WarnsThatAnUnphasedSkyDrifts) {
  const Recording input = random_visibilities({.frames = 3});
  const Result result =
      run("{block: image, size: 24, integration: 3 h}", {input}, {.device = device()});
  expect_direct_sum(result.only(), input, {.frames = 3});
  EXPECT_TRUE(transforms_test::warns(result, "'rephase'"));
  EXPECT_TRUE(refuses([&] { image("integration: 1 s", input); }, "at least one integration"));
}

TEST_P(Track, EachFitsImageHasTheBeamOfItsOwnFlags) {
  Recording input = tracked(12);
  input.spec.validity = {{"baseline"}};
  for (int frame = 0; frame < 12; ++frame) {
    for (const auto [first, second] : input.spec.baselines) {
      const auto& antennas = input.spec.telescope->antennas;
      const bool is_long = std::abs(antennas[first].enu_m[1] - antennas[second].enu_m[1]) > 90;
      input.weights.push_back(frame >= 6 && is_long ? -1 : 1);
    }
  }
  const std::string block = "{block: image, size: 16, field_of_view: 2 deg";
  for (const int gulp : {1, 5}) {
    const std::vector<Vector3> each = beams(block + "}", input, gulp);
    ASSERT_EQ(each.size(), 12);
    for (int frame = 0; frame < 12; ++frame) expect_half_power(each[frame], input, frame, 1);
    const std::vector<Vector3> halves = beams(block + ", integration: 2 h}", input, gulp);
    ASSERT_EQ(halves.size(), 2);
    for (const int half : {0, 1}) expect_half_power(halves[half], input, 6 * half, 6);
  }
  const std::string cube = block + ", per_channel: true}, {block: select, axes: {channel: ";
  EXPECT_NEAR(beams(cube + "[0]}}", input).at(0)[0] / beams(cube + "[2]}}", input).at(0)[0],
              165.0 / 140, 1e-6);
  EXPECT_TRUE(beams(block + "}", random_visibilities({.antennas = 2})).empty());
}

FRINGE_DEVICE_SUITE(Rephase);

TEST_P(Rephase, TurnsEachVisibilityByTheChangeOfItsW) {
  const SkyPosition wanted{2.4, 0.5};
  for (const int variant : {0, 1, 2}) {
    Recording input = random_visibilities({.width_m = 1e4, .frames = 3});
    Spec& spec = input.spec;
    if (variant > 0) spec.phase_center = SkyPosition{2.5, 0.4};
    if (variant > 1) spec.band->sideband = Sideband::lower;
    const Recording made = run("{block: rephase, phase_center: {ra: 2.4 rad, dec: 0.5 rad}}",
                               {input}, {.device = device(), .gulp = variant + 1})
                               .only();
    EXPECT_EQ(made.spec.phase_center, wanted);
    const std::vector<cf64> before = input.values();
    const std::vector<cf64> after = made.values();
    for (std::int64_t n = 0; n < ssize(before); n += 7) {
      const Time time = spec.clock->middle_of(n / spec.elements());
      const auto [first, second] = spec.baselines[n / 4 % spec.size("baseline")];
      const auto w_m = [&, a = first, b = second](const SkyPosition& center) {
        const Vector3 w = point_at(*spec.telescope, center, time).w;
        return dot(spec.telescope->antennas[b].enu_m, w) -
               dot(spec.telescope->antennas[a].enu_m, w);
      };
      const double turns = (w_m(wanted) - (variant > 0 ? w_m(*spec.phase_center) : 0)) *
                           spec.band->frequencies_hz[n / spec.stride("channel") % 3] / 299792458;
      const cf64 turn = std::polar(1.0, (variant > 1 ? 2 : -2) * std::numbers::pi * turns);
      ASSERT_LT(std::abs(after[n] - (before[n] * turn)), 3e-6) << variant << ", " << n;
    }
  }
}

TEST_P(Rephase, WithoutACentreTakesTheFirstZenithAndLeavesPhasedDataAlone) {
  const Recording input = random_visibilities({});
  const Result result = run("{block: rephase}", {input}, {.device = device()});
  const Recording& made = result.only();
  const Spec& spec = made.spec;
  EXPECT_NEAR(point_at(*spec.telescope, spec.phase_center.value(), spec.clock->middle_of(0)).w[2],
              1, 1e-12);
  EXPECT_TRUE(transforms_test::warns(result, "lost over 10%"));
  EXPECT_EQ(run("{block: rephase}", {made}, {.device = device()}).only().bytes, made.bytes);
}

}  // namespace
}  // namespace fringe::testing
