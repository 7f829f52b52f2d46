#include "blocks/calibrate/dense_rows.h"

#include <vector>

#include "blocks/kit/simd.h"

namespace fringe::calibrate {
namespace {

constexpr int lanes = 16;
using Lanes = std::array<float, lanes>;

/// The baselines from one antenna to `lanes` others; or the rows of those.
struct Strip {
  Lanes re, im, model, power, samples, partners;
};

thread_local int antennas = 0;
thread_local std::vector<Strip> strips;  // [antenna p / lanes][antenna q]

FRINGE_VECTORISED Strip add_up(const Strip* strip, int count, bool whole, const Cf* gains,
                               const float* scales) {
  Strip sum{};
  for (int q = 0; q < count; ++q) {
    const auto size = power_of<float>(gains[q]);
    if (size == 0) continue;
    const Strip& each = strip[q];
    const float scale = scales != nullptr ? scales[q] : 1;
    const Cf gain = gains[q] * scale;
#pragma GCC unroll 1
    for (int p = 0; p < lanes; ++p) {
      sum.re[p] += (each.re[p] * gain.re) - (each.im[p] * gain.im);
      sum.im[p] += (each.re[p] * gain.im) + (each.im[p] * gain.re);
      sum.model[p] += each.model[p] * (size * scale);
    }
    if (!whole) continue;
#pragma GCC unroll 1
    for (int p = 0; p < lanes; ++p) {
      sum.power[p] += each.power[p] * scale;
      sum.samples[p] += each.samples[p];
      sum.partners[p] += each.partners[p];
    }
  }
  return sum;
}

}  // namespace

void lay_out(const Equations& equations, std::int64_t problem) {
  const int count = antennas = equations.antennas;
  strips.resize(static_cast<std::size_t>((count + lanes - 1) / lanes) * count);
  const Sums* sums = equations.sums + (problem * equations.baselines);
  const Counts* counts = equations.counts + (problem * equations.baselines);
  Strip* strip = strips.data();
  for (int first = 0; first < count; first += lanes) {
    for (int q = 0; q < count; ++q, ++strip) {
      for (int p = 0; p < lanes; ++p) {
        const std::int32_t pair =
            first + p < count ? equations.pairs[(std::int64_t{first + p} * count) + q] : 0;
        const Sums each = pair != 0 ? sums[std::abs(pair) - 1] : Sums{};
        strip->re[p] = each.cross.re;
        strip->im[p] = pair < 0 ? -each.cross.im : each.cross.im;
        strip->model[p] = each.model;
        strip->power[p] = each.power;
        strip->samples[p] = pair != 0 ? counts[std::abs(pair) - 1].samples : 0;
        strip->partners[p] = each.model > 0 && each.power > 0 ? 1 : 0;
      }
    }
  }
}

void find_dense_rows(bool whole, const Cf* gains, const float* scales, Equations::Row* rows) {
  const int count = antennas;
  for (int first = 0; first < count; first += lanes) {
    const Strip* strip = strips.data() + (std::int64_t{first / lanes} * count);
    const Strip sum = add_up(strip, count, whole, gains, scales);
    for (int p = 0; p < lanes && first + p < count; ++p) {
      rows[first + p] = {
          {sum.re[p], sum.im[p]}, sum.model[p], sum.power[p], sum.samples[p], sum.partners[p]};
    }
  }
}

}  // namespace fringe::calibrate
