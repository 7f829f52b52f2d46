#include <algorithm>

#include "tests/blocks/image/reference.h"
#include "tests/harness/transform_reference.h"

namespace fringe::testing {
namespace {

using transforms_test::warns;

class Image : public ImageTest {};
INSTANTIATE_TEST_SUITE_P(, Image, ::testing::Values("cpu", "gpu"),
                         [](const auto& test) { return test.param; });

TEST_P(Image, MatchesTheDirectSumOverTheWholeSkyForFlatAndSteepArrays) {
  for (const double height_m : {0.0, 0.2, 3.0, 60.0}) {
    SCOPED_TRACE(height_m);
    const Recording input = random_visibilities({.height_m = height_m});
    expect_direct_sum(image("size: 24", input), input, {});
    expect_direct_sum(image("size: 15", input, 1), input, {.size = 15});
  }
}

TEST_P(Image, FollowsAPhaseCentreAsTheEarthTurns) {
  const Recording wide = random_visibilities({.phase_center = SkyPosition{1.0, 0.1}});
  expect_direct_sum(image("size: 24, field_of_view: 170 deg", wide, 1), wide,
                    {.field_of_view_deg = 170});
  const Recording narrow =
      random_visibilities({.width_m = 1e4, .height_m = 50, .phase_center = SkyPosition{2.5, 0.4}});
  expect_direct_sum(image("size: 24, field_of_view: 3 deg", narrow), narrow,
                    {.field_of_view_deg = 3});
}

TEST_P(Image, MakesEachStokesParameterOfEachChannel) {
  using Sum = std::map<int, cf64>;
  const Sum total{{0, 0.5}, {3, 0.5}};
  const Sum difference{{0, 0.5}, {3, -0.5}};
  const Sum in_phase{{1, 0.5}, {2, 0.5}};
  const Sum quadrature{{1, {0, -0.5}}, {2, {0, 0.5}}};
  const Sum reverse_quadrature{{1, {0, 0.5}}, {2, {0, -0.5}}};
  for (const bool circular : {false, true}) {
    const Recording input =
        random_visibilities(circular ? Array{.products = {"RR", "RL", "LR", "LL"}} : Array{});
    const Recording made = image("size: 16, stokes: IQUV, per_channel: true", input);
    EXPECT_EQ(made.spec.shape_text(), "f32 [time, channel 3, product 4, m 16, l 16]");
    const std::vector<Sum> sums = circular
                                      ? std::vector{total, in_phase, reverse_quadrature, difference}
                                      : std::vector{total, difference, in_phase, quadrature};
    for (int index = 0; index < 12; ++index) {
      expect_direct_sum(made, input, {.size = 16, .channel = index / 4, .sum = sums[index % 4]},
                        index);
    }
  }
  const Recording single = random_visibilities({.products = {"YY"}});
  expect_direct_sum(image("size: 24", single), single, {.sum = {{0, 1}}});
}

TEST_P(Image, RespectsFlagsAndSampleCounts) {
  const Recording input = with_weights(random_visibilities({}));
  for (const int gulp : {1, 2}) expect_direct_sum(image("size: 24", input, gulp), input, {});
  expect_direct_sum(image("size: 24, stokes: Q", input), input, {.sum = {{0, 0.5}, {3, -0.5}}});
  expect_direct_sum(image("size: 24, stokes: XX", input), input, {.sum = {{0, 1}}});
}

TEST_P(Image, WeighsUniformlyOrAsBriggsDoes) {
  const Recording input = with_weights(random_visibilities({.antennas = 14, .width_m = 8}));
  const auto uniform = [](double weight, double crowd, double) { return weight / crowd; };
  const auto briggs = [](double weight, double crowd, double mean) {
    return weight / (1 + (crowd * 2.5 / mean));
  };
  expect_direct_sum(image("size: 24, weighting: uniform", input), input, {.reweigh = uniform});
  expect_direct_sum(image("size: 24, weighting: briggs, robust: 0.5, per_channel: true", input),
                    input, {.channel = 1, .reweigh = briggs}, 1);
}

TEST_P(Image, ThePointSpreadFunctionIsTheImageOfAUnitSourceAtTheCentre) {
  const Recording input = random_visibilities({.phase_center = SkyPosition{2, 0.5}});
  const Recording unit = Recording::of(input.spec, std::vector<cf32>(2 * input.spec.elements(), 1));
  expect_direct_sum(image("size: 24, field_of_view: 60 deg, psf: true", input), unit,
                    {.field_of_view_deg = 60});
  EXPECT_NEAR(image("size: 24, psf: true", random_visibilities({})).as<float>().at((12 * 24) + 12),
              1, 1e-3);
}

TEST_P(Image, ASimulatedSourceAppearsWhereItWasPutWithItsFlux) {
  for (const char* sideband : {"upper", "lower"}) {
    const std::vector<float> pixels =
        run(concat("[{block: simulate, channels: 4, center_frequency: 150 MHz, duration: 4 ms, "
                   "noise: 0.1, sideband: ",
                   sideband,
                   ", sources: {l: 0.5, m: -0.25, flux: 2}}, {block: correlate}, {block: image, "
                   "size: 32}]"),
            {}, {.device = device(), .telescope = random_visibilities({}).spec.telescope})
            .only()
            .as<float>();
    const auto peak =
        std::ranges::max_element(pixels, {}, [](float value) { return std::fmax(value, 0); });
    EXPECT_EQ(peak - pixels.begin(), (12 * 32) + 24);
    EXPECT_NEAR(*peak, 2, 0.05);
  }
}

TEST_P(Image, APlanesWeightIsTheShareOfItsVisibilitiesThatIsValid) {
  Recording input = random_visibilities({.antennas = 5});
  const Spec& spec = input.spec;
  input.spec.validity = {spec.axis_names()};
  input.weights.assign(2 * spec.elements(), 1);
  std::fill_n(input.weights.begin(), spec.stride("channel"), -1);
  // Of the ten cross-correlations in channel 1, one lacks XY and another holds a NaN in YY.
  input.weights[spec.stride("channel") + spec.stride("baseline") + 1] = 0;
  std::vector<cf32> values = input.as<cf32>();
  values[spec.stride("channel") + (2 * spec.stride("baseline")) + 3] = NAN;
  input.bytes = Recording::of(spec, values).bytes;

  for (const char* weighting : {"natural", "uniform"}) {
    const Recording made =
        image(concat("size: 8, stokes: IQU, per_channel: true, weighting: ", weighting), input);
    const std::array<float, 9> expected{0, 0, 0, 0.95F, 0.9F, 0.9F, 1, 1, 1};
    for (int plane = 0; plane < 9; ++plane) {
      EXPECT_FLOAT_EQ(made.weight(0, plane * 64), expected.at(plane));
      EXPECT_EQ(made.weight(1, plane * 64), 1);
      EXPECT_TRUE(std::isfinite(made.as<float>().at((plane * 64) + 36)));
    }
  }
  EXPECT_FLOAT_EQ(image("size: 8", input).weight(0, 0), 0.65F);
}

TEST_P(Image, APlaneWhoseFeedsTheTableFlagsIsMissing) {
  Recording input = random_visibilities({});
  Telescope telescope = *input.spec.telescope;
  for (Antenna& antenna : telescope.antennas) antenna.flagged[1] = true;
  input.spec.telescope = std::make_shared<Telescope>(telescope);
  const Recording made = image("size: 8, stokes: IQ", input);
  EXPECT_EQ(made.weight(1, 0), 1);
  EXPECT_EQ(made.weight(1, 64), 0);
}

TEST_P(Image, IsMissingWhileAPhasedArrayIsTooSteep) {
  Recording input = random_visibilities({.antennas = 2});
  Telescope telescope = *input.spec.telescope;
  telescope.antennas = {{"west", 0, {0, 0, 0}}, {"east", 1, {1e5, 0, 0}}};
  input.spec.telescope = std::make_shared<Telescope>(telescope);
  // On the meridian in the first frame, where w is small.
  const auto east = [&](double ra) {
    return std::abs(point_at(telescope, {ra, 0.7}, input.spec.clock->middle_of(0)).w[0]);
  };
  double ra = 0;
  for (int step = 0; step < 3200; ++step) ra = east(step * 1e-3) < east(ra) ? step * 1e-3 : ra;
  input.spec.phase_center = SkyPosition{ra, 0.7};
  const Result result = run("{block: image, size: 4}", {input}, {device()});
  EXPECT_EQ(result.only().weight(0, 0), 1);
  EXPECT_EQ(result.only().weight(1, 0), 0);
  EXPECT_TRUE(warns(result, "its images are missing"));
}

TEST_P(Image, TakesUpOtherBaselinesInALaterSequence) {
  const Recording first = random_visibilities({});
  Recording second = first;
  second.spec.baselines[0] = {3, 5};
  const Result result = run("{block: image, size: 24}", {first, second}, {device()});
  expect_direct_sum(result.sequences.at(1), second, {});
}

TEST_P(Image, DataPhasedToAnUnknownDirectionHasThatAtTheCentre) {
  Spec spec = random_visibilities({.height_m = 3}).spec;
  spec.attributes = {{"phased_by", "delay polynomials"}};
  const Result result =
      run("{block: image, size: 8}", {Recording::of(spec, std::vector<cf32>(spec.elements(), 1))},
          {device()});
  EXPECT_NEAR(result.only().as<float>().at(36), 1, 1e-3);
  EXPECT_EQ(result.only().spec.attributes.at("phased_by"), "delay polynomials");
  EXPECT_TRUE(warns(result, "phased by delay polynomials"));
}

TEST_P(Image, FollowsTheInputsUnitsAndItsConventionForStokesI) {
  Recording input = random_visibilities({});
  input.spec.attributes = {{"units", "Jy"}, {"pol_convention", "sum"}};
  const Recording made = image("size: 24, stokes: [I, XX]", input);
  expect_direct_sum(made, input, {.sum = {{0, 1}, {3, 1}}});
  expect_direct_sum(made, input, {.sum = {{0, 1}}}, 1);
  EXPECT_EQ(made.spec.attributes.at("units"), "Jy/beam");
  EXPECT_FALSE(image("size: 8, psf: true", input).spec.attributes.contains("units"));
}

TEST(ImageParameters, CableDelaysThatWereNotAppliedBringAWarning) {
  Recording input = random_visibilities({});
  Telescope telescope = *input.spec.telescope;
  telescope.antennas[1].delay_s = {7e-9, 7e-9};
  input.spec.telescope = std::make_shared<Telescope>(telescope);
  for (const bool applied : {false, true}) {
    input.spec.cables_corrected = applied;
    EXPECT_NE(warns(run("{block: image, size: 32}", {input}), "has delays"), applied);
  }
}

TEST(ImageParameters, NameWhatIsWrong) {
  const auto refused = [](const std::string& params, const Array& array, const char* message) {
    return refuses([&] { run("{block: image, " + params + "}", {random_visibilities(array)}); },
                   message);
  };
  EXPECT_TRUE(refused("stokes: IQUV", {.products = {"XX", "YY"}}, "do not give 'U'"));
  EXPECT_TRUE(refused("robust: 1", {}, "needs 'weighting: briggs'"));
  EXPECT_TRUE(refused("field_of_view: 200 deg", {}, "at most 180 deg"));
  EXPECT_TRUE(refused("size: 32", {.antennas = 1}, "at least two antennas"));
  EXPECT_TRUE(refused("size: 32", {.height_m = 1e5}, "narrow 'field_of_view'"));
  EXPECT_TRUE(refuses([] { run("[{block: simulate, duration: 1 ms}, {block: image}]"); },
                      "put a 'correlate' block"));
}

}  // namespace
}  // namespace fringe::testing
