// `fringe bench channelize`: real int8 [time, input] to quantised tiles, with 16 taps, whole-sample
// and fractional delays, gains and dither.
#include <algorithm>
#include <numbers>
#include <random>

#include "blocks/fengine/filter_engine.h"
#include "fringe/buffer.h"
#include "tools/bench/bench.h"
#include "tools/bench/channelize_baseline.h"

namespace fringe::bench {
namespace {

using fengine::Finish;
using fengine::Track;
using fengine::Tuning;

constexpr int taps = ThreePasses::taps;
constexpr double two_pi = 2 * std::numbers::pi;
constexpr double rate_hz = 1712e6;
constexpr double zero_hz = 992.405e6;
constexpr int most_shift = 3000;
constexpr int checks = 24;

struct FilterCase {
  int channels;
  int inputs;
  int spectra;

  [[nodiscard]] std::int64_t stride() const { return 2 * channels; }
  [[nodiscard]] std::int64_t samples() const { return stride() * spectra * inputs; }
  [[nodiscard]] std::string name() const {
    return concat(channels, " channels x ", inputs, " inputs x ", spectra);
  }
};

// Noise of 16 counts that repeats after a prime number of samples, so that it is quick to make.
class Samples {
 public:
  Samples(const Executor& executor, std::int64_t count)
      : pattern_(1000003), on_device_(executor, count) {
    std::mt19937 random(1);
    std::normal_distribution<float> normal(0, 16);
    for (std::int8_t& sample : pattern_) sample = static_cast<std::int8_t>(normal(random));
    std::int64_t filled = std::min(std::ssize(pattern_), count);
    executor.copy(on_device_.data(), pattern_.data(), filled);
    for (; filled < count; filled *= 2) {
      executor.copy(on_device_.data() + filled, on_device_.data(),
                    std::min(filled, count - filled));
    }
  }

  [[nodiscard]] const std::int8_t* data() const { return on_device_.data(); }

  // In float64, for the spectrum whose samples lie `stride` apart from `first`.
  [[nodiscard]] cf64 bin(const std::vector<double>& h, std::int64_t first, int stride,
                         int k) const {
    const std::int64_t n = std::ssize(h) / taps;
    cf64 sum = 0;
    for (std::int64_t column = 0; column < n; ++column) {
      double folded = 0;
      for (std::int64_t i = column; i < taps * n; i += n) {
        folded += h[i] * pattern_[(first + (i * stride)) % pattern_.size()];
      }
      sum += folded * std::polar(1.0, -two_pi * static_cast<double>(k * column % n) /
                                          static_cast<double>(n));
    }
    return sum;
  }

 private:
  std::vector<std::int8_t> pattern_;
  Buffer<std::int8_t> on_device_;
};

void check_sample(const Executor& executor, const void* re, const void* im, cf64 expected,
                  const std::string& what) {
  ci8 stored{};
  executor.copy(&stored.re, re, 1);
  executor.copy(&stored.im, im, 1);
  executor.synchronize();
  if (std::abs(stored.re - expected.real()) > 1.01 ||
      std::abs(stored.im - expected.imag()) > 1.01) {
    throw Error(what, " gave ", cf64(stored.re, stored.im), " in place of ", expected);
  }
}

// Every input has its own delay, delay rate and fringe rate, and every channel its own gain.
struct Corrections {
  std::vector<int> shifts;
  std::vector<Track> tracks;
  std::vector<Tuning> tunings;
  std::vector<Cf> gains;

  explicit Corrections(const FilterCase& shape) {
    std::mt19937 random(2);
    std::uniform_real_distribution<double> uniform(0, 1);
    const auto n = static_cast<double>(shape.stride());
    for (int input = 0; input < shape.inputs; ++input) {
      const double delay = uniform(random) * most_shift;
      shifts.push_back(static_cast<int>(std::lround(delay)));
      tracks.push_back({{delay / rate_hz, 2.6e-9 * uniform(random) * n / rate_hz, 0},
                        {uniform(random), 8 * uniform(random) * n / rate_hz, 0}});
    }
    for (int k = 0; k < shape.channels; ++k)
      tunings.push_back({zero_hz + (k * rate_hz / n), k / n});
    for (int i = 0; i < shape.channels * shape.inputs; ++i) {
      gains.push_back({static_cast<float>(1 + (uniform(random) / 2)), 0.5F});
    }
  }

