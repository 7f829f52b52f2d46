// Finds what brings each channel of raw powers to zero mean and unit variance.
//
// Frames are taken in rounds of 256, counted from the start of the sequence. MeasureRounds finds
// each channel's statistics in each round. TrackLevels follows them from round to round, and
// decides each channel's offset and gain, which octaves.h applies.
#pragma once

#include <algorithm>
#include <cmath>

#include "blocks/kit/gpu/for_each.h"
#include "fringe/step.h"

namespace fringe::pulses {

inline constexpr int round_frames = 256;
/// A sweep with less than this share of its samples is not searched.
inline constexpr float least_share = 0.125F;

/// Where one channel of one stream lies in a frame. Two polarisations are added.
struct Lane {
  std::int32_t element, cell;
  std::int32_t row;        ///< stream * channels + channel
  std::int32_t neighbour;  ///< The lane of the next channel; negative if this one is left out.
};

/// The input of a step.
struct Powers {
  const void* samples;
  bool are_bytes;  ///< Else floats.
  Weights weights;
  std::int64_t elements;
  int frames;
  const Lane* lanes;  ///< In the order of memory.
  int lane_count;
  int second_element, second_cell;  ///< From the first polarisation; 0 if there is no second.

  template <class Sample>
  [[nodiscard]] FRINGE_HOST_DEVICE float value(int frame, const Lane& lane) const {
    const Sample* first = static_cast<const Sample*>(samples) + (frame * elements) + lane.element;
    return second_element == 0 ? *first : static_cast<float>(*first) + first[second_element];
  }
  [[nodiscard]] FRINGE_HOST_DEVICE float weight(int frame, const Lane& lane) const {
    if (weights.complete()) return 1;
    const std::int64_t run = divide(frame + weights.phase, weights.run).quotient;
    const float* first = weights.data + (run * weights.cells) + lane.cell;
    return std::min(*first, first[second_cell]);
  }
};

/// Of one channel in one round.
struct Measure {
  float mean, sigma;
  float roughness;    ///< The mean step from sample to sample, which a pulse hardly changes.
  float correlation;  ///< Of those steps with the next channel's.
  int count;
};

/// Over {rounds, 1, lanes}.
struct MeasureRounds {
  Powers in;
  Measure* measures;  ///< [round][row]

  FRINGE_HOST_DEVICE void operator()(std::int64_t round, int /*row*/, int index) const {
    const Lane lane = in.lanes[index];
    const int first = round * round_frames;
    const int end = std::min(in.frames, first + int{round_frames});
    Measure& result = measures[(round * in.lane_count) + lane.row];
    if (lane.neighbour < 0) {
      result = {};
    } else if (!in.weights.complete()) {
      result = in.are_bytes ? measure<std::uint8_t, true>(lane, first, end)
                            : measure<float, true>(lane, first, end);
    } else {
      result = in.are_bytes ? measure<std::uint8_t, false>(lane, first, end)
                            : measure<float, false>(lane, first, end);
    }
  }

  template <class Sample, bool Weighted>
  [[nodiscard]] FRINGE_HOST_DEVICE Measure measure(Lane lane, int frame, int end) const {
    const Lane next = in.lanes[lane.neighbour];
    while (Weighted && frame < end && !(in.weight(frame, lane) > 0)) ++frame;
    if (frame == end) return {};
    // Relative to the first sample, squares stay within a float's range and precision.
    const float origin = in.value<Sample>(frame, lane);
    const float unit = origin == 0 ? 1 : fabsf(origin);
    const float scale = 1 / unit;
    float weights = 0;
    float sum = 0;
    float squares = 0;
    float steps = 0;
    float products[3] = {};  // Of the steps here and in the next channel.
    float last = 0;
    float last_next = 0;
    bool next_was_there = false;
    int count = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 8
#endif
    for (; frame < end; ++frame) {
      const float weight = Weighted ? in.weight(frame, lane) : 1;
      if (!(weight > 0)) continue;
      const float x = (in.value<Sample>(frame, lane) - origin) * scale;
      const float y = in.value<Sample>(frame, next) * scale;
      const bool next_is_there = !Weighted || in.weight(frame, next) > 0;
      weights += weight;
      sum += weight * x;
      squares += weight * x * x;
      steps += fabsf(x - last);
      if (next_is_there && next_was_there) {
        products[0] += (x - last) * (x - last);
        products[1] += (x - last) * (y - last_next);
        products[2] += (y - last_next) * (y - last_next);
      }
      last = x;
      last_next = y;
      next_was_there = next_is_there;
      ++count;
    }
    const float pairs = std::max(count - 1, 1);
    const float correlation = products[1] / (sqrtf(products[0]) * sqrtf(products[2]));
    return {origin + (unit * sum / weights),
            unit * sqrtf(fmaxf(0, squares - (sum * sum / weights)) / pairs), unit * steps / pairs,
            fabsf(correlation) < 2 ? correlation : 0, count};
  }
};

/// What is known of a channel from the rounds so far.
struct ChannelLevel {
  float mean, sigma, roughness;
  float last_mean;  ///< Of the latest round.
  float oddness;    ///< The share of recent rounds that did not look like steady noise.
  int rounds;
  int rounds_away;  ///< In a row, in which its mean has been far from `mean`.
};

struct BandLevel {
  static constexpr int most_memory = 512;

