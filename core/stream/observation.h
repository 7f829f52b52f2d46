// When a recording was made and at what frequencies, as far as anyone has said.
#pragma once

#include <optional>
#include <vector>

#include "fringe/spec.h"

namespace fringe {

struct Observation {
  std::optional<Rational> sample_rate;
  std::optional<Time> start_time;
  /// At most one of these three is set.
  std::optional<double> center_frequency_hz;
  std::optional<double> first_frequency_hz;
  std::vector<double> frequencies_hz;
  /// Negative if channels descend. Left out, it is the spacing of `frequencies_hz`, or the sampled
  /// bandwidth of a stream with one channel.
  std::optional<double> channel_width_hz;
  Sideband sideband = Sideband::upper;

  /// Gives a spec that has its type and axes a clock, if there is a rate, and a band, if there is
  /// a frequency. Throws a ConfigError that names the parameter which is lacking or does not fit.
  void describe(Spec& spec) const;
};

/// A stream with a rate but no start time has a clock that starts in 1970, which serves for
/// durations. Whatever needs the date asks here, and gets a ConfigError if it is unknown.
const Clock& require_date(const Spec& spec);
bool has_date(const Spec& spec);
/// The same of records, which have times but no clock.
bool has_dated_records(const Spec& spec);

/// The latest time, not after `time`, at which a UTC clock shows a whole number of periods. They
/// count from 1970 without leap seconds, so a period that divides a day starts at each midnight.
Time utc_multiple_before(Time time, Rational period_s);

}  // namespace fringe
