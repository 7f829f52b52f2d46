#include "blocks/optics/propagation_engine.h"

#include <bit>

#include "blocks/kit/gpu/sheet_fft.h"
#include "blocks/optics/propagation_kernels.h"
#include "fringe/error.h"

namespace fringe::optics {
namespace {

// The angular spectrum as it is defined: pad, transform, multiply, transform back and crop.
template <class Real>
class WholeSpectrum : public SpectrumEngine<Real> {
  using Base = SpectrumEngine<Real>;
  using Base::executor_, Base::grid_, Base::table_;
  using Value = Complex<Real>;

 public:
  WholeSpectrum(Executor& executor, const PropagationGrid& grid)
      : Base(executor, grid, 0, grid.bins()), fft_(make_fft<Real>(executor, grid)) {}

 private:
  void transform(const Value* from, std::int64_t apart, Value* to, std::int64_t count) override {
    for_each(executor_, {count, grid_.points[0], grid_.points[1]},
             Resize<Real>{{from, apart, grid_.size[0], grid_.size[1]}, bins_at(to, grid_), 1});
    fft_->run(to, to, count, -1);
  }
  void filter(const typename Base::Filter& job, std::int64_t count) override {
    for_each(executor_, {count, grid_.points[0], grid_.points[1]},
             ApplyTransfer<Real>{bins_at(job.from, grid_), bins_at(job.to, grid_), job.table,
                                 table_.pitch(), job.conjugate, job.add});
  }
  void transform_back(Value* from, Value* to, std::int64_t apart, Real factor,
                      std::int64_t count) override {
    fft_->run(from, from, count, 1);
    for_each(
        executor_, {count, grid_.size[0], grid_.size[1]},
        Resize<Real>{
            bins_at<const Value>(from, grid_), {to, apart, grid_.size[0], grid_.size[1]}, factor});
  }

  std::unique_ptr<Fft> fft_;
};

// Fresnel's and Fraunhofer's integrals: one FFT between two chirps, which also centre it.
template <class Real>
class SingleTransform : public PropagationEngine<Real> {
 public:
  using Value = Complex<Real>;

  SingleTransform(Executor& executor, const PropagationGrid& grid)
      : executor_(executor),
        grid_(grid),
        fft_(make_fft<Real>(executor, grid)),
        before_(executor, grid.size[0] + grid.size[1]),
        after_(executor, before_.size()) {}

  void set(const PropagationOptions& options) override {
    const PropagationGrid grid(options);
    const double distance_m = options.distances_m.front();
    const double area_m2 = options.wavelength_m * distance_m;
    const double waves = distance_m / options.wavelength_m;
    const double curved = options.method == PropagationMethod::fresnel ? 1 : 0;
    sign_ = distance_m > 0 ? -1 : 1;
    std::vector<Value> before;
    std::vector<Value> after;
    if (options.shape.size() == 1) before = after = {{1, 0}};
    for (int axis = 2 - std::ssize(options.shape); axis < 2; ++axis) {
      const std::int64_t size = grid.size[axis];
      const std::int64_t middle = size / 2;
      const double step_m = grid.extent_m[axis] / size;
      const double far_step_m = area_m2 / grid.extent_m[axis];
      const auto ramp = [&](std::int64_t j) { return -sign_ * double(j * middle % size) / size; };
      const double common = (sign_ / 8.0) + (axis == 1 ? waves - std::rint(waves) : 0);
      for (std::int64_t j = 0; j < size; ++j) {
        const double x_m = (j - middle) * step_m;
        const double far_x_m = (j - middle) * far_step_m;
        before.push_back(phasor<Real>((curved * x_m * x_m / (2 * area_m2)) + ramp(j)));
        after.push_back(
            phasor<Real>((far_x_m * far_x_m / (2 * area_m2)) + ramp(j - middle) + common,
                         step_m / std::sqrt(std::abs(area_m2))));
      }
    }
    before_.upload(executor_, before);
    after_.upload(executor_, after);
  }

  void forward(const Value* fields, Value* planes, std::int64_t count) override {
    run(fields, planes, count, false, 1);
  }
  void adjoint(const Value* planes, Value* fields, std::int64_t count, Real factor) override {
    run(planes, fields, count, true, factor);
  }

 private:
  void run(const Value* from, Value* to, std::int64_t count, bool adjoint, Real factor) {
    const Sheets<Value> result = fields_at(to, grid_);
    const Grid cells{count, result.height, result.width};
    for_each(executor_, cells,
             ApplyFactors<Real>{from, result, (adjoint ? after_ : before_).data(), adjoint, 1});
    fft_->run(to, to, count, adjoint ? -sign_ : sign_);
    for_each(executor_, cells,
             ApplyFactors<Real>{to, result, (adjoint ? before_ : after_).data(), adjoint, factor});
  }

