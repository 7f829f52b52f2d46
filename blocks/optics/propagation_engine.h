// The ways in which a PropagationPlan does its work.
#pragma once

#include <array>

#include "blocks/kit/fft_engine.h"
#include "blocks/kit/gpu/complex.h"
#include "blocks/kit/gpu/for_each.h"
#include "blocks/optics/propagation_kernels.h"
#include "fringe/buffer.h"
#include "fringe/propagator.h"

namespace fringe::optics {

/// The options, with two axes always: a field of one axis has a height of 1, which is not padded.
struct PropagationGrid {
  explicit PropagationGrid(const PropagationOptions& options);

  std::array<int, 2> size{1, 1};
  std::array<int, 2> points{1, 1};  ///< Of the FFT.
  std::array<double, 2> extent_m{1, 1};
  std::int64_t planes = 1;  ///< At one wavelength.
  std::int64_t batch = 1;   ///< The most fields that an engine takes at once.

  [[nodiscard]] std::int64_t samples() const { return std::int64_t{size[0]} * size[1]; }
  [[nodiscard]] std::int64_t bins() const { return std::int64_t{points[0]} * points[1]; }
};

/// A batch of the grid's fields, or of its padded transforms.
template <class T>
Sheets<T> fields_at(T* data, const PropagationGrid& grid) {
  return {data, grid.samples(), grid.size[0], grid.size[1]};
}
template <class T>
Sheets<T> bins_at(T* data, const PropagationGrid& grid) {
  return {data, grid.bins(), grid.points[0], grid.points[1]};
}

template <class Real>
std::unique_ptr<Fft> make_fft(Executor& executor, const PropagationGrid& grid) {
  return Fft::make(executor, {{grid.points[0], grid.points[1]},
                              FftKind::complex,
                              std::is_same_v<Real, double>,
                              grid.batch});
}

/// Whether a method's planes are as wide as its fields.
inline bool keeps_extent(PropagationMethod method) {
  return method == PropagationMethod::angular_spectrum || method == PropagationMethod::shifted;
}

/// The options for each of the wavelengths alone.
std::vector<PropagationOptions> split_wavelengths(const PropagationOptions& options);

/// The fields that go into one propagation, and the planes that come of it.
std::int64_t fields_in(const PropagationOptions& options);
std::int64_t planes_out(const PropagationOptions& options);

/// About what an engine allocates, and for the angular spectrum on a GPU, which way it takes.
struct PropagationNeeds {
  std::int64_t bytes = 0;
  std::string path = {};

  static PropagationNeeds of(Device device, const PropagationOptions& options, bool is_double);
};

template <class Real>
class PropagationEngine {
 public:
  using Value = Complex<Real>;

  virtual ~PropagationEngine() = default;

  /// Fills the tables. It is called before any work.
  virtual void set(const PropagationOptions& options) = 0;
  virtual void forward(const Value* fields, Value* planes, std::int64_t count) = 0;
  /// The result is multiplied by `factor`.
  virtual void adjoint(const Value* planes, Value* fields, std::int64_t count, Real factor) = 0;
};

/// A quarter of each plane's transfer function, with the inverse FFT's normalisation:
/// [plane][outer][inner], from frequency 0 to Nyquist's.
template <class Real>
class TransferTable {
 public:
  /// `outer` is the grid's axis that is outermost here.
  TransferTable(Executor& executor, const PropagationGrid& grid, int outer);

  void fill(const PropagationOptions& options);
  [[nodiscard]] std::int64_t pitch() const { return pitch_; }
  [[nodiscard]] const Complex<Real>* of(std::int64_t plane) const {
    return values_.data() + (plane * rows_ * pitch_);
  }

 private:
  Executor& executor_;
  int outer_;
  std::int64_t rows_, pitch_;
  Buffer<Complex<Real>> values_;
};

/// The angular spectrum, for any three steps that make it. Between them a field takes `stride`
/// elements, arranged as the steps like.
template <class Real>
class SpectrumEngine : public PropagationEngine<Real> {
 public:
  using Value = Complex<Real>;

