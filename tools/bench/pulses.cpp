// `fringe bench pulses`: searches in the shapes of surveys, as YAML with default settings. The
// source repeats noise with one dispersed pulse in it, and lies on the device. A figure is input
// samples over wall time.
#include <cmath>
#include <random>

#include "core/stream/dedispersion.h"
#include "fringe/block.h"
#include "tools/bench/bench.h"
#include "tools/bench/running.h"

namespace fringe::bench {
namespace {

struct Survey {
  std::int64_t beams, channels;
  int rate_hz;
  std::int64_t period;  ///< The frames after which the source repeats.
  double max_dm;

  static constexpr double top_hz = 1484e6;
  static constexpr double band_hz = 400e6;
  // The pulse, in the last beam.
  static constexpr std::int64_t start = 300;
  static constexpr int width = 16;
  static constexpr double snr = 20;
  [[nodiscard]] double dm() const { return 0.6 * max_dm; }

  [[nodiscard]] Spec spec() const {
    Spec spec{.dtype = DType::u8,
              .axes = {{"channel", channels}, {"beam", beams}},
              .clock = Clock{Time::parse("2025-01-01T00:00:00Z"), rate_hz},
              .band = Band{{}, band_hz / static_cast<double>(channels)}};
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      spec.band->frequencies_hz.push_back(
          top_hz - ((static_cast<double>(channel) + 0.5) * spec.band->channel_width_hz));
    }
    return spec;
  }

  // Each sample is the sum of four uniform numbers of 5 bits, whose rms is 18.47.
  [[nodiscard]] std::vector<std::uint8_t> samples() const {
    const Spec shape = spec();
    std::vector<std::uint8_t> values(period * shape.elements());
    std::mt19937_64 random(1);
    for (std::size_t i = 0; i < values.size(); i += 8) {
      constexpr std::uint64_t five_bits = 0x1F1F1F1F1F1F1F1F;
      const std::uint64_t sums = (random() & five_bits) + (random() & five_bits) +
                                 (random() & five_bits) + (random() & five_bits);
      std::memcpy(&values[i], &sums, 8);
    }
    const double height = 18.47 * snr / std::sqrt(width * channels);
    const std::vector<double>& hz = shape.band->frequencies_hz;
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      const std::int64_t first =
          start + std::llround(rate_hz * dispersion_delay_s(dm(), hz[channel], hz[0]));
      for (std::int64_t frame = first; frame < first + width; ++frame) {
        values[(((frame % period * channels) + channel + 1) * beams) - 1] +=
            static_cast<int>(height + std::uniform_real_distribution()(random));
      }
    }
    return values;
  }
};

class RepeatedPowers : public Block {
 public:
  explicit RepeatedPowers(const Survey& survey) : survey_(survey) {}

 private:
  [[nodiscard]] Devices devices() const override { return Devices::both; }
  void plan() override {
    out_.spec() = survey_.spec();
    out_.repeats(survey_.period);
  }
  void prepare() override { samples_ = {executor(), survey_.samples()}; }
  void process(Step& step) override {
    const std::int64_t first = step.first_frame(out_);
    if (out_.ring_period() > 0 && first >= out_.ring_period()) return;
    std::int64_t at = out_.spec().bytes(first % survey_.period);
    for (std::span<std::uint8_t> to = step.write(out_); !to.empty(); at = 0) {
      const std::int64_t bytes = std::min(std::ssize(to), samples_.size() - at);
      executor().copy(to.data(), samples_.data() + at, bytes);
      to = to.subspan(bytes);
    }
  }

  Output<std::uint8_t> out_{this};
  Survey survey_;
  Buffer<std::uint8_t> samples_;
};

// Keeps every record; or of `fdmt`, the last stream of the frame in the middle of the first pulse.
class KeepFindings : public Block {
 public:
  explicit KeepFindings(std::vector<double>& kept) : kept_(kept) {}

 private:
  [[nodiscard]] Devices devices() const override { return Devices::follow; }
  void prepare() override {
    if (!in_.spec().records)
      trials_ = {device().is_gpu() ? Space::pinned : Space::host, in_.spec().size("dm")};
  }
  void process(Step& step) override {
    if (in_.spec().records) {
      std::ranges::copy(step.read_as<double>(in_), std::back_inserter(kept_));
      return;
    }
    const std::int64_t frame = Survey::start + (Survey::width / 2) - step.first_frame(in_);
    if (frame < 0 || frame >= step.frames(in_)) return;
    executor().copy(trials_.data(),
                    step.read_bytes(in_).data() + in_.spec().bytes(frame + 1) - trials_.bytes(),
                    trials_.bytes());
    step.then([this] { kept_.assign(trials_.span().begin(), trials_.span().end()); });
  }

  Input<> in_{this, "in", "", {.records = true}};
  std::vector<double>& kept_;
  Buffer<float> trials_;
};

