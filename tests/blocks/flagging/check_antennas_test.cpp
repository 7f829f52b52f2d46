#include <algorithm>
#include <numeric>

#include "tests/harness/noise.h"

namespace fringe::testing::check_antennas {
namespace {

enum State : std::uint8_t { good, dead, incoherent, swapped };

struct Sky {
  int antennas;
  double flux = 0.3;
  int frames = 256;
  int seed = 1;
};

/// Voltages of two unpolarised sources, through random gains. `fault` gives each input's state.
Recording observe(const Sky& sky,
                  const std::function<State(int frame, int antenna, int pol)>& fault) {
  constexpr int channels = 2;
  std::mt19937 random(sky.seed);
  std::normal_distribution<float> normal(0, std::sqrt(0.5F));
  std::uniform_real_distribution<float> uniform;
  const auto draw = [&] { return cf32(normal(random), normal(random)); };
  const auto turn = [&] { return std::polar(1.0F, 6.283F * uniform(random)); };
  std::vector<std::array<cf32, 4>> antennas(sky.antennas);  // Two gains, and two sources' phases.
  for (auto& own : antennas)
    own = {(0.6F + uniform(random)) * turn(), (0.6F + uniform(random)) * turn(), turn(), turn()};
  const auto root = static_cast<float>(std::sqrt(sky.flux / 1.25));
  std::vector<cf32> x;
  for (int row = 0; row < sky.frames * channels; ++row) {
    const std::array<cf32, 4> waves{draw(), draw(), 0.5F * draw(), 0.5F * draw()};
    for (int i = 0; i < 2 * sky.antennas; ++i) {
      const auto& own = antennas[i / 2];
      const State state = fault(row / channels, i / 2, i % 2);
      const int feed = state == swapped ? 1 - (i % 2) : i % 2;
      const cf32 signal = root * ((own[2] * waves[feed]) + (own[3] * waves[2 + feed]));
      const float level = state != dead ? 1 : (i % 4 < 2 ? 0 : 0.03F);
      x.push_back(level * own[feed] * (draw() + (state == incoherent ? root * draw() : signal)));
    }
  }
  Spec spec = noise<cf32>({{"channel", channels}, {"antenna", sky.antennas}, {"pol", 2}}, 1).spec;
  spec.band->channel_width_hz = 1000;
  spec.finite = true;
  return Recording::of(spec, x);
}

/// The state in each record, which must be those of all inputs in order.
std::vector<State> states_of(const Result& result, int antennas) {
  std::vector<State> states;
  for (const Recording& records : result.sequences) {
    const std::vector<double> values = records.as<double>();
    for (std::size_t at = 0; at < values.size(); at += 6) {
      EXPECT_EQ((2 * values[at + 1]) + values[at + 2], states.size() % (2 * antennas));
      states.push_back(static_cast<State>(values[at + 5]));
    }
  }
  return states;
}

const char* const checked = "[{block: correlate}, {block: check_antennas}]";

FRINGE_DEVICE_SUITE(CheckAntennas);

TEST_P(CheckAntennas, NamesEveryFaultAndAccusesNoOther) {
  for (int seed = 0; const int antennas : {8, 8, 8, 8, 8, 8, 13, 30, 100, 352}) {
    std::vector<State> truth(2 * antennas);
    std::mt19937 random(++seed);
    std::vector<int> order(antennas);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random);
    for (int n = 0; n < std::max(3, antennas / 5); ++n) {
      const auto state = static_cast<State>(1 + (n % 3));
      for (const int pol : {0, 1})
        truth[(2 * order[n]) + pol] = state == swapped || (seed + n) % 3 != pol ? state : good;
    }
    const Recording in =
        observe({antennas, 0.5, antennas > 50 ? 256 : 1024, seed},
                [&](int, int antenna, int pol) { return truth[(2 * antenna) + pol]; });
    EXPECT_EQ(states_of(run(checked, {in}, {device()}), antennas), truth) << "seed " << seed;
  }
}

TEST_P(CheckAntennas, AccusesNoneOfASoundArrayHoweverFaintTheSky) {
  for (const double flux : {0.0, 0.03, 0.1, 0.3, 100.0}) {
    const Recording in = observe({8, flux, 4096}, [](int, int, int) { return good; });
    const Result result =
        run("[{block: correlate, integration: 128 samples}, {block: check_antennas}]", {in},
            {device()});
    EXPECT_EQ(states_of(result, 8), std::vector(32 * 16, good)) << flux;
    const bool warns = !result.report.block("check_antennas").warnings.empty();
    EXPECT_TRUE(flux > 0 || warns);
    EXPECT_TRUE(flux < 1 || !warns);
  }
}

TEST_P(CheckAntennas, CallsTheFewerSwapped) {
  for (const int count : {3, 4, 5}) {
    const auto fault = [&](int, int antenna, int) { return antenna < count ? swapped : good; };
    const std::vector<State> states =
        states_of(run(checked, {observe({8, 1}, fault)}, {device()}), 8);
    for (int i = 0; i < 16; ++i)
      EXPECT_EQ(states.at(i) == swapped, count == 3 ? i < 6 : count == 5 && i >= 10) << count;
  }
}

TEST_P(CheckAntennas, GivesPowerAndCoherenceByTheirDefinitions) {
  const Recording vis = run("{block: correlate, integration: 64 samples}",
                            {observe({5, 1, 320}, [](int, int, int) { return good; })})
                            .only();
  const std::vector<double> records =
      run_at_gulps("{block: check_antennas, integration: 3 samples}", {vis}, {device()})
          .only()
          .as<double>();
  ASSERT_EQ(records.size(), 2 * 10 * 6);
  const std::vector<cf64> v = vis.values();
  const auto at = [&](int row, int a, int b, int p, int q) {
    if (a > b) std::swap(a, b), std::swap(p, q);
    const auto baseline =
        std::ranges::find(vis.spec.baselines, Baseline{a, b}) - vis.spec.baselines.begin();
    return std::abs(v[(((row * 15) + baseline) * 4) + (2 * p) + q]);
  };
  for (std::ptrdiff_t n = 0; n < 20; ++n) {
    const int a = n % 10 / 2, p = n % 2, first = n < 10 ? 0 : 6, rows = n < 10 ? 6 : 4;
    double power = 0, squares = 0;
    for (int row = first; row < first + rows; ++row) {
      power += at(row, a, a, p, p) / rows;
      for (int other = 0; other < 10; ++other) {
        const int b = other / 2, q = other % 2;
        const double square =
            std::pow(at(row, a, b, p, q), 2) / at(row, a, a, p, p) / at(row, b, b, q, q);
        if (b != a) squares += (square - (1 / 64.0)) / rows / 4;
      }
    }
    EXPECT_NEAR(records[6 * n], n < 10 ? 0 : 0.192, 1e-9);
    EXPECT_NEAR(records[(6 * n) + 3], power, 1e-5);
    EXPECT_NEAR(records[(6 * n) + 4], std::sqrt(squares), 1e-5);
  }
}

TEST_P(CheckAntennas, LeavesOutWhatTheUserHasFlagged) {
  const Recording in = observe({4}, [](int, int, int) { return good; });
  const Recording out =
      run("[{block: flag, antennas: [1/y]}, {block: correlate}, {block: check_antennas}]", {in},
          {device()})
          .only();
  ASSERT_EQ(out.frames, 7);
  for (std::size_t n = 0; n < 7; ++n) EXPECT_EQ(out.as<double>()[(6 * n) + 5], good);
}

TEST(CheckAntennasPlan, RefusesWhatItCannotJudge) {
  const auto after = [](const std::string& blocks) {
    return [=] { run("[" + blocks + "{block: check_antennas}]", {labelled_voltages()}); };
  };
  EXPECT_TRUE(refuses(after(""), "put a 'correlate'"));
  EXPECT_TRUE(refuses(after("{block: correlate}, {block: select, baselines: cross}, "),
                      "no autocorrelations"));
}

}  // namespace
}  // namespace fringe::testing::check_antennas
