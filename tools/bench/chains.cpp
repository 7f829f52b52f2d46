// `fringe bench chains`: short pipelines in the shapes of real telescopes, as YAML with default
// settings. The source repeats, and lies on the device. A figure is input samples over wall time.
#include <sched.h>

#include <cmath>

#include "tools/bench/bench.h"
#include "tools/bench/blas_peers.h"
#include "tools/bench/chain_check.h"
#include "tools/bench/lossy_source.h"
#include "tools/bench/running.h"

namespace fringe::bench {
namespace {

constexpr std::int64_t beam_frames = 4096;

struct Chain {
  std::string name;
  std::string source;  ///< The settings of `simulate`.
  std::string blocks;
  std::string independent;  ///< An axis whose last place can be checked by itself.
  double tolerance = 1e-4;
  double samples_per_element = 1;
  std::int64_t beams = 0;  ///< If given, the figure is the milliseconds for `beam_frames`.
  std::shared_ptr<const Telescope> telescope = nullptr;
  std::optional<std::array<BlockDescription, 2>> other_source = {};
  std::string quicker_blocks = {};  ///< For the check, if they give the same result.
  bool changes = false;             ///< Whether the antennas of `flag` change every 100 ms.
};

std::shared_ptr<const Telescope> line_of(int antennas) {
  Telescope telescope{.latitude_rad = 0.9};
  for (int n = 0; n < antennas; ++n) {
    telescope.antennas.push_back({concat(n), n, {3.0 * n, 40 * std::sin(n), 0}});
  }
  return std::make_shared<Telescope>(telescope);
}

class Chains {
 public:
  explicit Chains(Context& context)
      : context_(context), small_(context.quick || !context.device.is_gpu()) {}

  void filter_banks() const {
    f_engine("real int8", "i8", 0, 128, 1024, 16);
    f_engine("real int8", "i8", 0, 32, 512, 14);
    f_engine("real 10-bit", "i8", 10, 8, 4096, 16);
    f_engine("real 2-bit", "i8", 2, 16, 1024, 4);
    f_engine("complex int8", "ci8", 0, 84, 4096, 4);
    spectrometer(8);
    if (small_) return;
    f_engine("real 10-bit", "i8", 10, 8, 32768, 16);
    f_engine("real 10-bit", "i8", 10, 8, 1024, 16);
    f_engine("real 12-bit", "i8", 12, 8, 4096, 8);
    f_engine("real 4-bit", "i8", 4, 16, 1024, 4);
    f_engine("complex int8", "ci8", 0, 256, 6400, 1);
    spectrometer(64);
  }

  void correlators() const {
    const int antennas = small_ ? 8 : 352;
    const int channels = small_ ? 4 : 192;
    const auto variant = [&](const char* what, const char* before) {
      return Chain{
          concat("correlate int4, ", antennas, " x ", channels, what),
          spectra("ci4", antennas, channels),
          concat(before, "{block: correlate, integration: ", small_ ? 512 : 24064, " samples}"),
          "channel"};
    };
    time(variant("", ""));
    time(variant(", flag_rfi", "{block: flag_rfi}, "));
    time(variant(", a dead antenna", "{block: flag, antennas: [5]}, "));
    Chain changing = variant(", live changes", "{block: flag, antennas: [5]}, ");
    changing.changes = true;
    time(changing);
    for (const auto& [what, packets] :
         {std::pair{", 1% of heaps lost", Validity{{"channel", "antenna"}, 256}},
          {", 1% of one-spectrum packets lost", Validity{{"antenna"}, 1}}}) {
      Chain lossy = variant(what, "");
      lossy.other_source = lossy_source(channels, antennas, packets);
      time(lossy);
    }
  }

  // MeerKAT, a station of SKA-Low, and CHIME.
  void other_arrays() const {
    if (small_) return;
    for (const auto& [dtype, antennas, channels] :
         {std::tuple{"ci8", 64, 256}, {"ci8", 256, 64}, {"ci4", 1024, 16}}) {
      time({concat("X-engine ", dtype, ", ", antennas, " x ", channels),
            spectra(dtype, antennas, channels), "{block: correlate, integration: 32768 samples}",
            "channel"});
    }
  }

  void beamformers() const {
    beams("ci4", 256, 1024, "intensity");
    beams("ci4", 256, 1024, "stokes");
    if (small_) return;
    beams("ci4", 256, 1024, "power");
    beams("ci8", 240, 900, "intensity");
    for (const int antennas : {64, 384, 512, 1024}) beams("ci4", antennas, 1024, "stokes");
    beams("ci8", 512, 1024, "stokes");
  }

  void filters() const {
    time({"dedisperse complex int8, DM 100",
          concat("dtype: ci8, channels: ", small_ ? 2 : 128,
                 ", sample_rate: 3.125 MHz, center_frequency: 1284 MHz"),
          "{block: dedisperse, dm: 100}", "pol"});
    for (const int decimation : {8, 5}) {
      time({concat("fir complex int8, 8 inputs, by ", decimation),
            "dtype: ci8, antennas: 4, sample_rate: 100 MHz",
            concat("{block: fir, decimation: ", decimation, "}"), "antenna"});
    }
  }

 private:
  static std::string spectra(const char* dtype, int antennas, int channels) {
    return concat("dtype: ", dtype, ", antennas: ", antennas, ", channels: ", channels,
                  ", sample_rate: 24 kHz, center_frequency: 50 MHz");
  }

