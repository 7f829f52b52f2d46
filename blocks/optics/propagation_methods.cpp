// The methods that are made of others, and the choice between all of them.
#include "blocks/optics/propagation_engine.h"
#include "blocks/optics/propagation_kernels.h"

namespace fringe::optics {
namespace {

// The grid that the scalable method works on: the field's, padded to twice its size.
PropagationOptions widened(PropagationOptions options) {
  for (std::int64_t& size : options.shape) size *= 2;
  for (double& extent_m : options.extent_m) extent_m *= 2;
  return options;
}

// The scalable angular spectrum (Heintzmann, Loetgering and Wechsler, Optica 10, 1407). The padded
// field is first filtered by what Fresnel's approximation lacks. Fresnel's integral then carries it
// to a wider grid, of which the middle is kept.
template <class Real>
class Scalable : public PropagationEngine<Real> {
 public:
  using Value = Complex<Real>;

  Scalable(Executor& executor, const PropagationOptions& options)
      : executor_(executor),
        field_(options),
        wide_(widened(options)),
        correction_(make_spectrum_engine<Real>(executor, wide_)),
        fresnel_(make_single_transform<Real>(executor, wide_)),
        padded_(executor, wide_.batch * wide_.samples()),
        between_(executor, padded_.size()) {}

  void set(const PropagationOptions& options) override {
    PropagationOptions wide = widened(options);
    correction_->set(wide);
    wide.method = PropagationMethod::fresnel;
    fresnel_->set(wide);
  }

  void forward(const Value* fields, Value* planes, std::int64_t count) override {
    while_padded(fields, planes, count, 1, [&](std::int64_t part) {
      correction_->forward(padded_.data(), between_.data(), part);
      fresnel_->forward(between_.data(), padded_.data(), part);
    });
  }

  void adjoint(const Value* planes, Value* fields, std::int64_t count, Real factor) override {
    while_padded(planes, fields, count, factor, [&](std::int64_t part) {
      fresnel_->adjoint(padded_.data(), between_.data(), part, 1);
      correction_->adjoint(between_.data(), padded_.data(), part, 1);
    });
  }

 private:
  template <class Work>
  void while_padded(const Value* from, Value* to, std::int64_t count, Real factor,
                    const Work& work) {
    const int top = (wide_.size[0] / 2) - (field_.size[0] / 2);
    const int left = (wide_.size[1] / 2) - (field_.size[1] / 2);
    for (std::int64_t first = 0; first < count; first += wide_.batch) {
      const std::int64_t part = std::min(wide_.batch, count - first);
      const std::int64_t offset = first * field_.samples();
      for_each(executor_, {part, wide_.size[0], wide_.size[1]},
               Resize<Real>{fields_at(from + offset, field_), fields_at(padded_.data(), wide_), 1,
                            -top, -left});
      work(part);
      for_each(executor_, {part, field_.size[0], field_.size[1]},
               Resize<Real>{fields_at<const Value>(padded_.data(), wide_),
                            fields_at(to + offset, field_), factor, top, left});
    }
  }

  Executor& executor_;
  PropagationGrid field_, wide_;
  std::unique_ptr<PropagationEngine<Real>> correction_, fresnel_;
  Buffer<Value> padded_, between_;
};

// The shifted angular spectrum (Matsushima, Optics Express 18, 18453). The beam's own phase slope
// is taken out before the FFT and put back afterwards, so the grid need not resolve it.
template <class Real>
class Shifted : public PropagationEngine<Real> {
 public:
  using Value = Complex<Real>;

  Shifted(Executor& executor, const PropagationGrid& grid)
      : executor_(executor),
        grid_(grid),
        fft_(make_fft<Real>(executor, grid)),
        table_(executor, grid.bins()),
        slope_(executor, grid.size[0] + grid.size[1]),
        padded_(executor, grid.batch * grid.bins()) {}

