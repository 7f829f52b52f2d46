// The block `nufft`: describes the axes, and hands each step to a NufftPlan (plan.cpp).
#include <cmath>
#include <numbers>
#include <variant>

#include "blocks/kit/axis_block.h"
#include "blocks/nufft/point_kernels.h"
#include "fringe/kit/array_param.h"
#include "fringe/labels.h"
#include "fringe/nufft.h"

namespace fringe {
namespace {

using Sizes = std::vector<std::int64_t>;

// Longer tables would slow every plan(), and swell every file.
constexpr std::int64_t most_labelled_modes = 1 << 16;

class Nufft : public Block {
  Param<int> type_{this, "type", "1: points to modes. 2: modes to points. 3: points to targets"};
  Param<std::optional<Sizes>> modes_{
      this, "modes",
      "The size of each mode axis, outermost first. Type 2 can take them from its input"};
  Param<std::optional<Array>> points_{
      this, "points", "[count, dimensions], in radians; or connect the input 'points'"};
  Param<std::optional<Array>> targets_{this, "targets",
                                       "Type 3's frequencies, [count, dimensions]"};
  Param<double> tolerance_{this, "tolerance",
                           "The relative error to aim for: down to 1e-7 for cf32, 1e-14 for cf64",
                           1e-6};
  Param<std::optional<int>> sign_{this, "sign",
                                  "Of the exponent, +1 or -1; by default -1 for type 2, else +1"};
  Choice mode_order_{this,
                     "mode_order",
                     "Modes ascend from -N/2, or start at 0 as an FFT's do",
                     {"ascending", "fft"}};
  Param<bool> grid_only_{this, "grid_only",
                         "Only spread onto a grid of the size 'modes', or interpolate from one",
                         false};
  Input<> in_{this, "in",
              "cf32 or cf64; the last axes are transformed, and the others are a batch"};
  Input<> stream_{this, "points", "[count, dimensions] for each frame of 'in'", {.absent = true}};
  Output<> out_{this};

  NufftOptions options_;
  std::int64_t point_count_ = 0;
  Buffer<std::byte> valid_points_;
  std::variant<std::monostate, NufftPlan<float>, NufftPlan<double>> plan_;

  [[nodiscard]] Devices devices() const override { return Devices::both; }

  // The count and the dimensions of a list of coordinates.
  static std::pair<std::int64_t, int> measure(const Sizes& shape, const ParamBase& param) {
    if (shape.size() == 1) return {shape[0], 1};
    param.require(shape.size() == 2, "must have the shape [count, dimensions], but has ",
                  shape.size(), " axes");
    param.require(shape[1] >= 1 && shape[1] <= 3, "must be [count, dimensions] with 1 to 3 ",
                  "dimensions, but is [", shape[0], ", ", shape[1], "]; is it transposed?");
    return {shape[0], shape[1]};
  }

  static std::pair<std::int64_t, int> measure(const Param<std::optional<Array>>& param) {
    param.require(!(*param)->is_complex(), "must be real");
    param.require((*param)->size() > 0, "is empty");
    return measure((*param)->shape, param);
  }

  [[nodiscard]] std::pair<std::int64_t, int> measure_points() const {
    if (!stream_.connected()) {
      points_.require(points_->has_value(), "is missing; give it, or connect the input 'points'");
      return measure(points_);
    }
    points_.require(!points_->has_value(), "is given, and so is the input 'points'; remove one");
    stream_.require_types({DType::f32, DType::f64});
    Sizes shape;
    for (const Axis& axis : stream_.spec().axes) shape.push_back(axis.size);
    return measure(shape, points_);
  }

  // The axes of a frame that are not transformed.
  std::vector<Axis> take_input_axes(int dimensions) {
    std::vector<Axis> axes = in_.spec().axes;
    const int taken = *type_ == 2 ? dimensions : 1;
    Sizes sizes;
    for (; std::ssize(sizes) < taken && !axes.empty(); axes.pop_back())
      sizes.insert(sizes.begin(), axes.back().size);
    const std::string shape = in_.spec().shape_text();
    if (*type_ != 2) {
      points_.require(
          sizes == Sizes{point_count_}, "has ", point_count_,
          " points, so that must be the size of the last axis of each frame; the input is ", shape);
    } else {
      points_.require(std::ssize(sizes) == taken, "has ", dimensions,
                      " dimensions, so each frame needs as many axes of modes; the input is ",
                      shape);
      modes_.require(modes_->value_or(sizes) == sizes,
                     "must be the sizes of the input's last axes; the input is ", shape);
      options_.modes = sizes;
    }
    return axes;
  }

  [[nodiscard]] std::vector<Axis> result_axes(int dimensions) const {
    if (*type_ == 2) return {{"point", point_count_}};
    if (*type_ == 3) {
      targets_.require(targets_->has_value(), "is needed for type 3");
      const auto [count, columns] = measure(targets_);
      targets_.require(columns == dimensions, "has ", columns, " dimensions, but the points have ",
                       dimensions);
      return {{"target", count}};
    }
    std::vector<Axis> axes;
    for (const std::int64_t size : options_.modes) {
      Axis& axis = axes.emplace_back(Axis{concat("mode", axes.size()), size});
      if (size > most_labelled_modes) continue;
      for (std::int64_t k = -(size / 2); k < size - (size / 2); ++k) axis.coordinates.push_back(k);
      if (options_.mode_order == ModeOrder::fft)
        std::ranges::rotate(axis.coordinates, axis.coordinates.begin() + (size / 2));
      if (!*grid_only_) continue;
      axis.name = concat("cell", axes.size() - 1);
      axis.unit = "rad";
      for (double& place : axis.coordinates) place *= 2 * std::numbers::pi / size;
    }
    return axes;
  }

