// Solves one problem's gains by StefCal (Salvini and Wijnholds 2014, A&A 571, A97), for
// for_teams().
//
// The sums of equations.h come in, and a gain and a verdict for each antenna go out. A team takes a
// problem, and each of its crews one antenna's row at a time. Each iteration gives every antenna
// its best gain for the others' last ones. That alone would swing between too large and too small,
// so the size of the whole vector is set half way; only a slow problem also has its gains averaged.
//
// A fit to pure noise explains some of it. A solution counts only if it explains more than noise
// would: that is tested for the problem as a whole, and for each antenna. Beside a bright
// source, one antenna's noise is alike on all its baselines, and passes for a small gain. Only its
// autocorrelation shows that, so where there is one, the gain must explain enough of it too.
#pragma once

#include "blocks/calibrate/dense_rows.h"

namespace fringe::calibrate {

/// The logarithm of the odds against a fit that leaves so little of a row's power by chance.
FRINGE_HOST_DEVICE inline double evidence(double explained, double power, double spare_samples) {
  return power > 0 ? -spare_samples * log(fmax(1 - (explained / power), 1e-7)) : 0;
}

struct SolveGains {
  /// By chance, one antenna in 8000 has more evidence than this.
  static constexpr double least_evidence = 9;
  static constexpr int most_iterations = 300;
  static constexpr int early_verdict = 16;  ///< Noise converges slowly, and need not.
  static constexpr double tolerance = 1e-5;

  Equations equations;
  Unknowns unknowns;
  Cf* nexts;      ///< [problem][antenna], like the next.
  float* quiets;  ///< One over the mean power of an antenna's baselines.
  bool only_phases;
  int least_baselines;
  float samples_each;  ///< The independent samples in a visibility of weight 1; 0 if unknown.

  template <class Team>
  FRINGE_HOST_DEVICE void operator()(std::int64_t problem, Team team) const {
    const int count = equations.antennas;
    const Problem<Team> own{*this,
                            team,
                            problem,
                            count,
                            unknowns.gains + (problem * count),
                            unknowns.verdicts + (problem * count),
                            unknowns.rows + (problem * count),
                            nexts + (problem * count),
                            quiets + (problem * count)};
    if constexpr (Team::size == 1) lay_out(equations, problem);
    own.solve();
  }

  template <class Team>
  struct Problem {
    const SolveGains& work;
    Team team;
    std::int64_t index;
    int count;
    Cf* gains;
    Verdict* verdicts;
    Equations::Row* rows;
    Cf* next;
    float* quiet;

    template <class Visit>
    FRINGE_HOST_DEVICE double sum(const Visit& visit) const {
      double total = 0;
      for (int p = team.member(); p < count; p += Team::size) total += visit(p);
      return team.sum(total);
    }
    [[nodiscard]] FRINGE_HOST_DEVICE bool is_good(int p) const {
      return verdicts[p] == Verdict::good;
    }

    /// Returns how many good antennas it has dropped. One that is `good` stays.
    template <class Judge>
    FRINGE_HOST_DEVICE int drop(const Judge& judge) const {
      return static_cast<int>(sum([&](int p) {
        if (!is_good(p)) return 0;
        verdicts[p] = judge(p);
        if (is_good(p)) return 0;
        gains[p] = {};
        return 1;
      }));
    }

    template <bool whole>
    FRINGE_HOST_DEVICE void find_rows(const float* scales = nullptr) const {
      if constexpr (Team::size == 1) return find_dense_rows(whole, gains, scales, rows);
      for (int p = team.crew(); p < count; p += Team::crews) {
        if (!is_good(p)) continue;
        const Equations::Row row =
            work.equations.template row<whole>(team, index, p, gains, scales);
        if (team.lane() == 0) rows[p] = row;
      }
      team.sync();
    }

