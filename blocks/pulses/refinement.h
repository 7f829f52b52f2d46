// Measures the summits of summits.h again, by direct sums over the channels.
//
// The tree's trials lie a whole sample apart, on samples that may be long, and its delays are a
// little off. So a team takes each summit, and tries 16 sweeps
// about the best so far, several times and ever closer together. A crew sums one sweep over a
// window of 32 samples, in which the boxcars near the last are then tried. The result is a Peak,
// with what is needed to tell a pulse from interference.
#pragma once

#include "blocks/pulses/peak.h"
#include "blocks/pulses/slant.h"
#include "blocks/pulses/summits.h"

namespace fringe::pulses {

/// The circular rows of one octave.
struct OctaveRows {
  const float* channels;     ///< [stream][channel][pitch]
  const float* undispersed;  ///< [stream][pitch]
  int pitch;
};

struct SweepChannel {
  static constexpr int position_bits = 24;

  std::int32_t channel;
  std::int32_t position;  ///< As in SweepShape, in fixed point, so that all devices round alike.
};

/// A team for each [stream][round][place].
struct RefinePeaks {
  static constexpr int most_octaves = 16;
  /// The samples before a sweep that may be read.
  static constexpr int margin = 160;

  const std::uint64_t* summits;
  Peak* peaks;
  OctaveRows octaves[most_octaves];
  const SweepChannel* order;  ///< From the highest channel to the lowest.
  int channels, rounds, most_rounds, round_places;
  std::int64_t first_round;
  int max_delay, max_width;
  float least_snr, threshold;
  /// If the channels were levelled by their own mean over so many frames, pulses included; else 0.
  int levelled_over;

 private:
  static constexpr int sweeps = 16;
  static constexpr int window = 32;
  static constexpr int fine = 64;  // Starts and delays are in this part of a sample.

  struct Sweep {
    int start, delay, width;
    float snr;

    [[nodiscard]] FRINGE_HOST_DEVICE int first_sample(int position) const {
      const int late = (std::int64_t{delay} * position) >> SweepChannel::position_bits;
      return (start + late + (fine / 2)) >> 6;
    }
  };

  // One stream in one octave, with sample 0 at the start of the round. What lies beyond the round
  // counts as missing, since the gulp decides whether it has come yet.
  struct View {
    const float* channels;
    const float* undispersed;
    int pitch, origin, end;
    int longest, widest;
    float
        part_of_level;  // What each sample of a sum adds to its share of all that made the levels.

    [[nodiscard]] FRINGE_HOST_DEVICE int place_of(int sample) const {
      const int place = origin + sample;
      return place < 0 ? place + pitch : place - (place < pitch ? 0 : pitch);
    }
    [[nodiscard]] FRINGE_HOST_DEVICE float at(const float* row, int sample) const {
      return sample < end ? row[place_of(sample)] : 0;
    }
    [[nodiscard]] FRINGE_HOST_DEVICE const float* row(int channel) const {
      return channels + (std::int64_t{channel} * pitch);
    }
  };

  struct Sums {
    float sums[sweeps][window], counts[sweeps][window];
  };

  // A sum has less noise for being part of its own level.
  [[nodiscard]] FRINGE_HOST_DEVICE float snr_of(const View& view, float sum, float count,
                                                int width) const {
    if (count < least_share * channels * width) return 0;
    return sum / sqrtf(count * fmaxf(1 - (count * view.part_of_level), 0.05F));
  }

  // Sweep i of a pass: each of `delays` delays, turned about mid-band, at each of some starts.
  [[nodiscard]] FRINGE_HOST_DEVICE static Sweep vary(const View& view, Sweep sweep, int i,
                                                     int delays, int delay_step, int start_step) {
    const auto alternate = [](int n) { return n % 2 == 0 ? -n / 2 : (n + 1) / 2; };
    const int delay =
        std::clamp(sweep.delay + (alternate(i % delays) * delay_step), 0, view.longest);
    sweep.start += ((sweep.delay - delay) / 2) + (alternate(i / delays) * start_step) -
                   ((window - sweep.width) / 2 * fine);
    sweep.delay = delay;
    return sweep;
  }

