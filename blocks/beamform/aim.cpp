#include "blocks/beamform/aim.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "blocks/kit/beam_label.h"
#include "blocks/kit/linspace.h"
#include "core/stream/observation.h"
#include "fringe/sky.h"
#include "fringe/tiles.h"

namespace fringe {
namespace beamform {
namespace {

// Phase errors at the ends of an interval: the usual one, and the one that loses 1% of the signal.
constexpr double wanted_error_rad = 0.01;
constexpr double worst_error_rad = 0.245;

/// A number, or {from, to, count}.
std::vector<double> steps_of(const Value& value) {
  constexpr int most = 1024;
  return value.is_map() ? linspace(value, most) : std::vector{parse<double>(value)};
}

void add_directions(const Value& item, std::vector<Direction>& list) {
  item.allow_keys(with_direction_keys({"name"}));
  const Value place = without(item, {"name"});
  if (place.keys().size() == 2 && place.find("l") != nullptr) {
    for (const double m : steps_of(place.at("m"))) {
      for (const double l : steps_of(place.at("l"))) {
        const double up = 1 - (l * l) - (m * m);
        if (up < -1e-12) item.fail("l = ", l, ", m = ", m, " lies beyond the horizon");
        list.push_back({{}, {l, m, std::sqrt(std::max(up, 0.0))}});
      }
    }
    return;
  }
  Direction& direction = list.emplace_back(read_direction(place));
  if (direction.position && item.find("name") != nullptr)
    direction.position->name = item.at("name").text();
}

// A bound on how fast a beam turns against the phase centre. Two fixed places on the sky turn
// together, so only the chord between them counts.
double relative_rad_s(const std::optional<SkyPosition>& beam,
                      const std::optional<SkyPosition>& centre) {
  if (!beam || !centre) return beam || centre ? fastest_turn_rad_s(beam ? *beam : *centre) : 0;
  SkyPosition a = *beam;
  const SkyPosition& b = *centre;
  a.name = b.name;
  if (a.motion || b.motion) return a == b ? 0 : fastest_turn_rad_s(a) + fastest_turn_rad_s(b);
  const double cosine = (std::sin(a.dec_rad) * std::sin(b.dec_rad)) +
                        (std::cos(a.dec_rad) * std::cos(b.dec_rad) * std::cos(a.ra_rad - b.ra_rad));
  return fastest_turn_rad_s(a) * std::sqrt(std::max(0.0, 2 - (2 * cosine)));
}

}  // namespace

std::string Directions::text() const {
  std::string lines;
  for (const Direction& direction : list)
    lines += (lines.empty() ? "" : "\n") + beam_label(direction);
  return lines;
}

Aim::Aim(const Directions& directions, const Spec& input)
    : list_(directions.list),
      telescope_(input.telescope),
      phase_center_(input.phase_center),
      channel_width_hz_(input.require_band().channel_width_hz) {
  const Axis& axis = input.axis("antenna");
  const std::vector<Antenna>& antennas = input.require_telescope().antennas;
  for (std::int64_t i = 0; i < axis.size; ++i) {
    const Antenna& antenna = antennas.at(axis.offset + i);
    for (const double metres : antenna.enu_m) positions_s_.push_back(metres / speed_of_light_m_s);
    for (std::int64_t pol = 0; pol < input.size("pol"); ++pol) {
      cables_s_.push_back(input.cables_corrected ? 0 : antenna.delay_s.at(pol));
      clock_rates_.push_back(input.cables_corrected ? 0 : antenna.clock_rate);
    }
  }
  const bool tracks = phase_center_ || std::ranges::any_of(list_, [](const Direction& direction) {
                        return direction.position.has_value();
                      });
  const double rad_per_s = 2 * std::numbers::pi * turns_per_s(input);
  if (tracks || rad_per_s > 0) {
    const Clock& clock = tracks ? require_date(input) : input.require_clock();
    if (clock.times) throw ConfigError("beams that move need evenly spaced frames");
    const double tile_rad = rad_per_s * Tiles::row_bytes / clock.rate.value() / 2;
    if (tile_rad > worst_error_rad) {
      loss_ = concat("the fringes turn by ", 2 * tile_rad, " rad in the ", Tiles::row_bytes,
                     " frames that share their weights; give 'channelize' a 'delay' with a "
                     "'phase_center' near the beams, or make fewer channels");
    }
    constexpr double longest_s = 60;
    const double tiles =
        std::min(wanted_error_rad / tile_rad, longest_s * clock.rate.value() / Tiles::row_bytes);
    interval_ = Tiles::row_bytes * std::max<std::int64_t>(1, static_cast<std::int64_t>(tiles));
  }
}

std::vector<std::string> Aim::warnings(Time time, bool starting) const {
  std::vector<std::string> found;
  const auto has_set = [&](const Direction& direction) {
    return direction.position && point_at(*telescope_, *direction.position, time).w[2] < 0;
  };
  if (const auto set = std::ranges::find_if(list_, has_set); set != list_.end()) {
    found.push_back(concat("beam ", set - list_.begin(), starting ? " starts" : " is",
                           " below the horizon; check 'directions', the telescope's 'location' and "
                           "the source's 'start_time'"));
  }
  for (const Direction& direction : list_) {
    if (const auto why =
            direction.position ? beyond_table(*direction.position, time) : std::nullopt)
      found.push_back(*why);
  }
  const std::vector<double> vectors = exact_directions(time);
  const std::size_t pols = 3 * cables_s_.size() / positions_s_.size();
  for (std::size_t beam = 0; beam < vectors.size(); beam += 3) {
    std::vector<double> delays_s = cables_s_;
    for (std::size_t i = 0; i < delays_s.size(); ++i) {
      for (int k = 0; k < 3; ++k)
        delays_s[i] -= positions_s_[(i / pols * 3) + k] * vectors[beam + k];
    }
    // Half of the spread lies on either side of the middle; this much loses about 1% there.
    constexpr double most_turns = 0.16;
    const auto [least, most] = std::ranges::minmax(delays_s);
    if ((most - least) * channel_width_hz_ <= most_turns) continue;
    found.emplace_back(
        "the antennas' delays differ by enough to lose over 1% of the signal within a channel; "
        "make more channels, or give 'channelize' a 'delay' with a 'phase_center' near the beams");
    break;
  }
  return found;
}

// A bound on how fast any weight turns.
double Aim::turns_per_s(const Spec& input) const {
  double rad_s = 0;
  for (const Direction& direction : list_)
    rad_s = std::max(rad_s, relative_rad_s(direction.position, phase_center_));
  double farthest_s = 0;
  for (std::size_t i = 0; i < positions_s_.size(); i += 3) {
    farthest_s =
        std::max(farthest_s, std::hypot(positions_s_[i], positions_s_[i + 1], positions_s_[i + 2]));
  }
  const auto largest = [](const std::vector<double>& values) {
    return std::abs(std::ranges::max(values, {}, [](double value) { return std::abs(value); }));
  };
  return largest(input.require_band().frequencies_hz) *
         ((rad_s * farthest_s) + largest(clock_rates_));
}

std::vector<double> Aim::cables_s(Time time, Time origin) const {
  std::vector<double> late_s = cables_s_;
  for (std::size_t i = 0; i < late_s.size(); ++i) {
    late_s[i] += clock_rates_[i] * time.seconds_since(origin);
  }
  return late_s;
}

std::vector<double> Aim::exact_directions(Time time) const {
  const Vector3 centre = phase_center_ ? point_at(*telescope_, *phase_center_, time).w : Vector3{};
  std::vector<double> vectors;
  for (const Direction& direction : list_) {
    const Vector3 toward = direction.at(*telescope_, time);
    for (int k = 0; k < 3; ++k) vectors.push_back(toward[k] - centre[k]);
  }
  return vectors;
}

// A line between knots a second apart is within 7e-10 rad of the true direction.
std::vector<double> Aim::directions(Time time) {
  std::erase_if(knots_, [&](const auto& knot) { return std::abs(knot.first - time.seconds) > 1; });
  const auto knot = [&](std::int64_t second) -> const std::vector<double>& {
    const auto [entry, is_new] = knots_.try_emplace(second);
    if (is_new) entry->second = exact_directions({second, 0});
    return entry->second;
  };
  std::vector<double> vectors = knot(time.seconds);
  const std::vector<double>& next = knot(time.seconds + 1);
  const double share = time.seconds_since({time.seconds, 0});
  for (std::size_t i = 0; i < vectors.size(); ++i) vectors[i] += share * (next[i] - vectors[i]);
  return vectors;
}

}  // namespace beamform

beamform::Directions ValueType<beamform::Directions>::parse(const Value& value) {
  beamform::Directions directions;
  for (const Value& item : fringe::parse<std::vector<Value>>(value)) {
    beamform::add_directions(item, directions.list);
  }
  if (directions.list.empty()) value.fail("the list is empty");
  return directions;
}

}  // namespace fringe
