// PropagationPlan: checks the arrays that it is given, and takes them to its engine in batches.
#include "fringe/propagator.h"

#include <numeric>

#include "blocks/optics/propagation_engine.h"
#include "blocks/optics/propagation_kernels.h"
#include "fringe/error.h"

namespace fringe {

using optics::PropagationGrid;

template <class Real>
class PropagationPlan<Real>::State {
 public:
  using Value = Complex<Real>;

  State(Executor& executor, const PropagationOptions& options)
      : executor_(executor),
        options_(options),
        grid_(options),
        fields_in_(optics::fields_in(options)),
        planes_out_(optics::planes_out(options)),
        engine_(optics::make_propagation_engine<Real>(executor, options)) {
    engine_->set(options);
  }

  void update(const PropagationOptions& options) {
    if (options.shape != options_.shape || options.method != options_.method ||
        options.padded != options_.padded || std::ssize(options.distances_m) != grid_.planes ||
        options.wavelengths_m.size() != options_.wavelengths_m.size() ||
        options.field_per_wavelength != options_.field_per_wavelength) {
      throw ConfigError("a plan keeps its shape, method, padding and the lengths of its lists");
    }
    engine_->set(options);
  }

  void run(std::span<const Element> input, std::span<Element> output, bool adjoint) {
    const std::int64_t input_planes = adjoint ? planes_out_ : fields_in_;
    const std::int64_t output_planes = adjoint ? fields_in_ : planes_out_;
    for_each_batch(input, input_planes, output, output_planes,
                   [&](const Value* from, Value* to, std::int64_t count) {
                     adjoint ? engine_->adjoint(from, to, count, 1)
                             : engine_->forward(from, to, count);
                   });
  }

  double value_and_gradient(std::span<const Element> fields, std::span<Element> gradient) {
    if (planes_.size() == 0) {
      planes_ = {executor_, grid_.batch * planes_out_ * grid_.samples()};
      sums_ = {executor_, lanes * (ceil_div(planes_.size(), run_length * lanes) + 1)};
    }
    double value = 0;
    for_each_batch(fields, fields_in_, gradient, fields_in_,
                   [&](const Value* from, Value* to, std::int64_t count) {
                     engine_->forward(from, planes_.data(), count);
                     engine_->adjoint(planes_.data(), to, count, 2);
                     value += power(count * planes_out_ * grid_.samples());
                   });
    return value;
  }

 private:
  static constexpr std::int64_t lanes = 256;
  static constexpr std::int64_t run_length = 32;

  template <class Work>
  void for_each_batch(std::span<const Element> input, std::int64_t input_planes,
                      std::span<Element> output, std::int64_t output_planes, const Work& work) {
    const std::int64_t input_size = input_planes * grid_.samples();
    const std::int64_t output_size = output_planes * grid_.samples();
    const std::int64_t count = std::ssize(input) / input_size;
    if (std::ssize(input) != count * input_size || std::ssize(output) != count * output_size) {
      throw Error("each propagation takes ", input_size, " elements and gives ", output_size,
                  ", but the arrays have ", input.size(), " and ", output.size());
    }
    const std::less<const Element*> before;
    if (before(input.data(), output.data() + output.size()) &&
        before(output.data(), input.data() + input.size())) {
      throw Error("the input and the output of a propagation must not overlap");
    }
    for (std::int64_t first = 0; first < count; first += grid_.batch) {
      work(reinterpret_cast<const Value*>(input.data()) + (first * input_size),
           reinterpret_cast<Value*>(output.data()) + (first * output_size),
           std::min(grid_.batch, count - first));
    }
  }

  double power(std::int64_t count) {
    using Sum = optics::SumPower<Real>;
    const std::int64_t rows = ceil_div(count, run_length * lanes);
    double* partial = sums_.data() + lanes;
    for_each(executor_, {1, rows, lanes},
             Sum{planes_.data(), nullptr, count, run_length, lanes, partial});
    for_each(executor_, {1, 1, lanes},
             Sum{nullptr, partial, rows * lanes, rows, lanes, sums_.data()});
    std::array<double, lanes> sums{};
    executor_.copy(sums.data(), sums_.data(), sizeof(sums));
    executor_.synchronize();
    return std::accumulate(sums.begin(), sums.end(), 0.0);
  }

  Executor& executor_;
  PropagationOptions options_;
  PropagationGrid grid_;
  std::int64_t fields_in_, planes_out_;
  std::unique_ptr<optics::PropagationEngine<Real>> engine_;
  Buffer<Value> planes_;
  Buffer<double> sums_;
};

template <class Real>
PropagationPlan<Real>::PropagationPlan(Executor& executor, const PropagationOptions& options) {
  options.check();
  state_ = std::make_unique<State>(executor, options);
}
template <class Real>
PropagationPlan<Real>::PropagationPlan(PropagationPlan&&) noexcept = default;
template <class Real>
PropagationPlan<Real>& PropagationPlan<Real>::operator=(PropagationPlan&&) noexcept = default;
template <class Real>
PropagationPlan<Real>::~PropagationPlan() = default;

template <class Real>
void PropagationPlan<Real>::update(const PropagationOptions& options) {
  options.check();
  state_->update(options);
}
template <class Real>
void PropagationPlan<Real>::execute(std::span<const Element> fields, std::span<Element> planes) {
  state_->run(fields, planes, false);
}
template <class Real>
void PropagationPlan<Real>::adjoint(std::span<const Element> planes, std::span<Element> fields) {
  state_->run(planes, fields, true);
}
template <class Real>
double PropagationPlan<Real>::value_and_gradient(std::span<const Element> fields,
                                                 std::span<Element> gradient) {
  return state_->value_and_gradient(fields, gradient);
}

template class PropagationPlan<float>;
template class PropagationPlan<double>;

}  // namespace fringe
