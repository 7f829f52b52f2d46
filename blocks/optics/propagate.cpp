// The block `propagate`: describes the axes, and hands each step to a PropagationPlan.
#include <algorithm>
#include <variant>

#include "blocks/kit/axis_block.h"
#include "blocks/kit/gpu/complex.h"
#include "blocks/kit/gpu/for_each.h"
#include "blocks/optics/propagation_engine.h"
#include "fringe/propagator.h"

namespace fringe::optics {
namespace {

class Propagate : public AxisBlock {
 public:
  Propagate() : AxisBlock("The field's one or two axes; by default the last two") {}

 private:
  Choice method_{this,
                 "method",
                 "Exact on the same grid; by one FFT onto another; nearly exact onto a wider one; "
                 "or along a tilted beam",
                 {"angular_spectrum", "fresnel", "fraunhofer", "scalable", "shifted"}};
  Param<Value> distance_{this, "distance",
                         "A length, negative for backwards; a list adds the axis 'plane'", live};
  Param<Value> wavelength_{
      this, "wavelength",
      "A length, in the medium; a list goes with the axis 'wavelength', which it adds if need be",
      live};
  Param<std::vector<Angle>> tilt_{
      this, "tilt", "Shifted: the beam's angle towards each of the field's axes", {}, live};
  Param<std::optional<std::vector<Length>>> extent_{
      this, "extent",
      "The width of the field before it travels, or one for each axis; by default from the axes' "
      "coordinates"};
  Param<bool> adjoint_{this, "adjoint", "Applies the conjugate transpose, which sums the planes",
                       false};
  Param<bool> sum_wavelengths_{
      this, "sum_wavelengths",
      "Whether the adjoint sums a list of wavelengths, or keeps a field for each", true};
  Param<bool> padding_{this, "padding",
                       "Angular spectrum: pads to twice the size, so that no light wraps round",
                       true};
  Param<bool> band_limit_{this, "band_limit",
                          "Angular spectrum: drops the frequencies that would alias", true};

  PropagationOptions options_;
  std::variant<std::monostate, PropagationPlan<float>, PropagationPlan<double>> plan_;
  bool warned_ = false;

  void plan() override {
    in_.require_types({DType::cf32, DType::f32, DType::cf64, DType::f64});
    AxisGroup input = choose(2, 2);
    read_options(input);
    plan_extent(input);
    // The same numbers come in the order of memory, with no copy.
    if (!std::ranges::is_sorted(input.chosen)) {
      std::ranges::reverse(input.chosen);
      std::ranges::reverse(options_.shape);
      std::ranges::reverse(options_.extent_m);
      std::ranges::reverse(options_.tilt_rad);
    }
    // Once, so that a distance that is swept does not fill the log.
    if (const std::string warning = options_.sampling_warning(); !warning.empty() && !warned_) {
      warn(warning);
      warned_ = plan_.index() > 0;
    }

    AxisGroup output = input;
    output.dtype = is_double() ? DType::cf64 : DType::cf32;
    const std::string extent = label(output);
    plan_lists(input, output);
    describe(input, output.dtype, output, 0);
    out_.spec().attributes["extent"] = extent;
    const auto needs = PropagationNeeds::of(device(), options_, is_double());
    set_path(needs.path);
    set_scratch(needs.bytes);
  }

  void read_options(const AxisGroup& input) {
    const auto metres = [](const Value& value) {
      std::vector<double> list;
      for (const Length length : parse<std::vector<Length>>(value)) list.push_back(length.m);
      return list;
    };
    options_ = {.shape = input.chosen_sizes(),
                .distances_m = metres(*distance_),
                .method = method_.as<PropagationMethod>(),
                .padded = *padding_,
                .band_limited = *band_limit_};
    if (wavelength_->is_list()) {
      options_.wavelengths_m = metres(*wavelength_);
      wavelength_.require(!options_.wavelengths_m.empty(), "is empty");
      const Spec& spec = in_.spec();
      options_.field_per_wavelength =
          *adjoint_ ? !*sum_wavelengths_
                    : spec.find("wavelength") != nullptr || spec.frame_axis == "wavelength";
    } else {
      options_.wavelength_m = parse<Length>(*wavelength_).m;
    }
    for (const Angle angle : *tilt_) options_.tilt_rad.push_back(angle.rad);
  }

  void plan_extent(const AxisGroup& input) {
    if (*extent_) {
      for (const Length extent : **extent_) options_.extent_m.push_back(extent.m);
      return options_.check();
    }
    for (const int place : input.chosen) {
      const Axis& axis = input.axes[place];
      const std::optional<double> spacing = spacing_of(axis);
      extent_.require(spacing > 0 && axis.unit == "m", "is needed, since '", axis.name,
                      "' has no evenly rising coordinates in metres");
      options_.extent_m.push_back(*spacing * axis.size);
    }
    options_.check();
    // The adjoint starts from the far plane, and the two extents give each other by one formula.
    if (*adjoint_) options_.extent_m = options_.output_extent_m();
  }

