#include "blocks/image/geometry.h"

#include <algorithm>
#include <numeric>

#include "core/stream/observation.h"
#include "fringe/error.h"
#include "fringe/labels.h"

namespace fringe::image {
namespace {

constexpr std::int64_t pass_bytes = std::int64_t{512} << 20;

// A product is conj(first) * second. So with the IAU's signs, RL is Q - iU; and XY is U - iV where
// X points north and Y east, but U + iV the other way round.
Stokes stokes_sum(const std::string& name, const Spec& spec) {
  const std::vector<std::string>& products = spec.products;
  struct Recipe {
    std::string_view name, first, second;
    Cf first_factor, second_factor;
  };
  constexpr Cf half{0.5F, 0};
  constexpr Cf minus_half{-0.5F, 0};
  constexpr Cf half_i{0, 0.5F};
  constexpr Cf minus_half_i{0, -0.5F};
  const float north = spec.telescope->x_orientation == XOrientation::north ? 1 : -1;
  const bool sums = attribute(spec, label::pol_convention) == "sum";
  const std::vector<Recipe> recipes{{name, name, name, half, half},
                                    {"I", "XX", "YY", half, half},
                                    {"Q", "XX", "YY", half, minus_half},
                                    {"U", "XY", "YX", half, half},
                                    {"V", "XY", "YX", half_i * north, minus_half_i * north},
                                    {"I", "RR", "LL", half, half},
                                    {"V", "RR", "LL", half, minus_half},
                                    {"Q", "RL", "LR", half, half},
                                    {"U", "RL", "LR", half_i, minus_half_i},
                                    // One polarisation alone stands for the total intensity.
                                    {"I", "XX", "XX", half, half},
                                    {"I", "YY", "YY", half, half},
                                    {"I", "RR", "RR", half, half},
                                    {"I", "LL", "LL", half, half}};
  const auto place = [&](std::string_view product) {
    return static_cast<int>(std::ranges::find(products, product) - products.begin());
  };
  for (const Recipe& recipe : recipes) {
    if (recipe.name == name &&
        std::max(place(recipe.first), place(recipe.second)) < ssize(products)) {
      return {{place(recipe.first), place(recipe.second)},
              {recipe.first_factor, recipe.second_factor},
              name == "I",
              sums && recipe.first != name ? 2.0F : 1.0F};
    }
  }
  throw ConfigError("the products ", join(products), " do not give '", name,
                    "'; set 'stokes' to what they hold");
}

// Interpolating exp(i z x) at K Chebyshev nodes errs by 2 J_K(z), less than 2 (z/2)^K / K!.
int planes_for(double widest_w, double lowest_y, double tolerance) {
  const double z = 2 * pi * (widest_w / 2) * (-lowest_y / 2);
  int planes = 1;
  for (double log_error = std::log(z); log_error > std::log(tolerance) && planes <= most_planes;) {
    log_error += std::log(z / 2 / ++planes);
  }
  return planes;
}

Problem problem_of(const Spec& spec, const Options& options) {
  Problem problem{.layout = VisibilityLayout::of(spec), .size = options.size};
  problem.stokes_count = static_cast<int>(options.stokes.size());
  for (int n = 0; n < problem.stokes_count; ++n) {
    problem.stokes.at(n) = stokes_sum(options.stokes[n], spec);
  }
  problem.sets = options.per_channel ? problem.layout.channels : 1;
  problem.pixel = 2 * std::sin(options.field_of_view_rad / 2) / static_cast<double>(options.size);
  const std::int64_t centre = options.size / 2;
  const double corner = std::min(1.0, 2 * std::pow(static_cast<double>(centre) * problem.pixel, 2));
  problem.lowest_y = -corner / (1 + std::sqrt(1 - corner));
  // It pads its image by a fifth.
  if (options.wsclean_cells)
    problem.wsclean_cells = static_cast<int>(round_up(ceil_div(6 * options.size, 5), 4));
  return problem;
}

}  // namespace

Geometry::Geometry(const Spec& spec, const Options& options, std::int64_t frame)
    : problem(problem_of(spec, options)) {
  const Telescope& telescope = *spec.telescope;
  if (spec.phase_center) {
    const Pointing at =
        point_at(telescope, *spec.phase_center, require_date(spec).middle_of(frame));
    basis = {at.u, at.v, at.w, at.w};
  }
  phased = spec.phase_center || spec.attributes.contains(label::phased_by);
  for (std::int32_t baseline = 0; baseline < ssize(spec.baselines); ++baseline) {
    const auto [first, second] = spec.baselines[baseline];
    if (first == second) continue;
    Vector3 enu = telescope.antennas[second].enu_m;
    for (int i = 0; i < 3; ++i) enu[i] -= telescope.antennas[first].enu_m[i];
    level_spacings.push_back({enu, baseline});
    longest_m = std::max(longest_m, std::sqrt(dot(enu, enu)));
  }
  if (level_spacings.empty()) throw ConfigError("an image needs at least two antennas");

  const auto [lowest_hz, highest_hz] = std::ranges::minmax(spec.band->frequencies_hz);
  if (lowest_hz < 0) {
    throw ConfigError("a channel is at ", si(lowest_hz, "Hz"),
                      "; give the source its sky frequencies");
  }
  const double waves_per_m = highest_waves_per_m = highest_hz / speed_of_light_m_s;
  const std::vector<double>& hz = spec.band->frequencies_hz;
  mean_waves_per_m =
      std::reduce(hz.begin(), hz.end()) / static_cast<double>(hz.size()) / speed_of_light_m_s;

  problem.spacing_count = ssize(level_spacings);
  problem.points = problem.spacing_count * problem.layout.channels / problem.sets;
  measure();
  const Extent& whole = measured_;
  fit_planes(whole, options);
  resolving_size = std::llround(
      std::ceil(4 * std::sin(options.field_of_view_rad / 2) * whole.uv_m * waves_per_m));
  const std::int64_t plane_bytes =
      problem.images() * (problem.points + problem.pixels()) * size_of(DType::cf32);
  const int wanted = spec.phase_center
                         ? planes_for(2 * (whole.uv_m + whole.highest_w_m) * waves_per_m,
                                      problem.lowest_y, options.tolerance)
                         : problem.planes;
  const auto room =
      static_cast<int>(std::clamp<std::int64_t>(pass_bytes / plane_bytes, 1, most_planes_per_pass));
  planes_per_pass = static_cast<int>(ceil_div(wanted, ceil_div(wanted, room)));
}

void Geometry::measure() {
  Extent all;
  for (const Spacing& level : level_spacings) {
    const Vector3 uvw = basis.measure(level).uvw_m;
    all = {std::max(all.uv_m, std::max(std::abs(uvw[0]), std::abs(uvw[1]))),
           std::min(all.lowest_w_m, uvw[2]), std::max(all.highest_w_m, uvw[2])};
  }
  measured_ = all;
  measured_basis_ = basis;
}

void Geometry::fit_planes(const Extent& extent, const Options& options) {
  zenith = {basis.u[2], basis.v[2], basis.w[2]};
  reach = 2 * pi * problem.pixel * extent.uv_m * highest_waves_per_m;
  problem.middle_w = (extent.lowest_w_m + extent.highest_w_m) * highest_waves_per_m / 2;
  problem.planes = planes_for((extent.highest_w_m - extent.lowest_w_m) * highest_waves_per_m,
                              problem.lowest_y, options.tolerance);
}

void Geometry::turn_to(const Spec& spec, const Options& options, std::int64_t frame) {
  constexpr double most_negative_w = 0.02;  // Of the highest.
  constexpr double most_slack = 0.005;      // Of the range of w.
  const Pointing at =
      point_at(*spec.telescope, *spec.phase_center, require_date(spec).middle_of(frame));
  const auto distance = [](const Vector3& a, const Vector3& b) {
    return std::hypot(a[0] - b[0], a[1] - b[1], a[2] - b[2]);
  };
  const auto shift_m = [&](const Basis& from) {
    return longest_m *
           std::max({distance(at.u, from.u), distance(at.v, from.v), distance(at.w, from.w)});
  };
  moved = 2 * pi * problem.pixel * shift_m(basis) * highest_waves_per_m;
  basis = {at.u, at.v, at.w, basis.reversing_w};
  // To measure every baseline takes longer than a GPU needs for a small image.
  double slack_m = shift_m(measured_basis_);
  if (slack_m > most_slack * (measured_.highest_w_m - measured_.lowest_w_m)) {
    slack_m = 0;
    measure();
  }
  if (-measured_.lowest_w_m > most_negative_w * measured_.highest_w_m) {
    basis.reversing_w = at.w;
    measured_ = {measured_.uv_m, 0, std::max(measured_.highest_w_m, -measured_.lowest_w_m)};
    moved = 2 * pi;
  }
  fit_planes(
      {measured_.uv_m + slack_m, measured_.lowest_w_m - slack_m, measured_.highest_w_m + slack_m},
      options);
}

NufftOptions Geometry::nufft_options(const Options& options) const {
  return {.type = 1,
          .modes = {options.size, options.size},
          .tolerance = options.tolerance,
          .sign = -1,
          .batch = std::int64_t{planes_per_pass} * problem.stokes_count};
}

// The NUFFT also keeps a sorted copy of the points, and on the CPU the planes before it stacks
// them.
std::int64_t Geometry::scratch_bytes(Device device, const Options& options) const {
  const std::int64_t planes = problem.images() * planes_per_pass;
  const std::int64_t grids =
      NufftPlan<float>::grid_bytes(device, nufft_options(options), problem.points, problem.sets);
  return (planes * (problem.points + (device.is_gpu() ? 0 : problem.pixels())) * 8) +
         (planes_per_pass * problem.pixels() * 8) + grids +
         (problem.images() * problem.points * 4) + (problem.sets * problem.points * 18) +
         (problem.points * 16);
}

ArrayTables::ArrayTables(const Executor& executor, const Problem& problem)
    : level_spacings(executor, problem.layout.baselines),
      spacings(executor, problem.layout.baselines),
      waves_per_m(executor, problem.layout.channels),
      flags(executor, problem.layout.baselines * problem.layout.products) {}

std::vector<double> ArrayTables::fill(const Executor& executor, const Spec& spec,
                                      Geometry& geometry) {
  std::vector<double> scales = spec.band->frequencies_hz;
  for (double& value : scales) value /= speed_of_light_m_s;
  waves_per_m.upload(executor, scales);
  flags.upload(executor, table_flags(spec));
  level_spacings.upload(executor, geometry.level_spacings);
  geometry.problem.spacings = spacings.data();
  geometry.problem.waves_per_m = waves_per_m.data();
  return scales;
}

}  // namespace fringe::image
