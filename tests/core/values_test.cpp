// Exact time, fractions and quantities.
#include <latch>
#include <numbers>
#include <random>
#include <thread>

#include "fringe/spec.h"
#include "fringe/value_types.h"
#include "tests/harness/harness.h"

namespace fringe::testing {
namespace {

TEST(Time, AYearOfSamplesLandsOnTheNanosecond) {
  const Clock clock{Time::parse("2021-01-01T00:00:00Z"), 196'000'000};
  const std::int64_t year = std::int64_t{365} * 86400 * 196'000'000;
  EXPECT_EQ(clock.time_of(year + 49).iso(), "2022-01-01T00:00:00.000000250Z");
  EXPECT_EQ(clock.frame_at(clock.time_of(year + 49)), year + 49);
}

TEST(Time, CountsLeapSeconds) {
  const Time before = Time::parse("2016-12-31T23:59:59Z");
  EXPECT_EQ(Time::parse("2017-01-01T00:00:00Z").seconds_since(before), 2);
  EXPECT_EQ(before.plus(1.5).iso(1), "2016-12-31T23:59:60.5Z");
}

TEST(Time, ReadsOffsetsAndRefusesWhatIsNoDate) {
  EXPECT_EQ(Time::parse("2024-06-27 19:32:27+02:00"), Time::parse("2024-06-27T17:32:27Z"));
  EXPECT_THROW(Time::parse("2023-02-29T00:00:00Z"), ConfigError);
  EXPECT_THROW(Time::parse("27/06/2024"), ConfigError);
}

TEST(Time, SurvivesTextAtRandomInstants) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 2000; ++i) {
    const Time time{static_cast<std::int64_t>(100'000'000 + (random() % 3'000'000'000)),
                    static_cast<std::int64_t>(random() % 1'000'000'000'000'000'000)};
    ASSERT_EQ(Time::parse(time.iso(18)), time);
  }
}

TEST(Rational, StaysExact) {
  EXPECT_EQ(Rational::parse("23925.78125"), Rational(196'000'000, 8192));
  EXPECT_EQ(Rational::from_double(200.0 / 3), Rational(200, 3));
  EXPECT_EQ(Rational::parse(Rational(200, 3).text()), Rational(200, 3));
}

TEST(Quantities, TakeUnits) {
  EXPECT_EQ(parse<Frequency>("16.368 MHz").exact_hz, Rational(16'368'000));
  EXPECT_EQ(parse<Frequency>("1e3").exact_hz, Rational(1000));
  EXPECT_DOUBLE_EQ(parse<Length>("633 nm").m, 633e-9);
  EXPECT_DOUBLE_EQ(parse<Angle>("6h").rad, std::numbers::pi / 2);
  EXPECT_DOUBLE_EQ(parse<Angle>("-0d30m").rad, -std::numbers::pi / 360);
  const Spec stream{.clock = Clock{{}, 1000}};
  EXPECT_EQ(parse<Duration>("1.5004 s").frames(stream), 1500);
  EXPECT_EQ(parse<Duration>("64 samples").frames(stream), 64);
}

TEST(Quantities, RefuseWhatIsAmbiguous) {
  EXPECT_TRUE(refuses([] { parse<Frequency>("49 mHz"); }, "MHz"));
  EXPECT_TRUE(refuses([] { parse<Angle>("34.2"); }, "unit"));
  EXPECT_THROW(parse<double>("1,5"), ConfigError);
}

TEST(Executor, VisitsEachIndexOnceAndPassesErrorsOn) {
  Executor executor(Device::cpu(), 3);
  for (int round = 0; round < 200; ++round) {
    std::vector<int> visits(round);
    executor.parallel_for(round, [&](std::int64_t index, int) { ++visits[index]; });
    ASSERT_EQ(visits, std::vector<int>(round, 1));
  }
  EXPECT_THROW(executor.parallel_for(9, [](std::int64_t, int) { throw Error("no"); }), Error);
  // It goes on after an error, and wakes helpers that have fallen asleep.
  std::this_thread::sleep_for(std::chrono::milliseconds(5));
  std::latch all(3);
  executor.parallel_for(3, [&](std::int64_t, int) { all.arrive_and_wait(); });
}

}  // namespace
}  // namespace fringe::testing