    /// Leaves in `rows` those of the antennas that remain.
    FRINGE_HOST_DEVICE void drop_sparse() const {
      do {
        find_rows<true>();
      } while (drop([&](int p) {
                 if (rows[p].samples == 0) return Verdict::no_data;
                 if (rows[p].power == 0) return Verdict::dead;
                 return rows[p].partners < static_cast<float>(work.least_baselines)
                            ? Verdict::few_baselines
                            : Verdict::good;
               }) > 0);
    }

    /// Antennas that no chain of baselines joins to the best connected one share no phase with it.
    FRINGE_HOST_DEVICE void drop_apart() const {
      double best = 0;
      for (int p = team.member(); p < count; p += Team::size) {
        if (is_good(p)) best = fmax(best, (static_cast<double>(rows[p].partners) * count) + p);
      }
      best = team.largest(best);
      const int seed = static_cast<int>(fmod(best, count));
      double left = sum([&](int p) { return is_good(p) ? 1 : 0; }) - 1;
      if (floor(best / count) >= left) return;
      sum([&](int p) { return (next[p] = {p == seed ? 1.0F : 0.0F, 0}).re; });
      for (double joined = 1; joined > 0 && left > 0; left -= joined) {
        for (int p = team.crew(); p < count; p += Team::crews) {
          if (!is_good(p) || next[p].re != 0) continue;
          const float partners = work.equations.template row<true>(team, index, p, next).partners;
          if (team.lane() == 0) quiet[p] = partners;
        }
        team.sync();
        joined = sum([&](int p) {
          return is_good(p) && next[p].re == 0 && quiet[p] > 0 ? next[p].re = 1 : 0;
        });
      }
      drop([&](int p) { return next[p].re != 0 ? Verdict::good : Verdict::few_baselines; });
    }

    /// Returns whether the gains have settled.
    FRINGE_HOST_DEVICE bool iterate(bool averages, bool levelled) const {
      levelled ? find_rows<true>(quiet) : find_rows<false>();
      const double after = sum([&](int p) {
        const float size =
            work.only_phases ? hypotf(rows[p].cross.re, rows[p].cross.im) : rows[p].model;
        next[p] = is_good(p) && size > 0 ? rows[p].cross * (1 / size) : Cf{};
        return power_of<double>(next[p]);
      });
      const double before = sum([&](int p) { return power_of<double>(gains[p]); });
      const auto scale = static_cast<float>(work.only_phases ? 1 : sqrt(sqrt(before / after)));
      const double change = sum([&](int p) {
        Cf gain = next[p] * scale;
        const auto step = power_of<double>(gain - gains[p]);
        if (averages) gain = (gain + gains[p]) * 0.5F;
        gains[p] = gain;
        return step;
      });
      return !(change > tolerance * tolerance * before);
    }

    /// The part of a row's power that the gains explain, at whatever common size.
    [[nodiscard]] FRINGE_HOST_DEVICE double explained(int p) const {
      const double along = (static_cast<double>(rows[p].cross.re) * gains[p].re) +
                           (static_cast<double>(rows[p].cross.im) * gains[p].im);
      return along > 0 ? along * along / (power_of<double>(gains[p]) * rows[p].model) : 0;
    }

    /// The same as a factor on the antenna's gain.
    [[nodiscard]] FRINGE_HOST_DEVICE double size_of(int p) const {
      return sqrt(explained(p) / rows[p].model / power_of<double>(gains[p]));
    }

    [[nodiscard]] FRINGE_HOST_DEVICE bool is_seen(int p, double usual_size) const {
      if (!(evidence(explained(p), rows[p].power, rows[p].samples - 1.0) > least_evidence))
        return false;
      const std::int32_t own = work.equations.autos[p];
      if (own == 0 || work.samples_each < 2) return true;
      const std::int64_t place = (index * work.equations.baselines) + own - 1;
      const Sums sums = work.equations.sums[place];
      if (!(sums.cross.re > 0)) return true;
      const double signal = power_of<double>(gains[p]) * size_of(p) * size_of(p) / usual_size;
      const double samples =
          static_cast<double>(work.equations.counts[place].weight) * work.samples_each;
      return evidence(signal, sums.cross.re / sums.model, samples - 1) > least_evidence;
    }

