// Binds the classes that compute with no pipeline around them. Arrays come as addresses, with the
// CUDA stream that the caller works on.
#include <mutex>
#include <variant>

#include "core/device/gpu.h"
#include "fringe/correlator.h"
#include "fringe/filter_bank.h"
#include "fringe/nufft.h"
#include "fringe/propagator.h"
#include "tools/python/bindings.h"

namespace fringe::python {
namespace {

/// Where a plan works. On a GPU its own stream first waits for the caller's, and then the caller's
/// waits for it. The host waits for neither.
class Queue {
 public:
  Queue(int gpu, int threads) : executor(Device{gpu}, threads) {
    if (gpu >= 0) event_ = detail::gpu::create_event(false);
  }

  template <class Work>
  void run(Address caller, const Work& work) {
    const nb::gil_scoped_release released;
    const std::scoped_lock lock(mutex_);
    if (!event_) return work();
    detail::gpu::use(executor.device());
    order(pointer<CUstream_st>(caller), executor.stream());
    work();
    order(executor.stream(), pointer<CUstream_st>(caller));
  }

  Executor executor;

 private:
  void order(Stream first, Stream then) const {
    detail::gpu::record(event_, first);
    detail::gpu::wait(event_, then);
  }

  std::mutex mutex_;
  detail::gpu::Event event_;
};

template <class T>
std::span<T> span_at(Address address, std::size_t count) {
  return {pointer<T>(address), count};
}

/// A NufftPlan or a PropagationPlan, in either precision.
template <template <class> class Plan, class Options>
struct LinearPlan {
  LinearPlan(Queue& where, const Options& options, bool is_double)
      : queue(where), plan(make(options, is_double)) {}

  using Either = std::variant<Plan<float>, Plan<double>>;
  Either make(const Options& options, bool is_double) {
    const nb::gil_scoped_release released;
    return is_double ? Either(Plan<double>(queue.executor, options))
                     : Either(Plan<float>(queue.executor, options));
  }

  template <class Work>
  void run(Address stream, const Work& work) {
    queue.run(stream, [&] { std::visit(work, plan); });
  }

  void execute(Address stream, Address from, std::size_t inputs, Address to, std::size_t outputs,
               bool adjoint) {
    run(stream, [&]<class Real>(Plan<Real>& own) {
      const auto input = span_at<const std::complex<Real>>(from, inputs);
      const auto output = span_at<std::complex<Real>>(to, outputs);
      adjoint ? own.adjoint(input, output) : own.execute(input, output);
    });
  }

  Queue& queue;
  Either plan;
};

using AnyNufft = LinearPlan<NufftPlan, NufftOptions>;
using AnyPropagation = LinearPlan<PropagationPlan, PropagationOptions>;

void bind_nufft(nb::module_& module) {
  nb::class_<NufftOptions>(module, "NufftOptions")
      .def("__init__",
           [](NufftOptions* self, int type, const Sizes& modes, int dimensions, double tolerance,
              int sign, std::int64_t batch, bool fft_order, bool grid_only) {
             new (self) NufftOptions{type,
                                     modes,
                                     dimensions,
                                     tolerance,
                                     sign,
                                     batch,
                                     fft_order ? ModeOrder::fft : ModeOrder::ascending,
                                     grid_only};
           })
      .def("check",
           [](const NufftOptions& self, bool is_double) {
             is_double ? NufftPlan<double>::check(self) : NufftPlan<float>::check(self);
           })
      .def("kernel_transform",
           [](const NufftOptions& self, bool is_double, const std::vector<double>& at) {
             return is_double ? NufftPlan<double>::kernel_transform(self, at)
                              : NufftPlan<float>::kernel_transform(self, at);
           });
  nb::class_<AnyNufft>(module, "Nufft")
      .def(nb::init<Queue&, const NufftOptions&, bool>(), nb::keep_alive<1, 2>())
      .def("place",
           [](AnyNufft& self, Address stream, Address values, std::size_t count, bool is_double,
              bool targets) {
             const NufftCoordinates list =
                 is_double ? NufftCoordinates(span_at<const double>(values, count))
                           : NufftCoordinates(span_at<const float>(values, count));
             self.run(stream, [&](auto& plan) {
               targets ? plan.set_targets(list) : plan.set_points(list);
             });
           })
      .def("execute", &AnyNufft::execute);
}

void bind_propagation(nb::module_& module) {
  using Numbers = const std::vector<double>&;
  nb::class_<PropagationOptions>(module, "PropagationOptions")
      .def("__init__",
           [](PropagationOptions* self, const Sizes& shape, Numbers extent_m, Numbers wavelengths_m,
              Numbers distances_m, int method, bool padded, bool band_limited, std::int64_t batch,
              Numbers tilt_rad, bool field_per_wavelength) {
             const bool one = wavelengths_m.size() == 1;
             PropagationOptions options{shape,
                                        extent_m,
                                        one ? wavelengths_m.front() : 0,
                                        distances_m,
                                        static_cast<PropagationMethod>(method),
                                        padded,
                                        band_limited,
                                        batch,
                                        tilt_rad,
                                        one ? std::vector<double>() : wavelengths_m,
                                        field_per_wavelength && !one};
             options.check();
             new (self) PropagationOptions(std::move(options));
           })
      .def("output_extent", &PropagationOptions::output_extent_m)
      .def("output_center", &PropagationOptions::output_center_m)
      .def("sampling_warning", &PropagationOptions::sampling_warning);
  nb::class_<AnyPropagation>(module, "Propagation")
      .def(nb::init<Queue&, const PropagationOptions&, bool>(), nb::keep_alive<1, 2>())
      .def("execute", &AnyPropagation::execute);
}

/// A plan with the queue that it works on.
template <class Plan>
struct Queued {
  Queued(Queue& where, const typename Plan::Options& options)
      : queue(where), plan(where.executor, options) {}

