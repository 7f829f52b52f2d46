#include "blocks/fengine/delay_tracker.h"

#include <algorithm>
#include <bit>
#include <numbers>

#include "blocks/fengine/broadcast.h"

namespace fringe::fengine {
namespace {

constexpr double longest_run_s = 0.125;
constexpr double most_loss = 0.01;
constexpr int endless_run_bits = 60;

// How many turns a phase may run through in a unit of time or frequency, if it is averaged over an
// extent of the given variance, before a correlation loses too much.
double most_turns(double variance) {
  return std::sqrt(most_loss / (2 * variance)) / std::numbers::pi;
}

double range_of(const std::vector<double>& values) {
  const auto [least, most] = std::ranges::minmax(values);
  return most - least;
}

double delay_of(const Track& track, double x) {
  return track.delay_s[0] + (x * (track.delay_s[1] + (x * track.delay_s[2])));
}

// The parabola through three values that are `spacing` apart.
void fit(double (&coefficients)[3], double a, double b, double c, double spacing) {
  const double bend = (c - (2 * b) + a) / 2;
  coefficients[0] = a;
  coefficients[1] = (b - a - bend) / spacing;
  coefficients[2] = bend / (spacing * spacing);
}

}  // namespace

DelaySchedule::DelaySchedule(DelayModel model, const Spec& output, Shifting shifting)
    : model_(std::move(model)), band_(output.require_band()), shifting_(std::move(shifting)) {
  own_ = {0};
  for (const Axis& axis : output.axes) {
    if (axis.name == "channel") continue;
    for (const std::int64_t outer : std::exchange(own_, {})) {
      for (std::int64_t i = 0; i < axis.size; ++i)
        own_.push_back((outer * full_size(axis)) + axis.offset + i);
    }
  }
  if (model_.is_constant()) {
    clock_ = output.clock.value_or(Clock{});
    run_bits_ = endless_run_bits;
    return;
  }
  clock_ = output.require_clock();
  const auto frames = static_cast<std::uint64_t>(clock_.rate.value() * longest_run_s);
  if (frames >= batch_frames && !clock_.times) run_bits_ = std::bit_width(frames) - 1;
}

double DelaySchedule::time_s(std::int64_t frame) const {
  return clock_.middle_of(frame).seconds_since(model_.origin());
}

const std::vector<Track>& DelaySchedule::tracks(std::int64_t run) {
  if (run == cached_run_) return cached_tracks_;
  const double frame_s = 1 / clock_.rate.value();
  // A run of one frame needs its slope only for loss_at().
  const double spacing = run_bits_ == 0 ? std::min(0.5, longest_run_s / frame_s)
                                        : std::min(std::ldexp(0.5, run_bits_), 1e9);
  const double start_s = time_s(run << run_bits_);
  const auto a = model_.at(start_s);
  const auto b = model_.at(start_s + (spacing * frame_s));
  const auto c = model_.at(start_s + (2 * spacing * frame_s));
  cached_tracks_.resize(a.size());
  for (std::size_t i = 0; i < a.size(); ++i) {
    fit(cached_tracks_[i].delay_s, a[i].delay_s, b[i].delay_s, c[i].delay_s, spacing);
    fit(cached_tracks_[i].turns, a[i].turns, b[i].turns, c[i].turns, spacing);
  }
  cached_run_ = run;
  return cached_tracks_;
}

void DelaySchedule::add_tracks(std::int64_t run, std::vector<Track>& table) {
  for (const std::int64_t input : own_) table.push_back(tracks(run)[input]);
}

double DelaySchedule::whole_samples(double delay_s) const {
  return std::clamp(std::round(delay_s * shifting_.sample_rate_hz),
                    static_cast<double>(-shifting_.lead), static_cast<double>(shifting_.trail));
}

std::vector<int> DelaySchedule::shifts(std::int64_t window) {
  const std::int64_t frame = window * window_frames;
  const std::int64_t run = frame >> run_bits_;
  std::vector<int> shifts;
  for (const std::int64_t input : own_) {
    const double delay_s =
        delay_of(tracks(run)[input], static_cast<double>(frame - (run << run_bits_)));
    shifts.push_back(static_cast<int>(shifting_.lead) + static_cast<int>(whole_samples(delay_s)));
  }
  return shifts;
}

std::vector<Tuning> DelaySchedule::tunings() const {
  std::vector<Tuning> tunings(band_.frequencies_hz.size());
  for (std::size_t c = 0; c < tunings.size(); ++c) {
    tunings[c] = {band_.frequencies_hz[c], is_shifting() ? shifting_.turns_per_sample[c] : 0};
  }
  return tunings;
}

// Of this rank's inputs, those whose value is over half the limit from the median, or from zero.
std::vector<bool> DelaySchedule::outliers(const std::vector<double>& values, double limit,
                                          bool about_zero) const {
  std::vector<double> sorted = values;
  std::ranges::sort(sorted, {}, [](double value) { return std::isnan(value) ? 0 : value; });
  const double middle = about_zero ? 0 : sorted[(sorted.size() - 1) / 2];
  std::vector<bool> far;
  far.reserve(own_.size());
  for (const std::int64_t input : own_)
    far.push_back(!(std::abs(values[input] - middle) <= limit / 2));
  return far;
}

// Only differences between inputs cost signal.
std::optional<Loss> DelaySchedule::loss_at(std::int64_t frame) {
  const double rate_hz = clock_.rate.value();
  const double width_hz = band_.channel_width_hz > 0 ? band_.channel_width_hz : rate_hz;
  const auto [lowest_hz, highest_hz] = std::ranges::minmax(band_.frequencies_hz);
  const std::int64_t run = frame >> run_bits_;
  std::vector<double> left_s;
  std::vector<double> fringes_hz[2];
  double beyond_s = 0;
  for (const Track& track : tracks(run)) {
    left_s.push_back(track.delay_s[0]);
    if (is_shifting()) {
      left_s.back() -= whole_samples(left_s.back()) / shifting_.sample_rate_hz;
      if (std::abs(left_s.back()) * shifting_.sample_rate_hz > 1) beyond_s = track.delay_s[0];
    }
    fringes_hz[0].push_back(((lowest_hz * track.delay_s[1]) + track.turns[1]) * rate_hz);
    fringes_hz[1].push_back(((highest_hz * track.delay_s[1]) + track.turns[1]) * rate_hz);
  }
  // A filter bank's spectra should also be of the time that their clock states.
  if (is_shifting()) left_s.push_back(0);

  Loss loss{"", std::vector<bool>(own_.size()), run << run_bits_, (run + 1) << run_bits_};
  const auto add = [&](const std::vector<bool>& inputs, std::string text) {
    for (std::size_t i = 0; i < inputs.size(); ++i) loss.inputs[i] = loss.inputs[i] || inputs[i];
    loss.text = std::move(text);
  };
  const double limit_hz = most_turns(shifting_.spread) * width_hz;
  for (const std::vector<double>& rates_hz : fringes_hz) {
    const double spread_hz = range_of(rates_hz);
    if (spread_hz <= limit_hz) continue;
    add(outliers(rates_hz, limit_hz, false),
        concat("a fringe rate of ", si(spread_hz, "Hz"), " would lose over 1% of the signal in ",
               "channels ", si(width_hz, "Hz"), " wide; use fewer channels, of at least ",
               si(width_hz * spread_hz / limit_hz, "Hz")));
  }
  const double limit_s = most_turns(1.0 / 12) / width_hz;
  if (const double spread_s = range_of(left_s); spread_s > limit_s) {
    add(outliers(left_s, limit_s, is_shifting()),
        beyond_s != 0
            ? concat("a delay of ", si(beyond_s, "s"), " is beyond the samples held for it, which ",
                     "would lose over 1% of the signal; raise 'max_delay' in the 'delay' map")
            : concat("delays that differ by ", si(spread_s, "s"), " would lose over 1% of the ",
                     "signal in channels ", si(width_hz, "Hz"), " wide; use channels of at most ",
                     si(width_hz * limit_s / spread_s, "Hz"),
                     is_shifting() ? ""
                                   : ", or the 'delay' map of 'channelize', which shifts samples"));
  }
  if (loss.text.empty()) return std::nullopt;
  if (frame > 0) loss.text = concat("at ", clock_.time_of(frame).iso(0), ", ", loss.text);
  return loss;
}

std::optional<Loss> DelaySchedule::first_loss(std::int64_t first, std::int64_t end) {
  constexpr double step_s = 600;  // Between two steps, a fringe rate peaks within 0.03%.
  const double last =
      model_.is_constant() ? 0 : std::max(static_cast<double>(end - first) - 1, 0.0);
  const auto steps = static_cast<int>(std::clamp(last / clock_.rate.value() / step_s, 16.0, 100.0));
  for (int step = 0; step <= (last > 0 ? steps : 0); ++step) {
    if (auto loss = loss_at(first + static_cast<std::int64_t>(last * step / steps))) return loss;
  }
  return std::nullopt;
}

bool DelaySchedule::jumps_from(DelaySchedule& other, std::int64_t frame) {
  const auto now = model_.at(time_s(frame));
  const auto before = other.model_.at(time_s(frame));
  const auto [lowest_hz, highest_hz] = std::ranges::minmax(band_.frequencies_hz);
  for (const double hz : {lowest_hz, highest_hz}) {
    const auto change = [&](std::size_t i) {
      return (hz * (now[i].delay_s - before[i].delay_s)) + now[i].turns - before[i].turns;
    };
    for (std::size_t i = 1; i < now.size(); ++i) {
      // Half of a sum is on either side of the jump.
      if (std::abs(std::remainder(change(i) - change(0), 1)) > most_turns(1.0 / 4)) return true;
    }
  }
  return false;
}

DelayTracker::DelayTracker(const Executor& executor, const Spec& output)
    : executor_(executor),
      tracks_(executor, window_frames * output.elements() / output.size("channel")),
      tunings_(executor, output.size("channel")),
      shifts_(executor, output.elements() / output.size("channel")) {}

std::optional<DelaySchedule> DelayTracker::follow(DelaySchedule schedule) {
  tunings_.upload(executor_, schedule.tunings());
  first_run_ = end_run_ = 0;
  return std::exchange(schedule_, std::move(schedule));
}

std::int64_t DelayTracker::aim(Finish& finish, std::int64_t first, std::int64_t count) {
  const int run_bits = schedule_->run_bits();
  // tracks_ has room for as many runs as a window has frames.
  const std::int64_t windows = std::int64_t{1} << std::clamp(run_bits - 1, 0, 40);
  std::int64_t end = std::min(first + count, ((first / window_frames) + windows) * window_frames);
  if (schedule_->is_shifting()) {
    end = upload_shifts(first, end);
    finish.shifts = shifts_.data();
  }
  upload_tracks(first, end);
  finish.tracks = tracks_.data();
  finish.tunings = tunings_.data();
  finish.run_bits = run_bits;
  finish.track_frame = first - (first_run_ << run_bits);
  return end - first;
}

// Returns where the shifts change, if that is before `end`.
std::int64_t DelayTracker::upload_shifts(std::int64_t first, std::int64_t end) {
  std::int64_t window = first / window_frames;
  if (std::vector<int> shifts = schedule_->shifts(window); shifts != uploaded_shifts_) {
    shifts_.upload(executor_, shifts);
    uploaded_shifts_ = std::move(shifts);
  }
  while (++window * window_frames < end) {
    if (schedule_->shifts(window) != uploaded_shifts_) return window * window_frames;
  }
  return end;
}

void DelayTracker::upload_tracks(std::int64_t first, std::int64_t end) {
  const int run_bits = schedule_->run_bits();
  const std::int64_t first_run = first >> run_bits;
  const std::int64_t end_run = ((end - 1) >> run_bits) + 1;
  if (first_run >= first_run_ && end_run <= end_run_) return;
  losses_.clear();
  std::vector<Track> table;
  for (std::int64_t run = first_run; run < end_run; ++run) {
    if (auto loss = schedule_->loss_at(run << run_bits)) losses_.push_back(std::move(*loss));
    schedule_->add_tracks(run, table);
  }
  tracks_.upload(executor_, table);
  first_run_ = first_run;
  end_run_ = end_run;
}

}  // namespace fringe::fengine