    /// Returns whether the gains are to be fitted with every antenna brought to one level. That is
    /// so if one antenna's baselines have nearly all the power: by those alone, its gain could as
    /// well be larger and all the others smaller.
    FRINGE_HOST_DEVICE bool find_levels() const {
      double loudest = 0;
      const double power = sum([&](int p) {
        quiet[p] = is_good(p) ? rows[p].samples / rows[p].power : 0;
        if (is_good(p)) loudest = fmax(loudest, static_cast<double>(rows[p].power));
        return is_good(p) ? rows[p].power / 2 : 0;
      });
      const bool levelled = team.largest(loudest) > 0.95 * power && !work.only_phases;
      // So far a loud antenna has set the levels of the rest, and phases have no sizes to tell.
      for (int pass = 0; pass < 5 && (levelled || work.only_phases); ++pass) {
        find_rows<true>(quiet);
        sum([&](int p) {
          return is_good(p) ? quiet[p] = sqrtf(quiet[p]) * sqrtf(rows[p].samples / rows[p].power)
                            : 0;
        });
      }
      if (levelled) size_by_levels();
      return levelled;
    }

    FRINGE_HOST_DEVICE void size_by_levels() const {
      sum([&](int p) {
        const float size = power_of<float>(gains[p]) * quiet[p];
        return size > 0 ? (gains[p] = gains[p] * (1 / sqrtf(size))).re : 0;
      });
    }

    /// Every antenna counts alike here, or one with much noise would seem a fit by itself.
    FRINGE_HOST_DEVICE bool is_only_noise() const {
      if (work.only_phases) {  // Antennas may differ in level, which is no noise.
        size_by_levels();
        find_rows<true>(quiet);
        sum([&](int p) {
          const bool fits = is_good(p) && explained(p) > 0;
          return fits ? (gains[p] = gains[p] * static_cast<float>(size_of(p))).re : 0;
        });
      }
      find_rows<true>(quiet);
      const double antennas = sum([&](int p) { return is_good(p) ? 1 : 0; });
      const double power = sum([&](int p) { return is_good(p) ? rows[p].power * quiet[p] : 0; });
      const double fitted = sum([&](int p) { return is_good(p) ? explained(p) * quiet[p] : 0; });
      const double samples = sum([&](int p) { return is_good(p) ? rows[p].samples / 2 : 0; });
      // The largest eigenvalue of a matrix of noise gives twice as many as there are antennas.
      return !(evidence(fitted, power, samples - antennas + 0.5) >
               (2 * antennas) + (3 * cbrt(antennas)));
    }

    /// In a small array, one antenna that does not fit can spoil the verdict on all. Returns
    /// whether it has dropped the worst.
    FRINGE_HOST_DEVICE bool drop_worst() const {
      double worst = 0;
      const double antennas = sum([&](int p) {
        if (!is_good(p)) return 0;
        worst = fmax(worst, (floor(1e6 * (2 - (explained(p) / rows[p].power))) * count) + p);
        return 1;
      });
      const int chosen = static_cast<int>(fmod(team.largest(worst), count));
      return antennas >= 5 && antennas <= 16 &&
             drop([&](int p) { return p == chosen ? Verdict::noise : Verdict::good; }) > 0;
    }

    FRINGE_HOST_DEVICE Verdict converge() const {
      drop_sparse();
      drop_apart();
      const bool levelled = find_levels();
      for (int iteration = 1; iteration <= most_iterations; ++iteration) {
        if (iterate(iteration > 6 && iteration % 2 == 0, levelled)) return Verdict::good;
        if (iteration == early_verdict && is_only_noise()) return Verdict::noise;
      }
      return Verdict::unconverged;
    }

