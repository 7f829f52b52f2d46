#include "tools/bench/running.h"

#include <cmath>
#include <map>
#include <numbers>

namespace fringe::bench {

Description example(const std::string& name, const std::vector<std::string>& overrides) {
  static const std::map<std::string, const char*> texts{
#include "examples.inc"
  };
  return Description::parse(texts.at(name), overrides, {name});
}

std::shared_ptr<const Telescope> spiral_array(int antennas, double across_m) {
  constexpr double degree = std::numbers::pi / 180;
  Telescope telescope{.latitude_rad = -26.7 * degree, .longitude_rad = 116.67 * degree};
  for (int n = 0; n < antennas; ++n) {
    const double east = std::sqrt((n + 0.5) / 256) * std::cos(2.39996323 * n);
    const double north = std::sqrt((n + 0.5) / 256) * std::sin(2.39996323 * n);
    telescope.antennas.push_back({concat(n),
                                  n,
                                  {across_m / 2 * east, across_m / 2 * north,
                                   0.1 * std::sin(1.5 * east) * std::cos(north)}});
  }
  return std::make_shared<Telescope>(telescope);
}

Report steady_state(Pipeline& pipeline, const std::string& block, double seconds,
                    const std::function<void()>& meanwhile, int settling_steps) {
  constexpr double tick_s = 0.1;
  const auto watch = [&](double interval_s) {
    const std::chrono::duration<double> interval(interval_s);
    if (!pipeline.wait_for(std::chrono::ceil<std::chrono::nanoseconds>(interval))) return;
    pipeline.wait();
    throw Error("the pipeline ended before it was measured");
  };
  pipeline.start();
  do {
    watch(seconds / 5);
  } while (pipeline.report().block(block).steps < settling_steps);
  const Report before = pipeline.report();
  do {
    for (std::int64_t tick = std::llround(std::ceil(seconds / tick_s)); tick > 0; --tick) {
      meanwhile();
      watch(std::min(seconds, tick_s));
    }
  } while (pipeline.report().block(block).steps == before.block(block).steps);
  Report change = pipeline.report();
  pipeline.drain();
  pipeline.wait();

  change.elapsed_s -= before.elapsed_s;
  change.stream_s -= before.stream_s;
  for (BlockReport& now : change.blocks) {
    const BlockReport& then = before.block(now.name);
    now.frames -= then.frames;
    now.bytes -= then.bytes;
    now.frames_out -= then.frames_out;
    now.steps -= then.steps;
    now.busy_s -= then.busy_s;
    now.input_wait_s -= then.input_wait_s;
    now.output_wait_s -= then.output_wait_s;
  }
  return change;
}

}  // namespace fringe::bench
