#include "blocks/pulses/sifter.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace fringe::pulses {
namespace {

// These bound the work of a round, however much interference there is.
constexpr std::size_t most_peaks = 2048;
constexpr std::size_t most_events = 1024;

constexpr int piece_frames = round_frames / RoundSummary::pieces;

double end_of(const Pulse& pulse) { return pulse.middle + (pulse.width / 2) + pulse.delay; }

// How near two sweeps must come for their boxcars to hold the same samples. A pulse reaches beyond
// the boxcar that fits it best.
double reach_of(const Pulse& from, const Pulse& into) {
  return from.width + (into.width / 2) + from.resolution + into.resolution;
}

// A pulse is seldom as even across the band as leak() takes it to be.
constexpr double leak_margin = 1.5;

// By how much the steps from one boxcar of a baseline to the next exceed those of white noise.
// Pulses make steps too, but few, and small ones if the boxcars are short. So this takes the
// median, and heeds it only where it is plain.
double excess_variance(const std::deque<float>& baseline, int length) {
  std::vector<double> sums(baseline.size() + 1);
  std::inclusive_scan(baseline.begin(), baseline.end(), sums.begin() + 1, std::plus(), 0.0);
  std::vector<double> steps(sums.size() - (2 * length));
  for (std::size_t i = 0; i < steps.size(); ++i)
    steps[i] = std::abs(sums[i + (2 * length)] - (2 * sums[i + length]) + sums[i]);
  const auto median = steps.begin() + (std::ssize(steps) / 2);
  std::ranges::nth_element(steps, median);
  const double ratio = *median / (0.6745 * std::sqrt(2 * length));
  const double plain =
      std::max(1.7, 1 + (3 * std::sqrt(length / static_cast<double>(baseline.size()))));
  return ratio > plain ? (ratio * ratio) - std::pow(plain * plain / ratio, 2) : 0;
}

}  // namespace

Sifter::Sifter(std::vector<double> positions, std::int64_t beams, int max_delay, int max_width,
               Report report)
    : positions_(std::move(positions)),
      beams_(beams),
      max_delay_(max_delay),
      max_width_(max_width),
      report_(std::move(report)),
      baselines_(beams) {
  std::ranges::sort(positions_);
}

std::int64_t Sifter::lag(int max_delay, int max_width) {
  return max_delay + (2 * max_width) + (max_delay / 256) + (2 * round_frames);
}

// A stronger pulse that crosses this one ends a whole sweep after its start at the latest. A wider
// one, of which this is only the beginning, shows by growing.
double Sifter::due(const Pulse& pulse) const {
  const double growth = std::clamp<double>(max_width_ - pulse.width, 0, pulse.width);
  return std::max(pulse.middle + (pulse.width / 2) + max_delay_, end_of(pulse) + growth + 32);
}

// The share of the channels in which two sweeps are within `reach` frames of each other.
double Sifter::share_within(const Pulse& a, const Pulse& b, double reach) const {
  const double apart = a.middle - b.middle;
  const double slope = a.delay - b.delay;
  if (std::min(apart, apart + slope) > reach || std::max(apart, apart + slope) < -reach) return 0;
  if (slope == 0) return 1;
  const auto [from, to] = std::minmax({(-reach - apart) / slope, (reach - apart) / slope});
  const auto count =
      std::ranges::upper_bound(positions_, to) - std::ranges::lower_bound(positions_, from);
  return static_cast<double>(std::max<std::ptrdiff_t>(count, 1)) /
         static_cast<double>(positions_.size());
}

// About the most that one pulse adds to the signal-to-noise ratio of another's boxcar.
double Sifter::leak(const Pulse& from, const Pulse& into) const {
  const double reach = reach_of(from, into);
  const double tail = share_within(from, into, reach + (4 * from.width));
  if (tail == 0) return 0;
  const double core = share_within(from, into, reach);
  if (!from.seen_in[into.beam] && core < 0.5) return 0;
  // Whatever lies in a few channels is all there on any sweep that passes through it.
  if (into.is_narrowband) return from.snr;
  const auto [narrower, wider] = std::minmax(from.width, into.width);
  return leak_margin * from.snr * std::max(core, 0.15 * tail) *
         std::sqrt(narrower / wider * std::max(1.0F, from.share / into.share));
}

void Sifter::merge(Pulse& event, const Pulse& member) const {
  event.all_members += member.all_members;
  if (share_within(event, member, reach_of(event, member)) < 0.5) return;
  event.seen_in[member.beam] = true;
  for (std::size_t beam = 0; beam < member.seen_in.size(); ++beam) {
    if (member.seen_in[beam]) event.seen_in[beam] = true;
  }
}

// Several events may together make a peak. It joins the one that gives most.
bool Sifter::join_a_cause(const Pulse& pulse, double threshold) {
  double total = 0;
  double most = 0;
  Pulse* cause = nullptr;
  for (Pulse& event : events_) {
    if (&event == &pulse || (event.snr < pulse.snr && !event.is_judged)) continue;
    const double given = leak(event, pulse);
    total += given;
    if (given > most) cause = &event;
    most = std::max(most, given);
  }
  if (cause == nullptr || pulse.snr - total >= threshold) return false;
  merge(*cause, pulse);
  return true;
}

