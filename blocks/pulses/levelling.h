// Follows each channel's level from round to round, given the statistics of measures.h. A team of
// MeasureJumps finds what all channels of a stream do together in one round. A call of
// FollowChannels then takes one channel through all rounds. baseline.h completes the result, and
// octaves.h applies it.
#pragma once

#include "blocks/pulses/measures.h"

namespace fringe::pulses {

/// What is known of a channel from the rounds so far.
struct ChannelLevel {
  float mean, sigma, roughness;
  float last_mean;  ///< Of the latest round.
  float oddness;    ///< The share of recent rounds that did not look like steady noise.
  int rounds;
  int rounds_away;  ///< In a row, since its mean leapt far from `mean`.
};

/// What brings one channel to zero mean and unit variance in one round.
struct Levelling {
  float offset, gain;    ///< A gain of 0 leaves the channel out.
  float sigma, oddness;  ///< As in ChannelLevel.
  float move;            ///< Of the offset since the round before, in sigma.
};

/// A team for each [round][stream]: by how many sigma the band's mean has changed.
struct MeasureJumps {
  const Measure* measures;  ///< [round][row], from round -1 on.
  float* jumps;
  int streams, channels;

  template <class Team>
  FRINGE_HOST_DEVICE void operator()(std::int64_t problem, Team team) const {
    const Measure* now = measures + (problem * channels);
    const Measure* before = now - (std::int64_t{streams} * channels);
    float jump = 0;
    // It closes in on what most channels do, whatever a few wild ones do.
    for (const float reach : {4.0F, 1.0F, 0.25F}) {
      double sum = 0;
      double count = 0;
      for (int c = team.member(); c < channels; c += Team::size) {
        if (!now[c].is_usable() || !before[c].is_usable()) continue;
        const float own = (now[c].mean - before[c].mean) / std::min(now[c].sigma, before[c].sigma);
        sum += std::clamp(own - jump, -reach, reach);
        count += 1;
      }
      jump += team.sum(sum) / fmax(team.sum(count), 1.0);
    }
    if (team.member() == 0) jumps[problem] = jump;
  }
};

/// Over {1, streams, channels}. A channel's level is a running mean.
struct FollowChannels {
  Measure* measures;      ///< [round][row]. The last round is kept as round -1 of the next step.
  const float* jumps;     ///< [round][stream]
  Levelling* levellings;  ///< [round][row]
  ChannelLevel* levels;   ///< [row]
  int streams, channels, rounds;
  int memory;  ///< The rounds over which levels are averaged.

  FRINGE_HOST_DEVICE void operator()(std::int64_t /*sheet*/, std::int64_t stream,
                                     int channel) const {
    const std::int64_t row = (stream * channels) + channel;
    const std::int64_t rows = std::int64_t{streams} * channels;
    ChannelLevel level = levels[row];
    for (int round = 0; round < rounds; ++round) {
      const Measure now = measures[(round * rows) + row];
      float sigma = now.count < Measure::fewest_samples ? level.sigma : 0;
      float move = 0;
      if (now.is_usable()) {
        move = follow(level, now, jumps[(round * streams) + stream]);
        move /= level.sigma;
        // A round that is plainly noisier than those before it counts for less.
        const float rougher = now.roughness / level.roughness;
        sigma = level.sigma * ((rougher - 1) * sqrtf(now.count) > 5 ? rougher : 1);
      }
      levellings[(round * rows) + row] = {level.mean, sigma > 0 ? 1 / sigma : 0, level.sigma,
                                          level.oddness, move};
    }
    levels[row] = level;
    measures[row - rows] = measures[((rounds - 1) * rows) + row];
  }

  /// Returns by how much the mean has moved, or 0 if the channel begins afresh.
  FRINGE_HOST_DEVICE float follow(ChannelLevel& level, const Measure& now, float band_jump) const {
    const float root = sqrtf(now.count);
    const float rougher = now.roughness / level.roughness;
    const float away = now.mean - level.mean;
    const bool has_leapt =
        level.rounds_away > 0 || fabsf(now.mean - level.last_mean) > level.sigma / 2;
    level.rounds_away = has_leapt && fabsf(away) > level.sigma ? level.rounds_away + 1 : 0;
    // A pulse only adds, and the widest lasts an eighth of the memory.
    const bool is_no_pulse = away < 0 || level.rounds_away > (memory / 8) + 2;
    const bool has_settled =
        level.rounds_away > 1 && fabsf(now.mean - level.last_mean) < now.sigma / 2;
    // The first rounds had nothing to be compared with, and may have held a bright pulse.
    const bool began_badly = level.rounds < 4 && (now.sigma < 0.75F * rougher * level.sigma ||
                                                  away < -0.3F * level.sigma);
    if (level.rounds == 0 || began_badly || (has_settled && is_no_pulse)) {
      const float sigma = now.sigma > 1.08F * now.white_sigma ? now.white_sigma : now.sigma;
      const float oddness = level.rounds == 0 ? 0 : level.oddness + ((1 - level.oddness) / 8);
      level = {now.mean, sigma, now.roughness, now.mean, oddness, 1, 0};
      return 0;
    }
    ++level.rounds;
    const float jump = ((now.mean - level.last_mean) / level.sigma) - band_jump;
    const bool odd = fabsf(jump) * root > 4 || fabsf(rougher - 1) * root > 5;
    level.oddness += ((odd ? 1 : 0) - level.oddness) / std::min(level.rounds + 6, 2 * memory);
    level.last_mean = now.mean;

    const float rate = 1.0F / std::min(level.rounds, memory);
    const float move = level.rounds_away > 0 ? 0 : rate * away;
    level.mean += move;
    const float louder = fminf(now.sigma / level.sigma, 1.15F * fmaxf(rougher, 1));
    level.sigma *= sqrtf(1 + (rate * ((louder * louder) - 1)));
    level.roughness += rate * (now.roughness - level.roughness);
    level.rounds = std::min(level.rounds, 2 * memory);
    return move;
  }
};

}  // namespace fringe::pulses