  [[nodiscard]] cf64 factor(int spectrum, int channel, int input) const {
    const Track& track = tracks[input];
    const Cf gain = gains[(input * tunings.size()) + channel];
    const double turns =
        (tunings[channel].sky_hz * (track.delay_s[0] + (track.delay_s[1] * spectrum))) +
        track.turns[0] + (track.turns[1] * spectrum) -
        (tunings[channel].turns_per_sample * shifts[input]);
    return cf64(gain.re, gain.im) * std::polar(1.0, two_pi * turns);
  }
};

double fringe_samples_per_s(Executor& executor, const FilterCase& shape, int repeats) {
  const fengine::FilterSetup setup{.bank = {.channels = shape.channels,
                                            .taps = taps,
                                            .dtype = DType::i8,
                                            .inputs = shape.inputs},
                                   .most_spectra = shape.spectra,
                                   .quantised = true};
  const auto engine = fengine::FilterEngine::make(executor, setup);
  const Samples samples(executor, (setup.bank.samples(shape.spectra) + most_shift) * shape.inputs);
  const Corrections corrections(shape);
  const Buffer<int> shifts(executor, corrections.shifts);
  const Buffer<Track> tracks(executor, corrections.tracks);
  const Buffer<Tuning> tunings(executor, corrections.tunings);
  const Buffer<Cf> gains(executor, corrections.gains);
  const Buffer<unsigned long long> clips(executor, 1);
  const Tiles tiles{shape.channels, shape.inputs};
  const Buffer<std::byte> out(executor,
                              ceil_div(shape.spectra, tiles.frames()) * tiles.tile_bytes());
  const Finish finish{.channels = shape.channels,
                      .inputs = shape.inputs,
                      .tracks = tracks.data(),
                      .run_bits = 30,
                      .tunings = tunings.data(),
                      .shifts = shifts.data(),
                      .factors = gains.data(),
                      .limit = 127,
                      .dither = true,
                      .channel_keys = static_cast<std::uint32_t>(shape.inputs),
                      .clips = clips.data(),
                      .out = out.data(),
                      .type = DType::ci8,
                      .tiled = true};
  const double seconds = median_seconds(executor, repeats, [&] {
    engine->run(reinterpret_cast<const std::byte*>(samples.data()), most_shift, shape.spectra,
                finish);
  });

  const std::vector<double> h = FilterBank::filter(setup.bank);
  std::mt19937 random(3);
  for (int check = 0; check < checks; ++check) {
    const auto pick = [&](int size) {
      return check == 0 ? size - 1 : static_cast<int>(random() % size);
    };
    const int spectrum = pick(shape.spectra);
    const int channel = pick(shape.channels);
    const int input = pick(shape.inputs);
    const std::int64_t first = (spectrum * shape.stride()) + corrections.shifts[input];
    const std::byte* stored = out.data() + tiles.offset(spectrum, channel, input);
    check_sample(
        executor, stored, stored + Tiles::imaginary_offset,
        samples.bin(h, (first * shape.inputs) + input, shape.inputs, channel) *
            corrections.factor(spectrum, channel, input),
        concat(shape.name(), ": spectrum ", spectrum, ", channel ", channel, ", input ", input));
  }
  return static_cast<double>(shape.samples()) / seconds;
}

double baseline_samples_per_s(Executor& executor, const FilterCase& shape, int repeats) {
  const auto spectra = static_cast<int>(
      round_up(std::min<std::int64_t>(shape.samples(),
                                      std::min<std::int64_t>(1 << 28, shape.stride() << 19)) /
                   shape.stride(),
               64));
  const FilterBank::Options options{.channels = shape.channels, .taps = taps, .dtype = DType::i8};
  const std::vector<double> h = FilterBank::filter(options);
  const Samples samples(executor, options.samples(spectra));
  const Buffer<float> filter(executor, std::vector<float>(h.begin(), h.end()));
  const Buffer<float> filtered(executor, spectra * shape.stride());
  const Buffer<Cf> transformed(executor, std::int64_t{spectra} * (shape.channels + 1));
  const Buffer<ci8> out(executor, std::int64_t{spectra} * shape.channels);
  const ThreePasses passes{shape.channels, spectra,         samples.data(),     filter.data(), 1.5F,
                           0.125F,         filtered.data(), transformed.data(), out.data()};
  double seconds = 0;
  if (!executor.device().is_gpu()) {
    seconds = time_three_passes_cpu(executor, repeats, passes);
  } else if constexpr (with_cuda) {
    seconds = time_three_passes_gpu(executor, repeats, passes);
  }
  const ci8* last = out.data() + out.size() - 1;
  const int k = shape.channels - 1;
  check_sample(
      executor, &last->re, &last->im,
      samples.bin(h, (spectra - 1) * shape.stride(), 1, k) * std::polar(1.5, two_pi * k / 8),
      "the baseline");
  return static_cast<double>(spectra * shape.stride()) / seconds;
}

std::vector<FilterCase> cases_for(const Context& context) {
  if (context.quick) return {{64, 3, 40}, {1024, 2, 80}, {2048, 1, 32}};
  if (!context.device.is_gpu()) return {{1024, 128, 128}, {4096, 16, 256}, {32768, 4, 128}};
  std::vector<FilterCase> cases{{1024, 128, 1024}, {4096, 128, 256}, {32768, 128, 128},
                                {1024, 128, 128},  {1024, 2, 65536}, {256, 128, 4096},
                                {1000, 100, 1024}};
  for (const int channels : {64, 128, 384, 512, 768, 1009, 1100, 1536, 2048, 3000, 8192, 10000,
                             11000, 16384, 24576, 40000, 60000, 65536, 131072}) {
    cases.push_back({channels, channels > 65536 ? 16 : 64,
                     static_cast<int>(round_up((1 << 21) / channels, 128))});
  }
  return cases;
}

void channelize(Context& context) {
  Executor executor(context.device);
  const int repeats = context.device.is_gpu() ? 9 : 3;
  for (const FilterCase& shape : cases_for(context)) {
    if (!context.wants(shape.name())) continue;
    context.report({.name = shape.name(),
                    .value = fringe_samples_per_s(executor, shape, repeats) / 1e9,
                    .unit = "Gsample/s",
                    .baseline_name = "three passes",
                    .baseline = baseline_samples_per_s(executor, shape, repeats) / 1e9,
                    .ceiling_name = "copy",
                    .ceiling = context.copy_bytes_per_s() / 2e9});
  }
}

}  // namespace

FRINGE_BENCHMARK(channelize, "channelize",
                 "The filter bank with delay, gain, dither and tiled 8-bit output");

}  // namespace fringe::bench
