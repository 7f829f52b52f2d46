#include "blocks/image/gridder.h"

#include <span>

#include "blocks/kit/simd.h"

namespace fringe::image {
namespace {

constexpr int band_rows = widest_window;

using Run = CpuGridder::Run;
// NOLINTNEXTLINE(modernize-use-using): an alias would lose the attributes.
typedef float Taps __attribute__((vector_size(4 * widest_window), aligned(4), may_alias));

FRINGE_VECTORISED void list_runs(const Gridding& job, std::int64_t spacing,
                                 std::vector<std::vector<Run>>& bands) {
  for (std::int64_t frame = 0; frame < job.frames; ++frame) {
    const auto row = static_cast<std::int32_t>((spacing * job.frame_room) + frame);
    const Vector3 uvw_m = job.spacings[row].uvw_m;
    const Cf* values = job.values + (row * job.channels);
    int band = -1;
    for (std::int32_t channel = 0, first = 0; channel <= job.channels; ++channel) {
      int next = -1;
      if (channel < job.channels &&
          job.is_in_memory(job.along(uvw_m[2] * job.waves_per_m[channel])) &&
          (values[channel].re != 0 || values[channel].im != 0)) {
        next = job.across(uvw_m[1] * job.waves_per_m[channel]).cell / band_rows;
      }
      if (next == band) continue;
      if (band >= 0) bands[band].push_back({row, first, channel});
      band = next;
      first = channel;
    }
  }
}

// NOLINTBEGIN(modernize-use-auto): `auto` would take the vectors to be aligned.
template <int width>
FRINGE_VECTORISED void spread_runs(const Gridding job, std::span<const Run> runs) {
  const std::int64_t pitch = job.pitch();
  const Taps* table = reinterpret_cast<const Taps*>(job.polynomials.data());
  for (const Run run : runs) {
    const Vector3 uvw_m = job.spacings[run.row].uvw_m;
    for (std::int32_t channel = run.first; channel < run.end; ++channel) {
      const double scale = job.waves_per_m[channel];
      const Gridding::Place u = job.across(uvw_m[0] * scale);
      const Gridding::Place v = job.across(uvw_m[1] * scale);
      const Gridding::Place w = job.along(uvw_m[2] * scale);
      Taps x = table[widest_window - width];
      Taps y = x;
      Taps z = x;
      for (int power = widest_window - width + 1; power <= widest_window; ++power) {
        x = (x * u.offset) + table[power];
        y = (y * v.offset) + table[power];
        z = (z * w.offset) + table[power];
      }
      const auto [re, im] = job.values[(run.row * job.channels) + channel];
      const Taps value{re, im, re, im, re, im, re, im};
      const Taps left = __builtin_shufflevector(x, x, 0, 0, 1, 1, 2, 2, 3, 3) * value;
      const Taps right = __builtin_shufflevector(x, x, 4, 4, 5, 5, 6, 6, 7, 7) * value;
      for (int plane = std::max(0, -w.cell); plane < std::min(width, job.planes - w.cell);
           ++plane) {
        Cf* corner = job.grids + ((((w.cell + plane) * pitch) + v.cell) * pitch) + u.cell;
        const Taps weights = y * z[plane];
        for (int row = 0; row < width; ++row) {
          Taps* cells = reinterpret_cast<Taps*>(corner + (row * pitch));
          cells[0] += left * weights[row];
          cells[1] += right * weights[row];
        }
      }
    }
  }
}

// NOLINTEND(modernize-use-auto)

}  // namespace

void CpuGridder::add(Executor& executor, const Gridding& job) {
  const std::int64_t bands = (job.cells / band_rows) + 1;
  const std::int64_t shares = std::min<std::int64_t>(2L * executor.threads(), job.spacing_count);
  runs_.resize(shares, std::vector<std::vector<Run>>(bands));
  executor.parallel_for(shares, [&](std::int64_t share, int /*thread*/) {
    for (std::vector<Run>& runs : runs_[share]) runs.clear();
    for (std::int64_t spacing = share * job.spacing_count / shares;
         spacing < (share + 1) * job.spacing_count / shares; ++spacing) {
      list_runs(job, spacing, runs_[share]);
    }
  });
  for (const int parity : {0, 1}) {
    const std::int64_t count = (bands + 1 - parity) / 2;
    executor.parallel_for(count, [&](std::int64_t task, int /*thread*/) {
      // Short baselines crowd both ends, so those go first.
      const std::int64_t band = parity + (2 * (task % 2 == 0 ? task / 2 : count - 1 - (task / 2)));
      for (const auto& share : runs_) {
        job.width == 6 ? spread_runs<6>(job, share[band])
                       : spread_runs<widest_window>(job, share[band]);
      }
    });
  }
}

}  // namespace fringe::image
