// NufftPlan: checks what it is given, and brings it to the device's engine.
#include <limits>
#include <optional>

#include "blocks/nufft/engine.h"
#include "blocks/nufft/point_kernels.h"
#include "blocks/nufft/type3.h"
#include "core/device/gpu.h"
#include "fringe/error.h"
#include "fringe/nufft.h"

namespace fringe {
namespace nufft {

// Coordinates that type 3 keeps on the host, because its grid depends on points and targets alike.
class HostPoints {
 public:
  HostPoints(const Executor& executor, const NufftCoordinates& coordinates, const PointList& shape,
             std::span<const double> scales, const char* what)
      : values_(coordinates.is_double ? coordinates.size : (coordinates.size + 1) / 2),
        scales_(scales.begin(), scales.end()),
        shape_(shape) {
    executor.copy(values_.data(), coordinates.data,
                  coordinates.size * (coordinates.is_double ? 8 : 4));
    executor.synchronize();
    const PointList all = list();
    for (std::int64_t i = 0; i < all.sets * all.count; ++i) {
      for (int column = 0; column < all.dimensions; ++column) {
        if (!std::isfinite(all.at(i / all.count, i % all.count, column))) {
          nufft::refuse_not_finite(what, all, i);
        }
      }
    }
  }

  [[nodiscard]] PointList list() const {
    PointList list = shape_;
    list.data = values_.data();
    list.scales = scales_.empty() ? nullptr : scales_.data();
    return list;
  }

 private:
  std::vector<double> values_;  // Or pairs of floats.
  std::vector<double> scales_;
  PointList shape_;
};

// The engines' modes ascend, and their grids start at 0 as an FFT's do.
static bool rolls(const NufftOptions& options) {
  return options.grid_only != (options.mode_order == ModeOrder::fft);
}

}  // namespace nufft

using nufft::HostPoints;
using nufft::PointList;
using nufft::rolls;

template <class Real>
class NufftPlan<Real>::State {
 public:
  State(Executor& executor, const NufftOptions& options)
      : executor_(executor),
        options_(options),
        dimensions_(options.type == 3 ? options.dimensions : std::ssize(options.modes)),
        sign_(options.sign.value_or(options.type == 2 ? -1 : 1)) {
    if (options.type == 3) {
      type3_.emplace(executor, options, sign_);
    } else {
      modes_ = 1;
      for (const std::int64_t size : options.modes) modes_ *= size;
    }
  }

  void set_points(const NufftCoordinates& points, std::int64_t sets,
                  std::span<const double> scales) {
    if (sets < 1) throw Error("a NUFFT needs at least one set of points");
    PointList list = shape_of(points, scales.empty() ? sets : 1, "points");
    list.sets = sets;
    if (list.count > most_points / sets) {
      throw Error("a NUFFT takes at most ", most_points, " points in all; split them up");
    }
    ready_ = false;
    points_ = list.count;
    sets_ = sets;
    if (type3_) {
      host_points_.emplace(executor_, points, list, scales, "point");
      set_up_type3();
      return;
    }
    list.data = reachable(points.data, points.size * (points.is_double ? 8 : 4), staged_input_);
    if (!scales.empty()) {
      nufft::reserve(scales_, executor_, sets);
      scales_.upload(executor_, scales);
      list.scales = scales_.data();
    }
    const nufft::Geometry geometry =
        options_.grid_only ? nufft::plain_grid<Real>(options_.modes, options_.tolerance)
                           : nufft::choose_geometry<Real>(options_.modes, points_,
                                                          options_.tolerance, executor_.device());
    engine_.prepare(executor_, geometry, {0, sets, options_.batch});
    if (rolls(options_)) nufft::reserve(rolled_, executor_, sets * options_.batch * modes_);
    engine_->set_points(list_ = list);
    ready_ = true;
  }

  void move_points(const NufftCoordinates& points, double reach, double moved) {
    if (!ready_ || type3_)
      throw Error("only the points of a NUFFT of type 1 or 2 can move, once they are set");
    const std::int64_t size = (list_.scales != nullptr ? 1 : sets_) * points_ * dimensions_;
    if (points.size != size)
      throw Error("the NUFFT's points have ", size, " coordinates, not ", points.size);
    list_.data = reachable(points.data, points.size * (points.is_double ? 8 : 4), staged_input_);
    list_.is_double = points.is_double;
    engine_->move_points(list_, reach, moved);
  }

