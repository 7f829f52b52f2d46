#include <set>

#include "fringe/testing.h"
#include "io/hdf5/hdf5.h"
#include "tests/blocks/sinks/stored.h"
#include "tests/harness/harness.h"

namespace fringe::testing::stored {
namespace {

TEST(Dump, HoldsTheFramesBeforeEachTrigger) {
  const Recording input = ramp(200);
  for (const int gulp : {1, 7, 64}) {
    const TempFolder folder;
    // Two dumps this close together always have room.
    Pipeline pipeline(
        playing({input}, concat("{block: dump, path: d.h5, keep: 3 s, gulp: ", gulp, "}")),
        {.device = "cpu", .output_dir = folder.path()});
    pipeline.set("dump", "trigger", "too early", clock.time_of(0));
    pipeline.set("dump", "trigger", "../FRB 1", clock.time_of(163));
    pipeline.set("dump", "trigger", "echo", clock.time_of(170));
    const Report report = pipeline.run();
    const Names names = names_in(folder);
    ASSERT_EQ(names,
              (Names{"d-20250901T210012.000Z-___FRB_1.h5", "d-20250901T210012.700Z-echo.h5"}));
    expect_part_of(input, replay(folder.file(names[0])).only(), 133, 30);
    expect_part_of(input, replay(folder.file(names[1])).only(), 140, 30);
    EXPECT_EQ(hdf5::open(folder.file(names[0])).attribute("trigger").text(), "../FRB 1");
    EXPECT_EQ(report.block("dump").counters.at("ignored_triggers"), 1);
  }
}

TEST(Dump, KeepsSequencesApartAndRecordsEarlierChanges) {
  const TempFolder folder;
  const Recording first = ramp(100);
  const Recording second = ramp(40, clock.advanced(500));
  Pipeline pipeline(
      playing({first, second}, "{block: flag}, {block: dump, path: d.h5, keep: 3 s, gulp: 8}"),
      {.device = "cpu", .output_dir = folder.path()});
  pipeline.set("flag", "antennas", "0", clock.time_of(4));
  pipeline.set("dump", "trigger", "a", clock.time_of(510));
  pipeline.run();
  const std::string path = folder.file(names_in(folder).at(0));
  const Result dumped = replay(path);
  ASSERT_EQ(dumped.sequences.size(), 2);
  expect_part_of(first, dumped.sequences[0], 80, 20);
  expect_part_of(second, dumped.sequences[1], 0, 10);
  EXPECT_EQ(hdf5::open(path).object("events/0").attribute("time").text(), clock.time_of(4).iso());
}

TEST(Dump, OfAReplayWaitsForTheDiskAndLosesNothing) {
  const TempFolder folder;
  const Recording input = ramp(500);
  Pipeline pipeline(playing({input}, "{block: dump, path: d.h5, keep: 2 s, gulp: 4}"),
                    {.device = "cpu", .output_dir = folder.path()});
  for (int number = 0; number < 40; ++number)
    pipeline.set("dump", "trigger", concat("a: ", number), clock.time_of(100 + (number / 2 * 15)));
  EXPECT_EQ(pipeline.run().block("dump").counters.at("dumps"), 40);
  std::set<int> numbers;
  for (const std::string& name : names_in(folder)) {
    const std::string label = hdf5::open(folder.file(name)).attribute("trigger").text();
    const int number = *numbers.insert(std::stoi(label.substr(3))).first;
    expect_part_of(input, replay(folder.file(name)).only(), 80 + (number / 2 * 15), 20);
  }
  EXPECT_EQ(numbers.size(), 40);
}

TEST(Dump, RefusesATriggerInTheDescription) {
  EXPECT_TRUE(
      refuses([] { run("{block: dump, path: d.h5, trigger: now}", {ramp(8)}); }, "fringe set"));
}

}  // namespace
}  // namespace fringe::testing::stored
