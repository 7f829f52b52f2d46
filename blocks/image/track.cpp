#include "blocks/image/track.h"

#include <algorithm>

#include "blocks/image/beam_sampling.h"
#include "blocks/kit/window.h"

namespace fringe::image {
namespace {

// The next multiple of 16 without a prime factor above 5.
int quick_length(double at_least) {
  for (auto units = static_cast<int>(std::ceil(at_least / 16));; ++units) {
    int rest = units;
    for (const int prime : {2, 3, 5}) {
      while (rest % prime == 0) rest /= prime;
    }
    if (rest == 1) return 16 * units;
  }
}

std::int64_t held_bytes(const Problem& problem, const Options& options) {
  const std::int64_t each = options.weighting == Weighting::natural ? 8 : 12;
  return (problem.images() * problem.points * each) +
         (problem.spacing_count * std::int64_t{sizeof(Spacing)});
}

std::int64_t grid_size(int cells) {
  return std::int64_t{cells + grid_margin} * (cells + grid_margin);
}

}  // namespace

Track::Sizes::Sizes(const Geometry& geometry, const Options& options, Device device)
    : width(options.tolerance < 1e-5 ? widest_window : 6),
      upsampling(options.tolerance < 1e-4 ? 2 : 1.5),
      cells(quick_length(upsampling * static_cast<double>(options.size))),
      planes_per_wave(-upsampling * geometry.problem.lowest_y) {
  const Problem& problem = geometry.problem;
  const double all_planes =
      (geometry.longest_m * geometry.highest_waves_per_m * planes_per_wave) + width + 1;
  const auto budget_bytes = [&](bool large) {
    return static_cast<double>(
        std::max<std::int64_t>((large ? 1024L : 256L) << 20, 64 * problem.pixels()));
  };
  planes = static_cast<int>(
      std::clamp(budget_bytes(device.is_gpu()) / static_cast<double>(grid_size(cells) * sizeof(Cf)),
                 1.0, all_planes));
  // Other weights than natural ones depend on how much is held, so the device may have no say.
  const bool natural = options.weighting == Weighting::natural;
  const double room =
      budget_bytes(natural && device.is_gpu()) / static_cast<double>(held_bytes(problem, options));
  // A visibility takes about as long as five cells of a plane. Long sums of floats lose precision.
  const double worth = all_planes * cells * cells / static_cast<double>(problem.points);
  frames =
      static_cast<std::int64_t>(std::clamp(natural ? std::min(worth, room) : room, 1.0, 4096.0));
}

std::int64_t Track::scratch_bytes(const Geometry& geometry, const Options& options, Device device) {
  const Problem& problem = geometry.problem;
  const Sizes sizes(geometry, options, device);
  return ((sizes.frames + 1) * held_bytes(problem, options)) +
         ((sizes.planes + 2) * grid_size(sizes.cells) * 8) +
         (problem.pixels() * (24 + (8 * problem.images())));
}

Track::Track(Executor& executor, const Spec& spec, Options options)
    : executor_(executor),
      options_(std::move(options)),
      geometry_(spec, options_, 0),
      sizes_(geometry_, options_, executor.device()),
      fft_(executor, {sizes_.cells, sizes_.cells}, 1),
      sums_(executor, geometry_.problem),
      tables_(executor, geometry_.problem) {
  const Problem& problem = geometry_.problem;
  const std::int64_t images = problem.images();
  held_weights_ = {executor, (reweighs() ? sizes_.frames : 1) * images * problem.points};
  spare_weights_ = {executor, images * problem.points};
  if (reweighs()) density_ = {executor, images * problem.pixels()};
  if (options_.wsclean_cells) limits_ = {executor, density_.size()};
  for (Buffer<Sums>* totals : {&natural_, &whole_, &reweighted_, &crowding_}) {
    *totals = {executor, images};
  }
  held_spacings_ = {executor, sizes_.frames * problem.spacing_count};
  held_values_ = {executor, sizes_.frames * images * problem.points};
  grids_ = {executor, sizes_.planes * grid_size(sizes_.cells)};
  sheet_ = {executor, std::int64_t{sizes_.cells} * sizes_.cells};
  for (Buffer<Cf>* each : {&steps_, &factors_, &stacked_}) *each = {executor, problem.pixels()};
  images_ = {executor, images * problem.pixels()};
  prepare_window();
  follow(spec);
}

void Track::prepare_window() {
  const Problem& problem = geometry_.problem;
  const nufft::Window window(sizes_.width, sizes_.upsampling);
  gridding_ = {.spacings = held_spacings_.data(),
               .spacing_count = problem.spacing_count,
               .frame_room = sizes_.frames,
               .channels = problem.points / problem.spacing_count,
               .cells = sizes_.cells,
               .width = sizes_.width,
               .cells_per_wave = problem.pixel * sizes_.cells,
               .planes_per_wave = sizes_.planes_per_wave,
               .grids = grids_.data()};
  const std::vector<double> powers = window.polynomials();
  for (int n = 0; n < ssize(powers); ++n) {
    gridding_.polynomials.at(widest_window - (n / sizes_.width)).at(n % sizes_.width) =
        static_cast<float>(powers[n]);
  }
  constexpr int steps = 4096;
  std::vector<double> along(steps + 2);
  for (int n = 0; n < ssize(along); ++n) {
    along[n] = 1 / window.transform(pi / sizes_.upsampling * std::min(n, steps) / steps);
  }
  const Buffer<double> along_table(executor_, along);
  const Buffer<double> across_table(executor_, window.corrections(problem.size, sizes_.cells));
  run_step(executor_, problem.pixels(),
           PixelFactors{problem, sizes_.width, sizes_.planes_per_wave, across_table.data(),
                        along_table.data(), steps, steps_.data(), factors_.data()});
  executor_.synchronize();
}

bool Track::follow(const Spec& spec) {
  Geometry geometry(spec, options_, 0);
  if (geometry.problem.points != geometry_.problem.points) return false;
  geometry_ = std::move(geometry);
  spec_ = spec;
  tables_.fill(executor_, spec, geometry_);
  measure(geometry_.basis);
  hold(nullptr, {{}, 0, tables_.flags.data()}, nullptr);
  sums_.set(geometry_.problem, spare_weights_.data(), nullptr, whole_);
  return true;
}

Basis Track::basis_of(std::int64_t frame) const {
  if (!spec_.phase_center) return {};
  const Pointing at =
      point_at(*spec_.telescope, *spec_.phase_center, spec_.clock->middle_of(frame));
  return {at.u, at.v, at.w, at.w};
}

void Track::measure(const Basis& basis) {
  for_each(executor_, geometry_.problem.spacing_count,
           MeasureSpacings{basis, tables_.level_spacings.data(), tables_.spacings.data()}, 4);
}

Grid Track::frame_grid() const {
  const Problem& problem = geometry_.problem;
  return {problem.stokes_count, problem.spacing_count, problem.layout.channels};
}

Slot Track::slot(std::int64_t number) const {
  Problem problem = geometry_.problem;
  problem.spacings = held_spacings_.data() + number;
  problem.spacing_stride = sizes_.frames;
  return {problem, number, sizes_.frames,
          held_weights_.data() + (reweighs() ? number * spare_weights_.size() : 0),
          held_values_.data()};
}

void Track::hold(const Cf* frame, const GivenWeights& given, Spacing* spacings) {
  Slot next = slot(spacings != nullptr ? held_ : 0);
  next.problem = geometry_.problem;
  if (spacings == nullptr) next.weights = spare_weights_.data();
  const double w_turns =
      -(next.problem.lowest_y / 2) - (geometry_.phased || frame == nullptr ? 0 : 1);
  for_each(executor_, frame_grid(), Hold{next, frame, given, w_turns, spacings});
}

// Of very many frames, it is enough to see the longest baseline 16 times in each cell.
std::int64_t Track::foresight_stride(std::int64_t count) const {
  if (!spec_.phase_center) return count;
  if (spec_.clock->times) return 1;
  const Problem& problem = geometry_.problem;
  const double cells_per_frame = earth_rad_s / spec_.clock->rate.value() * geometry_.longest_m *
                                 geometry_.highest_waves_per_m * problem.pixel *
                                 static_cast<double>(problem.size);
  return static_cast<std::int64_t>(
      std::max(1.0, std::min(static_cast<double>(count) / 1024, 1 / (16 * cells_per_frame))));
}

// That of the whole track, with none of it missing. A share is done with each frame that is first
// held, so that no one step takes long.
void Track::foresee_density() {
  const std::int64_t stride = foresight_stride(count_);
  for (; foreseen_ + (stride / 2) < count_ && foreseen_ * sizes_.frames < count_ * (added_ + 1);
       foreseen_ += stride) {
    const std::int64_t frame = first_ + foreseen_ + (stride / 2);
    measure(basis_of(frame));
    for_each(executor_, spare_weights_.size(),
             Weigh{geometry_.problem,
                   {{}, 0, tables_.flags.data()},
                   spare_weights_.data(),
                   density_.data()},
             8);
  }
}

// The density is settled when an image's first frames must be gridded.
void Track::reweigh_what_is_held(bool is_last) {
  const Problem& problem = geometry_.problem;
  const Reweighting reweighting{density_.data(), crowding_.data(), options_.briggs_factor(),
                                limits_.data()};
  if (held_ == added_) {
    if (is_last) executor_.zero(density_.data(), density_.bytes());
    for (std::int64_t number = 0; is_last && number < held_; ++number)
      for_each(executor_, frame_grid(), CountHeld{slot(number), density_.data()});
    Problem cells = problem;
    cells.points = problem.pixels();
    sums_.set(cells, density_.data(), density_.data(), crowding_);
    if (const int across = problem.wsclean_cells; across > 0) {
      for_each(executor_, Grid{problem.images(), across / 2, across},
               LimitFactors{problem, reweighting, limits_.data()});
    }
  }
  for (std::int64_t number = 0; number < held_; ++number) {
    for_each(executor_, frame_grid(), ReweighHeld{slot(number), reweighting});
    sums_.add(problem, slot(number).weights, nullptr, reweighted_);
    sample_beam(number);
  }
}

void Track::begin(std::int64_t first, std::int64_t count, std::span<UvSample> sample) {
  sample_ = sample;
  first_ = first;
  count_ = count;
  added_ = held_ = foreseen_ = 0;
  if (reweighs()) executor_.zero(density_.data(), density_.bytes());
  highest_w_m_ = 0;
  for (const Buffer<Sums>* totals : {&natural_, &reweighted_}) {
    executor_.zero(totals->data(), totals->bytes());
  }
  executor_.zero(images_.data(), images_.bytes());
}

void Track::add(const cf32* visibilities, const Weights& weights, std::int64_t index) {
  if (held_ == sizes_.frames) grid_what_is_held(false);
  if (reweighs() && count_ > sizes_.frames) foresee_density();
  const Basis basis = basis_of(first_ + added_);
  for (const Spacing& level : geometry_.level_spacings) {
    highest_w_m_ = std::max(highest_w_m_, std::abs(dot(level.uvw_m, basis.w)));
  }
  measure(basis);
  hold(options_.psf ? nullptr : reinterpret_cast<const Cf*>(visibilities),
       {weights, index, tables_.flags.data()}, held_spacings_.data());
  sums_.add(geometry_.problem, slot(held_).weights, nullptr, natural_);
  ++added_;
  ++held_;
  if (!reweighs()) sample_beam(held_ - 1);
}

void Track::sample_beam(std::int64_t number) {
  const Slot held = slot(number);
  for_each(executor_, std::ssize(sample_),
           SampleBeam{held.problem, geometry_.mean_waves_per_m, held.weights, 1, gridding_.channels,
                      added_ - held_ + number, sample_.data()});
}

void Track::add_planes(std::int64_t image, int planes) {
  const Problem& problem = geometry_.problem;
  const std::span sheet(reinterpret_cast<cf32*>(sheet_.data()), sheet_.size());
  gridding_.frames = held_;
  gridding_.values = held_values_.data() + (image * sizes_.frames * problem.points);
  gridding_.waves_per_m = problem.waves_per_m + (image / problem.stokes_count);
  for (int end = planes; end > 0; end = gridding_.first_plane) {
    gridding_.planes = std::min(end, sizes_.planes);
    gridding_.first_plane = end - gridding_.planes;
    if (!executor_.device().is_gpu()) {
      cpu_gridder_.add(executor_, gridding_);
    } else if constexpr (with_cuda) {
      grid_on_gpu(executor_.stream(), gridding_);
    }
    for (int plane = gridding_.planes - 1; plane >= 0; --plane) {
      for_each(executor_, Grid{1, sizes_.cells, sizes_.cells},
               TakePlane{sizes_.cells, grids_.data() + (plane * grid_size(sizes_.cells)),
                         sheet_.data()});
      fft_.forward(sheet, sheet);
      for_each(executor_, Grid{1, problem.size, problem.size},
               StackPlane{static_cast<int>(problem.size), sizes_.cells, sheet_.data(),
                          steps_.data(), stacked_.data(),
                          gridding_.first_plane + plane == 0 ? factors_.data() : nullptr,
                          images_.data() + (image * problem.pixels())});
    }
  }
}

void Track::grid_what_is_held(bool is_last) {
  if (reweighs()) reweigh_what_is_held(is_last);
  const Problem& problem = geometry_.problem;
  for (std::int64_t image = 0; image < problem.images(); ++image) {
    const double waves_per_m =
        problem.sets > 1
            ? spec_.band->frequencies_hz[image / problem.stokes_count] / speed_of_light_m_s
            : geometry_.highest_waves_per_m;
    const double highest = highest_w_m_ * waves_per_m * sizes_.planes_per_wave;
    add_planes(image, static_cast<int>(std::ceil(highest * (1 + 1e-9))) + sizes_.width);
  }
  held_ = 0;
  highest_w_m_ = 0;
}

void Track::finish(double frames, float* images, float* weights) {
  grid_what_is_held(true);
  FinishTrack work{geometry_.problem,
                   {},
                   images_.data(),
                   reweighs() ? reweighted_.data() : natural_.data(),
                   images};
  for (int n = 0; n < 3; ++n) {
    const Basis basis = basis_of(first_ + (n * (added_ - 1) / 2));
    work.zeniths.at(n) = {basis.u[2], basis.v[2], basis.w[2]};
  }
  run_step(executor_, images_.size(), work);
  run_step(executor_, whole_.size(), WeighImages{natural_.data(), whole_.data(), frames, weights});
}

}  // namespace fringe::image
