#include "blocks/fengine/delay_model.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "blocks/fengine/broadcast.h"
#include "core/stream/motion.h"
#include "core/stream/observation.h"
#include "fringe/sky.h"

namespace fringe::fengine {
namespace {

// A parabola through knots this far apart is within 2e-12 rad of the true direction.
constexpr std::int64_t knot_s = 4;

double evaluate(const std::vector<double>& coefficients, double x) {
  double sum = 0;
  for (auto c = coefficients.rbegin(); c != coefficients.rend(); ++c) sum = (sum * x) + *c;
  return sum;
}

bool varies(const std::vector<double>& coefficients) {
  return coefficients.size() > 1 &&
         std::any_of(coefficients.begin() + 1, coefficients.end(), [](double c) { return c != 0; });
}

// The coefficients of each input.
std::vector<std::vector<double>> polynomials_of(const Param<std::optional<Array>>& param,
                                                Spec inputs) {
  std::vector<std::vector<double>> rows(inputs.elements());
  if (!*param) return rows;
  const Array& array = **param;
  param.require(!array.is_complex(), "must be real");
  param.require(array.shape.size() > 1 || (array.shape.size() == 1 && rows.size() == 1),
                "needs a list of coefficients for each antenna, such as [[0, 0], [1e-6, 2e-9]]");
  if (array.axes.empty() && array.shape.size() == 2 && array.shape[0] == inputs.elements()) {
    inputs.axes = {{"input", inputs.elements()}};
  }
  const Broadcast index(param, array, inputs, 1);
  for (std::int64_t input = 0; input < std::ssize(rows); ++input) {
    const auto first = array.real.begin() + index[input];
    rows[input].assign(first, first + array.shape.back());
  }
  return rows;
}

void check_antennas(const Spec& inputs) {
  const std::int64_t listed = std::ssize(inputs.require_telescope().antennas);
  if (listed == 1 && inputs.find("antenna") == nullptr) return;
  const std::int64_t present = inputs.axis("antenna").size;
  if (present != listed) {
    throw ConfigError("the input has ", present, " antennas but the antenna table lists ", listed,
                      "; give the table one row for each");
  }
}

}  // namespace

DelayModel::DelayModel(const DelayParams& params, const Spec& input, Time origin)
    : origin_(origin), telescope_(input.telescope), to_(*params.phase_center) {
  const PolynomialParams& own = *params.polynomials;
  if (params.polynomials.given()) {
    params.polynomials.require(!to_,
                               "and 'phase_center' are two models of the same delay; give "
                               "one, or use two 'delay' blocks to add them");
    params.polynomials.require(*own.delay || *own.phase, "needs 'delay', 'phase' or both");
  }
  if (*own.epoch) epoch_s_ = (*own.epoch)->seconds_since(origin);
  if (to_) {
    static_cast<void>(require_date(input));
    from_ = input.phase_center;
  }

  Spec frame = whole_of(input);
  std::erase_if(frame.axes, [](const Axis& axis) { return axis.name == "channel"; });
  corrects_cables_ = *params.cables && !input.cables_corrected && telescope_;
  const bool uses_table =
      !params.polynomials.given() || (corrects_cables_ && telescope_->has_delays());
  if (uses_table) check_antennas(frame);

  auto delays = polynomials_of(own.delay, frame);
  auto phases = polynomials_of(own.phase, frame);
  for (std::int64_t i = 0; i < frame.elements(); ++i) {
    Terms terms{.delay_s = std::move(delays[i]), .phase_rad = std::move(phases[i])};
    if (uses_table) {
      const Antenna& antenna = telescope_->antennas[place_on(frame, "antenna", i)];
      for (int k = 0; to_ && k < 3; ++k)
        terms.position_s[k] = antenna.enu_m[k] / speed_of_light_m_s;
      if (corrects_cables_) {
        terms.cable_s = antenna.delay_s[std::min<std::int64_t>(place_on(frame, "pol", i), 1)];
        terms.clock_rate = antenna.clock_rate;
      }
    }
    inputs_.push_back(std::move(terms));
  }
}

std::vector<DelayModel::Sample> DelayModel::at(double time_s) {
  const Vector3 direction = to_ ? direction_at(time_s) : Vector3{};
  std::vector<Sample> samples;
  samples.reserve(inputs_.size());
  for (const Terms& terms : inputs_) {
    samples.push_back({instrumental_s(terms, time_s) - dot(terms.position_s, direction),
                       evaluate(terms.phase_rad, time_s - epoch_s_) / (2 * std::numbers::pi)});
  }
  return samples;
}

Interval DelayModel::bounds_s(Interval times_s) const {
  const int steps = drifts() ? 64 : 1;
  Interval bounds{std::numeric_limits<double>::max(), std::numeric_limits<double>::lowest()};
  for (const Terms& terms : inputs_) {
    const double geometric_s = std::sqrt(dot(terms.position_s, terms.position_s)) * (from_ ? 2 : 1);
    for (int step = 0; step <= steps; ++step) {
      const double delay_s =
          instrumental_s(terms, std::lerp(times_s.low, times_s.high, 1.0 * step / steps));
      bounds.low = std::min(bounds.low, delay_s - geometric_s);
      bounds.high = std::max(bounds.high, delay_s + geometric_s);
    }
  }
  return bounds;
}

bool DelayModel::drifts() const {
  return std::ranges::any_of(
      inputs_, [](const Terms& terms) { return terms.clock_rate != 0 || varies(terms.delay_s); });
}

bool DelayModel::is_constant() const {
  return !to_ && !drifts() &&
         std::ranges::none_of(inputs_, [](const Terms& terms) { return varies(terms.phase_rad); });
}

double DelayModel::instrumental_s(const Terms& terms, double time_s) const {
  return terms.cable_s + (terms.clock_rate * time_s) + evaluate(terms.delay_s, time_s - epoch_s_);
}

// The knots are fixed in absolute time, so the result depends on nothing but the instant.
Vector3 DelayModel::direction_at(double time_s) {
  const Time time = origin_.plus(time_s);
  const std::int64_t nearest = (time.seconds + (knot_s / 2)) / knot_s;
  const double x = time.seconds_since({nearest * knot_s, 0}) / knot_s;
  if (knots_.size() > 64) knots_.clear();
  const Vector3& before = knot(nearest - 1);
  const Vector3& middle = knot(nearest);
  const Vector3& after = knot(nearest + 1);
  Vector3 direction{};
  for (int k = 0; k < 3; ++k) {
    direction[k] = middle[k] + (x * (after[k] - before[k]) / 2) +
                   (x * x * (after[k] - (2 * middle[k]) + before[k]) / 2);
  }
  return direction;
}

const Vector3& DelayModel::knot(std::int64_t index) {
  const auto [entry, is_new] = knots_.try_emplace(index);
  if (is_new) {
    const Time time{index * knot_s, 0};
    entry->second = point_at(*telescope_, *to_, time).w;
    if (entry->second[2] < 0 && horizon_warning_.empty()) {
      const bool rises =
          to_->motion || std::abs(telescope_->latitude_rad - to_->dec_rad) < std::numbers::pi / 2;
      horizon_warning_ = concat(
          "the phase centre ", ValueType<SkyPosition>::show(*to_),
          rises ? " is below the horizon for some or all of the run"
                : " never rises at this latitude",
          "; check 'phase_center', the telescope's 'location' and the source's 'start_time'");
    }
    // Knots lie a little beyond the data.
    const auto why = beyond_table(*to_, time.plus(-2 * knot_s));
    if (why && beyond_table(*to_, time.plus(2 * knot_s)) && beyond_table(*to_, time))
      horizon_warning_ = *why;
    const Vector3 undone = from_ ? point_at(*telescope_, *from_, time).w : Vector3{};
    for (int k = 0; k < 3; ++k) entry->second[k] -= undone[k];
  }
  return entry->second;
}

}  // namespace fringe::fengine
