#include "blocks/pulses/sifter.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace fringe::pulses {
namespace {

// These bound the work of a round, however much interference there is.
constexpr std::size_t most_peaks = 2048;
constexpr std::size_t most_events = 1024;
constexpr int most_others = 32;  // That are taken out of a look's baseline.

// A pulse is never quite its boxcar. This is about what is left of it in so many pieces of the
// band's sum, in sigma, once that is taken away.
double misfit_of(const Pulse& pulse, int length) {
  return 0.06 * pulse.snr * std::sqrt(length * BandSum::piece_frames * pulse.width) /
         (pulse.width + pulse.delay);
}

void hide(const Pulse& pulse, BandSum& baseline) {
  const double margin = (pulse.width / 4) + (BandSum::piece_frames / 2.0);
  baseline.hide(pulse.middle - (pulse.width / 2) - margin, pulse.end() + margin);
}

}  // namespace

Sifter::Sifter(std::vector<double> positions, std::int64_t beams, int max_delay, int max_width,
               Report report)
    : overlaps_(std::move(positions)),
      beams_(beams),
      max_delay_(max_delay),
      max_width_(max_width),
      report_(std::move(report)),
      baselines_(beams),
      look_baselines_(beams) {}

std::int64_t Sifter::lag(int max_delay, int max_width) {
  return max_delay + (2 * max_width) + (max_delay / 256) + (2 * round_frames);
}

// A stronger pulse that crosses this one ends a whole sweep after its start at the latest. A wider
// one, of which this is only the beginning, shows by growing, unless this has been seen to end.
double Sifter::due(const Pulse& pulse) const {
  double growth = pulse.stands_alone ? 0 : pulse.width;
  if (pulse.goes_on) growth = std::max<double>(pulse.width, 2 * round_frames);
  growth = std::clamp<double>(max_width_ - pulse.width, 0, growth);
  return std::max(pulse.middle + (pulse.width / 2) + max_delay_, pulse.end() + growth + 32);
}

void Sifter::merge(Pulse& event, const Pulse& member) const {
  event.all_members += member.all_members;
  if (!overlaps_.coincide(event, member)) return;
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
    const double given = overlaps_.leak(event, pulse);
    total += given;
    if (given > most) cause = &event;
    most = std::max(most, given);
  }
  if (cause == nullptr || pulse.snr - total >= threshold) return false;
  merge(*cause, pulse);
  return true;
}

// A boxcar over a group of pulses may be stronger than each of them. Then they hold nearly all of
// its sum, and together they fit better, even though each costs as much as the threshold.
bool Sifter::spans_several(const Pulse& pulse, std::span<const Pulse> peaks,
                           double threshold) const {
  std::vector<const Pulse*> parts;
  for (const std::span<const Pulse> others : {std::span<const Pulse>(events_), peaks}) {
    for (const Pulse& other : others) {
      if (other.beam == pulse.beam && other.stands_alone && other.width < 0.75 * pulse.width &&
          overlaps_.share_within(other, pulse, pulse.width / 2) > 0)
        parts.push_back(&other);
    }
  }
  std::ranges::stable_sort(parts, std::greater(), &Pulse::snr);
  const auto fit_of = [&](const Pulse& each) {
    return std::pow(each.snr, 2) - std::pow(threshold, 2);
  };
  std::vector<const Pulse*> apart;
  double sum = 0;
  double fit = 0;
  for (const Pulse* part : parts) {
    const auto touches = [&](const Pulse* other) { return overlaps_.touch(*other, *part); };
    if (std::ranges::any_of(apart, touches)) continue;
    apart.push_back(part);
    const double inside = overlaps_.share_within(*part, pulse, pulse.width / 2);
    sum += inside * part->snr * std::sqrt(part->width / pulse.width);
    fit += inside * fit_of(*part);
  }
  return apart.size() > 1 && sum > 0.7 * pulse.snr && fit > 1.1 * fit_of(pulse);
}

