// The pipeline of configs/imager.yaml, from 4-bit voltages on the device to image cubes.
#include <algorithm>
#include <chrono>
#include <cmath>

#include "fringe/block.h"
#include "fringe/pipeline.h"
#include "tools/bench/bench.h"
#include "tools/bench/running.h"

namespace fringe::bench {
namespace {

constexpr int samples = 256;
constexpr int sample_rate_hz = 25'000;
constexpr const char* zenith =
    "{ra: 217.21 deg, dec: -26.59 deg}";  // At the station, at the start.

struct ImagerSizes {
  int antennas, channels, pixels, cubes;
};

struct Outcome {
  double seconds_per_cube = 0;
  std::vector<float> last_cube;
};

// Times the cubes after the first step, and keeps the last.
class CubeTimer : public Block {
 public:
  explicit CubeTimer(Outcome& outcome) : outcome_(outcome) {}

 private:
  [[nodiscard]] Devices devices() const override { return Devices::follow; }
  void plan() override { prefer_gulp(1); }

  void process(Step& step) override {
    const std::int64_t done = step.first_frame(in_) + step.frames(in_);
    if (step.first_frame(in_) > 0 && done < in_.spec().frames) return;
    executor().synchronize();
    const auto now = std::chrono::steady_clock::now();
    if (step.first_frame(in_) == 0) {
      start_ = now;
      untimed_ = done;
      return;
    }
    outcome_.seconds_per_cube =
        std::chrono::duration<double>(now - start_).count() / static_cast<double>(done - untimed_);
    outcome_.last_cube.resize(in_.spec().elements());
    executor().copy(outcome_.last_cube.data(),
                    step.read(in_).last(outcome_.last_cube.size()).data(), in_.spec().bytes());
    executor().synchronize();
  }

  Input<float> in_{this};
  Outcome& outcome_;
  std::chrono::steady_clock::time_point start_;
  std::int64_t untimed_ = 0;
};

// Every channel must show the brighter source on its own pixel, at the flux that it was given.
void check(const std::vector<float>& cube, const ImagerSizes& sizes) {
  const std::int64_t pixels = std::int64_t{sizes.pixels} * sizes.pixels;
  const std::int64_t expected = (sizes.pixels * 7 / 16 * sizes.pixels) + (sizes.pixels * 5 / 8);
  const double flux = 0.2 / 1.3 * 2 * 2.8 * 2.8;
  for (int channel = 0; channel < sizes.channels; ++channel) {
    const auto image = std::span(cube).subspan(channel * pixels, pixels);
    const auto peak =
        std::ranges::max_element(image, {}, [](float value) { return std::fmax(value, 0.0F); });
    if (peak - image.begin() != expected || !(std::abs((*peak / flux) - 1) < 0.3)) {
      throw Error("channel ", channel, " peaks at pixel ", peak - image.begin(), " with ", *peak,
                  ", not at ", expected, " with ", flux);
    }
  }
}

void time_imager(Context& context, bool phased) {
  const ImagerSizes sizes = context.quick
                                ? ImagerSizes{32, 2, 32, 200}
                                : ImagerSizes{256, 64, 256, context.device.is_gpu() ? 1000 : 6};
  const std::string name = concat(sizes.antennas, " antennas x ", sizes.channels, " channels to ",
                                  sizes.pixels, "^2", phased ? ", phased" : "");
  if (!context.wants(name)) return;
  Description description = Description::parse(concat(
      "blocks:\n- {block: simulate, dtype: ci4, channels: ", sizes.channels, ", sample_rate: ",
      sample_rate_hz, ", center_frequency: 150 MHz, repeat: true, period: 512 samples, duration: ",
      sizes.cubes * samples, " samples, start_time: 2025-01-01T00:00:00Z, ",
      "sources: [{l: 0.25, m: -0.125, flux: 0.2}, {l: -0.5, m: 0.5, flux: 0.1}]}\n",
      phased ? concat("- {block: delay, phase_center: ", zenith, "}\n") : "",
      "- {block: correlate, integration: ", samples, " samples}\n",
      "- {block: image, per_channel: true, size: ", sizes.pixels, "}\n"));
  description.telescope = spiral_array(sizes.antennas, 38);
  Outcome outcome;
  description.blocks.push_back(
      {"stopwatch", {}, [&] { return std::make_unique<CubeTimer>(outcome); }});
  Pipeline pipeline(description, {.device = context.device.text()});
  pipeline.run();
  check(outcome.last_cube, sizes);

  const std::int64_t least_bytes = pipeline.spec("simulate").bytes(samples) +
                                   (2 * pipeline.spec("correlate").bytes()) +
                                   pipeline.spec("image").bytes();
  context.report({.name = name,
                  .value = 1 / outcome.seconds_per_cube,
                  .unit = "cubes/s",
                  .baseline_name = "real time",
                  .baseline = double{sample_rate_hz} / samples,
                  .ceiling_name = "copying the streams",
                  .ceiling = context.copy_bytes_per_s() / static_cast<double>(least_bytes)});
}

void imager(Context& context) {
  time_imager(context, false);
  time_imager(context, true);
}

}  // namespace

FRINGE_BENCHMARK(imager, "imager", "4-bit voltages to an image of each channel, in one pipeline");

}  // namespace fringe::bench
