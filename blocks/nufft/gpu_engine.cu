// Types 1 and 2 on a GPU. Type 1 spreads the points' values onto fine grids (gpu_spread.cu) and
// takes those to modes (gpu_fourier.h). Type 2 goes from modes to grids, and interpolates
// (gpu_interpolate.cu). A batch is cut into parts whose grids fit in memory together.
#include "blocks/kit/gpu/for_each.cuh"
#include "blocks/nufft/engine.h"
#include "blocks/nufft/gpu_fourier.h"
#include "blocks/nufft/gpu_gridder.h"
#include "blocks/nufft/gpu_reorder.h"
#include "blocks/nufft/point_kernels.h"

namespace fringe {
FRINGE_FOR_EACH_IN_BOTH_PRECISIONS(nufft::ApplyPhaseFactors);
FRINGE_FOR_EACH_IN_BOTH_PRECISIONS(nufft::KeepValidPoints);
FRINGE_FOR_EACH_IN_BOTH_PRECISIONS(nufft::RollModes);
}  // namespace fringe

namespace fringe::nufft {
namespace {

// Few long launches beat many short ones that would keep their grids in the L2 cache.
std::int64_t capacity_for(std::int64_t grid_bytes, const Batch& usual) {
  const std::int64_t most =
      std::clamp<std::int64_t>(most_gpu_grid_bytes / grid_bytes, 1, most_launch_transforms);
  // Parts of equal size, because cuFFT always transforms a full one.
  const auto even_share = [](std::int64_t count, std::int64_t limit) {
    return ceil_div(count, ceil_div(count, limit));
  };
  if (usual.members <= most) return usual.members * even_share(usual.sets, most / usual.members);
  return most == 1 ? 1 : 2 * even_share(ceil_div(usual.members, 2), most / 2);
}

template <class Real>
class GpuEngine : public Engine<Real> {
 public:
  using Element = std::complex<Real>;
  using Cell = Complex<Real>;

  GpuEngine(Executor& executor, const Geometry& geometry, const Batch& usual, const Window& window)
      : executor_(executor),
        geometry_(geometry),
        cells_(volume(geometry.cells)),
        modes_(volume(geometry.modes)),
        capacity_(capacity_for(cells_ * sizeof(Cell), usual)),
        multiprocessors_(gpu_info(executor.device()).multiprocessors),
        job_{Strips(geometry, sizeof(Real), std::min(usual.members, capacity_))} {
    std::ranges::copy(geometry.cells, job_.cells.begin());
    const std::vector<double> powers = window.polynomials();
    for (int tap = 0; tap < (geometry.width + 1) / 2; ++tap) {
      for (int power = 0; power <= degree_for(geometry.width); ++power) {
        job_.polynomials[tap][power] = powers[(power * geometry.width) + tap];
      }
    }
    if (!geometry.fourier) return;
    grids_ = Buffer<Cell>(executor, capacity_ * cells_);
    fourier_ = make_pruned_fourier<Real>(executor, geometry, window);
    if (!fourier_) fourier_ = make_whole_fourier<Real>(executor, geometry, window, capacity_);
  }

  void set_points(const PointList& points) override { sort(points, std::nullopt); }

  // A window's polynomials serve a little beyond their cell, so a point that has only just left its
  // cell can stay in its place in the order.
  void move_points(const PointList& points, double reach, double moved) override {
    constexpr double most_drift_cells = 1.0 / 256;
    drift_cells_ +=
        moved / (2 * std::numbers::pi) * static_cast<double>(std::ranges::max(geometry_.cells));
    if (!(drift_cells_ <= most_drift_cells)) return sort(points, reach);
    nudge(executor_, points, geometry_, job_.points);
  }

  void to_modes(const Element* values, Element* modes, const Batch& batch, int sign) override {
    for_each_part(batch, capacity_, [&](const Batch& part, std::int64_t first) {
      Cell* results = cast(modes) + (first * modes_);
      if (!fourier_) executor_.zero(results, part.size() * cells_ * sizeof(Cell));
      spread(values, part, first, fourier_ ? grids_.data() : results);
      if (fourier_) fourier_->to_modes(grids_for(part), results, {}, sign);
    });
  }

