// The filter, and what every engine shares.
#include "fringe/filter_bank.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "blocks/fengine/filter_engine.h"
#include "blocks/fengine/whole_levels.h"

namespace fringe {
namespace {

using std::numbers::pi;

// `x` runs from 0 to 1 across the filter.
double window_at(FilterBank::Window window, double x) {
  const double cosine = std::cos(2 * pi * x);
  switch (window) {
    case FilterBank::Window::hann:
      return 0.5 - (0.5 * cosine);
    case FilterBank::Window::hamming:
      return 0.54 - (0.46 * cosine);
    case FilterBank::Window::blackman:
      return 0.42 - (0.5 * cosine) + (0.08 * std::cos(4 * pi * x));
    default:
      return 1;
  }
}

}  // namespace

struct FilterBank::State {
  Options options;
  std::unique_ptr<fengine::FilterEngine> engine;
};

std::vector<double> FilterBank::filter(const Options& options) {
  fengine::FilterSetup{options}.check();
  std::vector<double> h(options.samples(1), 1.0);
  const bool plain_fft = options.taps == 1 && options.window == Window::none;
  double energy = 0;
  for (std::size_t n = 0; n < h.size(); ++n) {
    const double x = (static_cast<double>(n) + 0.5) / static_cast<double>(h.size());
    const double angle = pi * options.taps * (x - 0.5);
    if (!plain_fft)
      h[n] = window_at(options.window, x) * (angle == 0 ? 1 : std::sin(angle) / angle);
    energy += h[n] * h[n];
  }
  for (double& value : h) value /= std::sqrt(energy);
  return h;
}

FilterBank::FilterBank(Executor& executor, const Options& options)
    : state_(std::make_unique<State>(
          State{options, fengine::FilterEngine::make(executor, {options})})) {}
FilterBank::FilterBank(FilterBank&&) noexcept = default;
FilterBank& FilterBank::operator=(FilterBank&&) noexcept = default;
FilterBank::~FilterBank() = default;

void FilterBank::run(const void* samples, std::int64_t count, cf32* spectra) {
  state_->engine->run(static_cast<const std::byte*>(samples), 0, count,
                      {.channels = state_->options.channels,
                       .inputs = state_->options.inputs,
                       .out = reinterpret_cast<std::byte*>(spectra)});
}

}  // namespace fringe

namespace fringe::fengine {
namespace {

constexpr std::int64_t most_filter_length = 1 << 26;

}  // namespace

std::vector<float> FilterSetup::coefficients(double factor) const {
  if (const auto whole = WholeLevels::of(*this)) factor /= whole->factor;
  std::vector<float> values;
  for (const double h : FilterBank::filter(bank)) {
    values.push_back(static_cast<float>(h * factor));
    if (!is_real()) values.push_back(conjugate_samples ? -values.back() : values.back());
  }
  return values;
}

void FilterSetup::check() const {
  if (bank.channels < 1 || bank.taps < 1 || bank.inputs < 1) {
    throw ConfigError("a filter bank needs at least one channel, one tap and one input");
  }
  if (std::int64_t{bank.channels} * bank.taps > most_filter_length) {
    throw ConfigError("a filter of ", bank.channels, " channels and ", bank.taps,
                      " taps is too long; their product may be ", most_filter_length);
  }
  if (std::int64_t{bank.channels} * bank.inputs >
      std::numeric_limits<int>::max() / coarse_channels) {
    throw ConfigError("a spectrum of all inputs would have over 2^31 values; use fewer channels");
  }
  if (std::ranges::find(sample_types, bank.dtype) == sample_types.end()) {
    throw ConfigError("a filter bank cannot read ", name_of(bank.dtype),
                      "; convert the samples to ", is_real() ? "f32" : "cf32");
  }
}

std::unique_ptr<FilterEngine> FilterEngine::make(Executor& executor, const FilterSetup& setup) {
  setup.check();
  if constexpr (with_cuda) {
    constexpr std::array makers{make_fused_engine, make_sheet_engine, make_long_engine,
                                make_cufft_engine};
    if (executor.device().is_gpu()) {
      return makers.at(static_cast<int>(GpuChoice::of(setup, executor.device()).way))(executor,
                                                                                      setup);
    }
  }
  return make_cpu_engine(executor, setup);
}

void FilterEngine::run(const std::byte* samples, std::int64_t margin, std::int64_t spectra,
                       const Finish& finish, std::int64_t skipped) {
  const std::int64_t frame_bytes = setup_.streams() * size_of(setup_.bank.dtype);
  for (std::int64_t first = 0; first < spectra; first += chunk_) {
    const std::int64_t frame = skipped + (first * setup_.bank.stride());
    run_chunk(setup_.packing ? Samples{samples, frame, margin}
                             : Samples{samples + (frame * frame_bytes), 0, margin},
              static_cast<int>(std::min(chunk_, spectra - first)), finish.after(first));
  }
}

}  // namespace fringe::fengine
