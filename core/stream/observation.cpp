#include "core/stream/observation.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "fringe/error.h"

namespace fringe {
namespace {

constexpr const char* undated_attribute = "undated";

double width_of(const Observation& observation, const Spec& spec) {
  if (observation.channel_width_hz) return *observation.channel_width_hz;
  if (observation.frequencies_hz.size() > 1) {
    std::vector<double> sorted = observation.frequencies_hz;
    std::ranges::sort(sorted);
    double step = std::numeric_limits<double>::infinity();
    for (std::size_t i = 1; i < sorted.size(); ++i)
      step = std::min(step, sorted[i] - sorted[i - 1]);
    if (step > 0) return step;
  } else if (spec.size("channel") == 1 && spec.find("baseline") == nullptr) {
    if (!observation.sample_rate) {
      throw ConfigError("the bandwidth is unknown; give 'sample_rate' or 'channel_width'");
    }
    return observation.sample_rate->value() / (is_complex(spec.dtype) ? 1 : 2);
  }
  throw ConfigError("the width of a channel is unknown; give 'channel_width'");
}

}  // namespace

void Observation::describe(Spec& spec) const {
  if (spec.frame_axis != "time" && (sample_rate || start_time)) {
    throw ConfigError("'sample_rate' and 'start_time' need an axis named 'time' in 'axes'");
  }
  if (spec.records && (sample_rate || start_time)) {
    throw ConfigError("records have times of their own, and take no 'sample_rate' or 'start_time'");
  }
  if (sample_rate) {
    spec.clock = Clock{start_time.value_or(Time::from_unix(0)), *sample_rate};
    spec.attributes.erase(undated_attribute);
    if (!start_time) spec.attributes[undated_attribute] = "true";
  }

  if (!center_frequency_hz && !first_frequency_hz && frequencies_hz.empty()) return;
  const std::int64_t channels = spec.size("channel");
  if (!frequencies_hz.empty() && std::ssize(frequencies_hz) != channels) {
    throw ConfigError("'frequencies' lists ", frequencies_hz.size(), " channels, but the data has ",
                      channels);
  }
  const double step = width_of(*this, spec);
  spec.band = Band{frequencies_hz, std::abs(step), sideband};
  const double origin = center_frequency_hz ? static_cast<double>(channels - 1) / 2 : 0;
  for (auto channel = std::ssize(frequencies_hz); channel < channels; ++channel) {
    spec.band->frequencies_hz.push_back(
        center_frequency_hz.value_or(first_frequency_hz.value_or(0)) +
        ((static_cast<double>(channel) - origin) * step));
  }
}

bool has_date(const Spec& spec) {
  return spec.clock && !spec.attributes.contains(undated_attribute);
}

bool has_dated_records(const Spec& spec) {
  return spec.records && !spec.attributes.contains(undated_attribute);
}

const Clock& require_date(const Spec& spec) {
  const Clock& clock = spec.require_clock();
  if (!has_date(spec)) throw ConfigError("the input has no date; give the source a 'start_time'");
  return clock;
}

Time utc_multiple_before(Time time, Rational period_s) {
  __extension__ using Wide = __int128;
  constexpr Wide atto = 1'000'000'000'000'000'000;
  std::int64_t unix_s = time.seconds;
  while (Time::from_unix(unix_s) > time) --unix_s;  // Once for each second of TAI - UTC.
  const Time second = Time::from_unix(unix_s);
  // In parts of a second, of which a period has a whole number.
  const std::int64_t parts = period_s.denominator();
  Wide into_second = (((time.seconds - second.seconds) * atto) + time.attoseconds) * parts / atto;
  // A leap second belongs to the period that it ends.
  if (period_s.numerator() > parts) into_second = std::min<Wide>(into_second, parts - 1);
  const Wide past = ((Wide{unix_s} * parts) + into_second) % period_s.numerator();
  return second.after(static_cast<std::int64_t>(into_second - past), parts);
}

}  // namespace fringe