  // The boxcar may grow by `reach` samples at each end. Further off, it could meet another pulse.
  template <class Team>
  FRINGE_HOST_DEVICE Sweep improve(const View& view, const Sweep& best, int delays, int delay_step,
                                   int start_step, int reach, Sums& shared, Team team) const {
    constexpr int each = window / Team::crew_size;
    for (int i = team.crew(); i < sweeps; i += Team::crews) {
      const Sweep sweep = vary(view, best, i, delays, delay_step, start_step);
      float sums[each] = {};
      float counts[each] = {};
#ifdef __CUDA_ARCH__
#pragma unroll 8
#endif
      for (int c = 0; c < channels; ++c) {
        const float* row = view.row(order[c].channel);
        const int first = sweep.first_sample(order[c].position) + (team.lane() * each);
        const auto add = [&](int j, float value) {
          sums[j] += value;
          counts[j] += value != 0 ? 1.0F : 0.0F;
        };
        // The CPU takes a window that lies in one piece with vector instructions.
        const int place = view.place_of(first);
        if (each > 1 && first + each <= view.end && place + each <= view.pitch) {
          for (int j = 0; j < each; ++j) add(j, row[place + j]);
        } else {
          for (int j = 0; j < each; ++j) add(j, view.at(row, first + j));
        }
      }
      for (int j = 0; j < each; ++j) {
        shared.sums[i][(team.lane() * each) + j] = sums[j];
        shared.counts[i][(team.lane() * each) + j] = counts[j];
      }
    }
    team.sync();
    // One number holds a boxcar's strength and its place. Of equals, the first wins.
    constexpr int places = sweeps * window * window;
    constexpr float steps = 1 << 12;
    double strongest = 0;
    const int first = ((window - best.width) / 2) - reach;
    const int end = std::min(first + best.width + (2 * reach), int{window});
    for (int i = team.member(); i < sweeps * window; i += Team::size) {
      if (i % window < first) continue;
      float sum = 0;
      float count = 0;
      for (int width = 1; width <= std::min(view.widest, end - (i % window)); ++width) {
        sum += shared.sums[i / window][(i % window) + width - 1];
        count += shared.counts[i / window][(i % window) + width - 1];
        const double strength = floorf(fminf(snr_of(view, sum, count, width), 1e7F) * steps);
        strongest = fmax(strongest, (strength * places) + (places - 1 - (i * window) - width));
      }
    }
    const auto bits = static_cast<std::int64_t>(team.largest(strongest));
    const int place = places - 1 - (bits % places);
    Sweep found = vary(view, best, place / window / window, delays, delay_step, start_step);
    found.start += place / window % window * fine;
    found.width = place % window;
    found.snr = static_cast<float>(bits >> 14) / steps;
    static_assert(places == 1 << 14);
    return found;
  }

