#include "blocks/kit/beam_log.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <numeric>

#include "fringe/sky.h"

namespace fringe {
namespace {

// A quadratic form: the factors of l^2, 2 l m and m^2.
using Form = Vector3;

// The point-spread function at one place, which stands for so much of the sky.
struct LobePoint {
  Form terms;
  double value;
  double area;
};

// Walks out from the peak until the function is under 0.35 of it, as in CASA's fit, or rises again.
// The step (l, m) turns the points' phases by 1 rad rms.
void walk_down_lobe(std::span<const UvSample> points, double total, double l, double m,
                    std::vector<LobePoint>& lobe) {
  double last = 1;
  for (double steps = 0.5; steps < 1000; steps *= 1.15) {
    const auto east = static_cast<float>(steps * l);
    const auto north = static_cast<float>(steps * m);
    double sum = 0;
    for (const UvSample& point : points) {
      sum += point.weight * std::cos(6.2831853F * ((point.u * east) + (point.v * north)));
    }
    if (sum / total < 0.35 || sum / total > last) return;
    last = sum / total;
    lobe.push_back(
        {{1.0 * east * east, 2.0 * east * north, 1.0 * north * north}, last, steps * steps});
  }
}

Vector3 cross(const Vector3& a, const Vector3& b) {
  return {(a[1] * b[2]) - (a[2] * b[1]), (a[2] * b[0]) - (a[0] * b[2]),
          (a[0] * b[1]) - (a[1] * b[0])};
}

// Least squares for exp(-form), by Gauss and Newton. The first round fits the logarithm.
Form fit_gaussian(const std::vector<LobePoint>& lobe) {
  Form form{};
  for (int round = 0; round < 5; ++round) {
    std::array<Vector3, 3> matrix{};
    Vector3 wanted{};
    for (const auto& [terms, value, area] : lobe) {
      const double exponent = round == 0 ? -std::log(value) : dot(form, terms);
      const double model = std::exp(-exponent);
      for (int i = 0; i < 3; ++i) {
        const double weight = area * model * model * terms[i];
        wanted[i] += weight * (exponent + 1 - (value / model));
        for (int j = 0; j < 3; ++j) matrix[i][j] += weight * terms[j];
      }
    }
    for (int i = 0; i < 3; ++i) {
      const Vector3 normal = cross(matrix[(i + 1) % 3], matrix[(i + 2) % 3]);
      form[i] = dot(normal, wanted) / dot(normal, matrix[i]);
    }
  }
  return form;
}

bool nearly_same(const UvSample& a, const UvSample& b) {
  constexpr float tolerance = 1e-3F;
  return std::abs(a.u - b.u) + std::abs(a.v - b.v) <= tolerance * (std::abs(a.u) + std::abs(a.v)) &&
         std::abs(a.weight - b.weight) <= tolerance * a.weight;
}

}  // namespace

std::optional<Beam> fit_beam(std::span<const UvSample> points) {
  double total = 0;
  Form spread{};
  for (const auto& [u, v, weight] : points) {
    total += weight;
    spread = {spread[0] + (1.0 * weight * u * u), spread[1] + (1.0 * weight * u * v),
              spread[2] + (1.0 * weight * v * v)};
  }
  const double area = (spread[0] * spread[2]) - (spread[1] * spread[1]);
  if (!(area > 1e-6 * std::pow(spread[0] + spread[2], 2))) return std::nullopt;
  // The directions are evenly spaced once the sky is stretched to make the peak round.
  constexpr int directions = 12;
  const double scale = std::sqrt(total / spread[0]) / (2 * std::numbers::pi);
  std::vector<LobePoint> lobe;
  for (int n = 0; n < directions; ++n) {
    const double angle = std::numbers::pi * n / directions;
    const double across = std::sin(angle) / std::sqrt(area);
    walk_down_lobe(points, total, scale * (std::cos(angle) - (across * spread[1])),
                   scale * across * spread[0], lobe);
  }
  const Form form = fit_gaussian(lobe);
  const double mean = (form[0] + form[2]) / 2;
  const std::complex<double> swing((form[0] - form[2]) / 2, -form[1]);
  if (!(mean > std::abs(swing))) return std::nullopt;
  const auto width = [](double sharpness) { return 2 * std::sqrt(std::numbers::ln2 / sharpness); };
  return Beam{width(mean - std::abs(swing)), width(mean + std::abs(swing)), std::arg(swing) / 2};
}

namespace detail {

int BeamLog::add_reader() {
  const std::scoped_lock lock(mutex_);
  unread_.push_back(dropped_);
  return static_cast<int>(ssize(unread_) - 1);
}

bool BeamLog::has_readers() const {
  const std::scoped_lock lock(mutex_);
  return !unread_.empty();
}

void BeamLog::expect(Time middle, Time true_middle, double hz, std::span<const UvSample> points) {
  constexpr std::int64_t most_unread = 1 << 16;  // For a reader that has stopped.
  const std::scoped_lock lock(mutex_);
  entries_.push_back({middle, true_middle, hz, points});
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

BeamLog::Findings BeamLog::findings_of(int reader, const Spec& spec, std::int64_t frame) {
  const std::vector<double>& all_hz = spec.band->frequencies_hz;
  const double hz = std::reduce(all_hz.begin(), all_hz.end()) / static_cast<double>(all_hz.size());
  Time after = spec.clock->time_of(frame);
  const Time end = after.after(1, spec.clock->rate);
  const auto belongs = [&](const Entry& entry) {
    return after < entry.middle && entry.middle < end;
  };

  const std::scoped_lock lock(mutex_);
  const auto unread = entries_.begin() + std::max<std::int64_t>(0, unread_.at(reader) - dropped_);
  Findings findings;
  const Time own_middle = spec.clock->middle_of(frame);
  Beam sum;
  std::complex<double> turn;
  double count = 0;
  for (auto entry = std::find_if(unread, entries_.end(), belongs);
       entry != entries_.end() && belongs(*entry); ++entry) {
    after = entry->middle;
    if (std::abs(after.seconds_since(own_middle)) < 1e-9 && entry->true_middle != after)
      findings.middle = entry->true_middle;
    unread_[reader] = dropped_ + (entry - entries_.begin()) + 1;
    fit(*entry);
    if (!entry->beam) continue;
    sum.major_rad += entry->beam->major_rad * entry->hz / hz;
    sum.minor_rad += entry->beam->minor_rad * entry->hz / hz;
    turn += std::polar(1.0, 2 * entry->beam->angle_rad);
    ++count;
  }
  if (count > 0)
    findings.beam = Beam{sum.major_rad / count, sum.minor_rad / count, std::arg(turn) / 2};
  return findings;
}

}  // namespace detail
}  // namespace fringe