  void plan() override {
    type_.require(*type_ >= 1 && *type_ <= 3, "must be 1, 2 or 3");
    modes_.require(*type_ != 1 || modes_->has_value(), "is needed for type 1");
    targets_.require(*type_ == 3 || !targets_->has_value(), "is only for type 3");
    in_.require_types({DType::cf32, DType::cf64});
    const auto [count, dimensions] = measure_points();
    point_count_ = count;
    options_ = {*type_, modes_->value_or(Sizes()), dimensions, *tolerance_, *sign_};
    options_.mode_order = mode_order_.as<ModeOrder>();
    options_.grid_only = *grid_only_;
    modes_.require(*type_ == 3 || !modes_->has_value() || std::ssize(options_.modes) == dimensions,
                   "must have a size for each of the points' ", dimensions, " dimensions");

    Spec& out = out_.spec();
    out = in_.spec();
    out.axes = take_input_axes(dimensions);
    options_.batch = out.elements();
    (out.dtype == DType::cf32 ? NufftPlan<float>::check : NufftPlan<double>::check)(options_);
    out.attributes.erase(label::units);
    for (const Axis& axis : std::span(in_.spec().axes).subspan(out.axes.size())) {
      if (const auto warning = mix_axis(out_, in_.spec(), axis.name)) warn(*warning);
    }
    for (Axis& axis : result_axes(dimensions)) {
      // A batch axis may have the name already.
      while (out.find(axis.name) != nullptr || axis.name == out.frame_axis) axis.name += '_';
      out.axes.push_back(std::move(axis));
    }
    declare_memory();
  }

  void declare_memory() {
    const auto grid_bytes = in_.spec().dtype == DType::cf32 ? NufftPlan<float>::grid_bytes
                                                            : NufftPlan<double>::grid_bytes;
    const std::int64_t sorted_bytes = 40 * point_count_;
    set_scratch(grid_bytes(device(), options_, point_count_, 1) + sorted_bytes,
                stream_.connected() ? sorted_bytes : 0);
  }

  template <class Real>
  void prepare_plan() {
    NufftOptions options = options_;
    if (!stream_.connected()) options.batch *= gulp();
    auto& plan = plan_.emplace<NufftPlan<Real>>(executor(), options);
    if (*type_ == 3) plan.set_targets((*targets_)->real);
    if (!stream_.connected()) {
      plan.set_points((*points_)->real);
    } else if (*type_ != 3) {
      plan.set_points(std::vector<float>(gulp() * stream_.spec().elements()), gulp());
    }
  }

  void prepare() override {
    if (stream_.connected() && stream_.spec().validity)
      valid_points_ = {executor(), stream_.spec().bytes(gulp())};
    in_.spec().dtype == DType::cf32 ? prepare_plan<float>() : prepare_plan<double>();
  }

  // Sets the points of `count` frames from `frame`. If they are refused, finds the frame to blame.
  template <class Real, class Coordinate>
  void set_frames(Step& step, NufftPlan<Real>& plan, const Coordinate* points, std::int64_t frame,
                  std::int64_t count) {
    const std::int64_t size = stream_.spec().elements();
    try {
      plan.set_points(std::span(points + (frame * size), count * size), count);
    } catch (const Error& error) {
      if (count == 1) {
        throw Error("frame ", step.first_frame(stream_) + frame, " of 'points': ", error.what());
      }
      for (std::int64_t i = 0; i < count; ++i) set_frames(step, plan, points, frame + i, 1);
      throw;
    }
  }

  template <class Real>
  void transform(Step& step) {
    auto& plan = std::get<NufftPlan<Real>>(plan_);
    const auto input = step.read_as<std::complex<Real>>(in_);
    const auto output = step.write_as<std::complex<Real>>(out_);
    if (!stream_.connected()) return plan.execute(input, output);
    with_precision(stream_.spec().dtype == DType::f64, [&]<class Coordinate>(Coordinate) {
      const std::int64_t frames = step.frames(in_);
      const std::int64_t size = stream_.spec().elements();
      const Coordinate* points = step.read_as<Coordinate>(stream_).data();
      if (const Weights weights = step.weights(stream_); !weights.complete()) {
        auto* valid = reinterpret_cast<Coordinate*>(valid_points_.data());
        for_each(executor(), frames * size,
                 nufft::KeepValidPoints<Coordinate>{points, valid, size, weights,
                                                    CellMap::of(stream_.spec())});
        points = valid;
      }
      // Type 3 fits its grid to the points, which must not make a frame depend on its neighbours.
      const std::int64_t together = *type_ == 3 ? 1 : frames;
      for (std::int64_t frame = 0; frame < frames; frame += together) {
        set_frames(step, plan, points, frame, together);
        const auto part = [&](auto all) {
          return all.subspan(all.size() / frames * frame, all.size() / frames * together);
        };
        plan.execute(part(input), part(output));
      }
    });
  }

  void process(Step& step) override {
    in_.spec().dtype == DType::cf32 ? transform<float>(step) : transform<double>(step);
  }
};

}  // namespace

FRINGE_BLOCK(Nufft, "nufft", "Non-uniform FFT of type 1, 2 or 3, in one to three dimensions");

}  // namespace fringe