  template <class Team>
  FRINGE_HOST_DEVICE void describe(const View& view, const Sweep& best, Peak& peak, Sums& shared,
                                   Team team) const {
    double common = 0;
    for (int part = team.crew(); part < sweeps; part += Team::crews) {
      float sum = 0;
      float count = 0;
      for (int c = (part * channels / sweeps) + team.lane(); c < (part + 1) * channels / sweeps;
           c += Team::crew_size) {
        const int first = best.first_sample(order[c].position);
        for (int sample = first; sample < first + best.width; ++sample) {
          const float value = view.at(view.row(order[c].channel), sample);
          sum += value;
          count += value != 0 ? 1.0F : 0.0F;
          common += view.at(view.undispersed, sample);
        }
      }
      sum = team.crew_sum(sum);
      count = team.crew_sum(count);
      if (team.lane() != 0) continue;
      shared.sums[part][0] = sum;
      shared.counts[part][0] = count;
    }
    common = team.sum(common) / channels;

    float sum = 0;
    float count = 0;
    for (int part = 0; part < sweeps; ++part) {
      sum += shared.sums[part][0];
      count += shared.counts[part][0];
    }
    const float noise = sqrtf(count);
    for (int part = 1; part < sweeps && channels >= sweeps; ++part) {
      peak.is_narrowband |= shared.sums[part - 1][0] + shared.sums[part][0] > 0.7F * sum &&
                            shared.counts[part - 1][0] + shared.counts[part][0] < 0.35F * count;
    }
    float whole = 0;
    for (const auto& part : shared.sums) whole += fmaxf(part[0], 0);
    float above = 0;
    for (int part = 0; part < sweeps; ++part) {
      above += fmaxf(shared.sums[part][0], 0);
      peak.spectrum[part] = lroundf(255 * above / whole);
    }
    peak.snr = sum / noise;
    peak.share = count / channels / best.width;
    peak.common_snr = common / noise;
  }

  // Follows describe(), whose sums it takes. A short sweep is also measured more finely.
  template <class Team>
  FRINGE_HOST_DEVICE void judge_slant(const View& view, Sweep& best, Peak& peak, const Sums& shared,
                                      Team team) const {
#ifdef __CUDA_ARCH__
    __shared__
#endif
        Waterfall waterfall;
    static_assert(Waterfall::parts == sweeps);
    peak.slant_sigmas = HUGE_VALF;
    if (best.delay > 3 * (best.width + 1) * fine) return;
    const int around = 3 + (best.width / 3);
    const int first = best.first_sample(0) - around;
    const int samples = (best.delay / fine) + best.width + (2 * around);
    if (team.member() == 0) waterfall.samples = samples;
    for (int part = team.crew(); part < sweeps; part += Team::crews) {
      const int from = part * channels / sweeps;
      const int to = (part + 1) * channels / sweeps;
      float* sums = waterfall.sums[part];
      for (int i = team.lane(); i < samples; i += Team::crew_size) {
        float sum = 0;
        for (int c = from; c < to; ++c) sum += view.at(view.row(order[c].channel), first + i);
        sums[i + 1] = sum;
      }
      if (team.lane() != 0) continue;
      const float count = shared.counts[part][0];
      waterfall.positions[part] = (order[from].position + order[std::max(from, to - 1)].position) /
                                  static_cast<float>(2 << SweepChannel::position_bits);
      waterfall.channels[part] = count / best.width;
      waterfall.heights[part] = count > 0 ? shared.sums[part][0] / count * sqrtf(best.width) : 0;
    }
    team.sync();
    for (int part = team.member(); part < sweeps; part += Team::size) {
      float* sums = waterfall.sums[part];
      sums[0] = 0;
      for (int i = 0; i < samples; ++i) sums[i + 1] += sums[i];
    }
    const float delay = static_cast<float>(best.delay) / fine;
    const float start = (static_cast<float>(best.start) / fine) - first;
    const auto [boxcar, sigmas] = waterfall.fit({start, start + best.width, delay}, team);
    peak.slant_sigmas = sigmas;
    if (best.width <= 4) return;
    best.delay = std::min<int>(lroundf(boxcar.delay * fine), view.longest);
    best.start = (first * fine) +
                 lroundf((boxcar.start + boxcar.end + boxcar.delay - best.width) * fine / 2) -
                 (best.delay / 2);
  }

  // The height of the sum along a sweep, per sample, and how many samples are there.
  template <class Team>
  FRINGE_HOST_DEVICE std::pair<float, float> height_of(const View& view, const Sweep& sweep,
                                                       Team team) const {
    float sum = 0;
    float count = 0;
    for (int c = team.member(); c < channels; c += Team::size) {
      const int first = sweep.first_sample(order[c].position);
      for (int sample = first; sample < first + sweep.width; ++sample) {
        const float value = view.at(view.row(order[c].channel), sample);
        sum += value;
        count += value != 0 ? 1.0F : 0.0F;
      }
    }
    count = team.sum(count);
    return {team.sum(sum) / fmaxf(count, 1), count};
  }

