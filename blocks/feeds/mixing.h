// The arithmetic of `align_feeds`, for for_each(). A group is the two polarisations of an antenna,
// or the products of a baseline, at one time and channel. Each call takes one group, and gives each
// of its members as a sum of the members that came in.
#pragma once

#include "blocks/kit/gpu/complex.h"
#include "blocks/kit/gpu/for_each.h"
#include "fringe/finding.h"

namespace fringe::feeds {

inline constexpr int most_members = 4;

/// What becomes of the groups of one antenna or baseline.
struct Mixture {
  Cf factors[most_members][most_members];  ///< [to][from]
  /// For a mere swap: the member that each is taken from.
  std::uint8_t sources[most_members];
  /// The members whose true samples the stream does not have. They stay, and are flagged.
  bool lost[most_members];
};

/// Where the groups lie among the samples of a span, or among its weights.
struct Groups {
  std::int64_t units;  ///< Antennas, or baselines.
  std::int64_t unit_stride;
  std::int64_t member_stride;
  int members;

  [[nodiscard]] Grid grid(std::int64_t elements) const {
    return {elements / extent(), extent() / (units * members), units};
  }
  [[nodiscard]] FRINGE_HOST_DEVICE std::int64_t first(std::int64_t sheet, int row, int unit) const {
    std::int64_t place = (sheet * extent()) + (unit * unit_stride);
    if (row == 0) return place;
    // Rows count the other axes that lie between and after the two.
    const bool units_inside = unit_stride < member_stride;
    const std::int64_t inner_stride = units_inside || members == 1 ? unit_stride : member_stride;
    const Division split = divide(row, inner_stride);
    place += split.quotient * inner_stride * (units_inside ? units : members);
    return place + split.rest;
  }

 private:
  [[nodiscard]] FRINGE_HOST_DEVICE std::int64_t extent() const {
    return std::max(units * unit_stride, members * member_stride);
  }
};

/// Over Groups::grid(). A sample is `words` of Word.
template <class Word>
struct SwapSamples {
  const Word* in;
  Word* out;
  int words;
  Groups groups;
  const Mixture* mixtures;

  FRINGE_HOST_DEVICE void operator()(std::int64_t sheet, int row, int unit) const {
    const std::int64_t first = groups.first(sheet, row, unit);
    for (int member = 0; member < groups.members; ++member) {
      const std::int64_t to = first + (member * groups.member_stride);
      const std::int64_t from = first + (mixtures[unit].sources[member] * groups.member_stride);
      for (int n = 0; n < words; ++n) out[(to * words) + n] = in[(from * words) + n];
    }
  }
};

/// Over Groups::grid().
template <class Real>
struct MixSamples {
  const Complex<Real>* in;
  Complex<Real>* out;
  Groups groups;
  const Mixture* mixtures;

  FRINGE_HOST_DEVICE void operator()(std::int64_t sheet, int row, int unit) const {
    const std::int64_t first = groups.first(sheet, row, unit);
    for (int to = 0; to < groups.members; ++to) {
      Complex<Real> sum{};
      for (int from = 0; from < groups.members; ++from) {
        // A flagged sample may be NaN, so multiplying by 0 will not do.
        const Cf factor = mixtures[unit].factors[to][from];
        if (factor.re == 0 && factor.im == 0) continue;
        sum =
            sum + (in[first + (from * groups.member_stride)] * Complex<Real>{factor.re, factor.im});
      }
      out[first + (to * groups.member_stride)] = sum;
    }
  }
};

/// Over Groups::grid() of the weights, in place: each becomes the worst of those it comes from.
struct MixWeights {
  float* weights;
  Groups groups;
  const Mixture* mixtures;

  FRINGE_HOST_DEVICE void operator()(std::int64_t sheet, int row, int unit) const {
    float* group = weights + groups.first(sheet, row, unit);
    const Mixture& mixture = mixtures[unit];
    float given[most_members] = {};
    for (int n = 0; n < groups.members; ++n) given[n] = group[n * groups.member_stride];
    for (int to = 0; to < groups.members; ++to) {
      float least = INFINITY;
      bool flagged = mixture.lost[to];
      bool suspends = false;
      for (int from = 0; from < groups.members; ++from) {
        if (power_of<float>(mixture.factors[to][from]) == 0) continue;
        least = fminf(least, fabsf(unsuspended(given[from])));
        flagged |= unsuspended(given[from]) < 0;
        suspends |= is_suspended(given[from]);
      }
      if (flagged) least = 0 - least;
      group[to * groups.member_stride] = suspends ? suspended(least) : least;
    }
  }
};

}  // namespace fringe::feeds
