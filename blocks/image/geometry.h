// What the imager works out on the host: the Stokes sums, the baselines and the number of planes.
#pragma once

#include <string>
#include <vector>

#include "blocks/image/problem.h"
#include "fringe/buffer.h"
#include "fringe/nufft.h"

namespace fringe::image {

inline constexpr int most_planes = 4096;

enum class Weighting : std::uint8_t { natural, uniform, briggs };

struct Options {
  std::int64_t size = 256;
  double field_of_view_rad = pi;
  Weighting weighting = Weighting::natural;
  double robust = 0;
  bool per_channel = false;
  std::vector<std::string> stokes = {"I"};
  bool psf = false;
  double tolerance = 1e-4;
  bool wsclean_cells = false;

  /// As Reweighting takes it.
  [[nodiscard]] double briggs_factor() const {
    return weighting == Weighting::briggs ? 25 * std::pow(10.0, -2 * robust) : 0;
  }
};

/// The array as one frame sees it.
struct Geometry {
  Problem problem;                      ///< Without its arrays.
  std::vector<Spacing> level_spacings;  ///< East, north and up.
  Basis basis;
  /// In radians of the NUFFT: the largest coordinate, and the most that one changed in turn_to().
  double reach = 0;
  double moved = 0;
  Vector3 zenith{0, 0, 1};
  bool phased = false;  ///< To the phase centre, or to a direction that the stream does not name.
  /// The fewest pixels across the field that sample the finest fringe twice a period.
  std::int64_t resolving_size = 0;
  /// How many planes to have room for; a phased array needs more as it turns.
  int planes_per_pass = 1;
  double highest_waves_per_m = 0;
  double mean_waves_per_m = 0;
  double longest_m = 0;

  /// Throws ConfigError if the stream cannot be imaged.
  Geometry(const Spec& spec, const Options& options, std::int64_t frame);

  /// For a later frame of the same stream, which has a phase centre.
  void turn_to(const Spec& spec, const Options& options, std::int64_t frame);

  /// Whether w is too large for a field this wide. As a phased array turns, that may come and go.
  [[nodiscard]] bool too_steep() const { return problem.planes > most_planes; }
  [[nodiscard]] std::int64_t scratch_bytes(Device device, const Options& options) const;
  [[nodiscard]] NufftOptions nufft_options(const Options& options) const;

 private:
  struct Extent {
    double uv_m = 0, lowest_w_m = 0, highest_w_m = 0;
  };

  void measure();
  void fit_planes(const Extent& extent, const Options& options);

  Extent measured_;
  Basis measured_basis_;
};

/// What the steps look up on the device.
struct ArrayTables {
  Buffer<Spacing> level_spacings, spacings;
  Buffer<double> waves_per_m;
  Buffer<std::int8_t> flags;  ///< Of the antenna table.

  ArrayTables(const Executor& executor, const Problem& problem);
  /// Fills all but `spacings`, and points the geometry's problem at them. Returns `waves_per_m`.
  std::vector<double> fill(const Executor& executor, const Spec& spec, Geometry& geometry);
};

}  // namespace fringe::image
