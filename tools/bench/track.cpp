// `image` with `integration`, and `rephase`, on the visibilities of a four-hour track.
#include <chrono>
#include <cmath>
#include <iomanip>
#include <numbers>

#include "fringe/block.h"
#include "fringe/pipeline.h"
#include "fringe/sky.h"
#include "fringe/testing.h"
#include "tools/bench/bench.h"

namespace fringe::bench {
namespace {

struct TrackSizes {
  int antennas, channels, frames, pixels;
  double field_deg = 1;
};

// A spiral with a dense core, whose longest baseline has three pixels to a fringe.
Spec track_spec(const TrackSizes& sizes) {
  constexpr double degree = std::numbers::pi / 180;
  Telescope telescope{.latitude_rad = -30 * degree};
  const double radius_m = 0.2 * sizes.pixels / (sizes.field_deg * degree) / 6;
  for (int n = 0; n < sizes.antennas; ++n) {
    const double out_m = radius_m * std::pow((n + 1.0) / sizes.antennas, 1.5);
    telescope.antennas.push_back(
        {concat(n), n, {out_m * std::cos(2.39996 * n), out_m * std::sin(2.39996 * n), 0}});
  }
  Spec spec{.dtype = DType::cf32,
            .frames = sizes.frames,
            .clock = Clock{Time::parse("2025-01-01T00:00:00Z"), {sizes.frames, 4 * 3600}},
            .band = Band{{}, 2e8 / sizes.channels},
            .telescope = std::make_shared<Telescope>(telescope),
            .baselines = all_baselines(sizes.antennas),
            .products = {"XX", "XY", "YX", "YY"},
            .phase_center = SkyPosition{131 * degree, -55 * degree},
            .finite = true};
  for (int n = 0; n < sizes.channels; ++n) {
    spec.band->frequencies_hz.push_back(1.3e9 + (n * spec.band->channel_width_hz));
  }
  spec.axes = {{"channel", sizes.channels}, {"baseline", ssize(spec.baselines)}, {"product", 4}};
  return spec;
}

// A unit source at the phase centre, which costs nothing once the ring is full.
class UnitSource : public Block {
 public:
  explicit UnitSource(Spec spec) : spec_(std::move(spec)) {}

 private:
  [[nodiscard]] Devices devices() const override { return Devices::both; }
  void plan() override {
    out_.spec() = spec_;
    out_.repeats(1);
  }
  void prepare() override { ones_ = {executor(), std::vector<cf32>(spec_.elements(), 1)}; }
  void process(Step& step) override {
    const std::int64_t first = step.first_frame(out_);
    const std::int64_t count = std::min(step.frames(out_), spec_.frames.value() - first);
    for (std::int64_t n = 0; n < count; ++n) {
      if (out_.ring_period() > 0 && first + n >= out_.ring_period()) break;
      executor().copy(step.write(out_).data() + (n * ones_.size()), ones_.data(), ones_.bytes());
    }
    step.produced(out_, count);
    if (first + count == spec_.frames) step.finish();
  }

  Output<cf32> out_{this};
  Spec spec_;
  Buffer<cf32> ones_;
};

// The definition, in the direction (l, m).
double direct_sum(const Spec& spec, double l, double m) {
  const Vector3 lmn{l, m, std::sqrt(1 - (l * l) - (m * m)) - 1};
  const std::vector<double>& hz = spec.band->frequencies_hz;
  double sum = 0;
  double count = 0;
  for (std::int64_t frame = 0; frame < spec.frames; ++frame) {
    const Pointing at = point_at(*spec.telescope, *spec.phase_center, spec.clock->middle_of(frame));
    const auto path_m = [&](int antenna) {
      const Vector3& enu = spec.telescope->antennas[antenna].enu_m;
      return dot({dot(enu, at.u), dot(enu, at.v), dot(enu, at.w)}, lmn);
    };
    for (const auto [first, second] : spec.baselines) {
      if (first == second) continue;
      // The channels are a geometric series.
      const double rate = std::numbers::pi * (path_m(second) - path_m(first)) / speed_of_light_m_s;
      const double half_step = rate * spec.band->channel_width_hz;
      sum += std::cos(rate * (hz.front() + hz.back())) *
             std::sin(half_step * static_cast<double>(hz.size())) / std::sin(half_step);
      count += static_cast<double>(hz.size());
    }
  }
  return sum / count;
}

void time_track(Context& context, const TrackSizes& sizes, bool rephases) {
  const std::string name =
      concat(sizes.antennas, " antennas x ", sizes.channels, " channels x ", sizes.frames, " to ",
             sizes.pixels, "^2, ", sizes.field_deg, " deg", rephases ? ", rephased" : "");
  if (!context.wants(name)) return;
  const Spec spec = track_spec(sizes);
  const double pixel = 2 * std::sin(sizes.field_deg * std::numbers::pi / 360) / sizes.pixels;
  // Moving the centre to the south leaves the source a quarter of the field to the north.
  const int north = rephases ? sizes.pixels / 4 : 0;
  const auto exact = [](double rad) { return concat(std::setprecision(17), rad, " rad"); };
  Description description = Description::parse(concat(
      "blocks:\n",
      rephases
          ? concat("- {block: rephase, phase_center: {ra: ", exact(spec.phase_center->ra_rad),
                   ", dec: ", exact(spec.phase_center->dec_rad - std::asin(north * pixel)), "}}\n")
          : "",
      "- {block: image, integration: 4 h, size: ", sizes.pixels,
      ", field_of_view: ", sizes.field_deg, " deg}\n"));
  description.blocks.insert(description.blocks.begin(),
                            {"unit", {}, [&] { return std::make_unique<UnitSource>(spec); }});
  std::vector<testing::Recording> images;
  description.blocks.push_back(testing::capture(images));
  Pipeline pipeline(description, {.device = context.device.text()});
  const auto start = std::chrono::steady_clock::now();
  pipeline.run();
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;

  const std::vector<float> pixels = images.at(0).as<float>();
  const auto check = [&](int east, int up, double expected, double tolerance) {
    const float found =
        pixels.at((((sizes.pixels / 2) + up) * sizes.pixels) + (sizes.pixels / 2) + east);
    if (!(std::abs(found - expected) < tolerance)) {
      throw Error("the pixel at ", east, ", ", up, " is ", found, ", not ", expected);
    }
  };
  check(0, north, 1, rephases ? 1e-2 : 1e-3);
  for (const int up : {2, -sizes.pixels / 5}) {
    if (!rephases) check(2 * up, up, direct_sum(spec, 2 * up * pixel, up * pixel), 2e-4);
  }
  const double visibilities =
      0.5 * sizes.antennas * (sizes.antennas - 1) * sizes.channels * sizes.frames;
  context.report({name, visibilities / taken.count() / 1e6, "Mvis/s"});
}

void track(Context& context) {
  TrackSizes sizes =
      context.device.is_gpu() ? TrackSizes{64, 256, 1000, 1024} : TrackSizes{64, 64, 100, 1024};
  if (context.quick) sizes = {8, 4, 10, 64};
  time_track(context, sizes, false);
  time_track(context, sizes, true);
  sizes.field_deg = 8;
  time_track(context, sizes, false);
}

}  // namespace

FRINGE_BENCHMARK(track, "track", "One image of a whole track");

}  // namespace fringe::bench
