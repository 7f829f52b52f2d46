// Makes one dirty image of many frames of visibilities, in memory that does not depend on how many.
//
// Frames are held until gridding them costs more than the transforms do. Uniform and Briggs weights
// depend on the whole track, so for those as many are held as there is room for. They are then
// gridded (gridder.h), a few planes of w at a time, and those are added to the image
// (track_kernels.h).
#pragma once

#include "blocks/image/geometry.h"
#include "blocks/image/track_kernels.h"
#include "blocks/image/weight_sums.h"
#include "blocks/kit/beam_log.h"
#include "fringe/kit/fft.h"

namespace fringe::image {

inline constexpr double earth_rad_s = 7.292e-5;

class Track {
 public:
  /// The executor must outlive it.
  Track(Executor& executor, const Spec& spec, Options options);

  static std::int64_t scratch_bytes(const Geometry& geometry, const Options& options,
                                    Device device);

  /// As Imager::follow.
  bool follow(const Spec& spec);
  /// Starts an image of up to `count` frames, from `first` of the sequence. `sample` is empty, or
  /// lies on the device and becomes a fair one of them, for the beam.
  void begin(std::int64_t first, std::int64_t count, std::span<UvSample> sample);
  /// Adds the next of them, which is frame `index` of the span that `weights` belong to.
  void add(const cf32* visibilities, const Weights& weights, std::int64_t index);
  /// Writes [set][Stokes][m][l], and their weights as shares of `frames` whole frames'.
  void finish(double frames, float* images, float* weights);
  /// Of the sequence: the latest that was added.
  [[nodiscard]] std::int64_t last_frame() const { return first_ + added_ - 1; }
  /// Whether the last image's weights took over a tenth more frames for granted than came.
  [[nodiscard]] bool has_foreseen_too_much() const {
    return reweighs() && added_ > sizes_.frames && 10 * count_ > 11 * added_;
  }

 private:
  struct Sizes {
    int width;
    double upsampling;
    int cells;
    double planes_per_wave;
    int planes;           ///< In memory.
    std::int64_t frames;  ///< That can be held.

    Sizes(const Geometry& geometry, const Options& options, Device device);
  };

  void prepare_window();
  [[nodiscard]] Basis basis_of(std::int64_t frame) const;
  [[nodiscard]] std::int64_t foresight_stride(std::int64_t count) const;
  void measure(const Basis& basis);
  [[nodiscard]] bool reweighs() const { return options_.weighting != Weighting::natural; }
  [[nodiscard]] Grid frame_grid() const;
  /// With the spacings that are held there.
  [[nodiscard]] Slot slot(std::int64_t number) const;
  void hold(const Cf* frame, const GivenWeights& given, Spacing* spacings);
  void sample_beam(std::int64_t number);
  void foresee_density();
  void reweigh_what_is_held(bool is_last);
  void grid_what_is_held(bool is_last);
  void add_planes(std::int64_t image, int planes);

  Executor& executor_;
  Spec spec_;
  Options options_;
  Geometry geometry_;
  Sizes sizes_;
  FftPlan<cf32> fft_;
  WeightSums sums_;
  CpuGridder cpu_gridder_;
  Gridding gridding_{};

  ArrayTables tables_;
  Buffer<float> held_weights_;  ///< [slot][image][point], with one slot if they stay natural.
  Buffer<float> spare_weights_, density_, limits_;
  std::span<UvSample> sample_;
  /// For each image: of the natural weights, of those of one whole frame, of the weights that are
  /// used, and of the cells of the density.
  Buffer<Sums> natural_, whole_, reweighted_, crowding_;
  Buffer<Spacing> held_spacings_;
  Buffer<Cf> held_values_, grids_, sheet_, steps_, factors_, stacked_;
  Buffer<float> images_;

  std::int64_t first_ = 0;
  std::int64_t count_ = 0;
  std::int64_t foreseen_ = 0;  ///< The frames that the density has been foreseen for.
  std::int64_t added_ = 0;
  std::int64_t held_ = 0;
  double highest_w_m_ = 0;  ///< Of what is held.
};

}  // namespace fringe::image