  template <class Team>
  FRINGE_HOST_DEVICE bool stands_alone(const View& view, const Sweep& best, Team team) const {
    const auto [height, count] = height_of(view, best, team);
    const int width = (best.width + 1) / 2;
    for (const int shift : {-width, best.width}) {
      const auto [beside, there] =
          height_of(view, {best.start + (shift * fine), best.delay, width, 0}, team);
      if (there < count / 8 || height - beside < 4 * sqrtf((1 / count) + (1 / there))) return false;
    }
    return true;
  }

 public:
  template <class Team>
  FRINGE_HOST_DEVICE void operator()(std::int64_t problem, Team team) const {
#ifdef __CUDA_ARCH__
    __shared__
#endif
        Sums shared;
    const auto [both, place] = divide(problem, round_places);
    const auto [stream, round] = divide(both, rounds);
    const std::int64_t index = (((stream * most_rounds) + round) * round_places) + place;
    if (team.member() == 0) peaks[index].snr = 0;
    const Detection found{summits[index]};
    if (found.bits == 0) return;
    int octave = 0;
    while (places_before(octave + 1) <= place) ++octave;

    // The finest octave in which the boxcar fills at most half of the window.
    int finer = octave;
    while (finer > 0 && found.width() << (octave - finer + 1) <= window / 2) --finer;
    const int factor = 1 << (octave - finer);
    const std::int64_t frame = (first_round + round) * round_frames;
    const std::int64_t zero = frame >> finer;
    const OctaveRows& rows = octaves[finer];
    const View view{
        rows.channels + (stream * channels * rows.pitch),
        rows.undispersed + (stream * rows.pitch),
        rows.pitch,
        static_cast<int>(zero % rows.pitch),
        static_cast<int>(((frame + round_frames) >> finer) - zero),
        static_cast<int>(ceil_div(std::int64_t{max_delay} * fine, 1 << finer)),
        static_cast<int>(std::min<std::int64_t>(ceil_div(max_width, 1 << finer), 24)),
        levelled_over == 0 ? 0 : static_cast<float>(1 << finer) / channels / levelled_over};
    const std::int64_t last = (frame + found.last_frame()) >> octave;
    const int start = ((last + 1 - found.width() - found.trial()) * factor) - zero;
    Sweep best{start * fine, found.trial() * factor * fine, found.width() * factor, 0};

    // Where samples are missing, the search lets through much that is only noise.
    const float there = height_of(view, best, team).second / channels / best.width;
    if (found.snr() < 0.95F * least_snr * sqrtf(there)) return;

    const int reach = std::max(factor, 2 + (best.width / 4));
    if (factor > 4) best = improve(view, best, sweeps, factor * fine / 4, 0, reach, shared, team);
    best = improve(view, best, sweeps, best.width > 4 ? fine : fine / 2, 0, reach, shared, team);
    if (best.width <= 4 && best.snr > 0.82F * threshold) {
      best = improve(view, best, 5, 2 * fine / 5, fine / 3, 1, shared, team);
      best = improve(view, best, 5, fine / 8, fine / 9, 1, shared, team);
    }
    if (best.snr < threshold) return;
    Peak peak{};
    peak.members = found.members();
    describe(view, best, peak, shared, team);
    judge_slant(view, best, peak, shared, team);
    peak.stands_alone = stands_alone(view, best, team);
    peak.resolution = 1 << finer;
    peak.start = (peak.resolution * best.start / fine) - (frame - (zero << finer));
    peak.delay = peak.resolution * best.delay / fine;
    peak.width = peak.resolution * best.width;
    if (team.member() == 0) peaks[index] = peak;
  }
};

}  // namespace fringe::pulses