  /// Of recent rounds: the band's mean, relative to the channels' present levels, in sigma; and the
  /// mean correlation of neighbouring channels.
  float means[most_memory], correlations[most_memory];
  std::int64_t rounds;
  float oddness;
  float lowest_share;  ///< Of samples in use, in the rounds that a sweep may reach back to.
  int rounds_to_hold;
};

struct Levelling {
  float offset, gain;  ///< A gain of 0 leaves the channel out.
};

/// Of one stream in one round.
struct RoundSummary {
  static constexpr int pieces = 16;

  float least_noise;   ///< Of a sweep that ends here, relative to one with all its samples.
  int left_out;        ///< Samples that were there, but in a dead or unsteady channel.
  float share;         ///< Of its samples that are in use.
  float sums[pieces];  ///< Over all channels, and each piece of its frames.
};

/// A team for each stream.
///
/// A channel's level is a running mean, which every pulse raises a little. The median of the band's
/// recent means takes that out again, and follows drifts that all channels share.
struct TrackLevels {
  const Measure* measures;  ///< [round][row]
  Levelling* levellings;    ///< [round][row]
  ChannelLevel* levels;     ///< [row]
  BandLevel* bands;
  RoundSummary* summaries;  ///< [stream][most_rounds]
  int streams, channels, rounds, most_rounds;
  int memory;  ///< The rounds over which levels are averaged.
  int reach;   ///< The rounds that the longest sweep spans.

  static constexpr int fewest_samples = 16;

  FRINGE_HOST_DEVICE static bool is_usable(const Measure& measure) {
    return measure.count >= fewest_samples && measure.sigma > 0 && measure.sigma < 1e37F;
  }

  /// Returns by how much the mean has moved.
  FRINGE_HOST_DEVICE float follow(ChannelLevel& level, const Measure& now, float band_jump) const {
    if (level.rounds++ == 0) {
      level = {now.mean, now.sigma, now.roughness, now.mean, 0, 1, 0};
      return 0;
    }
    const float root = sqrtf(now.count);
    const float rougher = now.roughness / level.roughness;
    const float jump = ((now.mean - level.last_mean) / level.sigma) - band_jump;
    const bool odd = fabsf(jump) * root > 4 || fabsf(rougher - 1) * root > 5;
    level.oddness += ((odd ? 1 : 0) - level.oddness) / std::min(level.rounds + 6, 2 * memory);
    level.last_mean = now.mean;

    const float rate = 1.0F / std::min(level.rounds, memory);
    const float away = now.mean - level.mean;
    float move = rate * std::clamp(away, -level.sigma, level.sigma);
    // What lasts longer than any pulse is a new level.
    level.rounds_away = fabsf(away) > level.sigma ? level.rounds_away + 1 : 0;
    if (level.rounds_away > (memory / 4) + 1) move = away;
    level.mean += move;
    const float louder = fminf(now.sigma / level.sigma, 1.25F * fmaxf(rougher, 1));
    level.sigma *= sqrtf(1 + (rate * ((louder * louder) - 1)));
    level.roughness += rate * (now.roughness - level.roughness);
    level.rounds = std::min(level.rounds, 2 * memory);
    return move;
  }