  void set(const PropagationOptions& options) override {
    const PropagationGrid grid(options);
    const double distance_m = options.distances_m.front();
    std::array<TiltedAxis, 2> axes{};
    std::vector<Value> slope;
    for (int axis = 0; axis < 2; ++axis) {
      const int given = axis - 2 + static_cast<int>(options.tilt_rad.size());
      const double tilt = given >= 0 ? options.tilt_rad[given] : 0;
      const double step_m = grid.extent_m[axis] / grid.size[axis];
      const double period_m = step_m * grid.points[axis];
      axes[axis] = {grid.points[axis], options.wavelength_m / period_m, std::sin(tilt),
                    std::tan(tilt), 2 * distance_m / period_m};
      const int middle = grid.size[axis] / 2;
      for (int j = -middle; j < grid.size[axis] - middle; ++j)
        slope.push_back(phasor<Real>(j * step_m * axes[axis].sine / options.wavelength_m));
    }
    slope_.upload(executor_, slope);
    for_each(
        executor_, {1, grid.points[0], grid.points[1]},
        FillTiltedTransfer<Real>{table_.data(), axes[0], axes[1], distance_m / options.wavelength_m,
                                 1.0 / grid.bins(), options.band_limited});
  }

  void forward(const Value* fields, Value* planes, std::int64_t count) override {
    run(fields, planes, count, false, 1);
  }
  void adjoint(const Value* planes, Value* fields, std::int64_t count, Real factor) override {
    run(planes, fields, count, true, factor);
  }

 private:
  void run(const Value* from, Value* to, std::int64_t count, bool adjoint, Real factor) {
    const Grid samples{count, grid_.size[0], grid_.size[1]};
    const Grid bins{count, grid_.points[0], grid_.points[1]};
    const Sheets<Value> result = fields_at(to, grid_);
    const Sheets<Value> padded = bins_at(padded_.data(), grid_);
    for_each(executor_, samples, ApplyFactors<Real>{from, result, slope_.data(), true, 1});
    for_each(executor_, bins, Resize<Real>{fields_at<const Value>(to, grid_), padded, 1});
    fft_->run(padded.data, padded.data, count, -1);
    for_each(executor_, bins, MultiplySheets<Real>{padded, table_.data(), adjoint});
    fft_->run(padded.data, padded.data, count, 1);
    for_each(executor_, samples, Resize<Real>{bins_at<const Value>(padded.data, grid_), result, 1});
    for_each(executor_, samples, ApplyFactors<Real>{to, result, slope_.data(), false, factor});
  }

  Executor& executor_;
  PropagationGrid grid_;
  std::unique_ptr<Fft> fft_;
  Buffer<Value> table_, slope_, padded_;
};

// An engine for each wavelength. Each wants its fields and planes side by side, so they are copied
// out of the caller's arrays and back.
template <class Real>
class ManyWavelengths : public PropagationEngine<Real> {
 public:
  using Value = Complex<Real>;

  ManyWavelengths(Executor& executor, const PropagationOptions& options)
      : executor_(executor),
        grid_(options),
        inputs_(fields_in(options)),
        fields_(executor, grid_.batch * grid_.samples()),
        planes_(executor, fields_.size() * grid_.planes) {
    for (const PropagationOptions& each : split_wavelengths(options))
      engines_.push_back(make_propagation_engine<Real>(executor, each));
  }

  void set(const PropagationOptions& options) override {
    const std::vector<PropagationOptions> each = split_wavelengths(options);
    for (std::size_t i = 0; i < each.size(); ++i) engines_[i]->set(each[i]);
  }

  void forward(const Value* fields, Value* planes, std::int64_t count) override {
    for (std::int64_t i = 0; i < std::ssize(engines_); ++i) {
      if (inputs_ > 1)
        copy(one_of(fields, 1, i, inputs_), one_of(fields_.data(), 1, 0, 1), count, false);
      engines_[i]->forward(inputs_ > 1 ? fields_.data() : fields, planes_.data(), count);
      copy(one_of<const Value>(planes_.data(), grid_.planes, 0, 1),
           one_of(planes, grid_.planes, i, std::ssize(engines_)), count, false);
    }
  }

