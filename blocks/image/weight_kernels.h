// The imager's weights, as element-wise steps for for_each(). The stream's weights and the antenna
// table's flags go in. Out come a weight for each visibility of each image, and their sum, by which
// the image is divided. The sum is taken in three steps, so that many GPU threads share it.
#pragma once

#include <atomic>

#include "blocks/image/problem.h"
#include "fringe/step.h"

namespace fringe::image {

/// The weights that come with one frame.
struct GivenWeights {
  Weights stream;
  std::int64_t frame = 0;
  const std::int8_t* table_flags = nullptr;

  /// Of a Stokes parameter's two products; 0 where they are flagged or missing.
  [[nodiscard]] FRINGE_HOST_DEVICE std::array<float, 2> at(const VisibilityLayout& layout,
                                                           const Problem::Point& point,
                                                           const Stokes& stokes) const {
    std::array<float, 2> weights{};
    for (int term = 0; term < 2; ++term) {
      const std::int64_t baseline = point.spacing.baseline;
      const int product = stokes.products[term];
      if (table_flags[(baseline * layout.products) + product] != 0) continue;
      const float weight = stream.at(frame, layout.cell.at(point.channel, baseline, product));
      weights[term] = weight > 0 ? weight : 0;
    }
    return weights;
  }
};

FRINGE_HOST_DEVICE inline float natural_weight(const std::array<float, 2>& own,
                                               const Stokes& stokes) {
  const float weight = own[0] < own[1] ? own[0] : own[1];
  return weight == 0 && stokes.either ? (own[0] + own[1]) / 2 : weight;
}

FRINGE_HOST_DEVICE inline void add_to_cell(float& density, float weight) {
#ifdef __CUDA_ARCH__
  atomicAdd(&density, weight);
#else
  std::atomic_ref(density).fetch_add(weight, std::memory_order_relaxed);
#endif
}

/// Over [image][point]: natural weights, and their sum in each cell unless `density` is null.
struct Weigh {
  Problem problem;
  GivenWeights given;
  float* weights;
  float* density;

  FRINGE_HOST_DEVICE void operator()(std::int64_t index) const {
    const Stokes& stokes = problem.stokes_at(index);
    const std::array<float, 2> own = given.at(problem.layout, problem.image_point(index), stokes);
    const float weight = weights[index] = natural_weight(own, stokes);
    if (density != nullptr && weight != 0) add_to_cell(density[problem.cell_at(index)], weight);
  }
};

struct Sums {
  double weight = 0;
  double crowding = 0;  ///< Of each weight times the density of its cell.
};

/// Over [image][share]: sums every `shares`-th point.
struct SumShares {
  Problem problem;
  const float* weights;
  /// Null to leave out the crowding. If it is `weights`, then the cells themselves are summed.
  const float* density;
  std::int64_t shares;
  Sums* sums;

  FRINGE_HOST_DEVICE void operator()(std::int64_t index) const {
    const std::int64_t start = index / shares * problem.points;
    Sums sum;
    for (std::int64_t at = start + (index % shares); at < start + problem.points; at += shares) {
      sum.weight += weights[at];
      if (density == nullptr) continue;
      sum.crowding += weights[at] * density[density == weights ? at : problem.cell_at(at)];
    }
    sums[index] = sum;
  }
};

/// Over totals: each sums `shares` neighbouring parts.
struct SumParts {
  const Sums* parts;
  std::int64_t shares;
  Sums* totals;
  bool adds;  ///< To what `totals` holds.

  FRINGE_HOST_DEVICE void operator()(std::int64_t index) const {
    Sums sum = adds ? totals[index] : Sums{};
    for (std::int64_t at = index * shares; at < (index + 1) * shares; ++at) {
      sum = {sum.weight + parts[at].weight, sum.crowding + parts[at].crowding};
    }
    totals[index] = sum;
  }
};

/// Turns natural weights into Briggs's, or uniform ones.
struct Reweighting {
  const float* density;
  const Sums* totals;
  double briggs_factor;           ///< (5 * 10^-robust)^2; 0 for uniform weights.
  const float* limits = nullptr;  ///< Of each cell's factor, if any.

  [[nodiscard]] FRINGE_HOST_DEVICE double factor(std::int64_t image, double crowd) const {
    const Sums& total = totals[image];
    return 1 / (briggs_factor > 0 ? 1 + (crowd * briggs_factor * total.weight / total.crowding)
                                  : crowd);
  }
  /// By which a weight in the cell is multiplied.
  [[nodiscard]] FRINGE_HOST_DEVICE float factor(float weight, std::int64_t image,
                                                std::int64_t cell) const {
    // A density that was foreseen may lack a cell that a baseline only grazes.
    if (density[cell] == 0) return static_cast<float>(factor(image, weight));
    const auto own = static_cast<float>(factor(image, density[cell]));
    return limits != nullptr ? fminf(own, limits[cell]) : own;
  }
};

/// Over a grid of [image][v][u] of WSClean's cells. Its "rank filter" holds a cell's factor to
/// three times the mean of those in the 16 x 16 around it. Empty cells have no uniform factor.
struct LimitFactors {
  Problem problem;
  Reweighting reweighting;
  float* limits;

  FRINGE_HOST_DEVICE void operator()(std::int64_t image, int v, int u) const {
    constexpr int reach = 8;
    const int across = problem.wsclean_cells;
    const auto cell = [&](std::int64_t row, int column) {
      return (image * problem.pixels()) + (row * across) + column;
    };
    if (reweighting.density[cell(v, u)] == 0) return;
    double sum = 0;
    int count = 0;
    for (int row = std::max(v - reach, 0); row < std::min(v + reach, across / 2); ++row) {
      for (int column = std::max(u - reach, 0); column < std::min(u + reach, across); ++column) {
        const float crowd = reweighting.density[cell(row, column)];
        if (crowd == 0 && reweighting.briggs_factor == 0) continue;
        sum += reweighting.factor(image, crowd);
        ++count;
      }
    }
    limits[cell(v, u)] = static_cast<float>(3 * sum / count);
  }
};

/// Over [image][point].
struct Reweigh {
  Problem problem;
  Reweighting reweighting;
  float* weights;

  FRINGE_HOST_DEVICE void operator()(std::int64_t index) const {
    if (weights[index] == 0) return;
    weights[index] *=
        reweighting.factor(weights[index], index / problem.points, problem.cell_at(index));
  }
};

/// Over images: the weight of each, which is the share that it has of that of whole frames.
struct WeighImages {
  const Sums* natural;
  const Sums* whole;  ///< Of one frame.
  double frames;
  float* weights;

  FRINGE_HOST_DEVICE void operator()(std::int64_t image) const {
    weights[image] =
        whole[image].weight > 0 ? natural[image].weight / (frames * whole[image].weight) : 0;
  }
};

}  // namespace fringe::image