std::int64_t Sifter::add_round(std::vector<Pulse>& peaks, const SiftingRules& rules) {
  std::ranges::stable_sort(peaks, std::greater(), &Pulse::snr);
  const std::size_t taken = std::min(peaks.size(), most_peaks);
  std::int64_t ignored = peaks.size() - taken;
  for (Pulse& peak : std::span(peaks).first(taken)) {
    if (join_a_cause(peak, rules.threshold)) continue;
    peak.seen_in.assign(beams_, false);
    peak.seen_in[peak.beam] = true;
    std::erase_if(events_, [&](const Pulse& event) {
      const bool joins = !event.is_judged && event.snr < peak.snr &&
                         event.snr - leak(peak, event) < rules.threshold;
      if (joins) merge(peak, event);
      return joins;
    });
    events_.push_back(std::move(peak));
    if (events_.size() <= most_events) continue;
    const auto weakest = std::ranges::min_element(
        events_, {}, [](const Pulse& event) { return std::pair(!event.is_judged, event.snr); });
    ignored += weakest->is_judged ? 0 : 1;
    events_.erase(weakest);
  }
  frame_ += round_frames;
  judge_until(frame_, rules);
  return ignored;
}

void Sifter::finish(const SiftingRules& rules) { judge_until(HUGE_VAL, rules); }

void Sifter::judge_until(double frame, const SiftingRules& rules) {
  std::ranges::stable_sort(events_, {}, &Pulse::middle);
  for (auto event = events_.begin(); event != events_.end();) {
    // Records leave in the order of their times.
    if (!event->is_judged && due(*event) > frame) break;
    if (event->is_judged) {
      ++event;
    } else if (join_a_cause(*event, rules.threshold)) {
      event = events_.erase(event);
    } else {
      event->is_judged = true;
      // What began before the stream did has no time in it.
      if (event->middle < 0) continue;
      Pulse pulse = *event;
      const Verdict verdict = judge(pulse, rules);
      report_(pulse, verdict);
    }
  }
  std::erase_if(events_, [&](const Pulse& event) {
    return event.is_judged &&
           end_of(event) + (5 * event.width) + lag(max_delay_, max_width_) < frame;
  });
}

// The mean overlap of the boxcar in one channel with that in another: the share of a true pulse
// that goes when the mean of the channels is taken from each.
double Sifter::overlap_with_itself(const Pulse& pulse) const {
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

// A dispersed pulse fits its sweep plainly better than no sweep. It also still stands out once the
// mean of the channels is taken from each, as nothing does that comes of a wandering baseline.
bool Sifter::is_undispersed(const Pulse& pulse, const SiftingRules& rules) const {
  // In sigma. Wide events are few, and their sweeps are hard to see.
  const double plainly = pulse.width < 64 ? 3.5 : 2.5;
  if (std::pow(pulse.snr, 2) - std::pow(pulse.undispersed_snr, 2) < plainly * plainly) return true;
  const double lost = overlap_with_itself(pulse);
  const double kept = 1 - lost;
  const double rest = pulse.snr - pulse.common_snr;
  return kept < 1e-6 || rest < plainly * std::sqrt(kept) ||
         rest / kept < rules.threshold - (2 * std::sqrt(lost / kept));
}

void Sifter::watch_baseline(int beam, const RoundSummary& summary) {
  constexpr std::size_t most_pieces = 1024;
  if (summary.share < least_share) return;
  std::deque<float>& baseline = baselines_[beam];
  const double noise =
      std::sqrt(summary.share * static_cast<double>(positions_.size()) * piece_frames);
  for (const float sum : summary.sums) baseline.push_back(sum / noise);
  while (baseline.size() > most_pieces) baseline.pop_front();
}

// A real baseline wanders, so a boxcar has more noise than its samples say. What wanders more
// slowly than the boxcar is wide adds to it in proportion to the width.
double Sifter::noise_of(const Pulse& pulse) const {
  constexpr int fewest_boxcars = 10;
  const std::deque<float>& baseline = baselines_[pulse.beam];
  const int longest = std::min<std::int64_t>(8, std::ssize(baseline) / fewest_boxcars);
  const double pieces = pulse.width / piece_frames;
  double excess = 0;
  int length = std::min<int>(std::max(1L, std::lround(pieces)), longest);
  for (; length > 0; length = length < longest ? std::min(2 * length, longest) : 0) {
    const double slower = length == longest ? 2 : 1;  // It stands for what is too slow to measure.
    excess += excess_variance(baseline, length) * std::min(1.0, slower * pieces / length);
  }
  // A long sweep averages away what the whole band shares, but less of what only parts of it do.
  return excess == 0 ? 1 : std::sqrt(1 + (excess * std::sqrt(overlap_with_itself(pulse))));
}

Verdict Sifter::judge(Pulse& pulse, const SiftingRules& rules) {
  if (pulse.is_narrowband && !rules.keep_narrowband) return Verdict::narrowband;
  if (pulse.delay < rules.min_delay || (!rules.keep_undispersed && is_undispersed(pulse, rules)))
    return Verdict::undispersed;
  pulse.snr /= noise_of(pulse);
  if (pulse.snr < rules.threshold) return Verdict::wandering_baseline;
  if (pulse.beams() > rules.max_beams) return Verdict::in_many_beams;

  const double oldest = pulse.middle - rules.period;
  while (!admitted_.empty() && admitted_.front().first < oldest - lag(max_delay_, max_width_))
    admitted_.pop_front();
  std::int64_t recent = 0;
  float strongest = 0;
  for (const auto& [middle, snr] : admitted_) {
    if (middle < oldest) continue;
    ++recent;
    strongest = std::max(strongest, snr);
  }
  // The last tenth of the places is kept for pulses that stand out of the storm.
  const std::int64_t kept_back = pulse.snr > 1.5 * strongest ? 0 : rules.most_candidates / 10;
  if (recent >= rules.most_candidates - kept_back) return Verdict::over_limit;
  admitted_.emplace_back(pulse.middle, pulse.snr);
  return Verdict::candidate;
}

}  // namespace fringe::pulses
