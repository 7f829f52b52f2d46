#include "core/stream/delay_spectrum.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

namespace fringe {
namespace {

std::vector<double> distinct_frequencies(const Band& band) {
  std::vector<double> hz = band.frequencies_hz;
  std::ranges::sort(hz);
  const auto alike = [&](double a, double b) { return b - a <= 0.01 * band.channel_width_hz; };
  hz.erase(std::unique(hz.begin(), hz.end(), alike), hz.end());
  return hz;
}

}  // namespace

bool DelaySpectrum::suits(const Band& band) { return distinct_frequencies(band).size() >= 4; }

DelaySpectrum::DelaySpectrum(const Band& band) : lower_sideband_(band.sideband == Sideband::lower) {
  const std::vector<double> hz = distinct_frequencies(band);
  const double span_hz = hz.back() - hz.front();
  double closest_hz = span_hz;
  for (std::size_t n = 1; n < hz.size(); ++n) closest_hz = std::min(closest_hz, hz[n] - hz[n - 1]);
  // Channels that lie off the grid go to the nearest place of a finer one.
  const double most_steps = std::max<double>(1 << 17, static_cast<double>(hz.size()));
  const auto is_on_grid = [&](double own) {
    return std::abs(std::remainder((own - hz.front()) / closest_hz, 1.0)) < 0.02;
  };
  const std::size_t finer = std::ranges::all_of(hz, is_on_grid) ? 1 : 8;
  const double step_hz = std::max(closest_hz / static_cast<double>(finer), span_hz / most_steps);
  const double steps = std::round(span_hz / step_hz);

  // Padding draws a peak with several points.
  const std::size_t size =
      std::max<std::size_t>(256 * finer, std::bit_ceil(2 * (static_cast<std::size_t>(steps) + 1)));
  for (const double own : band.frequencies_hz) {
    const double place = std::clamp(std::round((own - hz.front()) / step_hz), 0.0, steps);
    std::size_t reversed = 0;
    for (auto bits = static_cast<std::size_t>(place) | size; bits > 1; bits /= 2)
      reversed = (2 * reversed) + (bits % 2);
    places_.push_back(reversed);
    taper_.push_back(std::sin(std::numbers::pi * (own - hz.front() + closest_hz) /
                              (span_hz + (2 * closest_hz))));
  }
  const auto length = static_cast<double>(size);
  for (std::size_t n = 0; n < size / 2; ++n)
    twiddles_.push_back(std::polar(1.0, 2 * std::numbers::pi * static_cast<double>(n) / length));
  const auto half = static_cast<std::int64_t>(size / finer / 2);
  for (std::int64_t n = -half; n < half; ++n)
    delays_ns_.push_back(1e9 * static_cast<double>(n) / (length * step_hz));
}

// A radix-2 FFT with a plus sign. The monitor needs one, and is in a library that has no other.
void DelaySpectrum::transform(std::vector<cf64>& grid) const {
  for (std::size_t half = 1; half < grid.size(); half *= 2) {
    const std::size_t stride = twiddles_.size() / half;
    for (std::size_t first = 0; first < grid.size(); first += 2 * half) {
      for (std::size_t n = 0; n < half; ++n) {
        const cf64 turned = grid[first + half + n] * twiddles_[n * stride];
        grid[first + half + n] = grid[first + n] - turned;
        grid[first + n] += turned;
      }
    }
  }
}

std::vector<double> DelaySpectrum::amplitudes(std::span<const cf64> spectrum) const {
  std::vector<cf64> grid(2 * twiddles_.size());
  double weight = 0;
  for (std::size_t c = 0; c < places_.size(); ++c) {
    if (!std::isfinite(spectrum[c].real() + spectrum[c].imag())) continue;
    grid[places_[c]] += taper_[c] * (lower_sideband_ ? std::conj(spectrum[c]) : spectrum[c]);
    weight += taper_[c];
  }
  transform(grid);
  std::vector<double> result(delays_ns_.size());
  for (std::size_t n = 0; n < result.size(); ++n) {
    const cf64 sum = grid[(n + grid.size() - (result.size() / 2)) % grid.size()];
    result[n] = std::sqrt(std::norm(sum)) / weight;
  }
  return result;
}

}  // namespace fringe
