// What follows from PropagationOptions alone: whether they can be met, the grid of the planes, and
// whether that grid is fine enough.
#include <numbers>

#include "blocks/optics/propagation_engine.h"
#include "fringe/error.h"

namespace fringe {
namespace {

// The scalable method holds from where it starts to magnify, until its band limit cuts off the
// waves that go to the corners of the plane.
std::string scalable_warning(const PropagationOptions& options, int axis,
                             const std::string& given) {
  const optics::PropagationGrid grid(options);
  const auto tangent = [&](int index) {
    const bool exists = index >= 2 - std::ssize(options.shape);
    return exists ? options.wavelength_m * grid.size.at(index) / (4 * grid.extent_m.at(index)) : 0;
  };
  const double distance_m = std::abs(options.distances_m.front());
  const double nearest_m = grid.extent_m.at(axis) / (2 * tangent(axis));
  const double farthest_m = 2 * nearest_m / (1 - (1 / std::hypot(1.0, tangent(0), tangent(1))));
  if (distance_m >= nearest_m * (1 - 1e-9) && distance_m <= farthest_m) return {};
  return concat(
      distance_m < nearest_m ? "the field is undersampled" : "the plane's edges are dimmed",
      " for ", si(distance_m, "m"), ": with ", given, " this method holds from ",
      si(nearest_m, "m"), " to ", si(farthest_m, "m"),
      distance_m < nearest_m ? "; use angular_spectrum" : "; widen the field");
}

}  // namespace

std::vector<PropagationOptions> optics::split_wavelengths(const PropagationOptions& options) {
  if (options.wavelengths_m.empty()) return {options};
  std::vector<PropagationOptions> each;
  for (const double wavelength_m : options.wavelengths_m) {
    each.push_back(options);
    each.back().wavelength_m = wavelength_m;
    each.back().wavelengths_m.clear();
    each.back().field_per_wavelength = false;
  }
  return each;
}

std::int64_t optics::fields_in(const PropagationOptions& options) {
  return options.field_per_wavelength ? std::ssize(options.wavelengths_m) : 1;
}

std::int64_t optics::planes_out(const PropagationOptions& options) {
  return std::max<std::int64_t>(1, std::ssize(options.wavelengths_m)) *
         std::ssize(options.distances_m);
}

void PropagationOptions::check() const {
  const auto require = [](bool condition, const char* message) {
    if (!condition) throw ConfigError(message);
  };
  const auto positive = [](double value) { return value > 0 && std::isfinite(value); };
  if (!wavelengths_m.empty()) {
    require(wavelength_m == 0, "give one wavelength or a list of them, but not both");
    require(optics::keeps_extent(method) || wavelengths_m.size() == 1,
            "'wavelength' must be a single one, since this method gives each another extent; "
            "angular_spectrum and shifted take a list");
    for (const PropagationOptions& each : optics::split_wavelengths(*this)) each.check();
    return;
  }
  require(!field_per_wavelength, "a field for each wavelength needs a list of wavelengths");
  require(shape.size() == 1 || shape.size() == 2, "a field has one or two axes");
  require(std::ranges::min(shape) >= 1 && std::ranges::max(shape) <= 1 << 29,
          "an axis of a field has 1 to 2^29 samples");
  require(extent_m.size() == 1 || extent_m.size() == shape.size(),
          "'extent' must be one length, or one for each axis");
  require(std::ranges::all_of(extent_m, positive), "'extent' must be above zero");
  require(positive(wavelength_m), "'wavelength' must be above zero");
  require(!distances_m.empty(), "'distance' is empty");
  for (const double distance_m : distances_m)
    require(std::isfinite(distance_m / wavelength_m), "'distance' must be finite");
  require(batch >= 1, "'batch' must be at least 1");
  require(method == PropagationMethod::shifted || tilt_rad.empty(),
          "'tilt' is only for the method 'shifted'");
  if (method == PropagationMethod::angular_spectrum) return;
  if (method == PropagationMethod::shifted) {
    require(tilt_rad.size() == shape.size(),
            "'tilt' needs an angle for each axis of the field, as in [0, 10 deg]");
    double sideways = 0;
    for (const double angle : tilt_rad)
      sideways += std::abs(angle) < std::numbers::pi / 2 ? std::pow(std::sin(angle), 2) : 1;
    require(sideways < 1, "'tilt' must leave the beam within 90 deg of the direction of travel");
    require(distances_m.size() == 1,
            "'distance' must be a single one, since this method gives each another centre");
    return;
  }
  require(method != PropagationMethod::scalable || std::ranges::max(shape) <= 1 << 28,
          "for this method an axis of a field has at most 2^28 samples");
  require(distances_m.size() == 1,
          "'distance' must be a single one, since this method gives each another extent; the "
          "angular spectrum takes a list");
  require(distances_m.front() != 0, "'distance' must not be zero for this method");
}

std::vector<double> PropagationOptions::output_extent_m() const {
  std::vector<double> extents_m(shape.size());
  for (std::size_t i = 0; i < shape.size(); ++i) {
    extents_m[i] = extent_m.at(i % extent_m.size());
    if (optics::keeps_extent(method)) continue;
    extents_m[i] = (wavelengths_m.empty() ? wavelength_m : wavelengths_m.front()) *
                   std::abs(distances_m.at(0)) * shape[i] / extents_m[i];
    if (method == PropagationMethod::scalable) extents_m[i] /= 2;
  }
  return extents_m;
}

std::vector<double> PropagationOptions::output_center_m() const {
  std::vector<double> centers_m(shape.size());
  for (std::size_t i = 0; i < tilt_rad.size(); ++i)
    centers_m.at(i) = distances_m.at(0) * std::tan(tilt_rad[i]);
  return centers_m;
}

std::string PropagationOptions::sampling_warning() const {
  check();
  if (!wavelengths_m.empty()) {
    for (const PropagationOptions& each : optics::split_wavelengths(*this)) {
      if (std::string warning = each.sampling_warning(); !warning.empty()) return warning;
    }
    return {};
  }
  const optics::PropagationGrid grid(*this);
  const double distance_m = std::max(std::ranges::max(distances_m), -std::ranges::min(distances_m));
  for (int axis = 2 - std::ssize(shape); axis < 2; ++axis) {
    const double step_m = grid.extent_m.at(axis) / grid.size.at(axis);
    const std::string given =
        concat(grid.size.at(axis), " samples across ", si(grid.extent_m.at(axis), "m"), " at ",
               si(wavelength_m, "m"));
    if (method == PropagationMethod::scalable) {
      if (std::string warning = scalable_warning(*this, axis, given); !warning.empty())
        return warning;
      continue;
    }
    if (!optics::keeps_extent(method)) {
      const double nearest_m = grid.extent_m.at(axis) * step_m / wavelength_m;
      if (distance_m >= nearest_m * (1 - 1e-9)) continue;
      return concat("the field is undersampled for ", si(distance_m, "m"), ": with ", given,
                    " this method holds only beyond ", si(nearest_m, "m"),
                    "; use angular_spectrum, or finer samples");
    }
    const double highest = std::min(1.0, wavelength_m / (2 * step_m));
    // A tilted beam spreads over the plane as a straight one does that goes this much further.
    const double tilt = tilt_rad.empty() ? 0 : tilt_rad.at(axis - 2 + shape.size());
    const double slant = 1 / std::pow(std::cos(tilt), 3);
    const double kept = optics::band_limit(grid, axis, distance_m * slant) / highest;
    if (kept >= (band_limited ? 0.5 : 1)) continue;
    const double farthest_m =
        step_m * grid.points.at(axis) / 2 * std::sqrt((1 / (highest * highest)) - 1) / slant;
    return concat("the transfer function is undersampled for ", si(distance_m, "m"), ": with ",
                  given, " it holds in full up to ", si(farthest_m, "m"), ", and all but ",
                  std::round(1000 * kept) / 10, "% of the band ",
                  band_limited ? "is dropped" : "aliases", "; widen the field, or use scalable");
  }
  return {};
}

}  // namespace fringe
