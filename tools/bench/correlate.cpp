#include <algorithm>
#include <array>
#include <map>

#include "blocks/correlate/engine.h"
#include "fringe/error.h"
#include "tools/bench/bench.h"
#include "tools/bench/blas_peers.h"
#include "tools/bench/correlate_workload.h"

namespace fringe::bench {
namespace {

using Instructions = Correlator::Instructions;
using Options = Correlator::Options;

struct Size {
  std::int64_t antennas;
  std::int64_t channels;
  std::int64_t samples;
};

constexpr std::array<Size, 4> large_sizes = {
    {{576, 240, 2048}, {256, 480, 3072}, {352, 192, 2400}, {64, 1024, 4096}}};
constexpr std::array<Size, 2> small_sizes = {{{8, 8192, 4096}, {24, 2048, 4096}}};
constexpr std::array widths = {DType::cf16, DType::ci8, DType::ci4};

std::string case_name(const Options& options, const std::string& variant) {
  const std::map<DType, const char*> names = {
      {DType::ci4, "int4"}, {DType::ci8, "int8"}, {DType::cf16, "fp16"}, {DType::cf32, "cf32"}};
  return concat(options.antennas, " x ", options.channels, " x ", options.gulp, " ",
                names.at(options.dtype), variant.empty() ? "" : ", ", variant);
}

std::int64_t visibilities(const Options& options) {
  return options.channels * 2 * options.antennas * (options.antennas + 1);
}

double operations(const Options& options) {
  return 8.0 * static_cast<double>(visibilities(options) * options.gulp);
}

std::map<std::string, double> rates(const Options& options, double seconds) {
  const std::int64_t bits =
      8 * size_of(options.dtype) * options.channels * options.antennas * 2 * options.gulp;
  return {{"antennas", options.antennas},
          {"TOp/s", operations(options) / seconds * 1e-12},
          {"ingest Gb/s", static_cast<double>(bits) / seconds * 1e-9}};
}

class CorrelatorBench {
 public:
  explicit CorrelatorBench(Context& context) : context_(context), executor_(context.device, 1) {}

  void run_on_gpu() {
    for (const Size& size : large_sizes) {
      for (const DType dtype : widths) kernel(options(size, dtype, Layout::tiled), "");
      kernel(options(size, DType::ci4), "from plain");
      kernel(options(size, DType::ci8, Layout::tiled), "with a scale", 0.25F);
    }
    for (const Size& size : small_sizes) {
      for (const DType dtype : widths) kernel(options(size, dtype, Layout::tiled), "");
    }
    for (const Size& size : {large_sizes[2], small_sizes[1], Size{65, 512, 4096}}) {
      for (const DType dtype : {DType::ci4, DType::ci8, DType::cf16, DType::cf32}) {
        tiling(options(size, dtype));
      }
    }
    for (const DType dtype : {DType::cf16, DType::ci8}) {
      Options older = options(large_sizes[0], dtype, Layout::tiled);
      older.instructions = Instructions::mma;
      kernel(older, "mma.sync");
    }
    for (const Size& size : large_sizes) accumulating(size);
    Options floats = options(large_sizes[2], DType::cf32);
    kernel(floats, "from plain");
    floats.precision = Correlator::Precision::fp32;
    kernel(floats, "precision fp32");
  }

  void run_on_cpu() {
    Options narrow = options({256, 4, 2048}, DType::ci8);
    on_one_core(narrow, "one core");
    narrow.instructions = Instructions::avx2;
    on_one_core(narrow, "one core, AVX2");
    on_one_core(options({256, 4, 2048}, DType::cf32), "one core");
    on_one_core(options({24, 128, 2048}, DType::ci8), "one core");
  }

  // The channels make a gulp of about the same size for any array.
  void sweep(std::int64_t antennas) {
    const bool gpu = context_.device.is_gpu();
    const std::int64_t channels = std::max<std::int64_t>(2, (gpu ? 65536 : 1024) / antennas);
    for (const DType dtype : widths) {
      if (gpu) {
        kernel(options({antennas, channels, 4096}, dtype, Layout::tiled), "");
      } else {
        on_one_core(options({antennas, channels, 1024}, dtype), "one core");
      }
    }
  }

 private:
  [[nodiscard]] Options options(Size size, DType dtype, Layout layout = Layout::plain) const {
    if (context_.quick) size = {std::min<std::int64_t>(size.antennas, 72), 3, size.samples / 16};
    return {.channels = size.channels,
            .antennas = size.antennas,
            .dtype = dtype,
            .layout = layout,
            .gulp = size.samples};
  }