  void adjoint(const Value* planes, Value* fields, std::int64_t count, Real factor) override {
    for (std::int64_t i = 0; i < std::ssize(engines_); ++i) {
      copy(one_of(planes, grid_.planes, i, std::ssize(engines_)),
           one_of(planes_.data(), grid_.planes, 0, 1), count, false);
      engines_[i]->adjoint(planes_.data(), fields_.data(), count, factor);
      copy(one_of<const Value>(fields_.data(), 1, 0, 1), one_of(fields, 1, i % inputs_, inputs_),
           count, i >= inputs_);
    }
  }

 private:
  // Of [batch][wavelengths][stack][shape], the stacks of one wavelength.
  template <class T>
  Sheets<T> one_of(T* data, std::int64_t stack, std::int64_t index,
                   std::int64_t wavelengths) const {
    const std::int64_t size = stack * grid_.samples();
    return {data + (index * size), wavelengths * size, static_cast<int>(stack * grid_.size[0]),
            grid_.size[1]};
  }

  void copy(Sheets<const Value> from, Sheets<Value> to, std::int64_t count, bool add) {
    for_each(executor_, {count, to.height, to.width}, Resize<Real>{from, to, 1, 0, 0, add});
  }

  Executor& executor_;
  PropagationGrid grid_;
  std::int64_t inputs_;
  Buffer<Value> fields_, planes_;
  std::vector<std::unique_ptr<PropagationEngine<Real>>> engines_;
};

}  // namespace

template <class Real>
std::unique_ptr<PropagationEngine<Real>> make_propagation_engine(
    Executor& executor, const PropagationOptions& options) {
  if (!options.wavelengths_m.empty())
    return std::make_unique<ManyWavelengths<Real>>(executor, options);
  const PropagationGrid grid(options);
  switch (options.method) {
    case PropagationMethod::angular_spectrum:
      return make_spectrum_engine<Real>(executor, grid);
    case PropagationMethod::scalable:
      return std::make_unique<Scalable<Real>>(executor, options);
    case PropagationMethod::shifted:
      return std::make_unique<Shifted<Real>>(executor, grid);
    default:
      return make_single_transform<Real>(executor, grid);
  }
}

template std::unique_ptr<PropagationEngine<float>> make_propagation_engine(
    Executor&, const PropagationOptions&);
template std::unique_ptr<PropagationEngine<double>> make_propagation_engine(
    Executor&, const PropagationOptions&);

PropagationNeeds PropagationNeeds::of(Device device, const PropagationOptions& options,
                                      bool is_double) {
  const bool scalable = options.method == PropagationMethod::scalable;
  if (!scalable && !keeps_extent(options.method)) return {};
  const PropagationGrid grid(scalable ? widened(options) : options);
  const std::int64_t element_bytes = is_double ? 16 : 8;
  const std::int64_t field_bytes = grid.samples() * element_bytes;
  const std::int64_t bin_bytes = grid.bins() * element_bytes;
  const std::int64_t fields = std::min(ceil_div(device.is_gpu() ? 32 << 20 : 1 << 20, field_bytes),
                                       ceil_div(1 << 23, grid.bins()));
  PropagationNeeds needs;
  std::int64_t work_bytes = field_bytes * grid.points[1] / grid.size[1];
  std::int64_t table_bytes = grid.planes * bin_bytes / 4;
  if (options.method == PropagationMethod::shifted) {
    work_bytes = 2 * bin_bytes;
    table_bytes = bin_bytes;
  } else if (device.is_gpu()) {
    const SpectrumChoice choice = SpectrumChoice::of(device, grid, is_double);
    needs.path = choice.text;
    if (choice.way == SpectrumChoice::Way::whole) work_bytes = 2 * bin_bytes;
  }
  if (scalable) work_bytes += 3 * field_bytes;
  needs.bytes = table_bytes + (std::min<std::int64_t>(grid.planes, 2) * fields * work_bytes);
  if (const std::int64_t wavelengths = std::ssize(options.wavelengths_m); wavelengths > 0)
    needs.bytes = (wavelengths * needs.bytes) + ((1 + grid.planes) * fields * field_bytes);
  return needs;
}

}  // namespace fringe::optics