  void set_targets(const NufftCoordinates& targets) {
    if (!type3_) throw Error("only a NUFFT of type 3 has targets");
    const PointList list = shape_of(targets, 1, "targets");
    ready_ = false;
    modes_ = list.count;
    host_targets_.emplace(executor_, targets, list, std::span<const double>(), "target");
    set_up_type3();
  }

  [[nodiscard]] std::int64_t input_size() const { return options_.type == 2 ? modes_ : points_; }
  [[nodiscard]] std::int64_t output_size() const { return options_.type == 2 ? points_ : modes_; }

  void run(std::span<const Element> input, std::span<Element> output, bool adjoint) {
    if (!ready_) {
      throw Error("set the NUFFT's points", type3_ ? " and targets" : "", " before executing it");
    }
    const nufft::Batch batch = adjoint ? batch_of(std::ssize(output), std::ssize(input))
                                       : batch_of(std::ssize(input), std::ssize(output));
    if (output.empty()) return;
    const auto output_bytes = static_cast<std::int64_t>(output.size_bytes());
    const auto* from =
        static_cast<const Element*>(reachable(input.data(), input.size_bytes(), staged_input_));
    Element* to = output.data();
    if (needs_staging(to)) {
      nufft::reserve(staged_output_, executor_, std::ssize(output));
      to = staged_output_.data();
    }
    if (input.empty()) {
      executor_.zero(to, output_bytes);
    } else {
      transform(from, to, batch, adjoint);
    }
    if (to != output.data()) executor_.copy(output.data(), to, output_bytes);
    if (to != output.data() || from != input.data()) executor_.synchronize();
  }

  void add_stacks(std::span<const Element> input, std::span<const Element> factors,
                  std::span<Real> sums) {
    if (!ready_ || options_.type != 1 || options_.grid_only || rolls(options_))
      throw Error("stacks need a NUFFT of type 1 with ascending modes, whose points are set");
    const std::int64_t depth = std::ssize(factors) / modes_;
    if (std::ssize(factors) != depth * modes_ || std::ssize(sums) % modes_ != 0)
      throw Error("the factors and the sums must each hold whole transforms of ", modes_, " modes");
    const nufft::Batch batch = batch_of(std::ssize(input), depth * std::ssize(sums));
    if (input.empty()) return;
    if (needs_staging(input.data()) || needs_staging(factors.data()) || needs_staging(sums.data()))
      throw Error("the arrays of add_stacks() must lie on the GPU");
    engine_->add_stacks(
        input.data(),
        {reinterpret_cast<const Complex<Real>*>(factors.data()), sums.data(), depth, modes_}, batch,
        sign_);
  }

 private:
  static constexpr std::int64_t most_points = 2'000'000'000;

  PointList shape_of(const NufftCoordinates& values, std::int64_t sets, const char* what) const {
    if (values.size % (sets * dimensions_) != 0) {
      throw Error("the ", values.size, " coordinates do not divide into ",
                  sets > 1 ? concat(sets, " sets of ") : "", what, " in ", dimensions_,
                  " dimensions; give them as [count][dimension]");
    }
    const std::int64_t count = values.size / sets / dimensions_;
    if (count > most_points) throw Error("a NUFFT takes at most ", most_points, " ", what);
    return {nullptr, values.is_double, dimensions_, count, sets};
  }

  void set_up_type3() {
    if (!host_points_ || !host_targets_) return;
    type3_->set_up(host_points_->list(), host_targets_->list());
    ready_ = true;
  }

  [[nodiscard]] nufft::Batch batch_of(std::int64_t inputs, std::int64_t outputs) const {
    const std::int64_t each = sets_ * (input_size() + output_size());
    const nufft::Batch batch{0, sets_, each == 0 ? 0 : (inputs + outputs) / each};
    if (inputs != batch.size() * input_size() || outputs != batch.size() * output_size()) {
      throw Error("arrays of ", inputs, " and ", outputs, " elements do not hold equal numbers of ",
                  "transforms from ", input_size(), " to ", output_size(), " elements",
                  sets_ > 1 ? concat(" for each of ", sets_, " sets of points") : "");
    }
    return batch;
  }

