#include "blocks/kit/beam_log.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <numeric>

namespace fringe {
namespace {

// 1 / r^2, where r is how far from its peak the point-spread function first falls to a half, in one
// direction. 0 if it does not.
double half_power_sharpness(std::span<const UvSample> points, double angle_rad) {
  std::vector<float> rates;  // Radians of phase for each radian on the sky.
  double total = 0;
  double curvature = 0;
  const double east = 2 * std::numbers::pi * std::sin(angle_rad);
  const double north = 2 * std::numbers::pi * std::cos(angle_rad);
  for (const UvSample& point : points) {
    const double rate = rates.emplace_back((point.u * east) + (point.v * north));
    total += point.weight;
    curvature += point.weight * rate * rate;
  }
  if (!(curvature > 0)) return 0;
  const auto excess = [&](double radius) {
    double sum = 0;
    for (std::size_t n = 0; n < points.size(); ++n) {
      sum += points[n].weight * std::cos(rates[n] * static_cast<float>(radius));
    }
    return (sum / total) - 0.5;
  };
  // A cosine lies above its parabola, so the function cannot reach a half any sooner than this.
  double inner = std::sqrt(total / curvature);
  double above = excess(inner);
  for (constexpr double stride = 1.15; inner < 1; inner *= stride) {
    const double next = excess(inner * stride);
    if (next <= 0) return std::pow(inner * (1 + ((stride - 1) * above / (above - next))), -2);
    above = next;
  }
  return 0;
}

bool nearly_same(const UvSample& a, const UvSample& b) {
  constexpr float tolerance = 1e-3F;
  return std::abs(a.u - b.u) + std::abs(a.v - b.v) <= tolerance * (std::abs(a.u) + std::abs(a.v)) &&
         std::abs(a.weight - b.weight) <= tolerance * a.weight;
}

// A Spec has no member for the log, so it rides along as the deleter of the telescope's pointer.
struct LogCarrier {
  std::shared_ptr<const Telescope> owner;
  std::shared_ptr<detail::BeamLog> log;

  void operator()(const Telescope* /*owned*/) const {}
};

}  // namespace

// On an ellipse, 1 / r^2 is a constant plus a sine of twice the angle.
std::optional<Beam> fit_beam(std::span<const UvSample> points) {
  constexpr int directions = 12;
  double mean = 0;
  std::complex<double> swing;
  for (int n = 0; n < directions; ++n) {
    const double angle = std::numbers::pi * n / directions;
    const double share = half_power_sharpness(points, angle) / directions;
    mean += share;
    swing += std::polar(2 * share, 2 * angle);
  }
  const double least = mean - std::abs(swing);
  if (!(least > 1e-3 * mean)) return std::nullopt;
  return Beam{2 / std::sqrt(least), 2 / std::sqrt(mean + std::abs(swing)), std::arg(-swing) / 2};
}

namespace detail {

void BeamLog::attach(std::shared_ptr<BeamLog> log, Spec& images) {
  images.telescope = {images.telescope.get(), LogCarrier{images.telescope, std::move(log)}};
}

std::shared_ptr<BeamLog> BeamLog::of(const Spec& images) {
  const auto* carrier = std::get_deleter<LogCarrier>(images.telescope);
  return carrier != nullptr ? carrier->log : nullptr;
}

int BeamLog::add_reader() {
  const std::scoped_lock lock(mutex_);
  unread_.push_back(dropped_);
  return static_cast<int>(ssize(unread_) - 1);
}

bool BeamLog::has_readers() const {
  const std::scoped_lock lock(mutex_);
  return !unread_.empty();
}

void BeamLog::expect(Time middle, double hz, std::span<const UvSample> points) {
  constexpr std::int64_t most_unread = 1 << 16;  // For a reader that has stopped.
  const std::scoped_lock lock(mutex_);
  entries_.push_back({middle, hz, points});
  const std::int64_t wanted = std::max(std::ranges::min(unread_), settled_ - most_unread);
  for (; dropped_ < std::min(wanted, settled_); ++dropped_) entries_.pop_front();
}

void BeamLog::fit(Entry& entry) {
  const std::span<const UvSample> points = std::exchange(entry.points, {});
  if (points.empty()) return;
  if (!std::ranges::equal(points, fitted_, nearly_same)) {
    fitted_.assign(points.begin(), points.end());
    beam_ = fit_beam(points);
  }
  entry.beam = beam_;
}

void BeamLog::settle() {
  const std::scoped_lock lock(mutex_);
  fit(entries_.at(settled_++ - dropped_));
}

std::optional<Beam> BeamLog::beam_of(int reader, const Spec& spec, std::int64_t frame) {
  const std::vector<double>& all_hz = spec.band->frequencies_hz;
  const double hz = std::reduce(all_hz.begin(), all_hz.end()) / static_cast<double>(all_hz.size());
  Time after = spec.clock->time_of(frame);
  const Time end = after.after(1, spec.clock->rate);
  const auto belongs = [&](const Entry& entry) { return after < entry.middle && entry.middle < end; };

  const std::scoped_lock lock(mutex_);
  const auto unread = entries_.begin() + std::max<std::int64_t>(0, unread_.at(reader) - dropped_);
  Beam sum;
  std::complex<double> turn;
  double count = 0;
  for (auto entry = std::find_if(unread, entries_.end(), belongs);
       entry != entries_.end() && belongs(*entry); ++entry) {
    after = entry->middle;
    unread_[reader] = dropped_ + (entry - entries_.begin()) + 1;
    fit(*entry);
    if (!entry->beam) continue;
    sum.major_rad += entry->beam->major_rad * entry->hz / hz;
    sum.minor_rad += entry->beam->minor_rad * entry->hz / hz;
    turn += std::polar(1.0, 2 * entry->beam->angle_rad);
    ++count;
  }
  if (count == 0) return std::nullopt;
  return Beam{sum.major_rad / count, sum.minor_rad / count, std::arg(turn) / 2};
}

}  // namespace detail
}  // namespace fringe
