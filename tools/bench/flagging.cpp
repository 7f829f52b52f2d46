// What it costs x-352.yaml to flag its visibilities and to check its antennas.
#include <algorithm>

#include "fringe/block.h"
#include "tools/bench/bench.h"
#include "tools/bench/running.h"

namespace fringe::bench {
namespace {

constexpr std::int64_t tone_channel = 96;

struct Verdicts {
  std::vector<double> tone_flagged;  ///< The share in each step.
  std::vector<double> noise_flagged;
  std::int64_t records = 0;
  std::int64_t accused = 0;
};

/// Looks at a sample of each frame's flags, or at every record.
class ReadVerdicts : public Block {
 public:
  explicit ReadVerdicts(Verdicts& verdicts) : verdicts_(verdicts) {}

 private:
  void process(Step& step) override {
    const Spec& spec = in_.spec();
    if (spec.records) {
      const std::span<const double> values = step.read_as<double>(in_);
      verdicts_.records += step.frames(in_);
      for (auto at = spec.records->column("state"); at < ssize(values); at += spec.elements())
        verdicts_.accused += values[at] != 0 ? 1 : 0;
      return;
    }
    const std::int64_t lanes = spec.cell_stride("channel");
    const std::int64_t looks = std::min<std::int64_t>(lanes, 256);
    double tone = 0;
    double noise = 0;
    for (std::int64_t channel = 0; spec.cells() > 1 && channel < spec.size("channel"); ++channel) {
      for (std::int64_t n = 0; n < looks; ++n) {
        if (step.weights(in_).at(0, (channel * lanes) + (n * lanes / looks)) > 0) continue;
        const std::int64_t share = channel == tone_channel ? 1 : spec.size("channel") - 1;
        (channel == tone_channel ? tone : noise) += 1 / static_cast<double>(looks * share);
      }
    }
    verdicts_.tone_flagged.push_back(tone);
    verdicts_.noise_flagged.push_back(noise);
  }

  Input<> in_{this, "in", "", {.records = true}};
  Verdicts& verdicts_;
};

/// The rate in Gb/s, with a block of that `kind` added, if any.
double run_x_engine(const Context& context, Device source, const std::string& kind,
                    Verdicts& verdicts) {
  std::vector<std::string> overrides{"source=" + source.text(), "duration=1e6 s",
                                     "simulate.tones={frequency: 50.012 MHz, amplitude: 0.5}"};
  if (!context.device.is_gpu() || context.quick) {
    overrides.emplace_back(context.quick ? "antennas=3" : "antennas=8");
    overrides.emplace_back("integration=128 samples");
  }
  Description description = example("x-352.yaml", overrides);
  const BlockDescription reader{
      "verdicts", {}, [&] { return std::make_unique<ReadVerdicts>(verdicts); }};
  // The visibilities go back to the host in every case.
  BlockDescription added{kind, Value(Value::Kind::map)};
  added.settings.set("input", "correlate");
  if (kind == "flag_visibilities") description.blocks.pop_back();
  if (!kind.empty()) description.blocks.insert(description.blocks.end(), {added, reader});
  Pipeline pipeline(description, {context.device.text()});
  const Report report = steady_state(
      pipeline, kind.empty() ? "correlate" : kind, context.quick ? 0.05 : 0.8, [] {},
      kind.empty() ? 20 : 3);
  return 8e-9 * static_cast<double>(report.block("simulate").bytes) / report.elapsed_s;
}

// The source repeats, so a short integration at the end is unlike all others, and the noise has
// peaks that stay, which look like lines.
void check(const std::string& name, const Verdicts& found) {
  if (found.tone_flagged.empty()
          ? found.records > 0 && found.accused == 0
          : median(found.tone_flagged) > 0.99 && median(found.noise_flagged) < 0.01)
    return;
  throw Error(name, " flags ", median(found.tone_flagged), " of a tone and ",
              median(found.noise_flagged), " of the noise, and accuses ", found.accused, " of ",
              found.records, " inputs");
}

// The link's rate wanders, and depends on where each run's pinned memory happens to lie. So runs
// with and without the block take turns, and the pair with the median ratio is reported.
Row compare(const Context& context, const std::string& name, Device source,
            const std::string& kind) {
  const bool has_link = context.device.is_gpu() && !source.is_gpu() && !context.quick;
  std::vector<Row> pairs(has_link ? 7 : 1, Row{name, 0, "Gb/s", "without it"});
  bool with_first = false;
  for (Row& pair : pairs) {
    Verdicts found;
    for (const bool with : {with_first, !with_first}) {
      const double rate = run_x_engine(context, source, with ? kind : "", found);
      (with ? pair.value : pair.baseline.emplace()) = rate;
    }
    with_first = !with_first;
    check(name, found);
    if (found.records == 0) pair.extra["noise_flagged_percent"] = 100 * median(found.noise_flagged);
  }
  const auto ratio = [](const Row& pair) { return pair.value / pair.baseline.value_or(1); };
  std::ranges::sort(pairs, {}, ratio);
  Row row = pairs[pairs.size() / 2];
  if (has_link)
    row.extra.insert(
        {{"least_ratio", ratio(pairs.front())}, {"greatest_ratio", ratio(pairs.back())}});
  return row;
}

void bench_flagging(Context& context) {
  std::vector sources{Device::cpu()};
  if (context.device.is_gpu()) sources.push_back(context.device);
  for (const Device source : sources) {
    for (const std::string kind : {"flag_visibilities", "check_antennas"}) {
      const std::string name =
          concat("x-352.yaml from ", source.is_gpu() ? "GPU" : "host", " memory, with ", kind);
      if (context.wants(name)) context.report(compare(context, name, source, kind));
    }
  }
}

}  // namespace

FRINGE_BENCHMARK(bench_flagging, "flagging",
                 "An X-engine with flag_visibilities or check_antennas, against one without");

}  // namespace fringe::bench