  void transform(const Element* from, Element* to, const nufft::Batch& batch, bool adjoint) {
    const int sign = adjoint ? -sign_ : sign_;
    if (type3_ && adjoint) {
      type3_->adjoint(from, to, batch);
    } else if (type3_) {
      type3_->execute(from, to, batch);
    } else if (!rolls(options_)) {
      (options_.type == 1) != adjoint ? engine_->to_modes(from, to, batch, sign)
                                      : engine_->to_points(from, to, batch, sign);
    } else {
      nufft::reserve(rolled_, executor_, batch.size() * modes_);
      if ((options_.type == 1) != adjoint) {
        engine_->to_modes(from, rolled_.data(), batch, sign);
        roll(rolled_.data(), to, batch.size(), options_.mode_order == ModeOrder::fft);
      } else {
        roll(from, rolled_.data(), batch.size(), options_.mode_order != ModeOrder::fft);
        engine_->to_points(rolled_.data(), to, batch, sign);
      }
    }
  }

  void roll(const Element* from, Element* to, std::int64_t transforms, bool to_fft_order) {
    nufft::RollModes<Real> work{reinterpret_cast<const Complex<Real>*>(from),
                                reinterpret_cast<Complex<Real>*>(to),
                                {1, 1, 1},
                                {}};
    for (int axis = 3 - dimensions_; axis < 3; ++axis) {
      const std::int64_t size = work.sizes[axis] = options_.modes[axis - 3 + dimensions_];
      work.shifts[axis] = to_fft_order ? size / 2 : size - (size / 2);
    }
    for_each(executor_, {transforms * work.sizes[0], work.sizes[1], work.sizes[2]}, work);
  }

  bool needs_staging(const void* address) const {
    return executor_.device().is_gpu() && detail::gpu::space_of(address) != Space::gpu;
  }

  const void* reachable(const void* address, std::int64_t bytes, Buffer<std::byte>& staging) {
    if (bytes == 0 || !needs_staging(address)) return address;
    nufft::reserve(staging, executor_, bytes);
    executor_.copy(staging.data(), address, bytes);
    return staging.data();
  }

  Executor& executor_;
  NufftOptions options_;
  int dimensions_;
  int sign_;
  std::int64_t points_ = 0;
  std::int64_t modes_ = 0;  // Or targets.
  std::int64_t sets_ = 1;
  bool ready_ = false;
  PointList list_;  // As last set.