    FRINGE_HOST_DEVICE void solve() const {
      sum([&](int p) {
        verdicts[p] = Verdict::good;
        return (gains[p] = {1, 0}).re;
      });
      for (bool first = true, judged = false;; first = false) {
        Verdict verdict = converge();
        if (verdict == Verdict::good && !judged && is_only_noise()) verdict = Verdict::noise;
        if (verdict == Verdict::noise && first && drop_worst()) continue;
        drop([&](int) { return verdict; });
        if (verdict != Verdict::good || judged) break;
        const double usual_size = sum([&](int p) { return is_good(p) ? size_of(p) : 0; }) /
                                  sum([&](int p) { return is_good(p) ? 1 : 0; });
        const auto judge = [&](int p) {
          return is_seen(p, usual_size) ? Verdict::good : Verdict::noise;
        };
        const double unseen =
            sum([&](int p) { return is_good(p) && judge(p) != Verdict::good ? 1 : 0; });
        if (unseen == 0) break;
        if (unseen > 1 && first && drop_worst()) continue;
        drop(judge);
        judged = true;
      }
      drop([&](int p) {
        return is_finite(gains[p]) && power_of<float>(gains[p]) > 0 ? Verdict::good
                                                                    : Verdict::unconverged;
      });
      if (work.only_phases) {
        sum([&](int p) {
          return is_good(p) ? (gains[p] = gains[p] * (1 / hypotf(gains[p].re, gains[p].im))).re : 0;
        });
      }
    }
  };
};

/// Turns a problem's gains so that the reference antenna has no phase, and writes them out. If that
/// has no solution, the first antenna that has keeps the phase that it had last.
struct WriteGains {
  Equations equations;
  Unknowns unknowns;
  Cf* last;  ///< [problem][antenna]: the last good gains, or 0.
  int reference;
  bool is_rest;  ///< The data is calibrated in a loop, where a phase that stays is none.
  const float* full_weights;  ///< [problem]: of all its baselines, if nothing is missing.
  Cf* gains;                  ///< [channel][antenna][hand], like the next.
  float* weights;

  template <class Team>
  FRINGE_HOST_DEVICE void operator()(std::int64_t problem, Team team) const {
    const int count = equations.antennas;
    const std::int64_t first = problem * count;
    double best = 0;
    for (int p = team.member(); p < count; p += Team::size) {
      const int rank = p == reference ? 3 : power_of<float>(last[first + p]) > 0 ? 2 : 1;
      if (unknowns.verdicts[first + p] == Verdict::good)
        best = fmax(best, static_cast<double>((rank * count) + (count - 1 - p)));
    }
    const int anchor = count - 1 - (static_cast<int>(team.largest(best)) % count);
    const bool keeps = anchor != reference && !is_rest && power_of<float>(last[first + anchor]) > 0;
    const auto unit = [](Cf value) { return value * (1 / hypotf(value.re, value.im)); };
    const Cf turn = conj(unit(unknowns.gains[first + anchor])) *
                    (keeps ? unit(last[first + anchor]) : Cf{1, 0});

    double present = 0;
    for (std::int64_t baseline = team.member(); baseline < equations.baselines;
         baseline += Team::size) {
      present += equations.counts[(problem * equations.baselines) + baseline].weight;
    }
    const auto weight = static_cast<float>(fmin(1.0, team.sum(present) / full_weights[problem]));
    for (int p = team.member(); p < count; p += Team::size) {
      const Verdict verdict = unknowns.verdicts[first + p];
      Cf gain = unknowns.gains[first + p] * turn;
      if (p == anchor && !keeps) gain.im = 0;
      if (verdict == Verdict::good) last[first + p] = gain;
      const std::int64_t place = (((problem / equations.hands * count) + p) * equations.hands) +
                                 (problem % equations.hands);
      gains[place] = verdict == Verdict::good ? gain : Cf{1, 0};
      weights[place] = verdict == Verdict::good ? weight : verdict == Verdict::no_data ? 0 : -1;
    }
  }
};

/// For a RunningSum over every antenna of every problem.
struct CountVerdicts {
  const Verdict* verdicts;
  Verdict counted;

  FRINGE_HOST_DEVICE double operator()(std::int64_t index) const {
    return verdicts[index] == counted ? 1 : 0;
  }
};

}  // namespace fringe::calibrate
