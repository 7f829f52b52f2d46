// Takes a sample of an image's uv points and their weights, to which the host fits its beam
// (blocks/kit/beam_log.h). It is an element-wise step for for_each().
#pragma once

#include <numeric>

#include "blocks/image/problem.h"
#include "blocks/kit/beam_log.h"

namespace fringe::image {

inline constexpr std::int64_t most_beam_samples = 8192;

/// Over the sample. It is of the first Stokes parameter; in a cube, of all channels, with their
/// points moved to the mean frequency.
struct SampleBeam {
  Problem problem;
  double mean_waves_per_m;
  const float* weights;  ///< [image][point].
  /// Between neighbouring channels and spacings among one image's points.
  std::int64_t channel_stride, spacing_stride;
  /// The frames that the image held before this one. Each has the same chance to be in the sample.
  std::int64_t earlier_frames;
  UvSample* sample;
  std::int64_t skip = skip_for(problem.sets * problem.points);

  /// Steps of the golden section spread any number of picks evenly.
  static std::int64_t skip_for(std::int64_t count) {
    std::int64_t skip = std::llround(0.6180339887 * static_cast<double>(count));
    while (std::gcd(skip, count) != 1) ++skip;
    return skip;
  }

  FRINGE_HOST_DEVICE void operator()(std::int64_t index) const {
    std::uint64_t dice = ((earlier_frames * most_beam_samples) + index) * 0x9E37'79B9'7F4A'7C15U;
    dice = (dice ^ (dice >> 31)) * 0xBF58'476D'1CE4'E5B9U;
    if ((dice >> 32) * (earlier_frames + 1) >> 32 != 0) return;
    const std::int64_t pick = index * skip % (problem.sets * problem.points);
    const Problem::Point at = problem.point(pick);
    const bool cube = problem.sets > 1;
    const std::int64_t start =
        at.channel * (cube ? problem.stokes_count * problem.points : channel_stride);
    // A baseline and its reverse are the same to a beam, and this way it does not come and go.
    const double scale = (cube ? mean_waves_per_m : problem.waves_per_m[at.channel]) *
                         (at.spacing.reversed ? -1 : 1);
    sample[index] = {static_cast<float>(scale * at.spacing.uvw_m[0]),
                     static_cast<float>(scale * at.spacing.uvw_m[1]),
                     weights[start + (pick % problem.spacing_count * spacing_stride)]};
  }
};

}  // namespace fringe::image
