// The benchmarks of `map` and `beamform`.
#include <algorithm>
#include <chrono>
#include <random>

#include "blocks/beamform/engine.h"
#include "blocks/map/evaluator.h"
#include "core/device/gpu.h"
#include "fringe/description.h"
#include "tools/bench/bench.h"
#include "tools/bench/blas_peers.h"

namespace fringe::bench {
namespace {

/// An expression over frames of complex doubles.
struct Expression {
  Expression(Executor& executor, const std::string& settings, std::int64_t elements)
      : spec{.dtype = DType::cf64, .axes = {{"sample", elements}}} {
    set.configure(parse_yaml(settings));
    evaluator.emplace(executor, formula(), *params.initial);
  }
  [[nodiscard]] map::Formula formula() const {
    return map::Formula::of(params, {{"a", &spec}, {"b", &spec}});
  }

  Spec spec;
  ParamSet set;
  map::FormulaParams params{&set};
  std::optional<map::Evaluator> evaluator;
};

std::vector<cf64> random_numbers(std::int64_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<double> draw(-1, 1);
  std::vector<cf64> values(count);
  for (cf64& value : values) value = {draw(random), draw(random)};
  return values;
}

template <class Wanted>
void check_close(const std::vector<cf64>& got, const Wanted& wanted, double tolerance) {
  for (std::int64_t i = 0; i < std::ssize(got); i += 17) {
    if (abs(got[i] - wanted(i)) <= tolerance * abs(wanted(i))) continue;
    throw Error("map gave ", got[i], " for element ", i, ", not ", wanted(i));
  }
}

void time_product(Context& context, Executor& executor, std::int64_t elements) {
  // Several frames take turns, as in a ring, so that none is still in the cache.
  constexpr int frames = 4;
  const int launches = context.device.is_gpu() ? 5 * frames : frames;
  const std::vector<cf64> a = random_numbers(frames * elements, 1);
  const std::vector<cf64> b = random_numbers(frames * elements, 2);
  const std::array inputs{Buffer<cf64>(executor, a), Buffer<cf64>(executor, b)};
  const Buffer<cf64> out(executor, frames * elements);
  Expression expression(executor, "{expression: a * exp(b * c), scalars: {c: 0.5}}", elements);
  const double seconds = median_seconds(executor, context.device.is_gpu() ? 15 : 3, [&] {
    for (int launch = 0; launch < launches; ++launch) {
      const std::int64_t first = launch % frames * elements;
      const std::array<const void*, 2> spans{inputs[0].data() + first, inputs[1].data() + first};
      expression.evaluator->run(spans, out.data() + first, launch, 1);
    }
  });
  const auto wanted = [&](std::int64_t i) { return a[i] * exp(b[i] * 0.5); };
  check_close(out.download(executor), wanted, 1e-14);

  Row row{"a * exp(b * c)", 1e3 * seconds / launches, "ms"};
  row.ceiling_name = "memory";
  row.ceiling = 1e3 * 3 * sizeof(cf64) * static_cast<double>(elements) / context.copy_bytes_per_s();
  if (!context.device.is_gpu()) {
    row.baseline_name = "a loop of std::exp, on the same threads";
    row.baseline =
        1e3 * median_seconds(executor, 3, [&] {
          constexpr int share = 1024;
          executor.parallel_for(elements / share, [&](std::int64_t task, int /*thread*/) {
            for (auto i = task * share; i < (task + 1) * share; ++i) out.data()[i] = wanted(i);
          });
        });
  }
  context.report(row);
}

// The time of each step: on a GPU from the end of one to the end of the next, queued back to back
// as in a pipeline, so that a stall of the host shows once the card runs dry.
std::vector<double> step_times_ms(Executor& executor, int steps,
                                  const std::function<void(int)>& step) {
  namespace gpu = detail::gpu;
  std::vector<double> times_ms(steps);
  if (!executor.device().is_gpu()) {
    for (int n = 0; n < steps; ++n) {
      const auto began = std::chrono::steady_clock::now();
      step(n);
      const std::chrono::duration<double> took = std::chrono::steady_clock::now() - began;
      times_ms[n] = 1e3 * took.count();
    }
    return times_ms;
  }
  std::vector<gpu::Event> marks(steps + 1);
  for (gpu::Event& mark : marks) mark = gpu::create_event(true);
  for (int n = 0; n <= steps; ++n) {
    step(n - 1);
    gpu::record(marks[n], executor.stream());
  }
  executor.synchronize();
  for (int n = 0; n < steps; ++n) times_ms[n] = 1e3 * gpu::seconds_between(marks[n], marks[n + 1]);
  return times_ms;
}

// A step is what the block does for a live change and a frame: it checks the expression again,
// takes the new scalar and computes.
void time_feedback(Context& context, Executor& executor, std::int64_t elements) {
  const int steps = context.quick ? 20 : 1000;
  const std::vector<cf64> b = random_numbers(elements, 3);
  const Buffer<cf64> input(executor, b);
  const Buffer<cf64> out(executor, elements);
  Expression expression(
      executor, "{expression: previous * exp(b * c), scalars: {c: 0}, initial: 1}", elements);
  const std::array<const void*, 2> spans{nullptr, input.data()};
  double sum = 0;
  int compilations = 0;
  const auto step = [&](int number) {
    Value scalars;
    scalars.set("c", concat((1 + ((number + 1) * 37 % 100)) / 65536.0));
    sum += parse<double>(scalars.at("c"));
    expression.params.scalars.assign(scalars);
    compilations += expression.evaluator->update(expression.formula()) ? 1 : 0;
    expression.evaluator->run(spans, out.data(), number, 1);
  };
  step(0);
  executor.synchronize();
  const auto free_bytes = [&] { return context.device.is_gpu() ? detail::gpu::free_bytes() : 0; };
  const std::int64_t free_before = free_bytes();
  std::vector<double> times_ms = step_times_ms(executor, steps, step);
  const auto allocated = static_cast<double>(free_before - free_bytes());
  check_close(out.download(executor), [&](std::int64_t i) { return exp(b[i] * sum); }, 1e-11);
  if (compilations > 0) throw Error("map compiled ", compilations, " times as c changed");

  std::ranges::sort(times_ms);
  const double median = times_ms[steps / 2];
  Row row{"previous * exp(b * c)", median, "ms"};
  row.extra = {{"median_ms", median},
               {"percentile_99.9_ms", times_ms[ceil_div(steps * std::int64_t{999}, 1000) - 1]},
               {"maximum_ms", times_ms.back()},
               {"maximum_over_median", times_ms.back() / median},
               {"compilations", compilations}};
  if (context.device.is_gpu()) row.extra["gpu_bytes_allocated"] = allocated;
  context.report(row);
}

void bench_map(Context& context) {
  Executor executor(context.device);
  const std::int64_t elements = context.quick ? 1 << 12 : 1 << 21;
  if (context.wants("a * exp(b * c)")) time_product(context, executor, elements);
  if (context.wants("previous * exp(b * c)")) time_feedback(context, executor, elements);
}

// Compares scattered beams with their sums in double precision.
void check_beams(Executor& executor, const beamform::Shape& shape, std::int64_t frames,
                 const std::vector<std::int8_t>& bytes, const std::vector<Cf>& weights,
                 const Cf* beams) {
  const std::int64_t count = frames * shape.channels * shape.beams * shape.pols;
  std::mt19937_64 random(4);
  for (int trial = 0; trial < 300; ++trial) {
    const auto index = trial == 0 ? count - 1 : static_cast<std::int64_t>(random() % count);
    const std::int64_t row = index / shape.pols / shape.beams;
    cf64 sum = 0;
    double squares = 0;
    for (std::int64_t antenna = 0; antenna < shape.antennas; ++antenna) {
      const std::int64_t input = (antenna * shape.pols) + (index % shape.pols);
      const std::int64_t re =
          shape.tiled ? shape.tiles().offset(row / shape.channels, row % shape.channels, input)
                      : 2 * ((row * shape.inputs()) + input);
      const Cf w = weights[(index / shape.pols % shape.beams * shape.antennas) + antenna];
      const cf64 term = cf64(w.re, w.im) *
                        cf64(bytes[re], bytes[re + (shape.tiled ? Tiles::imaginary_offset : 1)]);
      sum += term;
      squares += norm(term);
    }
    Cf got{};
    executor.copy(&got, beams + index, sizeof got);
    executor.synchronize();
    if (abs(cf64(got.re, got.im) - sum) <= 2e-3 * std::sqrt(squares)) continue;
    throw Error("beamform gave ", cf64(got.re, got.im), " for element ", index, ", not ", sum);
  }
}

void time_beams(Context& context, const std::string& name, const beamform::Shape& shape,
                std::int64_t frames) {
  if (!context.wants(name)) return;
  Executor executor(context.device);
  std::vector<std::int8_t> bytes(frames * shape.channels * shape.inputs() * 2);
  std::mt19937_64 random(5);
  for (std::size_t i = 0; i < bytes.size(); i += 8) {
    const std::uint64_t word = random();
    std::copy_n(reinterpret_cast<const std::int8_t*>(&word), 8, &bytes[i]);
  }
  std::vector<Cf> weights(shape.beams * shape.antennas);
  for (Cf& weight : weights) weight = unit_phasor(static_cast<double>(random() % 9973) / 9973);
  const Buffer<std::int8_t> samples(executor, bytes);
  const Buffer<Cf> table(executor, weights);
  const Buffer<float> gains(executor, std::vector<float>(shape.channels * shape.inputs(), 1));
  const Buffer<Cf> beams(executor, frames * shape.channels * shape.beams * shape.pols);

  const auto engine = make_engine(executor, shape, shape.tiled ? 0 : frames);
  const beamform::Steering steering{gains.data(), table.data(), {.antenna = 1}, shape.antennas};
  const double steering_s = median_seconds(executor, 3, [&] { engine->steer(steering); });
  const double seconds = median_seconds(executor, context.device.is_gpu() ? 11 : 3, [&] {
    engine->form({reinterpret_cast<const std::byte*>(samples.data()), frames}, {}, beams.data());
  });
  check_beams(executor, shape, frames, bytes, weights, beams.data());

  // Samples read and beams written; the weights are not counted.
  const double floor_s =
      static_cast<double>(samples.bytes() + beams.bytes()) / context.copy_bytes_per_s();
  const double operations = 8 * static_cast<double>(beams.size() * shape.antennas);
  Row row{name, 1e3 * seconds, "ms"};
  row.extra = {{"tera_ops_per_s", operations / seconds / 1e12},
               {"new_weights_ms", 1e3 * steering_s}};
  if (context.device.is_gpu()) {
    row.ceiling_name = "memory";
    row.ceiling = 1e3 * floor_s;
  }
  compare_with_cublas(
      row, context.device,
      {shape.dtype, shape.channels, shape.antennas, shape.beams, frames * shape.pols});
  context.report(row);
}

void bench_beamform(Context& context) {
  const bool large = context.device.is_gpu() && !context.quick;
  const std::int64_t size = context.quick ? 16 : 256;
  const std::int64_t channels = large ? 64 : 2;
  const std::int64_t frames = context.quick ? 128 : 2048;
  const auto name = [&](std::int64_t beams, const char* layout) {
    return concat(size, " antennas x ", beams, " beams x ", channels, " x ", frames, " int8, ",
                  layout);
  };
  time_beams(context, name(size, "tiled"), {channels, size, 2, size, DType::ci8, true}, frames);
  if (context.device.is_gpu()) {
    time_beams(context, name(size, "mma.sync"), {channels, size, 2, size, DType::ci8, true, true},
               frames);
  }
  time_beams(context, name(size, "plain"), {channels, size, 2, size, DType::ci8, false}, frames);
  time_beams(context, name(4, "tiled"), {channels, size, 2, 4, DType::ci8, true}, frames);
}

}  // namespace

FRINGE_BENCHMARK(bench_map, "map", "A fused expression, and the steadiness of a feedback loop");
FRINGE_BENCHMARK(bench_beamform, "beamform", "Many beams from two polarisations of int8 samples");

}  // namespace fringe::bench