  Queue& queue;
  Plan plan;
};

void bind_filter_bank(nb::module_& module) {
  using Bank = Queued<FilterBank>;
  nb::class_<FilterBank::Options>(module, "FilterBankOptions")
      .def("__init__",
           [](FilterBank::Options* self, int channels, int taps, int window,
              const std::string& dtype, int inputs) {
             new (self) FilterBank::Options{channels, taps, static_cast<FilterBank::Window>(window),
                                            parse_dtype(dtype), inputs};
           })
      .def("filter", FilterBank::filter);
  nb::class_<Bank>(module, "FilterBank")
      .def(nb::init<Queue&, const FilterBank::Options&>(), nb::keep_alive<1, 2>())
      .def("run",
           [](Bank& self, Address stream, Address samples, std::int64_t count, Address spectra) {
             self.queue.run(
                 stream, [&] { self.plan.run(pointer(samples), count, pointer<cf32>(spectra)); });
           });
}

void bind_correlator(nb::module_& module) {
  using Sums = Queued<Correlator>;
  nb::class_<Sums>(module, "Correlator")
      .def(
          "__init__",
          [](Sums* self, Queue& queue, const Sizes& shape, const std::string& dtype,
             std::int64_t gulp, bool fp32) {
            using Precision = Correlator::Precision;
            new (self) Sums(queue, {.channels = shape.at(0),
                                    .antennas = shape.at(1),
                                    .pols = shape.at(2),
                                    .dtype = parse_dtype(dtype),
                                    .gulp = gulp,
                                    .precision = fp32 ? Precision::fp32 : Precision::fp16});
          },
          nb::keep_alive<1, 2>())
      .def("frames", [](const Sums& self) { return self.plan.frames(); })
      .def("add",
           [](Sums& self, Address stream, Address voltages, std::int64_t frames) {
             self.queue.run(stream, [&] { self.plan.add({pointer(voltages), frames}); });
           })
      .def("finish",
           [](Sums& self, Address stream, Address voltages, std::int64_t frames, Address to) {
             self.queue.run(stream, [&] {
               self.plan.finish({pointer(voltages), frames}, span_at<cf32>(to, self.plan.size()));
             });
           });
}

}  // namespace

void bind_plans(nb::module_& module) {
  nb::class_<Queue>(module, "Queue")
      .def(nb::init<int, int>())
      .def("synchronize", [](const Queue& self) { self.executor.synchronize(); }, WithoutGil());
  bind_nufft(module);
  bind_propagation(module);
  bind_filter_bank(module);
  bind_correlator(module);
}

}  // namespace fringe::python
