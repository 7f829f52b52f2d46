#include "blocks/pulses/overlaps.h"

#include <algorithm>
#include <cmath>

namespace fringe::pulses {
namespace {

// How near two sweeps must come for their boxcars to hold the same samples. A pulse reaches beyond
// the boxcar that fits it best, and one that is too wide for any reaches far.
double reach_of(const Pulse& from, const Pulse& into) {
  const bool is_no_higher =
      into.snr / std::sqrt(into.width) < 1.5 * from.snr / std::sqrt(from.width);
  if (from.is_too_wide && !into.stands_alone && is_no_higher) return 16 + (8 * from.width);
  return from.width + (into.width / 2) + from.resolution + into.resolution;
}

// The share of a pulse's sum that lies in so much of the band, from the highest channel on.
double share_above(const Pulse& pulse, double band) {
  const int part = std::min<int>(16 * band, 15);
  return std::lerp(part == 0 ? 0 : pulse.spectrum[part - 1], pulse.spectrum[part],
                   (16 * band) - part) /
         255;
}

// A pulse is seldom as even across the band as leak() takes it to be, and much of a narrow one may
// lie just beside its boxcar.
double leak_margin(const Pulse& from) { return 1.5 + (0.5 / from.width); }

}  // namespace

Overlaps::Overlaps(std::vector<double> positions) : positions_(std::move(positions)) {
  std::ranges::sort(positions_);
}

// Their edges are rounded to samples.
bool Overlaps::touch(const Pulse& a, const Pulse& b) const {
  return meeting(a, b, (a.width + a.resolution + b.width + b.resolution) / 2).has_value();
}

bool Overlaps::coincide(const Pulse& a, const Pulse& b) const {
  return share_within(a, b, reach_of(a, b)) >= 0.5;
}

std::optional<std::pair<double, double>> Overlaps::meeting(const Pulse& a, const Pulse& b,
                                                           double reach) const {
  const double apart = a.middle - b.middle;
  const double slope = a.delay - b.delay;
  if (std::min(apart, apart + slope) > reach || std::max(apart, apart + slope) < -reach) return {};
  if (slope == 0) return {{0, 1}};
  const auto [from, to] = std::minmax({(-reach - apart) / slope, (reach - apart) / slope});
  const auto channels = static_cast<double>(positions_.size());
  return {{(std::ranges::lower_bound(positions_, from) - positions_.begin()) / channels,
           (std::ranges::upper_bound(positions_, to) - positions_.begin()) / channels}};
}

double Overlaps::share_within(const Pulse& a, const Pulse& b, double reach) const {
  const auto near = meeting(a, b, reach);
  if (!near) return 0;
  const auto [first, end] = *near;
  return std::max(
      {end - first, share_above(a, end) - share_above(a, first), 1.0 / std::ssize(positions_)});
}

double Overlaps::leak(const Pulse& from, const Pulse& into) const {
  const double reach = reach_of(from, into);
  const double tail = share_within(from, into, reach + (4 * from.width));
  if (tail == 0 || (into.stands_alone && !touch(from, into))) return 0;
  const double core = share_within(from, into, reach);
  if (!from.seen_in[into.beam] && core < 0.5) return 0;
  // Whatever lies in a few channels is all there on any sweep that passes through it.
  if (into.is_narrowband) return from.snr;
  // A scattered pulse has a tail, which fades over some widths. That of an undispersed one is
  // common to all channels.
  const bool is_dispersed = from.is_surely_dispersed();
  const double near = share_within(from, into, reach + from.width);
  const double far = share_within(from, into, reach + (2 * from.width));
  const double wings = !is_dispersed && into.common_snr < 0.2 * into.snr
                           ? 0
                           : (0.15 * (near - core)) + (0.06 * (far - near)) + (0.02 * (tail - far));
  const auto [narrower, wider] = std::minmax(from.width, into.width);
  // A scattered pulse is over twice as high at its start as in the mean.
  const bool is_inside =
      is_dispersed && share_within(from, into, (from.width / 2) + from.resolution) > 0.8;
  const double most = (is_inside ? 2.5 : leak_margin(from)) * from.snr *
                      std::sqrt(narrower / wider * std::max(1.0F, from.share / into.share));
  // Where two sweeps cross, it cannot have given more than the other has in those parts of the
  // band.
  const auto [first, end] = meeting(from, into, reach).value_or(std::pair(0.0, 0.0));
  const double there =
      share_above(into, std::ceil(16 * end) / 16) - share_above(into, std::floor(16 * first) / 16);
  return std::min(most * core, into.snr * (there + 0.01)) + (most * wings);
}

double Overlaps::overlap_with_itself(const Pulse& pulse) const {
  const double steepness = pulse.delay / pulse.width;
  double overlap = 0;
  double sum = 0;  // Of the positions from `first` up to this one.
  for (std::size_t i = 0, first = 0; i < positions_.size(); sum += positions_[i++]) {
    for (; (positions_[i] - positions_[first]) * steepness > 1; ++first) sum -= positions_[first];
    const auto near = static_cast<double>(i - first);
    overlap += 1 + (2 * (near - (steepness * ((near * positions_[i]) - sum))));
  }
  return overlap / std::pow(positions_.size(), 2);
}

double Overlaps::lent_to_common(const Pulse& from, const Pulse& into) const {
  constexpr int points = 32;
  const auto [narrower, wider] = std::minmax(from.width, into.width);
  double sum = 0;
  Pulse moment{};
  for (int i = 0; i < points; ++i) {
    moment.middle =
        into.middle + (into.delay * positions_[((2 * i) + 1) * positions_.size() / points / 2]);
    sum += share_within(from, moment, wider / 2);
  }
  return from.snr * std::sqrt(narrower / wider) * sum / points;
}

void Overlaps::subtract(const Pulse& pulse, BandSum& baseline) const {
  const double height = pulse.snr * std::sqrt(BandSum::piece_frames / pulse.width);
  Pulse piece{};
  piece.middle = static_cast<double>(baseline.end) -
                 (BandSum::piece_frames * (std::ssize(baseline.pieces) - 0.5));
  for (float& sum : baseline.pieces) {
    sum -= height * share_within(pulse, piece, pulse.width / 2);
    piece.middle += BandSum::piece_frames;
  }
}

}  // namespace fringe::pulses
