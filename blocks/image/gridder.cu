// The GPU's half of gridder.h. Weighted visibilities go in, and are added to the grids in memory. A
// thread takes one column of one visibility's window, through all its rows and planes, so the
// atomic additions of neighbouring threads fall side by side.
#include "blocks/image/gridder.h"
#include "blocks/kit/gpu/for_each.cuh"

namespace fringe::image {
namespace {

__device__ void add_to_cell(Cf* cell, Cf value) {
#if __CUDA_ARCH__ >= 900
  atomicAdd(reinterpret_cast<float2*>(cell), float2{value.re, value.im});
#else
  atomicAdd(&cell->re, value.re);
  atomicAdd(&cell->im, value.im);
#endif
}

// Over a grid of [spacing][frame][channel and column].
struct SpreadColumn {
  Gridding job;

  __device__ float tap(int index, float offset) const {
    float sum = 0;
    for (const auto& power : job.polynomials) sum = (sum * offset) + power[index];
    return sum;
  }

  __device__ void operator()(std::int64_t spacing, unsigned frame, unsigned index) const {
    const unsigned channel = index / job.width;
    const int column = index % job.width;
    const std::int64_t row = (spacing * job.frame_room) + frame;
    const Vector3 uvw_m = job.spacings[row].uvw_m;
    const double scale = job.waves_per_m[channel];
    const Gridding::Place w = job.along(uvw_m[2] * scale);
    if (!job.is_in_memory(w)) return;
    Cf value = job.values[(row * job.channels) + channel];
    if (value.re == 0 && value.im == 0) return;
    const Gridding::Place u = job.across(uvw_m[0] * scale);
    const Gridding::Place v = job.across(uvw_m[1] * scale);
    value = value * tap(column, u.offset);
    float rows[widest_window];
#pragma unroll
    for (int n = 0; n < widest_window; ++n) rows[n] = tap(n, v.offset);
    for (int plane = max(0, -w.cell); plane < min(job.width, job.planes - w.cell); ++plane) {
      Cf* top = job.grids + ((((w.cell + plane) * job.pitch()) + v.cell) * job.pitch()) + u.cell;
      const Cf share = value * tap(plane, w.offset);
#pragma unroll
      for (int n = 0; n < widest_window; ++n) {
        if (n < job.width) add_to_cell(top + (n * job.pitch()) + column, share * rows[n]);
      }
    }
  }
};

}  // namespace

void grid_on_gpu(Stream stream, const Gridding& job) {
  launch_for_each(stream, {job.spacing_count, job.frames, job.channels * job.width},
                  SpreadColumn{job});
}

}  // namespace fringe::image
