#include <future>

#include "tests/blocks/pulses/sky.h"

namespace fringe::transforms_test {
namespace {

FRINGE_DEVICE_SUITE(FindPulses);

// Returns each burst's share of its ideal strength.
std::vector<double> expect_once_each(const Sky& sky, const std::vector<Burst>& bursts,
                                     const Search& found) {
  EXPECT_EQ(found.candidates.size(), bursts.size()) << ::testing::PrintToString(found.candidates);
  std::vector<double> shares;
  for (std::size_t i = 0; i < std::min(bursts.size(), found.candidates.size()); ++i) {
    const Burst& burst = bursts[i];
    const Candidate& candidate = found.candidates[i];
    SCOPED_TRACE(concat(candidate, ", for width ", burst.width, " at DM ", burst.dm));
    EXPECT_NEAR(candidate.middle, burst.middle(), 1 + (burst.width / 3.0));
    EXPECT_NEAR(candidate.dm, burst.dm, 1.5 + (burst.width / 2.0));
    EXPECT_NEAR(candidate.width, burst.width, 0.4 * burst.width);
    EXPECT_EQ(candidate.beam, burst.beam);
    shares.push_back(candidate.snr / sky.ideal(burst));
    EXPECT_NEAR(shares.back(), 0.97, 0.15);
  }
  return shares;
}

TEST_P(FindPulses, GivesEachPulseOnceWithMostOfItsStrength) {
  const char* setting = std::getenv("FRINGE_FUZZ_TRIALS");
  std::vector<double> shares;
  for (int seed = 0; seed < (setting != nullptr ? std::stoi(setting) : 1); ++seed) {
    std::mt19937 random(seed);
    std::uniform_real_distribution<double> uniform;
    std::vector<Burst> bursts;
    double start = 3000;
    for (const int width : {1, 1000, 2, 1, 300, 3, 5, 1, 9, 700, 17, 1, 40, 130, 1}) {
      const double least_dm = 3 + (width / 4.0);
      const double dm = bursts.empty() ? 600 : least_dm + ((600 - least_dm) * uniform(random));
      bursts.push_back({start + uniform(random), dm, width, 15 + (25 * uniform(random))});
      start += 1500 + (4 * width);
    }
    Sky sky(static_cast<int>(start), 100, 1, seed);
    for (const Burst& burst : bursts) sky.add(burst);
    std::ranges::copy(
        expect_once_each(sky, bursts, search({sky.powers()}, "max_dm: 600", device())),
        std::back_inserter(shares));
  }
  std::ranges::sort(shares);
  ASSERT_FALSE(shares.empty());
  EXPECT_GT(shares[shares.size() / 2], 0.95);
  RecordProperty("shares",
                 concat(shares.front(), " at least, ", shares[shares.size() / 2], " typically"));
}

// Beyond 4096 frames of delay, the tree works on longer samples.
TEST_P(FindPulses, MeasuresPulsesOfLongSweepsAtTheFullRate) {
  Sky sky(24'000, 40);
  const std::vector<Burst> bursts{
      {700.3, 16'900, 1, 25}, {2000, 5000, 2, 20}, {4000, 9000, 30, 15}, {21'000, 2000, 1, 15}};
  for (const Burst& burst : bursts) sky.add(burst);
  expect_once_each(sky, bursts, search({sky.powers()}, "max_dm: 17000, threshold: 7.5", device()));
}

TEST_P(FindPulses, GivesTheSameAtAnyGulp) {
  Sky sky(6001, 70, 2);
  for (const Burst& burst : {Burst{1023.5, 0.2, 3, 30},
                             {1500, 246.3, 1, 12, 1},
                             {2816, 100, 200, 14},
                             {5940, 50, 4, 12, 1}})
    sky.add(burst);
  sky.weights.assign(sky.sigmas.size(), 1);
  std::fill_n(&sky.weights[sky.place(4000, 0)], sky.place(300, 0), 0);
  const std::string settings = "max_dm: 300, threshold: 4.8, max_width: 4096 samples";
  const Search expected = search({sky.powers()}, settings, device());
  EXPECT_GT(expected.candidates.size(), 8);
  for (const int gulp : {1, 700, 100'000}) {
    const Search found = search({sky.powers()}, settings, device(), gulp);
    EXPECT_EQ(found.candidates, expected.candidates) << gulp;
    EXPECT_EQ(found.counters, expected.counters) << gulp;
  }
  const Search on_cpu = search({sky.powers()}, settings, Device::cpu());
  ASSERT_EQ(on_cpu.candidates.size(), expected.candidates.size());
  for (std::size_t i = 0; i < on_cpu.candidates.size(); ++i) {
    EXPECT_EQ(on_cpu.candidates[i].middle, expected.candidates[i].middle);
    EXPECT_NEAR(on_cpu.candidates[i].snr, expected.candidates[i].snr, 1e-3);
  }
}

// The manual's rule: frames times frames of sweep times 10, times the Gaussian tail.
TEST_P(FindPulses, GivesAsManyCandidatesOnNoiseAsTheThresholdPredicts) {
  const Sky sky(40'000, 64);
  for (const double threshold : {5.0, 5.5}) {
    const double expected = sky.frames * 500 * 10 * std::erfc(threshold / std::sqrt(2)) / 2;
    const Search found =
        search({sky.powers()}, concat("max_dm: 482, threshold: ", threshold), device());
    EXPECT_NEAR(found.candidates.size(), expected, 3 * std::sqrt(expected)) << threshold;
  }
}

TEST_P(FindPulses, MergesAVeryBrightPulseWithItsWingsAndItsOtherBeams) {
  Sky sky(7000, 128, 6);
  const std::vector<Burst> bursts{{2000, 400, 2, 500, 3}, {4500, 150, 60, 300, 0}};
  for (Burst burst : bursts) {
    sky.add(burst);
    burst.snr /= 4;
    burst.beam += 1;
    sky.add(burst);
  }
  const Search found = search({sky.powers()}, "max_dm: 500", device());
  ASSERT_EQ(found.candidates.size(), 2) << ::testing::PrintToString(found.candidates);
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(found.candidates[i].beam, bursts[i].beam);
    EXPECT_NEAR(found.candidates[i].dm, bursts[i].dm, bursts[i].width / 2.0);
    EXPECT_GT(found.candidates[i].snr, 0.8 * bursts[i].snr);
    EXPECT_GT(found.candidates[i].members, 10);
  }
}

TEST_P(FindPulses, KeepsPulsesApartThatCrossOrFollowClosely) {
  Sky sky(4000, 128, 2);
  const std::vector<Burst> bursts{{1000, 400, 3, 14},
                                  {1100, 100, 2, 30},
                                  {2000, 200, 4, 20},
                                  {2060, 200, 4, 12},
                                  {2065, 300, 4, 12, 1}};
  for (const Burst& burst : bursts) sky.add(burst);
  sky.add({1300, 0, 2, 40});
  expect_once_each(sky, bursts, search({sky.powers()}, "max_dm: 500", device()));
}

TEST_P(FindPulses, CountsInterferenceAndGivesNoCandidateForIt) {
  Sky sky(12'000, 64, 5);
  for (const Burst& burst : {Burst{1000, 0, 1, 100}, {2000, 0, 30, 15, 1}, {7000, 0, 500, 60, 2}})
    sky.add(burst);
  for (int beam = 0; beam < 4; ++beam) sky.add({3000, 200, 4, 20, beam});
  sky.sigmas[sky.place(4000, 17, 3)] = 300;
  for (int c = 0; c < 24; ++c) sky.sigmas[sky.place(5000, c, 4)] += 10;
  const Search found = search({sky.powers()}, "max_dm: 300", device());
  EXPECT_EQ(found.candidates, std::vector<Candidate>{});
  EXPECT_EQ(found.counters.at("undispersed"), 4);
  EXPECT_EQ(found.counters.at("in_many_beams"), 1);
  EXPECT_EQ(found.counters.at("narrowband"), 1);
  const char* all = "max_dm: 300, keep_undispersed: true, keep_narrowband: true, max_beams: 5";
  EXPECT_EQ(search({sky.powers()}, all, device()).candidates.size(), 6);
}

TEST_P(FindPulses, SeesThroughBadChannelsAndAWanderingBaseline) {
  Sky sky(16'000, 64);
  for (int frame = 0; frame < sky.frames; ++frame) {
    sky.sigmas[sky.place(frame, 3)] = -20;
    for (int c = 20; c < 26; ++c) sky.sigmas[sky.place(frame, c)] += frame / 170 % 3 == 0 ? 8 : 0;
    for (int c = 4; c < 64; ++c)
      sky.sigmas[sky.place(frame, c)] +=
          (0.05 * std::sin(frame / 300.0)) + (frame > 6000 ? 0.3 : 0);
  }
  sky.add({14'000, 250, 4, 16});
  const Search found = search({sky.powers()}, "max_dm: 300", device());
  ASSERT_EQ(found.candidates.size(), 1) << ::testing::PrintToString(found.candidates);
  EXPECT_NEAR(found.candidates[0].middle, 14'002, 2);
  EXPECT_NEAR(found.counters.at("left_out_samples"), 7 * sky.frames, 0.7 * sky.frames);
}

// Each quarter of the band drifts by itself, so that some bumps line up along a sweep.
TEST_P(FindPulses, MeasuresWidePulsesAgainstTheNoiseOfTheBaseline) {
  Sky sky(12'000, 64);
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::array<float, 4> drifts{};
  for (int frame = 0; frame < sky.frames; ++frame) {
    for (float& drift : drifts) drift += (0.02 * normal(random)) - (0.01 * drift);
    for (int c = 0; c < 64; ++c) sky.sigmas[sky.place(frame, c)] += drifts[c / 16];
  }
  sky.add({6000, 250, 2, 15});
  sky.add({9000, 250, 100, 100});
  const Search found = search({sky.powers()}, "max_dm: 300", device());
  ASSERT_EQ(found.candidates.size(), 2) << ::testing::PrintToString(found.candidates);
  EXPECT_NEAR(found.candidates[0].snr, 15, 3);
  EXPECT_NEAR(found.candidates[1].snr, 30, 15);
  EXPECT_GT(found.counters.at("wandering_baseline"), 0);
}

TEST_P(FindPulses, LeavesOutWhatIsMissingOrFlaggedAndScalesTheNoise) {
  Sky sky(8000, 64);
  const std::vector<Burst> bursts{{2000, 250, 3, 20}, {4900, 280, 2, 20}, {6500, 100, 50, 20}};
  for (const Burst& burst : bursts) sky.add(burst);
  std::mt19937 random(1);
  for (std::size_t i = 0; i < sky.sigmas.size(); ++i) {
    const bool is_flagged = i % 64 < 10 || random() % 5 == 0;
    sky.weights.push_back(i / 64 / 100 == 50 ? 0 : is_flagged ? -1 : 1);
    if (is_flagged) sky.sigmas[i] = i % 3 == 0 ? NAN : 1e30F;
  }
  expect_once_each(sky, bursts, search({sky.powers()}, "max_dm: 300", device()));
}

TEST_P(FindPulses, LeavesOutTheBandsThatItIsTold) {
  Sky sky(3000, 64);
  const Burst burst{2000, 250, 3, 20};
  sky.add(burst);
  Sky clean = sky;
  for (std::size_t i = 0; i < sky.sigmas.size(); ++i) {
    clean.weights.push_back(i % 64 < 21 ? 0 : 1);
    if (i % 64 < 21 && i / 64 % 500 == 499) sky.sigmas[i] = 50;
  }
  const Search found =
      search({sky.powers()}, "max_dm: 300, bad_bands: [{from: 1.402 GHz, to: 2 GHz}]", device());
  expect_once_each(clean, {burst}, found);
  EXPECT_EQ(found.counters.at("undispersed"), 0);
}

TEST_P(FindPulses, MeetsItsLimitInAStormAndStillGivesTheBrightest) {
  Sky sky(5000, 64);
  for (int start = 1000; start < 4000; start += 37) sky.add({start + 0.0, 100, 1, 12});
  sky.add({2700 - 16, 100, 1, 40});
  const Search found = search({sky.powers()}, "max_dm: 200, max_rate: 10", device());
  for (std::size_t i = 10; i < found.candidates.size(); ++i)
    EXPECT_GE(found.candidates[i].middle - found.candidates[i - 10].middle, 1000);
  EXPECT_GE(found.candidates.size(), 27);
  EXPECT_GT(found.counters.at("over_limit"), 30);
  EXPECT_GT(std::ranges::max(found.candidates, {}, &Candidate::snr).snr, 35);
}

TEST_P(FindPulses, TakesBytesInAnyOrderAndAddsPolarisations) {
  Sky sky(3000, 32, 2);
  for (const int pol : {0, 1}) sky.add({1500, 80, 4, 12, pol});
  Spec spec = sky.powers().spec;
  spec.axes = {{"pol", 2}, {"channel", 32}};
  std::ranges::reverse(spec.band->frequencies_hz);
  std::vector<std::uint8_t> bytes;
  bytes.reserve(sky.sigmas.size());
  for (int i = 0; i < 3000 * 64; ++i)
    bytes.push_back(
        std::lround(128 + (10 * sky.sigmas[sky.place(i / 64, 31 - (i % 32), i / 32 % 2)])));
  const Search found = search({Recording::of(spec, bytes)}, "max_dm: 100", device());
  ASSERT_EQ(found.candidates.size(), 1);
  EXPECT_NEAR(found.candidates[0].snr,
              (sky.ideal({1500, 80, 4, 0, 0}) + sky.ideal({1500, 80, 4, 0, 1})) / std::sqrt(2), 1);
}

TEST_P(FindPulses, StartsAfreshInEachSequence) {
  Sky sky(1500, 32);
  sky.add({1300, 80, 4, 20});
  Recording later = sky.powers();
  later.spec.clock = later.spec.clock->advanced(5000);
  Recording retuned = later;
  retuned.spec.clock = later.spec.clock->advanced(5000);
  for (double& hz : retuned.spec.band->frequencies_hz) hz /= 2;
  const Search found = search({sky.powers(), later, retuned}, "max_dm: 100", device());
  ASSERT_EQ(found.candidates.size(), 3);
  EXPECT_NEAR(found.candidates[1].middle, found.candidates[0].middle + 5000, 1e-6);
  EXPECT_EQ(found.candidates[1].snr, found.candidates[0].snr);
  EXPECT_NEAR(found.candidates[2].dm, 20, 1);
}

// Holds the stream back at a frame, until a candidate has come.
class Gate : public Block {
 public:
  Gate(std::int64_t frame, std::future<void>& candidate) : frame_(frame), candidate_(candidate) {}

 private:
  void plan() override {
    out_.spec() = in_.spec();
    out_.forwards();
    prefer_gulp(1);
  }
  void process(Step& step) override {
    if (step.first_frame(in_) == frame_) {
      EXPECT_EQ(candidate_.wait_for(std::chrono::seconds(20)), std::future_status::ready);
    }
    step.forward(in_, out_);
  }

  Input<> in_{this};
  Output<> out_{this};
  std::int64_t frame_;
  std::future<void>& candidate_;
};

class Announce : public Block {
 public:
  explicit Announce(std::promise<void>& candidate) : candidate_(candidate) {}

 private:
  void process(Step& /*step*/) override { candidate_.set_value(); }

  Input<> in_{this, "in", "", {.records = true}};
  std::promise<void>& candidate_;
};

TEST(FindPulsesLatency, GivesARecordWithinASweepAndAGulpOfThePulse) {
  Sky sky(3000, 32);
  sky.add({1010, 250, 8, 20});
  Recording input = sky.powers();
  input.spec.finite = true;  // Else a screen comes between, with a gulp of its own.
  std::promise<void> announced;
  std::future<void> candidate = announced.get_future();
  const int sweep = std::ceil(delay_frames(300, 1200e6, 1500e6, 1000));
  Description description =
      Description::parse("blocks: [{block: find_pulses, max_dm: 300, gulp: 256}]");
  description.blocks.insert(
      description.blocks.begin(),
      {testing::play({input}),
       {"gate", {}, [&] { return std::make_unique<Gate>(1018 + sweep + 256, candidate); }}});
  description.blocks.push_back(
      {"announce", {}, [&] { return std::make_unique<Announce>(announced); }});
  Pipeline(description, {"cpu"}).run();
}

TEST(FindPulsesWarns, OfWhatItCouldNotSearch) {
  Sky sky(300, 8);
  EXPECT_TRUE(warns(run("{block: find_pulses, max_dm: 400}", {sky.powers()}), "only lower DMs"));
  std::ranges::fill(sky.sigmas, 0);
  EXPECT_TRUE(warns(run("{block: find_pulses, max_dm: 40}", {sky.powers()}), "were constant"));
}

TEST(FindPulsesRefuses, WhatItCannotSearch) {
  const Recording powers = Sky(16, 8).powers();
  const auto refused = [](const Recording& input, const char* settings, const char* text) {
    return refuses([&] { search({input}, settings, Device::cpu()); }, text);
  };
  EXPECT_TRUE(refused(testing::labelled_voltages(), "max_dm: 1", "'detect'"));
  EXPECT_TRUE(refused(powers, "max_dm: 0", "'max_dm'"));
  EXPECT_TRUE(refused(powers, "max_dm: 1e7", "'reduce'"));
  EXPECT_TRUE(refused(powers, "max_dm: 9, max_width: 100 s", "'max_width'"));
  EXPECT_TRUE(refused(powers, "max_dm: 9, threshold: 1", "'threshold'"));
}

}  // namespace
}  // namespace fringe::transforms_test