  void set(const PropagationOptions& options) override { table_.fill(options); }

  void forward(const Value* fields, Value* planes, std::int64_t count) override {
    const std::int64_t samples = grid_.samples();
    transform(fields, samples, field_, count);
    for (std::int64_t plane = 0; plane < grid_.planes; ++plane) {
      filter({field_, plane_, table_.of(plane), false, false}, count);
      transform_back(plane_, planes + (plane * samples), grid_.planes * samples, 1, count);
    }
  }

  void adjoint(const Value* planes, Value* fields, std::int64_t count, Real factor) override {
    const std::int64_t samples = grid_.samples();
    for (std::int64_t plane = 0; plane < grid_.planes; ++plane) {
      transform(planes + (plane * samples), grid_.planes * samples, plane_, count);
      filter({plane_, field_, table_.of(plane), true, plane > 0}, count);
    }
    transform_back(field_, fields, samples, factor, count);
  }

 protected:
  struct Filter {
    Value *from, *to;  ///< They may be the same.
    const Value* table;
    bool conjugate;  ///< The table.
    bool add;        ///< To what `to` holds.
  };

  SpectrumEngine(Executor& executor, const PropagationGrid& grid, int table_outer,
                 std::int64_t stride)
      : executor_(executor),
        grid_(grid),
        table_(executor, grid, table_outer),
        stride_(stride),
        memory_(executor, (grid.planes > 1 ? 2 : 1) * grid.batch * stride),
        field_(memory_.data()),
        plane_(field_ + (grid.planes > 1 ? grid.batch * stride : 0)) {}

  /// `apart` is the number of elements from one of the caller's fields to the next.
  virtual void transform(const Value* from, std::int64_t apart, Value* to, std::int64_t count) = 0;
  virtual void filter(const Filter& job, std::int64_t count) = 0;
  virtual void transform_back(Value* from, Value* to, std::int64_t apart, Real factor,
                              std::int64_t count) = 0;

  Executor& executor_;
  PropagationGrid grid_;
  TransferTable<Real> table_;
  std::int64_t stride_;

 private:
  Buffer<Value> memory_;
  Value *field_, *plane_;  // They share memory if there is one plane.
};

/// The highest frequency that the band limit keeps along an axis, in units of 1 / wavelength.
double band_limit(const PropagationGrid& grid, int axis, double distance_m);

template <class Real>
std::unique_ptr<PropagationEngine<Real>> make_propagation_engine(Executor& executor,
                                                                 const PropagationOptions& options);

/// The quickest engine of the angular spectrum on this grid.
template <class Real>
std::unique_ptr<PropagationEngine<Real>> make_spectrum_engine(Executor& executor,
                                                              const PropagationGrid& grid);
/// Fresnel's or Fraunhofer's integral.
template <class Real>
std::unique_ptr<PropagationEngine<Real>> make_single_transform(Executor& executor,
                                                               const PropagationGrid& grid);

/// The angular spectrum as it is defined, for any grid and device.
template <class Real>
std::unique_ptr<PropagationEngine<Real>> make_whole_propagation(Executor& executor,
                                                                const PropagationGrid& grid);

/// The angular spectrum on the CPU, with each column transformed and filtered within the cache.
template <class Real>
std::unique_ptr<PropagationEngine<Real>> make_cpu_propagation(Executor& executor,
                                                              const PropagationGrid& grid);

/// How a GPU makes the angular spectrum.
struct SpectrumChoice {
  enum class Way : std::uint8_t { fused, sheets, whole };
  Way way;
  std::string text;  ///< For Block::set_path.

  static SpectrumChoice of(Device device, const PropagationGrid& grid, bool is_double);
};

/// Both take three passes over memory, for the grids that SpectrumChoice gives them.
std::unique_ptr<PropagationEngine<float>> make_sheet_propagation(Executor& executor,
                                                                 const PropagationGrid& grid);
std::unique_ptr<PropagationEngine<float>> make_fused_propagation(Executor& executor,
                                                                 const PropagationGrid& grid);

}  // namespace fringe::optics