// The pulse must come back once in each period, but for the last few, and nothing else be as
// strong.
void check_candidates(const Survey& survey, const Spec& spec, std::span<const double> records,
                      std::int64_t frames) {
  std::int64_t found = 0;
  for (; !records.empty(); records = records.subspan(spec.elements())) {
    const auto value = [&](const char* name) { return records[spec.records->column(name)]; };
    if (value("snr") < 8) continue;
    const auto middle =
        static_cast<double>((found++ * survey.period) + Survey::start) + (Survey::width / 2.0);
    if (std::abs((value("offset_s") * survey.rate_hz) - middle) > Survey::width ||
        std::abs((value("dm") / survey.dm()) - 1) > 0.02 || value("snr") < 0.8 * Survey::snr ||
        std::llround(value("beam")) != survey.beams - 1) {
      throw Error("candidate ", found, " is at ", value("offset_s"), " s and DM ", value("dm"),
                  ", with S/N ", value("snr"));
    }
  }
  if (found == 0 || found < (frames / survey.period) - 2)
    throw Error("only ", found, " pulses were found");
}

// The tree's delays are a little off, so a trial need not equal its direct sum, but must be near
// it.
void check_trials(const Survey& survey, const Spec& spec, const std::vector<double>& trials) {
  const std::vector<std::uint8_t> samples = survey.samples();
  const std::vector<double> hz = survey.spec().band->frequencies_hz;
  double error = 0;
  double count = 0;
  for (std::size_t trial = 0; trial < trials.size(); trial += 1 + (trials.size() / 200), ++count) {
    double sum = 0;
    for (std::int64_t channel = 0; channel < survey.channels; ++channel) {
      const double delay_s =
          dispersion_delay_s(spec.axis("dm").coordinates[trial], hz[channel], hz[0]);
      const std::int64_t frame =
          Survey::start + (Survey::width / 2) + std::llround(survey.rate_hz * delay_s);
      sum +=
          samples[(((frame % survey.period * survey.channels) + channel + 1) * survey.beams) - 1];
    }
    error += std::pow((trials[trial] - sum) / 18.47, 2) / static_cast<double>(survey.channels);
  }
  // Each channel that takes another sample adds twice its variance.
  if (!(error / count / 2 < 0.2))
    throw Error("fdmt differs from direct sums in ", 50 * error / count, "% of its samples");
}

void time_search(Context& context, const std::string& kind, const Survey& survey,
                 const std::string& settings = "") {
  const std::string name =
      concat(kind, ", ", survey.beams, " x ", survey.channels, " channels, to DM ", survey.max_dm);
  if (!context.wants(name)) return;
  Description description = Description::parse(
      concat("blocks: [{block: ", kind, ", max_dm: ", survey.max_dm, settings, "}]"));
  description.blocks.insert(
      description.blocks.begin(),
      {"source", {}, [&] { return std::make_unique<RepeatedPowers>(survey); }});
  std::vector<double> kept;
  description.blocks.push_back({"keep", {}, [&] { return std::make_unique<KeepFindings>(kept); }});
  Pipeline pipeline(description, {context.device.text()});
  const Report report = steady_state(pipeline, kind, context.quick ? 0.02 : 0.4, [] {}, 20);
  const Report whole = pipeline.report();
  if (kind == "fdmt") {
    check_trials(survey, pipeline.spec(kind), kept);
  } else {
    check_candidates(survey, pipeline.spec(kind), kept, whole.block(kind).frames);
  }
  const auto samples =
      static_cast<double>(report.block(kind).frames * survey.beams * survey.channels);
  double bytes = 0;
  for (const BlockReport& block : whole.blocks) bytes += static_cast<double>(block.allocated_bytes);
  for (const RingReport& ring : whole.rings) bytes += static_cast<double>(ring.bytes);
  context.report({.name = name,
                  .value = 1e-9 * samples / report.elapsed_s,
                  .unit = "Gsample/s",
                  .extra = {{"memory GB", 1e-9 * bytes}}});
}

void bench_pulses(Context& context) {
  if (context.quick || !context.device.is_gpu()) {
    const Survey small{2, context.quick ? 64 : 1024, 1000, 8192, context.quick ? 100.0 : 1000.0};
    time_search(context, "find_pulses", small);
    return time_search(context, "fdmt", small);
  }
  time_search(context, "find_pulses", {1, 4096, 15625, 1 << 16, 2000}, ", max_width: 4096 samples");
  time_search(context, "find_pulses", {256, 1024, 1000, 2048, 1500});
  time_search(context, "fdmt", {1, 4096, 15625, 1 << 14, 500});
  time_search(context, "fdmt", {1, 4096, 15625, 1 << 14, 2000});
  time_search(context, "fdmt", {32, 1024, 1000, 2048, 1500});
}

}  // namespace

FRINGE_BENCHMARK(bench_pulses, "pulses", "Searches for dispersed pulses, in the shapes of surveys");

}  // namespace fringe::bench