  // With `bits`, the source's bytes are taken for packed samples. One tap goes without a delay.
  void f_engine(const char* kind, const char* dtype, int bits, int inputs, int channels,
                int taps) const {
    if (small_) inputs = 4;
    if (context_.quick) channels = 64;
    const char* delay = ", delay: {phase_center: {ra: 3h, dec: 40 deg}}";
    time({.name = concat(kind, ", ", inputs, " inputs, ", channels, " channels, ", taps, " taps"),
          .source = concat("dtype: ", dtype, ", sample_rate: 800 MHz, center_frequency: 1 GHz"),
          .blocks = concat(bits > 0 ? concat("{block: unpack, bits: ", bits, "}, ") : "",
                           "{block: channelize, channels: ", channels, ", taps: ", taps,
                           taps > 1 ? delay : "", ", gain: {gains: 0.6+0.8j}, quantize: {}}"),
          .independent = "pol",
          .tolerance = 0.06,  // The two runs have different dither.
          .samples_per_element = bits > 0 ? 8.0 / bits : 1,
          .telescope = line_of(inputs / 2)});
  }

  void spectrometer(int coarse) const {
    const int fine = small_ ? 1 << 10 : 1 << 20;
    const std::string bank = concat("{block: channelize, taps: 1, channels: ", fine);
    // The source repeats with every spectrum, so one is the mean of all. And each core of the CPU
    // would take much memory.
    time({.name = concat("spectrometer, ", coarse, " x ", fine, " channels"),
          .source = concat("dtype: ci8, channels: ", coarse, ", period: ", fine,
                           " samples, sample_rate: 2.9296875 MHz, center_frequency: 1.5 GHz"),
          .blocks = bank + "}, {block: detect}, {block: reduce, integration: 51 samples}",
          .independent = "channel",
          .quicker_blocks = concat(bank, ", cores: [", sched_getcpu(), "]}, {block: detect}")});
  }

  void beams(const char* dtype, int antennas, int count, const char* mode) const {
    if (small_) antennas = count = 16;
    time({.name = concat(count, " ", mode, " beams of ", antennas, " antennas, ", dtype),
          .source = spectra(dtype, antennas, small_ ? 2 : 64),
          .blocks = concat("{block: beamform, directions: {l: {from: -0.5, to: 0.5, count: ", count,
                           "}, m: 0}}, {block: detect, mode: ", mode,
                           "}, {block: reduce, integration: 32 samples}"),
          .independent = "channel",
          .tolerance = 1e-3,
          .beams = count,
          .telescope = line_of(antennas)});
  }

  // The source comes first, on the device, so that both runs have the same samples.
  [[nodiscard]] Description describe(const Chain& chain, const std::string& blocks) const {
    Description description = Description::parse(
        concat("blocks: [{block: simulate, name: source, start_time: 2025-01-01T00:00:00Z, ",
               "repeat: true, ", chain.source, "}, ", blocks, "]"));
    description.telescope = chain.telescope;
    if (chain.other_source) {
      description.blocks.front() = chain.other_source->back();
      description.blocks.insert(description.blocks.begin(), chain.other_source->front());
    }
    description.blocks.front().settings.set("device", context_.device.text());
    return description;
  }

  [[nodiscard]] testing::Recording reference(const Chain& chain) const {
    Description description =
        describe(chain, concat("{block: select, device: ", context_.device.text(), ", axes: {",
                               chain.independent, ": '-1:'}}, ",
                               chain.quicker_blocks.empty() ? chain.blocks : chain.quicker_blocks));
    FirstFrames kept;
    description.blocks.push_back(keep_first(kept));
    Pipeline pipeline(description, {.device = "cpu", .join = false});
    pipeline.start();
    while (!kept.is_there && !pipeline.wait_for(std::chrono::milliseconds(5))) {
    }
    if (!kept.is_there) pipeline.wait();
    return std::move(kept.recording);
  }

  void time(const Chain& chain) const {
    if (!context_.wants(chain.name)) return;
    Description description = describe(chain, chain.blocks);
    FirstFrames kept;
    description.blocks.push_back(keep_first(kept));
    Pipeline pipeline(description, {context_.device.text()});
    int changes = 0;
    const auto change = [&] {
      if (chain.changes)
        pipeline.set("flag", "antennas", parse_yaml(concat("[", ++changes % 8, "]")));
    };
    const Report report = steady_state(pipeline, "keep", context_.quick ? 0.02 : 0.4, change, 3);
    compare(chain.name, kept.recording, reference(chain), chain.independent, chain.tolerance);

    const double frames_per_s =
        static_cast<double>(report.block("source").frames) / report.elapsed_s;
    const auto elements = static_cast<double>(pipeline.spec("source").elements());
    Row row{chain.name, 1e-9 * frames_per_s * elements * chain.samples_per_element, "Gsample/s"};
    if (chain.beams > 0) {
      row = {chain.name, 1e3 * beam_frames / frames_per_s, "ms"};
      const Spec spec = pipeline.spec("source");
      compare_with_cublas(row, context_.device,
                          {spec.dtype, spec.size("channel"), spec.size("antenna"), chain.beams,
                           beam_frames * spec.size("pol"), report.elapsed_s});
    }
    for (const BlockReport& block : report.blocks) {
      const double share = block.busy_s / report.elapsed_s;
      if (share >= 0.02 && block.name != "keep") row.extra[block.name + " busy"] = share;
    }
    context_.report(row);
  }

  Context& context_;
  bool small_;
};

void bench_chains(Context& context) {
  const Chains chains(context);
  chains.filter_banks();
  chains.correlators();
  chains.other_arrays();
  chains.beamformers();
  chains.filters();
}

}  // namespace

FRINGE_BENCHMARK(bench_chains, "chains", "Short pipelines in the shapes of real telescopes");

}  // namespace fringe::bench
