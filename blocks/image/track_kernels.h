// The element-wise steps of an image of many frames (track.h), for for_each(). Hold weighs a frame
// and keeps it for the gridder. The others take the gridder's planes to pixels.
//
// With y = n - 1 less its middle value, the planes are evenly spaced in w, so their w terms are the
// powers of one phasor for each pixel. They are summed by Horner's rule, from the highest plane.
#pragma once

#include "blocks/image/gridder.h"
#include "blocks/image/plane_kernels.h"

namespace fringe::image {

/// Where a frame is held. The next three steps go over a grid of [Stokes][spacing][channel].
struct Slot {
  Problem problem;
  std::int64_t number, frame_room;
  float* weights;  ///< This frame's, [image][point]. Within an image, the channels are innermost.
  Cf* values;      ///< Those of all frames: [image], and then as Gridding has them.

  struct Place {
    std::int64_t image;
    float& weight;
    Cf& value;
  };

  [[nodiscard]] FRINGE_HOST_DEVICE Place at(std::int64_t stokes, int spacing, int channel) const {
    const bool cube = problem.sets > 1;
    const std::int64_t image = cube ? (channel * problem.stokes_count) + stokes : stokes;
    const std::int64_t channels = cube ? 1 : problem.layout.channels;
    const std::int64_t within = cube ? 0 : channel;
    const std::int64_t row = (image * problem.spacing_count) + spacing;
    return {image, weights[(row * channels) + within],
            values[(((row * frame_room) + number) * channels) + within]};
  }
};

/// Keeps a frame, with its natural weights.
struct Hold {
  Slot slot;
  const Cf* frame;  ///< Null for the point-spread function.
  GivenWeights given;
  double w_turns;     ///< The part of the w term that all pixels share, for each wavelength.
  Spacing* spacings;  ///< As Gridding has them. Null to find only the weights.

  FRINGE_HOST_DEVICE void operator()(std::int64_t stokes, int spacing, int channel) const {
    const Problem& problem = slot.problem;
    const Problem::Point at = problem.point(channel, spacing);
    const Slot::Place place = slot.at(stokes, spacing, channel);
    const Stokes& sum = problem.stokes[stokes];
#ifndef __CUDA_ARCH__
    // Neighbouring channels lie far apart in the frame, which a CPU does not foresee.
    if (frame != nullptr && at.spacing.baseline + 4 < problem.layout.baselines) {
      __builtin_prefetch(frame + problem.layout.sample.at(channel, at.spacing.baseline + 4, 0));
    }
#endif
    const std::array<float, 2> own = given.at(problem.layout, at, sum);
    const float weight = place.weight = natural_weight(own, sum);
    if (spacings == nullptr) return;
    if (stokes == 0 && channel == 0)
      spacings[(spacing * slot.frame_room) + slot.number] = at.spacing;
    place.value =
        weighted_value(problem, frame, at, sum, own, weight) * unit_phasor(at.w * w_turns);
  }
};

/// Adds a held frame's weights to their cells.
struct CountHeld {
  Slot slot;
  float* density;

  FRINGE_HOST_DEVICE void operator()(std::int64_t stokes, int spacing, int channel) const {
    const Slot::Place place = slot.at(stokes, spacing, channel);
    if (place.weight == 0) return;
    add_to_cell(density[slot.problem.cell_of(place.image, slot.problem.point(channel, spacing))],
                place.weight);
  }
};

struct ReweighHeld {
  Slot slot;
  Reweighting reweighting;

  FRINGE_HOST_DEVICE void operator()(std::int64_t stokes, int spacing, int channel) const {
    const Slot::Place place = slot.at(stokes, spacing, channel);
    if (place.weight == 0) return;
    const float factor =
        reweighting.factor(place.weight, place.image,
                           slot.problem.cell_of(place.image, slot.problem.point(channel, spacing)));
    place.weight *= factor;
    place.value = place.value * factor;
  }
};

/// Over pixels: the phasor from one plane to the next, and what undoes the window.
struct PixelFactors {
  Problem problem;
  int width;
  double planes_per_wave;
  const double* across;  ///< 1 over the window's transform, for each row or column of pixels.
  const double* along;   ///< The same at even steps of |y|, from 0 to just past its largest.
  int along_steps;
  Cf* steps;
  Cf* factors;

  FRINGE_HOST_DEVICE void operator()(std::int64_t pixel) const {
    const double y = fmax(problem.lowest_y, problem.direction(pixel).y) - (problem.lowest_y / 2);
    const double place = fabs(2 * y / problem.lowest_y) * along_steps;
    const auto below = static_cast<int>(place);
    const double size = (along[below] + ((place - below) * (along[below + 1] - along[below]))) *
                        across[pixel / problem.size] * across[pixel % problem.size];
    steps[pixel] = phasor<float>(-y / planes_per_wave);
    factors[pixel] = phasor<float>(0.5 * width * y / planes_per_wave, size);
  }
};

/// Over a grid of [1][cell][cell]: moves one plane to `sheet`, with its margins folded back, and
/// leaves it empty.
struct TakePlane {
  int cells;
  Cf* grid;
  Cf* sheet;

  FRINGE_HOST_DEVICE void operator()(std::int64_t /*sheet*/, int row, int column) const {
    const std::int64_t pitch = cells + grid_margin;
    Cf* cell = grid + (row * pitch) + column;
    Cf sum = take(cell);
    if (column < grid_margin) sum = sum + take(cell + cells);
    if (row < grid_margin) {
      sum = sum + take(cell + (cells * pitch));
      if (column < grid_margin) sum = sum + take(cell + (cells * pitch) + cells);
    }
    sheet[(std::int64_t{row} * cells) + column] = sum;
  }
  FRINGE_HOST_DEVICE static Cf take(Cf* cell) {
    const Cf value = *cell;
    *cell = {0, 0};
    return value;
  }
};

/// Over a grid of [1][m][l]: one step of Horner's rule, with the transform of a plane. The last
/// adds the sum to the image, and leaves it 0.
struct StackPlane {
  int size, cells;
  const Cf* sheet;
  const Cf* steps;
  Cf* sums;
  const Cf* factors;  ///< Null unless this is the lowest plane.
  float* image;

  FRINGE_HOST_DEVICE void operator()(std::int64_t /*sheet*/, int row, int column) const {
    const auto cell = [&](int index) {
      return index - (size / 2) + (index < size / 2 ? cells : 0);
    };
    const std::int64_t pixel = (std::int64_t{row} * size) + column;
    const Cf sum =
        (sums[pixel] * steps[pixel]) + sheet[(std::int64_t{cell(row)} * cells) + cell(column)];
    sums[pixel] = factors == nullptr ? sum : Cf{0, 0};
    if (factors != nullptr) image[pixel] += (sum * factors[pixel]).re;
  }
};

/// Over [image][pixel]: divides by the weights. NaN where the sky was never seen above the horizon.
struct FinishTrack {
  Problem problem;
  std::array<Vector3, 3> zeniths;  ///< As l, m, n: at the start, in the middle and at the end.
  const float* sums;
  const Sums* totals;
  float* images;

  FRINGE_HOST_DEVICE void operator()(std::int64_t index) const {
    const Problem::Direction direction = problem.direction(index % problem.pixels());
    const bool seen = direction.is_above(zeniths[0]) || direction.is_above(zeniths[1]) ||
                      direction.is_above(zeniths[2]);
    images[index] = seen ? sums[index] / static_cast<float>(totals[index / problem.pixels()].weight)
                         : std::numeric_limits<float>::quiet_NaN();
  }
};

}  // namespace fringe::image
