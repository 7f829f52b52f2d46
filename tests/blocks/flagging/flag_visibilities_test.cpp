#include "tests/harness/noise.h"

namespace fringe::testing::flag_visibilities {
namespace {

/// Visibilities of unit noise on a sky of some brightness, under a bandpass.
struct Observed {
  Spec spec;
  int frames;
  std::vector<cf32> values;
  std::vector<bool> spoilt;

  Observed(int antennas, int channels, int count, double sky, double step = 0) : frames(count) {
    spec = {.axes = {{"channel", channels},
                     {"baseline", antennas * (antennas + 1) / 2},
                     {"product", 4}},
            .clock = Clock{start, 1},
            .baselines = all_baselines(antennas),
            .products = {"XX", "XY", "YX", "YY"},
            .finite = true};
    std::mt19937 random(3);
    std::normal_distribution<double> draw;
    for_all([&](int t, int c, int b, int p, std::size_t /*i*/) {
      const bool is_auto = spec.baselines[b].first == spec.baselines[b].second;
      const cf64 beating = 1.0 + std::polar(0.4, (0.02 * t) + (0.01 * (b % 7) * c) + b);
      const cf64 signal = p % 3 != 0 ? 0 : (is_auto ? 300 : sky * beating);
      const double bandpass =
          1 + (0.5 * std::sin(3.0 * c / channels)) + (c > channels / 2 ? step : 0);
      values.emplace_back(bandpass * (signal + cf64(draw(random), draw(random))));
    });
    spoilt.resize(values.size());
  }

  void for_all(const std::function<void(int, int, int, int, std::size_t)>& visit) const {
    const auto baselines = static_cast<int>(spec.size("baseline"));
    const auto channels = static_cast<int>(spec.size("channel"));
    for (int i = 0; i < frames * spec.elements(); ++i)
      visit(i / 4 / baselines / channels, i / 4 / baselines % channels, i / 4 % baselines, i % 4,
            i);
  }

  void add(double amplitude, const std::function<bool(int t, int c, int b)>& where) {
    for_all([&](int t, int c, int b, int /*p*/, std::size_t i) {
      if (!where(t, c, b)) return;
      values[i] += cf32(std::polar(amplitude, 2.4 * static_cast<double>(i)));
      spoilt[i] = true;
    });
  }

  void amplify(const std::function<double(int t, int c)>& gain) {
    for_all([&](int t, int c, int, int, std::size_t i) {
      values[i] *= static_cast<float>(gain(t, c));
    });
  }

  [[nodiscard]] Recording recording() const { return Recording::of(spec, values); }

