// The writers of visibilities against a plain write of the same ring, both to the temporary
// folder's page cache.
#include <endian.h>
#include <unistd.h>

#include <bit>
#include <chrono>
#include <filesystem>
#include <fstream>

#include "fringe/block.h"
#include "fringe/log.h"
#include "fringe/pipeline.h"
#include "io/hdf5/hdf5.h"
#include "io/ms/folder.h"
#include "tools/bench/bench.h"

namespace fringe::bench {
namespace {

struct Sizes {
  int antennas, channels, frames;
  bool gaps;

  [[nodiscard]] std::int64_t baselines() const { return antennas * (antennas + 1) / 2; }
};

// Each element is its own place in the frame, and costs nothing once the ring is full.
class Ramp : public Block {
 public:
  explicit Ramp(const Sizes& sizes) : sizes_(sizes) {}

 private:
  void plan() override {
    Telescope telescope;
    for (int n = 0; n < sizes_.antennas; ++n)
      telescope.antennas.push_back({concat(n), n + 1, {1.0 * n, 0, 0}});
    Band band{{}, 1e3};
    for (int n = 0; n < sizes_.channels; ++n) band.frequencies_hz.push_back(1e8 + (1e3 * n));
    out_.spec() = {
        .dtype = DType::cf32,
        .axes = {{"channel", sizes_.channels}, {"baseline", sizes_.baselines()}, {"product", 4}},
        .frames = sizes_.frames,
        .clock = Clock{Time::now()},
        .band = band,
        .telescope = std::make_shared<Telescope>(telescope),
        .baselines = all_baselines(sizes_.antennas),
        .products = {"XX", "XY", "YX", "YY"},
        .phase_center = SkyPosition{},
        .validity = Validity{{"baseline"}}};
    out_.repeats(1);
  }

  void process(Step& step) override {
    const std::int64_t first = step.first_frame(out_);
    if (out_.ring_period() == 0 || first < out_.ring_period()) {
      const std::int64_t elements = out_.spec().elements();
      for (std::int64_t n = 0; cf32 & value : step.write(out_))
        value = static_cast<float>(n++ % elements);
    }
    if (sizes_.gaps) {
      const std::span<float> weights = step.write_weights(out_);
      for (std::size_t n = 0; n < weights.size(); n += 7) weights[n] = -0.5F;
    }
    if (first + step.frames(out_) < sizes_.frames) return;
    step.produced(out_, sizes_.frames - first);
    step.finish();
  }

  Output<cf32> out_{this};
  Sizes sizes_;
};

struct ScratchFile {
  std::string path =
      std::filesystem::temp_directory_path() / concat("fringe-bench-", getpid(), ".out");

  ~ScratchFile() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
    std::filesystem::remove_all(path + ".partial", ignored);
  }
};

// Writes each span as it is.
class PlainWrite : public Block {
  OutputFile path_{this, "The file"};
  Input<cf32> in_{this};
  std::ofstream file_;

  void start() override { file_.open(*path_, std::ios::binary); }
  void process(Step& step) override {
    const std::span<const std::byte> bytes = step.read_bytes(in_);
    file_.write(reinterpret_cast<const char*>(bytes.data()), ssize(bytes));
    if (!file_.flush()) throw Error("cannot write '", *path_, "'");
  }
};

std::vector<std::filesystem::path> files_at(const std::string& path) {
  if (!std::filesystem::is_directory(path)) return {path};
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(path)) {
    if (entry.is_regular_file()) files.push_back(entry.path());
  }
  return files;
}

std::uint32_t word_at(const std::filesystem::path& path, std::int64_t offset) {
  std::uint32_t word = 0;
  std::ifstream(path, std::ios::binary).seekg(offset).read(reinterpret_cast<char*>(&word), 4);
  return word;
}

