// Whole correlators from configs/, against the link and against their own kernels.
#include <cmath>

#include "fringe/block.h"
#include "fringe/correlator.h"
#include "tools/bench/bench.h"
#include "tools/bench/running.h"

namespace fringe::bench {
namespace {

/// Keeps the mean power of the first input, from the last integration.
class Autocorrelation : public Block {
 public:
  explicit Autocorrelation(double& power) : power_(power) {}

 private:
  void process(Step& step) override {
    const Spec& spec = in_.spec();
    power_ = 0;
    for (std::int64_t channel = 0; channel < spec.size("channel"); ++channel) {
      power_ += step.read(in_)[channel * spec.stride("channel")].real() /
                static_cast<double>(spec.size("channel"));
    }
  }

  Input<cf32> in_{this};
  double& power_;
};

struct Example {
  const char* file;
  double power;  ///< Of its simulated noise.
};
constexpr Example fx_engine{"fx-64.yaml", 16 * 16};
constexpr Example x_engine{"x-352.yaml", 2 * 2.8 * 2.8};

Description describe(const Context& context, const Example& which, Device source) {
  std::vector<std::string> overrides{"source=" + source.text(), "duration=1e6 s"};
  if (context.quick) overrides.emplace_back("antennas=2");
  return example(which.file, overrides);
}

Report measure(const Context& context, const Description& description) {
  Pipeline pipeline(description, {context.device.text()});
  return steady_state(pipeline, description.block_names().at(1), context.quick ? 0.05 : 1.5);
}

Report measure_checked(const Context& context, const Example& which, Device source) {
  double power = 0;
  Description description = describe(context, which, source);
  description.blocks.back() = {
      "check", {}, [&] { return std::make_unique<Autocorrelation>(power); }};
  Report report = measure(context, description);
  if (!(std::abs(power / which.power - 1) < 0.1)) {
    throw Error(which.file, " gives a power of ", power, ", not ", which.power);
  }
  return report;
}

double gigabits_per_s(std::int64_t bytes, double seconds) {
  return 8e-9 * static_cast<double>(bytes) / seconds;
}

double link_gigabits_per_s(const Context& context) {
  const std::int64_t bytes = std::int64_t{context.quick ? 4 : 256} << 20;
  Executor executor(context.device);
  const Buffer<std::byte> host(Space::pinned, bytes);
  const Buffer<std::byte> card(executor, bytes);
  return gigabits_per_s(
      bytes, median_seconds(executor, 9, [&] { executor.copy(card.data(), host.data(), bytes); }));
}

/// The rate of the FX engine if its two kernels, each timed alone, ran back to back.
double kernel_gigabits_per_s(const Context& context, const Report& whole) {
  Description first_half = describe(context, fx_engine, context.device);
  first_half.blocks.resize(2);
  first_half.blocks.push_back({"discard"});
  const Spec spectra = Pipeline(first_half, {context.device.text()}).spec("channelize");
  const BlockReport filter = measure(context, first_half).block("channelize");

  const std::int64_t gulp = whole.block("correlate").frames / whole.block("correlate").steps;
  Executor executor(context.device);
  Correlator correlator(executor, {.channels = spectra.size("channel"),
                                   .antennas = spectra.size("antenna"),
                                   .layout = spectra.layout,
                                   .gulp = gulp});
  const Buffer<std::byte> voltages(executor, spectra.bytes(gulp));
  const double gulp_s =
      median_seconds(executor, 15, [&] { correlator.add({voltages.data(), gulp}); });
  const double gulps = static_cast<double>(filter.frames_out) / static_cast<double>(gulp);
  return gigabits_per_s(filter.bytes, filter.busy_s + (gulps * gulp_s));
}

/// Keeps the middle of the last image.
class MiddlePixel : public Block {
 public:
  explicit MiddlePixel(double& value) : value_(value) {}

 private:
  void plan() override { prefer_gulp(1); }
  void process(Step& step) override {
    if (step.weights(in_).at(0, 0) > 0.5)
      value_ = step.read(in_)[in_.spec().size("l") * (in_.spec().size("m") + 1) / 2];
  }

  Input<float> in_{this};
  double& value_;
};

/// x-352.yaml with random gains, which a loop takes out, and an image of each integration.
Report measure_self_calibration(const Context& context) {
  const int antennas = context.quick ? 8 : 352;
  Description description =
      example(x_engine.file, {"duration=1e6 s", concat("antennas=", antennas), "simulate.gains={}",
                              "simulate.sources=[{l: 0, m: 0}]",
                              concat("simulate.channels=", context.quick ? 2 : 192)});
  description.telescope = spiral_array(antennas, 200);
  description.blocks.pop_back();
  const Description later = Description::parse(concat(R"(blocks:
    - {block: flag, antennas: [5]}
    - {block: calibrate}
    - {block: solve, sources: [{l: 0, m: 0}]}
    - {block: steer, set: calibrate.solutions, latency: 2 s}
    - {block: image, input: calibrate, size: )",
                                                      context.quick ? 32 : 1024, "}"));
  description.blocks.insert(description.blocks.end(), later.blocks.begin(), later.blocks.end());
  double flux = 0;
  description.blocks.push_back({"check", {}, [&] { return std::make_unique<MiddlePixel>(flux); }});
  Pipeline pipeline(description, {context.device.text()});
  Report report = steady_state(pipeline, "image", context.quick ? 0.05 : 1.5, [] {}, 6);
  if (!(std::abs(flux - 1) < 0.02))
    throw Error("the calibrated image shows a flux of ", flux, ", not 1");
  return report;
}

void bench_pipelines(Context& context) {
  const auto rate = [](const Report& report) {
    return gigabits_per_s(report.block("simulate").bytes, report.elapsed_s);
  };
  for (const Example& which : {fx_engine, x_engine}) {
    Row row{concat(which.file, " from host memory"), 0, "Gb/s"};
    if (!context.wants(row.name)) continue;
    row.value = rate(measure_checked(context, which, Device::cpu()));
    if (context.device.is_gpu()) {
      row.ceiling_name = "host to device";
      row.ceiling = link_gigabits_per_s(context);
    }
    context.report(row);
  }
  if (Row row{concat(x_engine.file, " self-calibrated and imaged"), 0, "Gb/s"};
      (context.device.is_gpu() || context.quick) && context.wants(row.name)) {
    const Report report = measure_self_calibration(context);
    row.value = rate(report);
    for (const char* block : {"correlate", "flag", "calibrate", "solve", "image"})
      row.extra[concat(block, "_busy")] = report.block(block).busy_s / report.elapsed_s;
    if (context.device.is_gpu()) {
      row.ceiling_name = "host to device";
      row.ceiling = link_gigabits_per_s(context);
    }
    context.report(row);
  }
  const std::string name = concat(fx_engine.file, " from GPU memory");
  if (!context.device.is_gpu() || !context.wants(name)) return;
  const Report report = measure_checked(context, fx_engine, context.device);
  context.report({.name = name,
                  .value = rate(report),
                  .unit = "Gb/s",
                  .ceiling_name = "its kernels alone",
                  .ceiling = kernel_gigabits_per_s(context, report)});
}

}  // namespace

FRINGE_BENCHMARK(bench_pipelines, "pipeline",
                 "Whole correlators, against the link and their kernels");

}  // namespace fringe::bench