  /// The shares that are flagged: of the clean samples, and of the spoilt.
  [[nodiscard]] std::array<double, 2> flagged_by(const Recording& out) const {
    std::array<double, 2> flagged{};
    std::array<double, 2> all{};
    const std::size_t sharing = values.size() / out.weights.size();
    for (std::size_t i = 0; i < values.size(); ++i) {
      flagged[spoilt[i] ? 1 : 0] += out.weights.at(i / sharing) < 0 ? 1 : 0;
      all[spoilt[i] ? 1 : 0] += 1;
    }
    return {flagged[0] / all[0], flagged[1] / std::max(1.0, all[1])};
  }
};

FRINGE_DEVICE_SUITE(FlagVisibilities);

TEST_P(FlagVisibilities, SparesCleanDataFromNoiseToABrightSky) {
  for (const double sky : {0, 3, 30, 1000}) {
    const Observed clean(4, 96, 80, sky);
    for (const char* window : {"64", "2"}) {
      const Recording out = run(concat("{block: flag_visibilities, window: ", window, " s}"),
                                {clean.recording()}, {device()})
                                .only();
      EXPECT_LT(clean.flagged_by(out)[0], 0.005) << "sky " << sky << ", window " << window;
      EXPECT_EQ(out.as<cf32>(), clean.values);
    }
  }
}

TEST_P(FlagVisibilities, SparesAStepInTheBandpass) {
  const Observed clean(4, 96, 80, 30, 0.3);
  const Recording out = run("{block: flag_visibilities}", {clean.recording()}, {device()}).only();
  EXPECT_LT(clean.flagged_by(out)[0], 0.01);
}

TEST_P(FlagVisibilities, TakesAStepInTheGainForNoBurstAndStillFindsOneBesideIt) {
  for (const double sky : {0, 30}) {
    for (const double factor : {0.5, 1.2, 4.0}) {
      // Near the stream's start, within a window, and near its end.
      for (const int first : {5, 33, 59}) {
        Observed data(3, 96, 80, sky);
        data.add(6, [&](int t, int, int) { return t == first + 10; });
        data.amplify([&](int t, int) { return t < first ? 1 : factor; });
        const auto [clean, spoilt] = data.flagged_by(
            run("{block: flag_visibilities, window: 64 s}", {data.recording()}, {device()}).only());
        EXPECT_LT(clean, 0.01) << "sky " << sky << ", times " << factor << " from " << first;
        EXPECT_GT(spoilt, 0.95) << "sky " << sky << ", times " << factor << " from " << first;
      }
    }
  }
}

TEST_P(FlagVisibilities, LosesAtMostThreeFramesToAStepInTheGainWithAShortWindow) {
  Observed data(3, 96, 60, 3);
  data.amplify([](int t, int) { return t < 31 ? 1 : 4; });
  const char* block = "{block: flag_visibilities, window: 1 s}";
  EXPECT_LT(data.flagged_by(run(block, {data.recording()}, {device()}).only())[0], 3.3 / 60);
}

TEST_P(FlagVisibilities, TakesASignalThatStaysOnForNoStepInTheGain) {
  Observed data(2, 96, 64, 0);
  data.add(3, [](int t, int, int b) { return b == 1 && t >= 54; });
  EXPECT_GT(
      data.flagged_by(run("{block: flag_visibilities}", {data.recording()}, {device()}).only())[1],
      0.95);
}

TEST_P(FlagVisibilities, KeepsWeightsForEachProductOnlyIfItsInputHasThem) {
  Observed data(2, 32, 16, 0);
  data.add(30, [](int t, int, int) { return t == 7; });
  Recording in = data.recording();
  EXPECT_EQ(run("{block: flag_visibilities}", {in}, {device()}).only().spec.cells(), 32 * 3);
  in.spec.validity = Validity{{"product"}};
  for (int t = 0; t < 16; ++t) in.weights.insert(in.weights.end(), {1, 0.5F, -1, 1});
  const Recording out = run("{block: flag_visibilities}", {in}, {device()}).only();
  for (int p = 0; p < 4; ++p) {
    EXPECT_EQ(out.weight(2, 100 + p), in.weights[p]);
    EXPECT_EQ(out.weight(7, 100 + p), -std::abs(in.weights[p]));
  }
}

TEST_P(FlagVisibilities, FindsEachKindOfInterference) {
  struct Kind {
    const char* name;
    double amplitude;
    std::function<bool(int, int, int)> where;
  };
  for (const Kind& kind : std::vector<Kind>{
           {"a line on one baseline", 20, [](int, int c, int b) { return c == 20 && b == 2; }},
           {"blips", 20, [](int t, int c, int b) { return ((31 * t) + (17 * c) + b) % 499 == 0; }},
           {"bursts", 4, [](int t, int, int) { return t == 0 || t == 63 || t == 99; }},
           {"a burst on one baseline", 4, [](int t, int, int b) { return t == 30 && b == 1; }},
           {"a faint line", 2, [](int, int c, int) { return c == 70; }},
           {"a faint line on one baseline", 3, [](int, int c, int b) { return c == 70 && b == 1; }},
           {"a wide band", 15, [](int, int c, int) { return c >= 10 && c < 30; }},
           {"a satellite", 15, [](int t, int c, int) { return std::abs(t - 20 - c / 2) < 2; }}}) {
    Observed data(4, 96, 100, 0.5);
    data.add(kind.amplitude, kind.where);
    const auto [clean, spoilt] =
        data.flagged_by(run("{block: flag_visibilities}", {data.recording()}, {device()}).only());
    EXPECT_GT(spoilt, 0.95) << kind.name;
    EXPECT_LT(clean, 0.01) << kind.name;
  }
}

TEST_P(FlagVisibilities, FindsWhatOnlyScattersABrightSource) {
  Observed data(2, 96, 100, 30);
  data.add(3, [](int t, int c, int b) { return b == 1 && (t == 40 || c == 70); });
  const auto [clean, spoilt] =
      data.flagged_by(run("{block: flag_visibilities}", {data.recording()}, {device()}).only());
  EXPECT_GT(spoilt, 0.9);
  EXPECT_LT(clean, 0.01);
}

TEST_P(FlagVisibilities, TheArrayFindsALineThatOnlySomeOfItsUnlikeBaselinesShow) {
  Observed data(12, 128, 8, 0);
  // Each baseline has a spectrum of its own, which does not change.
  data.for_all([&](int t, int, int, int, std::size_t i) {
    const cf32 first = data.values[i % data.spec.elements()];
    if (t > 0) data.values[i] = (0.99F * first) + (0.01F * data.values[i]);
  });
  data.add(0, [](int, int c, int) { return c == 30; });
  // It is three times the noise there, which a fifth of the baselines can see by themselves.
  data.for_all([&](int, int c, int, int, std::size_t i) { data.values[i] += c == 30 ? 4.0F : 0; });
  const auto [clean, spoilt] =
      data.flagged_by(run("{block: flag_visibilities}", {data.recording()}, {device()}).only());
  EXPECT_GT(spoilt, 0.99);
  EXPECT_LT(clean, 0.01);
}

TEST_P(FlagVisibilities, SparesABrightSourceWhereSomeChannelsLackSamples) {
  const Observed data(3, 96, 40, 30);
  Recording in = data.recording();
  in.spec.validity = Validity{{"channel"}};
  for (int t = 0; t < 40; ++t) {
    for (int c = 0; c < 96; ++c) in.weights.push_back(t % 13 == 5 && c / 16 == 2 ? 0.6F : 1);
  }
  const Recording out = run("{block: flag_visibilities}", {in}, {device()}).only();
  double flagged = 0;
  data.for_all([&](int t, int c, int, int, std::size_t i) {
    flagged += t % 13 == 5 && c / 16 == 2 && out.weights.at(i / 4) < 0 ? 1 : 0;
  });
  EXPECT_LT(flagged / (3 * 16 * 6 * 4), 0.05);
}

TEST_P(FlagVisibilities, FollowsASurgeThroughManyWindows) {
  Observed data(2, 32, 120, 0);
  data.add(20, [](int t, int, int b) { return b == 1 && t >= 30 && t < 90; });
  const char* block = "{block: flag_visibilities, window: 2 s}";
  const auto [clean, spoilt] = data.flagged_by(run(block, {data.recording()}, {device()}).only());
  EXPECT_GT(spoilt, 0.99);
  EXPECT_LT(clean, 0.01);
}

TEST_P(FlagVisibilities, RemembersWhatIsTooFaintForAShortWindow) {
  Observed data(2, 64, 300, 0);
  data.add(2.2, [](int, int c, int b) { return c == 30 && b == 1; });
  const char* block = "{block: flag_visibilities, window: 1 s}";
  const auto [clean, spoilt] = data.flagged_by(run(block, {data.recording()}, {device()}).only());
  EXPECT_GT(spoilt, 0.85);
  EXPECT_LT(clean, 0.01);
}

TEST_P(FlagVisibilities, TakesAShortIntegrationForNoBurst) {
  const Observed data(4, 96, 40, 0);
  Recording in = data.recording();
  std::vector<cf32> values = data.values;
  data.for_all([&](int t, int, int b, int p, std::size_t i) {
    const bool has_mean =
        data.spec.baselines[b].first == data.spec.baselines[b].second && p % 3 == 0;
    if (t % 13 == 0 && !has_mean) values[i] *= 3;
  });
  in = Recording::of(in.spec, values);
  in.spec.validity = Validity{};
  for (int t = 0; t < 40; ++t) in.weights.push_back(t % 13 == 0 ? 1 / 9.0F : 1);
  const Recording out = run("{block: flag_visibilities}", {in}, {device()}).only();
  EXPECT_LT(data.flagged_by(out)[0], 0.005);
  EXPECT_EQ(out.weight(13, 500), 1 / 9.0F);
}

TEST_P(FlagVisibilities, GivesTheSameFlagsAtAnyGulpOrderOrLevel) {
  // A GPU takes these 36 baselines in two bundles.
  Observed data(8, 24, 26, 2);
  data.add(4, [](int t, int c, int) { return c == 7 || t == 21; });
  const std::string block = "{block: flag_visibilities, window: 8 s}";
  const Recording out = run_at_gulps(block, {data.recording()}, {device()}).only();
  EXPECT_GT(data.flagged_by(out)[1], 0.9);
  EXPECT_EQ(out.weights, run(block, {data.recording()}).only().weights);
  const std::string turned =
      concat("[{block: transpose, axes: [product, baseline, channel]}, ", block,
             ", {block: transpose, axes: [channel, baseline, product]}]");
  EXPECT_EQ(run(turned, {data.recording()}, {device()}).only().weights, out.weights);
  for (cf32& value : data.values) value *= 0x1p80F;
  EXPECT_EQ(run(block, {data.recording()}, {device()}).only().weights, out.weights);
}

TEST_P(FlagVisibilities, TakesOneChannelOrAFewFrames) {
  Observed series(3, 1, 100, 1);
  series.add(30, [](int t, int, int) { return t == 50; });
  Observed snapshot(3, 200, 1, 1);
  snapshot.add(30, [](int, int c, int) { return c == 50; });
  Observed three(3, 200, 3, 1);
  three.add(0, [](int t, int, int) { return t == 2; });
  three.amplify([](int t, int) { return t == 2 ? 30 : 1; });
  for (const Observed& data : {series, snapshot, three}) {
    const auto [clean, spoilt] =
        data.flagged_by(run("{block: flag_visibilities}", {data.recording()}, {device()}).only());
    EXPECT_EQ(spoilt, 1);
    EXPECT_LT(clean, 0.01);
  }
}

TEST(FlagVisibilitiesPlan, RefusesWhatItCannotJudge) {
  EXPECT_TRUE(
      refuses([] { run("{block: flag_visibilities}", {labelled_voltages()}); }, "flag_rfi"));
  const Recording in = Observed(2, 8, 4, 0).recording();
  EXPECT_TRUE(refuses([&] { run("{block: flag_visibilities, window: 1 ms}", {in}); }, "from 1 to"));
  EXPECT_TRUE(refuses([&] { run("{block: flag_visibilities, threshold: 0}", {in}); }, "positive"));
}

}  // namespace
}  // namespace fringe::testing::flag_visibilities
