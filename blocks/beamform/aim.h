// Where beams point as time goes by.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "blocks/kit/direction.h"
#include "fringe/spec.h"
#include "fringe/value_types.h"

namespace fringe::beamform {

struct Directions {
  std::vector<Direction> list;

  /// For label::beams.
  [[nodiscard]] std::string text() const;
};

/// The geometry and cables of a stream's antennas, for some directions.
class Aim {
 public:
  static constexpr std::int64_t for_ever = std::int64_t{1} << 60;

  /// Throws a ConfigError if the stream lacks what that needs.
  Aim(const Directions& directions, const Spec& input);

  /// How many frames may share their weights: a multiple of 128.
  [[nodiscard]] std::int64_t interval() const { return interval_; }
  [[nodiscard]] bool moves() const { return interval_ != for_ever; }
  /// The cause and the remedy, if the fringes turn so fast that over 1% of the signal is lost.
  [[nodiscard]] const std::optional<std::string>& loss() const { return loss_; }
  /// What is doubtful about the beams at that time. `starting` says that it is the first frame's.
  [[nodiscard]] std::vector<std::string> warnings(Time time, bool starting) const;

  /// As Steering has them. Clock rates count from `origin`.
  [[nodiscard]] const std::vector<double>& positions_s() const { return positions_s_; }
  [[nodiscard]] std::vector<double> cables_s(Time time, Time origin) const;
  std::vector<double> directions(Time time);

 private:
  [[nodiscard]] std::vector<double> exact_directions(Time time) const;
  [[nodiscard]] double turns_per_s(const Spec& input) const;

  std::vector<Direction> list_;
  std::shared_ptr<const Telescope> telescope_;
  std::optional<SkyPosition> phase_center_;
  std::vector<double> positions_s_;
  std::vector<double> cables_s_;
  std::vector<double> clock_rates_;
  std::int64_t interval_ = for_ever;
  double channel_width_hz_;
  std::optional<std::string> loss_;
  std::map<std::int64_t, std::vector<double>> knots_;  // By their second.
};

}  // namespace fringe::beamform

template <>
struct fringe::ValueType<fringe::beamform::Directions> {
  static std::string name() {
    return "list of {ra, dec}, {l, m}, {azimuth, elevation}, {body} or {ephemeris}";
  }
  static beamform::Directions parse(const Value& value);
};
