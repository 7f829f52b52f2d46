// A number for each product of a baseline, and robust statistics of them. NaN stands for a number
// that is not there. Nothing here branches, so that a CPU takes the four in one instruction.
#pragma once

#include <cmath>
#include <limits>

#include "fringe/config.h"

namespace fringe::flagging {

inline constexpr float no_value = std::numeric_limits<float>::quiet_NaN();
inline constexpr float no_limit = std::numeric_limits<float>::infinity();

#ifdef __CUDACC__
struct Lanes {
  float numbers[4];

  FRINGE_HOST_DEVICE float operator[](int lane) const { return numbers[lane]; }
};
#else
using Lanes [[gnu::vector_size(16)]] = float;
#endif

struct alignas(16) Four {
  static constexpr int size = 4;

  Lanes lanes;

  FRINGE_HOST_DEVICE float operator[](int product) const { return lanes[product]; }
};

template <class Function>
FRINGE_HOST_DEVICE Four each(const Function& of_product) {
  return {Lanes{of_product(0), of_product(1), of_product(2), of_product(3)}};
}
FRINGE_HOST_DEVICE inline Four all(float value) { return {Lanes{value, value, value, value}}; }

/// Applies `formula` to the numbers of each product. The CPU's compiler takes all four at once.
template <class Formula, class... Fours>
FRINGE_HOST_DEVICE Four zip(const Formula& formula, const Fours&... fours) {
#ifdef __CUDACC__
  return each([&](int p) { return formula(fours.lanes[p]...); });
#else
  return {formula(fours.lanes...)};
#endif
}

FRINGE_HOST_DEVICE inline Four operator+(Four a, Four b) {
  return zip([](auto x, auto y) { return x + y; }, a, b);
}
FRINGE_HOST_DEVICE inline Four operator-(Four a, Four b) {
  return zip([](auto x, auto y) { return x - y; }, a, b);
}
FRINGE_HOST_DEVICE inline Four operator*(Four a, Four b) {
  return zip([](auto x, auto y) { return x * y; }, a, b);
}
FRINGE_HOST_DEVICE inline Four operator/(Four a, Four b) {
  return zip([](auto x, auto y) { return x / y; }, a, b);
}
FRINGE_HOST_DEVICE inline Four operator*(float factor, Four a) { return all(factor) * a; }

/// `yes` where `a` is below `b`; else, or if either is missing, `no`.
FRINGE_HOST_DEVICE inline Four if_below(Four a, Four b, Four yes, Four no) {
  return zip([](auto x, auto y, auto one, auto other) { return x < y ? one : other; }, a, b, yes,
             no);
}
/// Both give `a` if either is missing.
FRINGE_HOST_DEVICE inline Four lower(Four a, Four b) { return if_below(b, a, b, a); }
FRINGE_HOST_DEVICE inline Four higher(Four a, Four b) { return if_below(a, b, b, a); }
FRINGE_HOST_DEVICE inline Four if_known(Four a, Four yes, Four no) {
  return if_below(a, all(no_limit), yes, no);
}
FRINGE_HOST_DEVICE inline Four or_else(Four a, Four b) { return if_known(a, a, b); }
FRINGE_HOST_DEVICE inline Four magnitudes(Four a) {
  return each([&](int p) { return fabsf(a[p]); });
}
FRINGE_HOST_DEVICE inline Four roots(Four a) {
  return each([&](int p) { return sqrtf(a[p]); });
}
FRINGE_HOST_DEVICE inline Four logarithms(Four a) {
  return each([&](int p) { return a[p] > 0 ? logf(a[p]) : no_value; });
}
FRINGE_HOST_DEVICE inline Four exponentials(Four a) {
  return each([&](int p) { return expf(a[p]); });
}

FRINGE_HOST_DEVICE inline float total(Four a) { return (a[0] + a[1]) + (a[2] + a[3]); }
FRINGE_HOST_DEVICE inline float greatest(Four a) {
  const float first = a[0] < a[1] ? a[1] : a[0];
  const float second = a[2] < a[3] ? a[3] : a[2];
  return first < second ? second : first;
}
/// 1 for each number that is there, and 0 for the others.
FRINGE_HOST_DEVICE inline Four known(Four a) { return if_known(a, all(1), all(0)); }
FRINGE_HOST_DEVICE inline bool any_known(Four a) { return total(known(a)) > 0; }
FRINGE_HOST_DEVICE inline float sum_of_known(Four a) { return total(or_else(a, all(0))); }
FRINGE_HOST_DEVICE inline float average(Four a) { return sum_of_known(a) / total(known(a)); }

struct Mean {
  Four sum = {};
  Four count = {};

  FRINGE_HOST_DEVICE void add(Four value) {
    sum = sum + or_else(value, all(0));
    count = count + known(value);
  }
  FRINGE_HOST_DEVICE void add(const Mean& other) {
    sum = sum + other.sum;
    count = count + other.count;
  }
  [[nodiscard]] FRINGE_HOST_DEVICE Four value() const { return sum / count; }
};

/// Eight numbers for each product, in ascending order. One that is missing is replaced by a copy of
/// another.
struct Eight {
  static constexpr int size = 8;

  Four ranked[size];
  Four count;  ///< Of those that were there.

  template <class Function>
  FRINGE_HOST_DEVICE static Eight sorted(const Function& nth) {
    Eight eight{};
    Four* r = eight.ranked;
    for (int n = 0; n < size; ++n) r[n] = nth(n);
    for (int n = 0; n < size; ++n) eight.count = eight.count + known(r[n]);
    // Those that are missing are mostly neighbours, and so get copies of different ones.
    for (int apart = size / 2; apart > 0; apart /= 2) {
      for (int n = 0; n < size; ++n) r[n] = or_else(r[n], r[n ^ apart]);
    }
    const auto order = [r](int a, int b) {
      const Four least = lower(r[a], r[b]);
      r[b] = higher(r[a], r[b]);
      r[a] = least;
    };
    // Batcher's network.
    for (int n = 0; n < size; n += 2) order(n, n + 1);
    for (int n = 0; n < size; n += 4) {
      order(n, n + 2);
      order(n + 1, n + 3);
      order(n + 1, n + 2);
    }
    for (int n = 0; n < 4; ++n) order(n, n + 4);
    for (int n = 2; n < 4; ++n) order(n, n + 2);
    for (int n = 1; n < size - 1; n += 2) order(n, n + 1);
    return eight;
  }

  [[nodiscard]] FRINGE_HOST_DEVICE Four median() const { return 0.5F * (ranked[3] + ranked[4]); }
  [[nodiscard]] FRINGE_HOST_DEVICE Four mean_of_middle() const {
    return 0.25F * ((ranked[2] + ranked[3]) + (ranked[4] + ranked[5]));
  }
};

}  // namespace fringe::flagging