  // Operations per second of a large square product.
  std::optional<double> dense_rate(bool integers) {
    if (!dense_rates_.contains(integers)) {
      const std::int64_t side = context_.quick ? 512 : 8192;
      const Workload square(
          executor_,
          {.antennas = side / 4, .dtype = integers ? DType::ci8 : DType::cf16, .gulp = side});
      const auto seconds = cublas_seconds(executor_, square.data(), integers, side, side, 1);
      if (!seconds) return std::nullopt;
      dense_rates_[integers] = 2.0 * static_cast<double>(side * side * side) / *seconds;
    }
    return dense_rates_[integers];
  }

  void kernel(const Options& options, const std::string& variant, float scale = 1) {
    Row row = {case_name(options, variant), 0, "ms"};
    if (!context_.wants(row.name)) return;
    Workload workload(executor_, options);
    workload.set_scale(scale);
    const double seconds = workload.seconds();
    row.value = seconds * 1e3;
    row.extra = rates(options, seconds);

    const bool integers = is_integer(options.dtype);
    const std::int64_t bytes = workload.bytes() + (visibilities(options) * size_of(DType::cf32));
    const double memory = static_cast<double>(bytes) / context_.copy_bytes_per_s();
    const auto rate = dense_rate(integers);
    const double arithmetic = rate ? operations(options) / *rate : 0;
    if (rate && options.precision == Correlator::Precision::fp16) {
      row.ceiling_name = memory > arithmetic ? "copy" : "dense GEMM";
      row.ceiling = std::max(memory, arithmetic) * 1e3;
    }
    if (rate && variant.empty()) {
      row.baseline_name = "cuBLAS, full square";
      row.baseline =
          1e3 * *cublas_seconds(executor_, workload.data(), integers, 4 * options.antennas,
                                options.gulp / 16 * 16, options.channels);
    }
    context_.report(row);
  }

  // Both sides run for equally long, since a GPU slows down under a lasting load. Each gulp but the
  // first also reads the sums, which a gulp twice as long makes up for.
  void accumulating(Size size) {
    constexpr int gulps = 16;
    const Options single = options(size, DType::ci8, Layout::tiled);
    for (const int longer : {1, 2}) {
      Options options = single;
      options.gulp *= longer;
      const std::string name = case_name(single, concat("accumulating gulps of ", options.gulp));
      if (!context_.wants(name)) continue;
      const double separate = Workload(executor_, single).seconds(1, gulps);
      const double together = Workload(executor_, options).seconds(gulps / longer) / longer;
      context_.report({.name = name,
                       .value = together * 1e3,
                       .unit = "ms",
                       .baseline_name = "separate integrations",
                       .baseline = separate * 1e3,
                       .extra = rates(single, together)});
    }
  }

  // Counts the bytes read and written.
  void tiling(const Options& options) {
    const std::string name = case_name(options, "tiling alone");
    if (!context_.wants(name)) return;
    Workload workload(executor_, options);
    workload.seconds();  // Checks the visibilities that come of such tiles.
    if constexpr (with_cuda) {
      const TileWriter::Options tiling = correlate::gpu_tiling(options);
      TileWriter writer(executor_, tiling);
      const double seconds =
          median_seconds(executor_, 9, [&] { writer.write({workload.data(), options.gulp}); });
      const std::int64_t written =
          options.channels * tiling.tiles.inputs * options.gulp * 2 * tiling.tiles.part_bytes;
      context_.report({.name = name,
                       .value = static_cast<double>(workload.bytes() + written) / seconds * 1e-9,
                       .unit = "GB/s",
                       .ceiling_name = "copy",
                       .ceiling = context_.copy_bytes_per_s() * 1e-9,
                       .extra = {{"ms", seconds * 1e3}}});
    }
  }

  void on_one_core(const Options& options, const std::string& variant) {
    Row row = {case_name(options, variant), 0, "GOp/s"};
    if (!context_.wants(row.name)) return;
    const double seconds = Workload(executor_, options).seconds();
    row.value = operations(options) / seconds * 1e-9;
    row.extra = rates(options, seconds);
    row.extra["ms"] = seconds * 1e3;
    if (const auto peer =
            cherk_seconds(executor_, 2 * options.antennas, options.gulp, options.channels)) {
      row.baseline_name = "OpenBLAS cherk";
      row.baseline = operations(options) / *peer * 1e-9;
    }
    context_.report(row);
  }

  Context& context_;
  Executor executor_;
  std::map<bool, double> dense_rates_;
};

void bench_correlate(Context& context) {
  CorrelatorBench benchmark(context);
  for (const int antennas : context.antennas) {
    if (antennas < 1) throw ConfigError("cannot correlate ", antennas, " antennas");
    benchmark.sweep(antennas);
  }
  if (!context.antennas.empty()) return;
  if (context.device.is_gpu()) {
    benchmark.run_on_gpu();
  } else {
    benchmark.run_on_cpu();
  }
}

}  // namespace

FRINGE_BENCHMARK(bench_correlate, "correlate",
                 "The correlator, as antennas x channels x samples with two polarisations");

}  // namespace fringe::bench
