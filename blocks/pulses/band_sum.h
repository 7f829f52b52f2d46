// The sum of all channels of a beam, on the host. It shows how much the baseline wanders.
#pragma once

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>
#include <vector>

#include "blocks/pulses/baseline.h"

namespace fringe::pulses {

struct BandSum {
  static constexpr int piece_frames = round_frames / RoundSummary::pieces;

  /// In units of their white noise; NaN where they are missing, or hold a candidate.
  std::deque<float> pieces;
  std::int64_t end = 0;  ///< The frame after the last piece.

  void hide(double first_frame, double end_frame) {
    const auto place = [&](double frame) {
      const double back = (static_cast<double>(end) - frame) / piece_frames;
      return pieces.end() - std::lround(std::clamp<double>(back, 0, pieces.size()));
    };
    std::fill(place(first_frame), place(end_frame), NAN);
  }

  [[nodiscard]] std::int64_t known() const {
    return std::ranges::count_if(pieces, [](float piece) { return !std::isnan(piece); });
  }

  /// By how much the steps from one boxcar of so many pieces to the next exceed those of white
  /// noise. Pulses make steps too, but few, and small ones if the boxcars are short. So this takes
  /// the median, and heeds it only where it is plain.
  [[nodiscard]] double excess_variance(int length) const {
    const std::vector<double> sums = boxcars(length);
    std::vector<double> steps;
    for (std::size_t i = length; i < sums.size(); ++i)
      steps.push_back(std::abs(sums[i] - sums[i - length]) / std::sqrt(2));
    std::erase_if(steps, [](double step) { return std::isnan(step); });
    if (steps.empty()) return 0;
    const double ratio = median(steps) / quartile;
    const double plain = std::max(
        1.7, 1 + (3 * std::sqrt(length / static_cast<double>(steps.size() + (2 * length)))));
    return ratio > plain ? (ratio * ratio) - std::pow(plain * plain / ratio, 2) : 0;
  }

  /// Whether those boxcars lie as close about one level as white noise would, give or take
  /// `allowed` sigmas. This sees a slow drift sooner than their steps do.
  [[nodiscard]] bool is_flat(int length, double allowed) const {
    std::vector<double> sums = boxcars(length);
    std::erase_if(sums, [](double sum) { return std::isnan(sum); });
    if (sums.empty()) return true;
    const double level = median(sums);
    for (double& sum : sums) sum = std::abs(sum - level);
    return (median(sums) / quartile) - allowed <
           1 + (3 * std::sqrt(length / static_cast<double>(sums.size() + length)));
  }

 private:
  static constexpr double quartile = 0.6745;  // Of a Gaussian, in sigma.

  // One from each piece on, in units of their white noise.
  [[nodiscard]] std::vector<double> boxcars(int length) const {
    std::vector<double> sums;
    for (auto first = pieces.begin(); pieces.end() - first >= length; ++first)
      sums.push_back(std::accumulate(first, first + length, 0.0) / std::sqrt(length));
    return sums;
  }

  static double median(std::vector<double>& values) {
    const auto middle = values.begin() + (std::ssize(values) / 2);
    std::ranges::nth_element(values, middle);
    return *middle;
  }
};

}  // namespace fringe::pulses
