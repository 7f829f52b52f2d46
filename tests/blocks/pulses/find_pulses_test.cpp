#include "tests/blocks/pulses/sky.h"

namespace fringe::transforms_test {
namespace {

FRINGE_DEVICE_SUITE(FindPulses);

int trials() {
  const char* setting = std::getenv("FRINGE_FUZZ_TRIALS");
  return setting != nullptr ? std::stoi(setting) : 1;
}

void expect_median_over(double least, std::vector<double> shares) {
  std::ranges::sort(shares);
  ASSERT_FALSE(shares.empty());
  EXPECT_GT(shares[shares.size() / 2], least);
  ::testing::Test::RecordProperty(
      "shares", concat(shares.front(), " at least, ", shares[shares.size() / 2], " typically"));
}

// With a shorter sweep, noise can make a pulse the same as an undispersed burst.
double least_dm_of(int width, double snr) {
  return 2 + (width * std::max(0.02, 130 / (snr * snr)));
}

void inject_all_widths(Device device, bool from_dm_0) {
  std::vector<double> shares;
  for (int seed = 0; seed < trials(); ++seed) {
    std::mt19937 random(seed);
    std::uniform_real_distribution<double> uniform;
    std::vector<Burst> bursts;
    double start = 3000;
    for (const int width : {1, 1000, 2, 1, 300, 3, 5, 1, 9, 700, 17, 1, 40, 130, 1}) {
      const double snr = 15 * std::pow(20, std::pow(uniform(random), 2));
      const double least_dm = from_dm_0 ? 0.1 : least_dm_of(width, snr);
      double dm = bursts.empty() ? 600 : least_dm * std::pow(600 / least_dm, uniform(random));
      if (from_dm_0 && (bursts.size() + seed) % 3 == 1) dm = 0;
      bursts.push_back({start + uniform(random), dm, width, snr});
      start += 1500 + (4 * width);
    }
    Sky sky(static_cast<int>(start), 100, 1, seed);
    for (const Burst& burst : bursts) sky.add(burst);
    const char* settings = from_dm_0 ? "max_dm: 600, keep_undispersed: true" : "max_dm: 600";
    std::ranges::copy(expect_once_each(sky, bursts, search({sky.powers()}, settings, device)),
                      std::back_inserter(shares));
  }
  expect_median_over(0.95, shares);
}

TEST_P(FindPulses, GivesEachPulseOnceWithMostOfItsStrength) { inject_all_widths(device(), false); }

TEST_P(FindPulses, GivesEachPulseFromDmZeroOnIfItKeepsUndispersedOnes) {
  inject_all_widths(device(), true);
}

// Each pulse begins before there is a level to compare it with.
TEST_P(FindPulses, KeepsTheStrengthOfPulsesAtTheStartOfASequence) {
  std::vector<double> shares;
  for (int seed = 0; seed < trials(); ++seed) {
    std::mt19937 random(seed);
    std::uniform_real_distribution<double> uniform;
    for (const int width : {2, 12, 28, 60, 130, 300, 600, 1000}) {
      const double snr = 20 * std::pow(10, std::pow(uniform(random), 2));
      const Burst burst{256 * uniform(random),
                        std::lerp(least_dm_of(width, snr), 600, uniform(random)), width, snr};
      Sky sky(2600, 32, 1, random());
      sky.add(burst);
      std::ranges::copy(
          expect_once_each(sky, {burst}, search({sky.powers()}, "max_dm: 600", device())),
          std::back_inserter(shares));
    }
  }
  expect_median_over(0.9, shares);
}

// With so many channels the beams take turns. The sequence ends before the sweep of `max_dm` does.
TEST_P(FindPulses, KeepsTheStrengthOfAWidePulseInAShortSequenceOfManyBeams) {
  Sky sky(500, 64, 257);
  const std::vector<Burst> bursts{{10, 50, 130, 30, 256}, {290, 50, 130, 40, 3}};
  for (const Burst& burst : bursts) sky.add(burst);
  expect_once_each(sky, bursts, search({sky.powers()}, "max_dm: 500, max_width: 256 ms", device()));
}

TEST_P(FindPulses, KeepsTheStrengthOfAWidePulseThatEndsWithItsSequence) {
  Sky sky(4313, 32);
  const Burst burst{3000, 300, 1000, 20};
  sky.add(burst);
  expect_once_each(sky, {burst}, search({sky.powers()}, "max_dm: 600", device()));
}

// Most of the time holds some pulse, and none may be taken for the level or for its noise.
TEST_P(FindPulses, KeepsTheStrengthOfBrightPulsesThatCrowdEachOther) {
  Sky sky(17'000, 64);
  const std::vector<Burst> bursts{{20, 100, 2, 150},      {1500, 450, 1000, 55},
                                  {3700, 300, 1, 1000},   {4400, 400, 1000, 40},
                                  {6500, 350, 300, 20},   {7700, 480, 500, 300},
                                  {10'500, 200, 40, 800}, {11'500, 450, 700, 60},
                                  {13'400, 400, 300, 25}, {14'700, 470, 1000, 20}};
  for (const Burst& burst : bursts) sky.add(burst);
  expect_once_each(sky, bursts, search({sky.powers()}, "max_dm: 500", device()));
}

// These sweeps are shorter than the samples on which such widths are searched.
TEST_P(FindPulses, MeasuresShortSweepsOfWidePulses) {
  Sky sky(16'000, 32);
  const std::vector<Burst> bursts{
      {3000, 6, 125, 100}, {5000, 50, 1000, 80}, {11'000, 265, 1000, 20}, {14'500, 3, 20, 30}};
  for (const Burst& burst : bursts) sky.add(burst);
  const Search found = search({sky.powers()}, "max_dm: 400", device());
  expect_once_each(sky, bursts, found);
  for (std::size_t i = 0; i < std::min(bursts.size(), found.candidates.size()); ++i)
    EXPECT_NEAR(found.candidates[i].dm, bursts[i].dm, 0.4 * bursts[i].dm);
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
                             {30, 200, 400, 30, 1},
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
    EXPECT_NEAR(on_cpu.candidates[i].middle, expected.candidates[i].middle,
                0.02 * on_cpu.candidates[i].width);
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

// One boxcar over a group is stronger than any pulse in it.
TEST_P(FindPulses, GivesEachPulseOfATrainOrOfAGroup) {
  Sky sky(7000, 64);
  std::vector<Burst> bursts;
  bursts.reserve(39);
  for (int i = 0; i < 30; ++i) bursts.push_back({1500.0 + (21 * i), 57, 2, 15});
  for (int i = 0; i < 5; ++i) bursts.push_back({3000.0 + (30 * i), 200, 10, 18.0 + (4 * i)});
  for (int i = 0; i < 4; ++i) bursts.push_back({4500.0 + (150 * i), 250, 50, 25});
  for (const Burst& burst : bursts) sky.add(burst);
  expect_once_each(sky, bursts, search({sky.powers()}, "max_dm: 300", device()));
}

TEST_P(FindPulses, GivesAWeakPulseBesideABrightOne) {
  Sky sky(6000, 64);
  const std::vector<Burst> bursts{{1500, 200, 4, 50},
                                  {1524, 200, 4, 15},
                                  // These two end together in the lowest channel.
                                  {2400, 290, 2, 15},
                                  {2556, 140, 2, 100},
                                  {3500, 150, 16, 15},
                                  {3540, 150, 16, 300},
                                  {4500, 150, 16, 300},
                                  {4596, 150, 16, 15}};
  for (const Burst& burst : bursts) sky.add(burst);
  expect_once_each(sky, bursts, search({sky.powers()}, "max_dm: 300", device()));
}

TEST_P(FindPulses, GivesOneRecordForAPulseBeyondTheWidestBoxcar) {
  Sky sky(7000, 32);
  sky.add({5100, 360, 300, 200});
  EXPECT_EQ(search({sky.powers()}, "max_dm: 600, max_width: 64 ms", device()).candidates.size(), 1);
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
