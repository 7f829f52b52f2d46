// How soon a record of `find_pulses` leaves.
#include <future>

#include "tests/blocks/pulses/sky.h"

namespace fringe::transforms_test {
namespace {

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
  for (const Burst& burst : {Burst{1010, 250, 8, 20}, {2000, 290, 400, 30}, {20, 200, 400, 30}}) {
    Sky sky(4000, 32);
    sky.add(burst);
    Recording input = sky.powers();
    input.spec.finite = true;  // Else a screen comes between, with a gulp of its own.
    std::promise<void> announced;
    std::future<void> candidate = announced.get_future();
    const int sweep = std::ceil(delay_frames(300, 1200e6, 1500e6, 1000));
    const int latest = static_cast<int>(burst.start) + burst.width + sweep + 256;
    Description description =
        Description::parse("blocks: [{block: find_pulses, max_dm: 300, gulp: 256}]");
    description.blocks.insert(
        description.blocks.begin(),
        {testing::play({input}),
         {"gate", {}, [&] { return std::make_unique<Gate>(latest, candidate); }}});
    description.blocks.push_back(
        {"announce", {}, [&] { return std::make_unique<Announce>(announced); }});
    Pipeline(description, {"cpu"}).run();
  }
}

}  // namespace
}  // namespace fringe::transforms_test