  Executor& executor_;
  PropagationGrid grid_;
  std::unique_ptr<Fft> fft_;
  Buffer<Value> before_, after_;
  int sign_ = -1;
};

}  // namespace

PropagationGrid::PropagationGrid(const PropagationOptions& options)
    : planes(std::ssize(options.distances_m)) {
  const bool padded = options.padded && keeps_extent(options.method);
  const std::size_t first = 2 - options.shape.size();
  for (std::size_t i = 0; i < options.shape.size(); ++i) {
    size.at(first + i) = options.shape[i];
    points.at(first + i) = options.shape[i] * (padded ? 2 : 1);
    extent_m.at(first + i) = options.extent_m[i % options.extent_m.size()];
  }
  // Equal parts of the usual batch, each enough to fill a GPU.
  batch = ceil_div(options.batch, ceil_div(options.batch, ceil_div(1 << 23, bins())));
}

// A thread block holds two lines in shared memory; for powers of two, with gaps.
SpectrumChoice SpectrumChoice::of(Device device, const PropagationGrid& grid, bool is_double) {
  if (is_double) return {Way::whole, "cuFFT, because no fused kernel has double precision"};
  const std::int64_t room = gpu_info(device).shared_bytes / (2 * sizeof(Cf));
  const auto is_power = [&](int points) {
    return std::has_single_bit<unsigned>(points) && points >= 256 && points <= 8192 &&
           points + (points / 16) <= room;
  };
  if (std::ranges::all_of(grid.points, is_power)) return {Way::fused, "fused"};
  const auto fits = [&](int points) {
    return points >= 200 && points <= room && !SheetFft::radices(points).empty();
  };
  if (std::ranges::all_of(grid.points, fits)) return {Way::sheets, "fused"};
  return {
      Way::whole,
      concat("cuFFT, because the fused kernels take two axes that are padded to between 200 and ",
             room, " points, with no prime factor above 7")};
}

double band_limit(const PropagationGrid& grid, int axis, double distance_m) {
  const double period_m = grid.extent_m.at(axis) * grid.points.at(axis) / grid.size.at(axis);
  return 1 / std::hypot(2 * distance_m / period_m, 1.0);
}

template <class Real>
TransferTable<Real>::TransferTable(Executor& executor, const PropagationGrid& grid, int outer)
    : executor_(executor),
      outer_(outer),
      rows_((grid.points.at(outer) / 2) + 1),
      pitch_(round_up((grid.points.at(1 - outer) / 2) + 1, 8)),
      values_(executor, grid.planes * rows_ * pitch_) {}

template <class Real>
void TransferTable<Real>::fill(const PropagationOptions& options) {
  const PropagationGrid grid(options);
  const bool corrects = options.method == PropagationMethod::scalable;
  for (std::int64_t plane = 0; plane < grid.planes; ++plane) {
    const double distance_m = options.distances_m[plane];
    const auto axis = [&](int index) {
      const double period_m = grid.extent_m.at(index) * grid.points.at(index) / grid.size.at(index);
      return TransferAxis{
          options.wavelength_m / period_m,
          corrects ? period_m / (2 * std::abs(distance_m)) : band_limit(grid, index, distance_m)};
    };
    for_each(executor_, {1, rows_, pitch_},
             FillTransfer<Real>{values_.data() + (plane * rows_ * pitch_), pitch_, axis(outer_),
                                axis(1 - outer_), distance_m / options.wavelength_m,
                                1.0 / grid.bins(), options.band_limited, corrects});
  }
}

template <class Real>
std::unique_ptr<PropagationEngine<Real>> make_whole_propagation(Executor& executor,
                                                                const PropagationGrid& grid) {
  return std::make_unique<WholeSpectrum<Real>>(executor, grid);
}

template <class Real>
std::unique_ptr<PropagationEngine<Real>> make_single_transform(Executor& executor,
                                                               const PropagationGrid& grid) {
  return std::make_unique<SingleTransform<Real>>(executor, grid);
}

template <class Real>
std::unique_ptr<PropagationEngine<Real>> make_spectrum_engine(Executor& executor,
                                                              const PropagationGrid& grid) {
  if (!executor.device().is_gpu()) return make_cpu_propagation<Real>(executor, grid);
  if constexpr (with_cuda && std::is_same_v<Real, float>) {
    const SpectrumChoice::Way way = SpectrumChoice::of(executor.device(), grid, false).way;
    if (way == SpectrumChoice::Way::fused) return make_fused_propagation(executor, grid);
    if (way == SpectrumChoice::Way::sheets) return make_sheet_propagation(executor, grid);
  }
  return make_whole_propagation<Real>(executor, grid);
}

template class TransferTable<float>;
template class TransferTable<double>;
template std::unique_ptr<PropagationEngine<float>> make_whole_propagation(Executor&,
                                                                          const PropagationGrid&);
template std::unique_ptr<PropagationEngine<float>> make_spectrum_engine(Executor&,
                                                                        const PropagationGrid&);
template std::unique_ptr<PropagationEngine<double>> make_spectrum_engine(Executor&,
                                                                         const PropagationGrid&);
template std::unique_ptr<PropagationEngine<float>> make_single_transform(Executor&,
                                                                         const PropagationGrid&);
template std::unique_ptr<PropagationEngine<double>> make_single_transform(Executor&,
                                                                          const PropagationGrid&);

}  // namespace fringe::optics
