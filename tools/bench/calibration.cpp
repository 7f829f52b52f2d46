// `solve` and `predict`, each in a pipeline behind a source of visibilities that costs nothing.
#include <cmath>
#include <numbers>
#include <random>

#include "fringe/block.h"
#include "fringe/sky.h"
#include "tools/bench/bench.h"
#include "tools/bench/running.h"

namespace fringe::bench {
namespace {

/// Plays one frame again and again.
class SameFrame : public Block {
 public:
  SameFrame(const Spec& spec, const std::vector<cf32>& values) : spec_(spec), values_(values) {}

 private:
  [[nodiscard]] Devices devices() const override { return Devices::both; }
  void plan() override {
    out_.spec() = spec_;
    out_.repeats(1);
    prefer_gulp(1);
  }
  void prepare() override { frame_ = {executor(), std::span(values_)}; }
  void process(Step& step) override {
    if (out_.ring_period() > 0 && step.first_frame(out_) >= out_.ring_period()) return;
    executor().copy(step.write(out_).data(), frame_.data(), frame_.bytes());
  }

  Output<cf32> out_{this};
  const Spec& spec_;
  const std::vector<cf32>& values_;
  Buffer<cf32> frame_;
};

/// Keeps the first channel of the first frame.
class FirstChannel : public Block {
 public:
  explicit FirstChannel(std::vector<cf32>& values) : values_(values) {}

 private:
  [[nodiscard]] Devices devices() const override { return Devices::follow; }
  void plan() override { prefer_gulp(1); }
  void process(Step& step) override {
    if (step.first_frame(in_) > 0) return;
    values_.resize(in_.spec().stride("channel"));
    executor().copy(values_.data(), step.read(in_).data(),
                    std::ssize(values_) * size_of(DType::cf32));
    executor().synchronize();
  }

  Input<cf32> in_{this};
  std::vector<cf32>& values_;
};

/// A unit source through random gains, with as much noise on each baseline.
struct Observed {
  Spec spec;
  std::vector<cf32> gains;  // [antenna][pol]
  std::vector<cf32> values;

  Observed(int antennas, std::int64_t channels) {
    spec = {.dtype = DType::cf32,
            .clock = Clock{Time::parse("2025-01-01T00:00:00Z"), 1},
            .band = Band{{}, 24e3},
            .telescope = spiral_array(antennas, 2000),
            .baselines = all_baselines(antennas),
            .products = {"XX", "XY", "YX", "YY"},
            .finite = true};
    spec.axes = {{"channel", channels}, {"baseline", std::ssize(spec.baselines)}, {"product", 4}};
    std::minstd_rand random(1);
    std::uniform_real_distribution<float> even(-1, 1);
    while (std::ssize(gains) < 2L * antennas)
      gains.push_back(std::polar(1 + (0.3F * even(random)), 3.14F * even(random)));
    values.reserve(spec.elements());
    for (const auto [a, b] : spec.baselines) {
      for (int product = 0; product < 4; ++product) {
        const cf32 sky = product % 3 == 0 ? std::conj(gains[(2 * a) + (product / 3)]) *
                                                gains[(2 * b) + (product / 3)]
                                          : 0;
        values.push_back(sky + (1.22F * cf32(even(random), even(random))));
      }
    }
    const std::int64_t each = std::ssize(values);
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      spec.band->frequencies_hz.push_back(50e6 + (24e3 * static_cast<double>(channel)));
      if (channel > 0) std::copy_n(values.begin(), each, std::back_inserter(values));
    }
  }

  /// Returns the milliseconds for a frame, and the first channel of what the block gives.
  std::pair<double, std::vector<cf32>> through(const Context& context,
                                               const std::string& block) const {
    std::vector<cf32> first;
    Description description = Description::parse(concat("blocks: [", block, "]"));
    const std::string name = description.blocks[0].kind;
    description.blocks.insert(
        description.blocks.begin(),
        {"source", {}, [this] { return std::make_unique<SameFrame>(spec, values); }});
    description.blocks.push_back(
        {"check", {}, [&] { return std::make_unique<FirstChannel>(first); }});
    Pipeline pipeline(description, {context.device.text()});
    const Report report = steady_state(pipeline, name, context.quick ? 0.05 : 1);
    return {1e3 * report.elapsed_s /
                static_cast<double>(std::max<std::int64_t>(1, report.block(name).frames)),
            first};
  }
};

Row row_of(Context& context, const std::string& name, const Observed& observed,
           double milliseconds) {
  return {.name = name,
          .value = milliseconds,
          .unit = "ms",
          .ceiling_name = "one pass over the visibilities",
          .ceiling = 1e3 * static_cast<double>(observed.spec.bytes()) / context.copy_bytes_per_s()};
}

void time_solve(Context& context, const std::string& name, const Observed& observed) {
  const auto [milliseconds, found] = observed.through(context, "{block: solve}");
  const auto antennas = static_cast<double>(found.size()) / 2;
  for (std::size_t input = 0; input < found.size(); ++input) {
    const cf32 expected =
        observed.gains[input] * std::polar(1.0F, -std::arg(observed.gains[input % 2]));
    if (!(std::abs(found[input] - expected) < 7 / std::sqrt(antennas)))
      throw Error(name, ": the gain of input ", input, " is wrong");
  }
  context.report(row_of(context, name, observed, milliseconds));
}

void time_predict(Context& context, const std::string& name, const Observed& observed) {
  std::vector<Vector3> directions;
  std::vector<std::string> sources;
  for (int n = 0; n < 100; ++n) {
    const double l = std::round(600 * std::sin(n)) / 1000;
    const double m = std::round(600 * std::cos(2.7 * n)) / 1000;
    directions.push_back({l, m, std::sqrt(1 - (l * l) - (m * m))});
    sources.push_back(concat("{l: ", l, ", m: ", m, "}"));
  }
  const auto [milliseconds, found] =
      observed.through(context, concat("{block: predict, sources: [", join(sources), "]}"));
  const Spec& spec = observed.spec;
  for (std::size_t index = 0; index < spec.baselines.size(); index += 7) {
    const auto [a, b] = spec.baselines[index];
    cf64 expected = 0;
    for (const Vector3& toward : directions) {
      const double path_m = dot(spec.telescope->antennas[b].enu_m, toward) -
                            dot(spec.telescope->antennas[a].enu_m, toward);
      expected += std::polar(
          1.0, 2 * std::numbers::pi * path_m * spec.band->frequencies_hz[0] / speed_of_light_m_s);
    }
    if (!(std::abs(cf64(found[4 * index]) - expected) < 1e-3))
      throw Error(name, ": baseline ", index, " is wrong");
  }
  context.report(row_of(context, name, observed, milliseconds));
}

void calibration(Context& context) {
  const int antennas = context.quick ? 48 : context.device.is_gpu() ? 352 : 128;
  const int channels = context.quick ? 2 : context.device.is_gpu() ? 192 : 64;
  const std::string shape = concat(antennas, " antennas x ", channels, " channels");
  const std::string solve = "solve, " + shape;
  const std::string predict = "predict 100 sources, " + shape;
  if (!context.wants(solve) && !context.wants(predict)) return;
  const Observed observed(antennas, channels);
  if (context.wants(solve)) time_solve(context, solve, observed);
  if (context.wants(predict)) time_predict(context, predict, observed);
}

}  // namespace

FRINGE_BENCHMARK(calibration, "calibration",
                 "Solving for gains from cold, and predicting point sources");

}  // namespace fringe::bench