  void add_stacks(const Element* values, const Stacks<Real>& stacks, const Batch& batch,
                  int sign) override {
    for_each_part(batch, capacity_, [&](const Batch& part, std::int64_t first) {
      spread(values, part, first, grids_.data());
      Stacks<Real> own = stacks;
      own.first = first;
      fourier_->to_modes(grids_for(part), nullptr, own, sign);
    });
  }

  void to_points(const Element* modes, Element* values, const Batch& batch, int sign) override {
    const std::int64_t capacity = reorders() ? std::min(capacity_, Reorderer::capacity) : capacity_;
    for_each_part(batch, capacity, [&](const Batch& part, std::int64_t first) {
      const Cell* grids = cast(modes) + (first * modes_);
      Cell* results = cast(values) + (first * job_.points.count);
      if (fourier_) {
        fourier_->to_grids(grids, grids_for(part), sign);
        grids = grids_.data();
      }
      // Short runs keep the values that are written at one time few enough for the cache.
      GriddingJob<Real> job = job_for(part, geometry_.dimensions == 3 ? 256 : 128);
      if constexpr (std::is_same_v<Real, float>) {
        if (reorders()) {
          job.points.indices = reorderer_.slots();
          interpolate_on_gpu(job, geometry_.width, grids, reorderer_.buckets(), executor_.stream());
          return reorderer_.deliver(part, results);
        }
      }
      interpolate_on_gpu(job, geometry_.width, grids, results, executor_.stream());
    });
  }

 private:
  void spread(const Element* values, const Batch& part, std::int64_t first, Cell* grids) {
    if (fourier_) fourier_->clear(grids_for(part));
    spread_on_gpu(job_for(part, 256), geometry_.width, cast(values) + (first * job_.points.count),
                  grids, executor_.stream());
  }

  void sort(const PointList& points, std::optional<double> reach) {
    job_.points = sorter_.sort(executor_, points, geometry_, job_.strips, reach);
    drift_cells_ = 0;
    if (reorders()) reorderer_.set_points(job_.points.indices, points.count, points.sets);
  }

  static Cell* cast(Element* values) { return reinterpret_cast<Cell*>(values); }
  static const Cell* cast(const Element* values) { return reinterpret_cast<const Cell*>(values); }

  typename GpuFourier<Real>::Grids grids_for(const Batch& part) const {
    return {grids_.data(), part.size(), job_.points.box};
  }

  // In 3D or in double precision, arithmetic hides the cost of scattered writes.
  bool reorders() const {
    return std::is_same_v<Real, float> && geometry_.dimensions < 3 &&
           job_.points.count >= Reorderer::fewest_points;
  }

  // Long runs of points move fewer rows for each, but the GPU must have warps enough.
  GriddingJob<Real> job_for(const Batch& part, int longest_run) const {
    constexpr int warps_per_multiprocessor = 64;
    const int together = geometry_.dimensions == 3 ? 1 : job_.strips.layers;
    const std::int64_t share =
        job_.points.count * part.size() / together / multiprocessors_ / warps_per_multiprocessor;
    GriddingJob<Real> job = job_;
    job.warp_points =
        std::clamp<std::int64_t>(round_up(share, warp_lanes), warp_lanes, longest_run);
    job.batch = part;
    return job;
  }

  Executor& executor_;
  Geometry geometry_;
  std::int64_t cells_;
  std::int64_t modes_;
  std::int64_t capacity_;
  int multiprocessors_;
  GriddingJob<Real> job_;
  PointSorter<Real> sorter_;
  double drift_cells_ = 0;  // Since the points were sorted, at most.
  Buffer<Cell> grids_;
  std::unique_ptr<GpuFourier<Real>> fourier_;
  Reorderer reorderer_{executor_};
};

}  // namespace

template <class Real>
std::unique_ptr<Engine<Real>> make_gpu_engine(Executor& executor, const Geometry& geometry,
                                              const Batch& usual) {
  return std::make_unique<GpuEngine<Real>>(executor, geometry, usual,
                                           Window(geometry.width, geometry.upsampling));
}

template std::unique_ptr<Engine<float>> make_gpu_engine(Executor&, const Geometry&, const Batch&);
template std::unique_ptr<Engine<double>> make_gpu_engine(Executor&, const Geometry&, const Batch&);

}  // namespace fringe::nufft