// The real part of YY in the last row's last channel.
float last_yy(const std::string& kind, const std::string& path, const Sizes& sizes) {
  const std::int64_t rows = sizes.frames * sizes.baselines();
  if (kind == "write_ms") {
    const auto data = std::ranges::max(files_at(path), {}, [](const std::filesystem::path& file) {
      return std::filesystem::file_size(file);
    });
    return std::bit_cast<float>(word_at(data, (rows * sizes.channels * 32) - 8));
  }
  if (kind == "write_uvfits") {
    std::ifstream file(path, std::ios::binary);
    for (std::string card(80, 0); file.read(card.data(), 80) && !card.starts_with("END ");)
      continue;
    const std::int64_t row_bytes = (sizes.channels * 48L) + (sizes.antennas < 256 ? 56 : 52);
    return std::bit_cast<float>(
        be32toh(word_at(path, round_up(file.tellg(), 2880) + (rows * row_bytes) - 36)));
  }
  cf32 value;
  hdf5::open(path)
      .dataset("Data/visdata")
      .read({{rows - 1, sizes.channels - 1, 1}, {1, 1, 1}}, DType::cf32, &value);
  return value.real();
}

// The file's size over the time that the sink was busy.
double bytes_per_s(const Sizes& sizes, BlockDescription sink) {
  const ScratchFile scratch;
  sink.settings.set("path", scratch.path);
  Description description;
  description.blocks = {{"ramp", {}, [&] { return std::make_unique<Ramp>(sizes); }}, sink};
  // A Measurement Set gets its tables when it is closed, which is no step of the block.
  Pipeline pipeline(description, {.device = "cpu"});
  const auto start = std::chrono::steady_clock::now();
  const double busy_s = pipeline.run().block(sink.kind).busy_s;
  const std::chrono::duration<double> whole = std::chrono::steady_clock::now() - start;
  if (sink.kind != "plain" &&
      last_yy(sink.kind, scratch.path, sizes) !=
          static_cast<float>((sizes.channels * sizes.baselines() * 4) - 1)) {
    throw Error("the file's last visibility is wrong");
  }
  double bytes = 0;
  for (const auto& file : files_at(scratch.path)) {
    bytes += static_cast<double>(std::filesystem::file_size(file));
  }
  return bytes / (sink.kind == "write_ms" ? whole.count() : busy_s);
}

void time_writer(Context& context, const std::string& kind) {
  for (Sizes sizes :
       {Sizes{64, 1024, 8, false}, Sizes{256, 32, 16, false}, Sizes{64, 1024, 8, true}}) {
    if (context.quick) sizes = {sizes.antennas / 16, 8, 2, sizes.gaps};
    const std::string name = concat(sizes.antennas, " antennas x ", sizes.channels, " channels",
                                    sizes.gaps ? ", flagged" : "");
    if (!context.wants(name)) continue;
    double ours = 0;
    double plain = 0;
    for (int repeat = 0; repeat < 5; ++repeat) {
      ours = std::max(ours, bytes_per_s(sizes, {kind}));
      plain = std::max(
          plain, bytes_per_s(sizes, {"plain", {}, [] { return std::make_unique<PlainWrite>(); }}));
    }
    context.report({name, ours / 1e9, "GB/s", "plain write", plain / 1e9});
  }
}

void uvh5(Context& context) { time_writer(context, "write_uvh5"); }
void uvfits_file(Context& context) { time_writer(context, "write_uvfits"); }
void measurement_set(Context& context) {
  try {
    ms::require_casacore();
  } catch (const ConfigError& error) {
    return log(LogLevel::warning, error.what());
  }
  time_writer(context, "write_ms");
}

}  // namespace

FRINGE_BENCHMARK(measurement_set, "ms", "write_ms against a plain write");
FRINGE_BENCHMARK(uvfits_file, "uvfits", "write_uvfits against a plain write");
FRINGE_BENCHMARK(uvh5, "uvh5", "write_uvh5 against a plain write");

}  // namespace fringe::bench
