// What Python costs: a block written in it, a pipeline started from it, and a plan called from it.
// fringe/_bench.py times that side, and checks its output.
#include "tools/cli/python.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <iterator>

#include "fringe/buffer.h"
#include "fringe/log.h"
#include "fringe/propagator.h"
#include "tools/bench/bench.h"

namespace fringe::bench {
namespace {

/// The figures that one case prints; none if it cannot run here.
std::vector<double> from_python(const Context& context, const std::string& python,
                                const std::string& name) {
  const auto text = cli::output_of({python, "-P", "-m", "fringe._bench", name,
                                    context.device.text(), context.quick ? "quick" : "full"},
                                   false);
  if (!text) throw Error("the benchmark of ", name, " failed in Python");
  std::istringstream words(*text);
  return {std::istream_iterator<double>(words), {}};
}

/// For each of many calls in a row, until the last is done. It is the call that Python makes.
double propagation_us(const Context& context, std::int64_t size) {
  Executor executor(context.device);
  PropagationPlan<float> plan(executor, {{size, size}, {1e-2}, 633e-9, {1e-3}});
  const Buffer<cf32> field(executor, size * size);
  const Buffer<cf32> plane(executor, size * size);
  const int calls = context.quick ? 2 : context.device.is_gpu() ? 500 : 10;
  std::vector<double> times_us;
  for (int trial = 0; trial < 5; ++trial) {
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < calls; ++call) plan.execute(field.span(), plane.span());
    executor.synchronize();
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    times_us.push_back(time.count() / calls);
  }
  std::ranges::sort(times_us);
  return times_us[2];
}

void bench_python(Context& context) {
  const std::string block = "a Python block that copies spans of 4 KiB";
  const std::string pipeline = "a pipeline started from Python";
  const auto plan = [](int size) { return concat("a plan's execute from Python, ", size, "^2"); };
  if (!std::ranges::any_of(std::array{block, pipeline, plan(128), plan(1024)},
                           [&](const std::string& name) { return context.wants(name); })) {
    return;
  }
  const std::optional<std::string> python = cli::find_python();
  if (!python) return log(LogLevel::warning, "python: left out, as no Python can import fringe");
  if (context.wants(block))
    context.report({block, from_python(context, *python, "block").at(0), "spans/s"});
  if (context.wants(pipeline)) {
    const std::vector<double> rates = from_python(context, *python, "pipeline");
    context.report({pipeline, rates.at(0), "Gsample/s", "fringe run", rates.at(1)});
  }
  for (const int size : {128, 1024}) {
    if (!context.wants(plan(size)) || (context.quick && size > 128)) continue;
    const std::vector<double> times_us = from_python(context, *python, concat(size));
    if (times_us.empty()) return log(LogLevel::warning, "python: a plan on a GPU needs CuPy");
    context.report(
        {plan(size), times_us.at(0), "us", "the C++ call", propagation_us(context, size)});
  }
}

}  // namespace

FRINGE_BENCHMARK(bench_python, "python", "Blocks, pipelines and plans, from Python");

}  // namespace fringe::bench