  template <class Team>
  FRINGE_HOST_DEVICE static float median(const float* values, int count, Team team) {
    double below = -1e300;  // The two middle values.
    double above = -1e300;
    for (int i = team.member(); i < count; i += Team::size) {
      int rank = 0;
      for (int j = 0; j < count; ++j)
        rank += values[j] < values[i] || (values[j] == values[i] && j < i) ? 1 : 0;
      if (rank == (count - 1) / 2) below = values[i];
      if (rank == count / 2) above = values[i];
    }
    return count == 0 ? 0 : (team.largest(below) + team.largest(above)) / 2;
  }

  template <class Team>
  FRINGE_HOST_DEVICE void operator()(std::int64_t stream, Team team) const {
    for (int round = 0; round < rounds; ++round) track(stream, round, team);
  }

  template <class Team>
  FRINGE_HOST_DEVICE void track(std::int64_t stream, std::int64_t round, Team team) const {
    const Measure* now = measures + (((round * streams) + stream) * channels);
    Levelling* result = levellings + (((round * streams) + stream) * channels);
    ChannelLevel* own = levels + (stream * channels);
    BandLevel& band = bands[stream];
    const float most_oddness = band.oddness + 0.25F;
    const std::int64_t earlier = band.rounds;

    double jumps = 0;
    double good = 0;
    for (int c = team.member(); c < channels; c += Team::size) {
      if (!is_usable(now[c]) || own[c].oddness > most_oddness) continue;
      good += 1;
      if (own[c].rounds > 0) jumps += (now[c].mean - own[c].last_mean) / own[c].sigma;
    }
    good = team.sum(good);
    const double per_good = 1 / fmax(good, 1.0);
    const float band_jump = team.sum(jumps) * per_good;

    double means = 0;
    double moves = 0;
    double correlations = 0;
    double oddness = 0;
    double used = 0;
    double left_out = 0;
    for (int c = team.member(); c < channels; c += Team::size) {
      const Measure measure = now[c];
      ChannelLevel level = own[c];
      const bool steady = level.oddness <= most_oddness;
      float sigma = measure.count < fewest_samples && steady ? level.sigma : 0;
      if (is_usable(measure)) {
        const float move = follow(level, measure, band_jump);
        own[c] = level;
        if (steady) {
          // A round that is plainly noisier than those before it counts for less.
          const float rougher = measure.roughness / level.roughness;
          sigma = level.sigma * ((rougher - 1) * sqrtf(measure.count) > 5 ? rougher : 1);
          means += (measure.mean - level.mean) / level.sigma;
          moves += move / level.sigma;
          correlations += measure.correlation;
        }
      }
      oddness += level.oddness;
      (sigma > 0 ? used : left_out) += measure.count;
      result[c].gain = sigma > 0 ? 1 / sigma : 0;
    }
    const float mean = team.sum(means) * per_good;
    const float moved = team.sum(moves) * per_good;
    const float correlation = team.sum(correlations) * per_good;
    const float mean_oddness = team.sum(oddness) / channels;
    const float share = team.sum(used) / channels / round_frames;
    left_out = team.sum(left_out);

    const int known = std::min<std::int64_t>(earlier + (good > 0 ? 1 : 0), memory);
    for (int i = team.member(); i < known && good > 0; i += Team::size) {
      const bool is_new = i == earlier % memory;
      band.means[i] = is_new ? mean : band.means[i] - moved;
      if (is_new) band.correlations[i] = correlation;
    }
    if (team.member() == 0) {
      band.rounds += good > 0 ? 1 : 0;
      band.oddness = mean_oddness;
      if (--band.rounds_to_hold < 0) band.lowest_share = 1;
      if (share < band.lowest_share + 0.05F) band.rounds_to_hold = reach;
      band.lowest_share = fminf(band.lowest_share, share);
      summaries[(stream * most_rounds) + round] = {
          sqrtf(fmaxf(band.lowest_share, least_share)), static_cast<int>(left_out), share, {}};
    }
    team.sync();
    const float baseline = median(band.means, known, team);
    // Channels that overlap share some of their noise, so their sum has more than its due.
    const float scale = 1 / sqrtf(1 + (2 * fmaxf(0, median(band.correlations, known, team))));
    for (int c = team.member(); c < channels; c += Team::size)
      result[c] = {own[c].mean + (baseline * own[c].sigma), result[c].gain * scale};
  }
};

}  // namespace fringe::pulses