  // Gives the output's axes their coordinates, and returns its extent as the parameter takes it.
  std::string label(AxisGroup& output) const {
    std::vector<double> extents_m = *adjoint_ ? options_.extent_m : options_.output_extent_m();
    extents_m.resize(output.chosen.size(), extents_m.back());
    const std::vector<double> centers_m = options_.output_center_m();
    std::vector<std::string> texts;
    for (std::size_t i = 0; i < output.chosen.size(); ++i) {
      Axis& axis = output.axes[output.chosen[i]];
      if (*extent_ || !keeps_extent(options_.method)) {
        axis = {axis.name, axis.size, {}, "m"};
        const double center_m = *adjoint_ ? centers_m[i] : 0;
        for (std::int64_t j = -(axis.size / 2); j < axis.size - (axis.size / 2); ++j)
          axis.coordinates.push_back((j * extents_m[i] / axis.size) + center_m);
      }
      for (double& place_m : axis.coordinates) place_m += *adjoint_ ? -centers_m[i] : centers_m[i];
      texts.push_back(concat(extents_m[i]));
    }
    return concat("[", join(texts), "]");
  }

  // For the copies, the axis of a list is one more chosen axis, outside the others.
  static void add_axis(AxisGroup& output, const Axis& axis) {
    const int first = std::ranges::min(output.chosen);
    output.axes.insert(output.axes.begin() + first, axis);
    for (int& place : output.chosen) ++place;
    output.chosen.insert(output.chosen.begin(), first);
  }

  // Chooses the input's axis of a list too. The output keeps it, or has the sum along it.
  void take_axis(AxisGroup& input, AxisGroup& output, const Axis& axis, const ParamBase& list,
                 bool keeps) {
    if (!whole_ && in_.spec().frame_axis == axis.name && in_.spec().frames) {
      whole_ = true;
      frames_ = *in_.spec().frames;
      for (AxisGroup* group : {&input, &output}) {
        group->axes.insert(group->axes.begin(), {axis.name, frames_});
        for (int& place : group->chosen) ++place;
      }
    }
    const auto place_in = [&](const AxisGroup& group) {
      return static_cast<int>(std::ranges::find(group.axes, axis.name, &Axis::name) -
                              group.axes.begin());
    };
    const int place = place_in(input);
    list.require(place < std::ssize(input.axes) && input.axes[place].size == axis.size &&
                     std::ranges::count(input.chosen, place) == 0,
                 "lists ", axis.size, ", so the input needs a '", axis.name,
                 "' axis of that size besides the field's; it is ", in_.spec().shape_text());
    input.chosen.insert(input.chosen.begin(), place);
    const int own = place_in(output);
    if (keeps) {
      output.axes[own] = axis;
      output.chosen.insert(output.chosen.begin(), own);
    } else {
      output.axes.erase(output.axes.begin() + own);
      for (int& other : output.chosen) other -= other > own ? 1 : 0;
    }
  }

  void plan_lists(AxisGroup& input, AxisGroup& output) {
    const Axis planes{"plane", std::ssize(options_.distances_m), options_.distances_m, "m"};
    if (distance_->is_list() && *adjoint_) {
      take_axis(input, output, planes, distance_, false);
    } else if (distance_->is_list()) {
      distance_.require(in_.spec().find("plane") == nullptr && in_.spec().frame_axis != "plane",
                        "is a list, but the input has a 'plane' axis already; give one length, or "
                        "'adjoint: true' to sum the planes");
      add_axis(output, planes);
    }
    if (!wavelength_->is_list()) return;
    const Axis colours{"wavelength", std::ssize(options_.wavelengths_m), options_.wavelengths_m,
                       "m"};
    if (*adjoint_ || options_.field_per_wavelength) {
      take_axis(input, output, colours, wavelength_, options_.field_per_wavelength);
    } else {
      add_axis(output, colours);
    }
  }

  void prepare() override {
    AxisBlock::prepare();
    options_.batch = batch();
    with_precision(is_double(), [&]<class Real>(Real) {
      plan_.emplace<PropagationPlan<Real>>(executor(), options_);
    });
  }

  void begin_sequence() override { update(); }
  void update() override {
    with_precision(is_double(), [&]<class Real>(Real) {
      std::get<PropagationPlan<Real>>(plan_).update(options_);
    });
  }

  void transform(const void* from, void* to, std::int64_t count) override {
    const std::size_t fields = count * product(options_.shape) * fields_in(options_);
    const std::size_t planes = count * product(options_.shape) * planes_out(options_);
    with_precision(is_double(), [&]<class Real>(Real) {
      auto& plan = std::get<PropagationPlan<Real>>(plan_);
      const auto* input = static_cast<const std::complex<Real>*>(from);
      auto* output = static_cast<std::complex<Real>*>(to);
      *adjoint_ ? plan.adjoint({input, planes}, {output, fields})
                : plan.execute({input, fields}, {output, planes});
    });
  }
};

}  // namespace

FRINGE_BLOCK(Propagate, "propagate", "Carries a scalar wave to one parallel plane, or to a stack");

}  // namespace fringe::optics