  nufft::EngineSlot<Real> engine_;
  std::optional<nufft::Type3<Real>> type3_;
  std::optional<HostPoints> host_points_;
  std::optional<HostPoints> host_targets_;
  Buffer<double> scales_;
  Buffer<Element> rolled_;
  Buffer<std::byte> staged_input_;
  Buffer<Element> staged_output_;
};

template <class Real>
std::int64_t NufftPlan<Real>::grid_bytes(Device device, const NufftOptions& options,
                                         std::int64_t points, std::int64_t sets) {
  if (options.type == 3) return 0;
  std::int64_t rolled_bytes = rolls(options) ? options.batch * sets * sizeof(Element) : 0;
  for (const std::int64_t size : options.modes) rolled_bytes *= size;
  if (options.grid_only) return rolled_bytes;
  const nufft::Geometry geometry =
      nufft::choose_geometry<Real>(options.modes, points, options.tolerance, device);
  const std::int64_t bytes = nufft::volume(geometry.cells) * std::int64_t{sizeof(Element)};
  const std::int64_t most =
      device.is_gpu() ? nufft::most_gpu_grid_bytes / bytes : available_cores();
  return rolled_bytes + (bytes * std::max<std::int64_t>(1, std::min(most, options.batch * sets)));
}

template <class Real>
std::vector<double> NufftPlan<Real>::kernel_transform(const NufftOptions& options,
                                                      std::span<const double> radians_per_cell) {
  check(options);
  if (!options.grid_only) throw ConfigError("only a plan with 'grid_only' leaves its kernel in");
  const nufft::Geometry geometry = nufft::plain_grid<Real>(options.modes, options.tolerance);
  const nufft::Window window(geometry.width, geometry.upsampling);
  std::vector<double> values;
  for (const double radians : radians_per_cell) {
    if (!(std::abs(radians) <= std::numbers::pi / 2 * (1 + 1e-9))) {
      throw Error("the kernel serves up to pi / 2 radians per cell, not ", radians,
                  "; make the grid twice as fine as the modes need");
    }
    values.push_back(window.transform(radians));
  }
  return values;
}

template <class Real>
void NufftPlan<Real>::check(const NufftOptions& options) {
  if (options.type < 1 || options.type > 3) {
    throw ConfigError("a NUFFT's type is 1, 2 or 3, not ", options.type);
  }
  const std::int64_t axes = std::ssize(options.modes);
  if (options.type == 3) {
    if (axes != 0) throw ConfigError("a NUFFT of type 3 has targets, not modes");
    if (options.grid_only || options.mode_order != ModeOrder::ascending) {
      throw ConfigError("'grid_only' and 'mode_order' are for types 1 and 2, which have modes");
    }
    if (options.dimensions < 1 || options.dimensions > 3) {
      throw ConfigError("a NUFFT has 1, 2 or 3 dimensions, not ", options.dimensions);
    }
  } else {
    if (axes < 1 || axes > 3) throw ConfigError("a NUFFT has 1, 2 or 3 axes of modes, not ", axes);
    if (options.dimensions != 0 && options.dimensions != axes) {
      throw ConfigError("in ", options.dimensions,
                        " dimensions a NUFFT has as many axes of modes, not ", axes);
    }
    std::array<double, 3> cells = {1, 1, 1};
    for (std::int64_t axis = 0; axis < axes; ++axis) {
      if (options.modes[axis] < 1) throw ConfigError("each axis needs at least one mode");
      cells[axis] = 2.0 * options.modes[axis];
    }
    nufft::check_grid_size(cells);
  }
  if (options.sign && *options.sign != 1 && *options.sign != -1) {
    throw ConfigError("a NUFFT's sign is +1 or -1, not ", *options.sign);
  }
  if (options.batch < 1) throw ConfigError("a NUFFT's batch is at least 1, not ", options.batch);
  if (!(options.tolerance > 0 && options.tolerance < 1)) {
    throw ConfigError("the tolerance must be above 0 and below 1, not ", options.tolerance);
  }
  constexpr bool single = std::is_same_v<Real, float>;
  constexpr double finest = single ? 1e-7 : 1e-14;
  if (options.tolerance < 0.99 * finest) {
    throw ConfigError("a tolerance of ", options.tolerance, " is beyond ",
                      single ? "single" : "double", " precision; ask for ", finest, " or more",
                      single ? ", or use double precision (cf64)" : "");
  }
  if (!options.grid_only) return;
  const int width = nufft::plain_grid<Real>(options.modes, options.tolerance).width;
  if (std::ranges::min(options.modes) < 2 * width) {
    throw ConfigError("at this tolerance a point covers ", width, " cells, so each axis of the ",
                      "grid needs at least ", 2 * width);
  }
}

template <class Real>
NufftPlan<Real>::NufftPlan(Executor& executor, const NufftOptions& options) {
  check(options);
  state_ = std::make_unique<State>(executor, options);
}

template <class Real>
NufftPlan<Real>::NufftPlan(NufftPlan&&) noexcept = default;
template <class Real>
NufftPlan<Real>& NufftPlan<Real>::operator=(NufftPlan&&) noexcept = default;
template <class Real>
NufftPlan<Real>::~NufftPlan() = default;

template <class Real>
void NufftPlan<Real>::set_points(NufftCoordinates points, std::int64_t sets) {
  state_->set_points(points, sets, {});
}

template <class Real>
void NufftPlan<Real>::set_scaled_points(NufftCoordinates points, std::span<const double> scales) {
  state_->set_points(points, std::ssize(scales), scales);
}

template <class Real>
void NufftPlan<Real>::move_points(NufftCoordinates points, double reach, double moved) {
  state_->move_points(points, reach, moved);
}

template <class Real>
void NufftPlan<Real>::set_targets(NufftCoordinates targets) {
  state_->set_targets(targets);
}

template <class Real>
std::int64_t NufftPlan<Real>::input_size() const {
  return state_->input_size();
}

template <class Real>
std::int64_t NufftPlan<Real>::output_size() const {
  return state_->output_size();
}

template <class Real>
void NufftPlan<Real>::execute(std::span<const Element> input, std::span<Element> output) {
  state_->run(input, output, false);
}

template <class Real>
void NufftPlan<Real>::adjoint(std::span<const Element> input, std::span<Element> output) {
  state_->run(input, output, true);
}

template <class Real>
void NufftPlan<Real>::add_stacks(std::span<const Element> input, std::span<const Element> factors,
                                 std::span<Real> sums) {
  state_->add_stacks(input, factors, sums);
}

template class NufftPlan<float>;
template class NufftPlan<double>;

}  // namespace fringe