std::int64_t Sifter::add_peaks(std::vector<Pulse>& peaks, const SiftingRules& rules) {
  std::ranges::stable_sort(peaks, std::greater(), &Pulse::snr);
  const std::size_t taken = std::min(peaks.size(), most_peaks);
  std::int64_t ignored = peaks.size() - taken;
  peaks.resize(taken);
  for (Pulse& peak : peaks) {
    peak.is_too_wide = !peak.stands_alone && peak.width >= 0.75 * max_width_;
    if (spans_several(peak, peaks, rules.threshold) || join_a_cause(peak, rules.threshold))
      continue;
    peak.seen_in.assign(beams_, false);
    peak.seen_in[peak.beam] = true;
    std::erase_if(events_, [&](const Pulse& event) {
      const bool joins = !event.is_judged && event.snr < peak.snr &&
                         event.snr - overlaps_.leak(peak, event) < rules.threshold;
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
  return ignored;
}

void Sifter::end_round(const SiftingRules& rules) {
  frame_ += round_frames;
  judge_until(frame_, rules);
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
    return event.is_judged && event.end() + (5 * event.width) + lag(max_delay_, max_width_) < frame;
  });
}

// The undispersed events of about its width, of which the older count less.
double Sifter::uprights_before(const Pulse& pulse, const SiftingRules& rules) const {
  constexpr double memory_s = 60;
  const auto [count, frame] = upright_.at(std::ilogb(pulse.width) / 2);
  return count * std::exp(std::min(frame - pulse.middle, 0.0) / (memory_s * rules.period));
}

// Noise gives an undispersed burst a little slant, and may take that of a weak pulse whose sweep is
// short. What counts as plain goes by the odds: the wider an event, the more DMs look upright; and
// the more undispersed ones of its width there have been, or the more the baseline swells, the
// likelier it is another.
bool Sifter::is_upright(const Pulse& pulse, const SiftingRules& rules) const {
  const double plainly = 9 - (0.75 * std::log(std::min(pulse.width, 1000.0F))) +
                         (2 * std::log1p(uprights_before(pulse, rules)));
  return !pulse.is_surely_dispersed() &&
         (pulse.slant_sigmas < std::sqrt(plainly) || swells_elsewhere(pulse));
}

void Sifter::watch_baseline(int beam, const RoundSummary& summary) {
  constexpr std::size_t most_pieces = 1024;
  BandSum& baseline = baselines_[beam];
  const double noise =
      std::sqrt(summary.share * static_cast<double>(overlaps_.channels()) * BandSum::piece_frames);
  for (const float sum : summary.sums)
    baseline.pieces.push_back(summary.share < least_share ? NAN : sum / noise);
  while (baseline.pieces.size() > most_pieces) baseline.pieces.pop_front();
  baseline.end += round_frames;
}

// After a bright pulse in the first round, the first search's level leaps. A look's does not, so
// its baseline is the better.
bool Sifter::is_in_opening(const Pulse& pulse) const {
  return pulse.is_from_look || (pulse.middle < round_frames && look_baselines_[pulse.beam].end > 0);
}

const BandSum& Sifter::baseline_of(const Pulse& pulse) const {
  return (is_in_opening(pulse) ? look_baselines_ : baselines_)[pulse.beam];
}

// Whether the rest of the baseline is unsteady over a quarter or a half of the pulse's width.
bool Sifter::swells_elsewhere(const Pulse& pulse) const {
  BandSum baseline = baseline_of(pulse);
  hide(pulse, baseline);
  const int length = pulse.width / 4 / BandSum::piece_frames;
  return length > 0 && baseline.excess_variance(length) + baseline.excess_variance(2 * length) > 0;
}

// A real baseline wanders, so a boxcar has more noise than its samples say. What wanders more
// slowly than the boxcar is wide adds to it in proportion to the width.
double Sifter::noise_of(const Pulse& pulse) const {
  constexpr int fewest_boxcars = 10;
  if (is_in_opening(pulse) && is_flat_about(pulse)) return 1;
  BandSum baseline = baseline_of(pulse);
  // If the event is the baseline's own, that wanders within it too. But a bright pulse is too
  // unlike its boxcar to be taken away, and in a short baseline even a little misfit shows.
  const std::int64_t frames = baseline.known() * BandSum::piece_frames;
  const bool is_subtracted =
      pulse.snr < 100 && (frames > 4 * round_frames || 3 * (pulse.width + pulse.delay) > frames);
  is_subtracted ? overlaps_.subtract(pulse, baseline) : hide(pulse, baseline);
  const int longest = std::min<std::int64_t>(8, baseline.known() / fewest_boxcars);
  const double pieces = pulse.width / BandSum::piece_frames;
  double excess = 0;
  int length = std::min<int>(std::max(1L, std::lround(pieces)), longest);
  for (; length > 0; length = length < longest ? std::min(2 * length, longest) : 0) {
    // The longest stands also for what is too slow to measure.
    const double slower = 2 * pieces / length;
    excess +=
        baseline.excess_variance(length) *
        (length == longest ? std::min(slower, std::sqrt(slower)) : std::min(1.0, pieces / length));
  }
  // A long sweep averages away what the whole band shares, but less of what only parts of it do.
  return excess == 0 ? 1
                     : std::sqrt(1 + (excess * std::sqrt(overlaps_.overlap_with_itself(pulse))));
}

// A true pulse is as strong once the mean of the channels is taken from each, while what comes of
// the baseline fades. Of a short sweep too little would be left to tell. Returns the strength by
// that measure, and the noise that it adds.
std::pair<double, double> Sifter::own_strength(const Pulse& pulse) const {
  const double kept = 1 - overlaps_.overlap_with_itself(pulse);
  const double noise = std::sqrt((1 / std::max(kept, 0.4)) - 1);
  if (kept <= 0.4) return {pulse.snr, noise};
  double lent = 0;
  for (const Pulse& event : events_) {
    if (event.beam == pulse.beam && event.snr > pulse.snr && event.stands_alone &&
        pulse.stands_alone && event.is_surely_dispersed())
      lent += overlaps_.lent_to_common(event, pulse);
  }
  const double own = (pulse.snr - pulse.common_snr) / kept;
  return {std::max(own, std::min<double>(own + (lent / kept), pulse.snr)), noise};
}

Verdict Sifter::judge_shape(const Pulse& pulse, const SiftingRules& rules) const {
  if (pulse.is_narrowband && !rules.keep_narrowband) return Verdict::narrowband;
  if (pulse.delay < rules.min_delay) return Verdict::undispersed;
  if (rules.keep_undispersed) return Verdict::candidate;
  const auto [own, noise] = own_strength(pulse);
  return is_upright(pulse, rules) || own < rules.threshold - (2 * noise) ? Verdict::undispersed
                                                                         : Verdict::candidate;
}

// Whether a look's baseline is flat, but for this pulse and the other known ones.
bool Sifter::is_flat_about(const Pulse& pulse) const {
  BandSum baseline = baseline_of(pulse);
  overlaps_.subtract(pulse, baseline);
  int others = 0;
  for (const Pulse& event : events_) {
    if (event.beam != pulse.beam || !event.stands_alone || overlaps_.touch(event, pulse)) continue;
    if (++others > most_others) return false;
    overlaps_.subtract(event, baseline);
  }
  return std::ranges::all_of(std::array{1, 4, 12}, [&](int length) {
    return baseline.is_flat(length, misfit_of(pulse, length));
  });
}

// A look has one level for all its frames, so the baseline's own steps and slopes show in it too.
// As events they would hide pulses, and so only what could be a candidate is taken, or could still
// become one.
void Sifter::add_look(int beam, Look look, const SiftingRules& rules, std::vector<Pulse>& peaks) {
  look_baselines_[beam] = std::move(look.baseline);
  for (const Peak& peak : look.peaks) {
    Pulse pulse = Pulse::of(peak, 0, beam);
    pulse.is_from_look = true;
    const double end =
        pulse.middle + (0.625 * pulse.width) + (pulse.delay / 2) + BandSum::piece_frames;
    pulse.goes_on = end >= static_cast<double>(look_baselines_[beam].end);
    if ((pulse.goes_on || judge_shape(pulse, rules) == Verdict::candidate) && is_flat_about(pulse))
      peaks.push_back(std::move(pulse));
  }
}

Verdict Sifter::judge(Pulse& pulse, const SiftingRules& rules) {
  const Verdict by_shape = judge_shape(pulse, rules);
  if (by_shape == Verdict::undispersed && is_upright(pulse, rules))
    upright_.at(std::ilogb(pulse.width) / 2) = {uprights_before(pulse, rules) + 1, pulse.middle};
  if (by_shape != Verdict::candidate) return by_shape;
  if (const double noise = noise_of(pulse); noise > 1)
    pulse.snr = std::min<double>(pulse.snr, own_strength(pulse).first) / noise;
  if (pulse.snr < rules.threshold) return Verdict::wandering_baseline;
  for (int beam = 0; beam < beams_; ++beam) {
    if (pulse.seen_in[beam]) hide(pulse, baselines_[beam]);
  }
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
