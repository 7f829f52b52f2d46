// The angular spectrum on a GPU, for padded sizes with factors of 3, 5 or 7. It has the three
// kernels of propagation_fused.cu, and the same tiles of two rows by two columns between them. But
// its lines lie in shared memory, as the two lanes of a sheet (sheet_fft.h). The columns stay in
// the scrambled order that the rows' FFT leaves them in.
#include <algorithm>
#include <vector>

#include "blocks/kit/gpu/sheet_fft.cuh"
#include "blocks/optics/propagation_passes.h"
#include "fringe/cuda.cuh"

namespace fringe::optics {
namespace {

constexpr int threads = 256;
using Lines = Sheet<2>;

struct Pass : FieldPass {
  SheetStages stages;
  std::array<int, 2> size, points;
  int pitch;               // Between pairs of rows in the tiles.
  const int* column_bins;  // The bin of each column.
  const int* row_places;   // The place of each of a column's bins.
};

__device__ Lines shared_lines() {
  extern __shared__ __align__(16) Cf memory[];
  return {memory};
}

// Blocks are [field][pair of rows].
__global__ void __launch_bounds__(threads, 3) transform_rows(const __grid_constant__ Pass pass) {
  const Lines lines = shared_lines();
  const int lane = threadIdx.x % 2;
  const int row = (2 * blockIdx.x) + lane;
  const int width = row < pass.size[0] ? pass.size[1] : 0;
  const Cf* from = pass.from + (blockIdx.y * pass.from_stride);
  Cf* to = pass.to + (blockIdx.y * pass.to_stride);
  if (pass.inverse) {
    lines.fetch(pass.points[1],
                [&](unsigned slot) { return from + (blockIdx.x * pass.pitch) + (2 * slot); });
    lines.transform_back(pass.stages);
#pragma unroll 4
    for (int x = threadIdx.x / 2; x < width; x += threads / 2)
      to[(row * pass.size[1]) + x] = conj(lines.slot(x)[lane]) * pass.factor;
    return;
  }
#pragma unroll 4
  for (int x = threadIdx.x / 2; x < pass.points[1]; x += threads / 2) {
    if (x < width) {
      __pipeline_memcpy_async(lines.slot(x) + lane, from + (row * pass.size[1]) + x, sizeof(Cf));
    } else {
      lines.slot(x)[lane] = {};
    }
  }
  __pipeline_commit();
  __pipeline_wait_prior(0);
  lines.transform(pass.stages);
  lines.store(pass.points[1],
              [&](unsigned slot) { return to + (blockIdx.x * pass.pitch) + (2 * slot); });
}

// Blocks are [field][pair of columns]. It leaves conjugates, of which the rows' transform is the
// conjugate of the inverse. `from` may be `to`.
__global__ void __launch_bounds__(threads, 3) filter_columns(const __grid_constant__ Pass pass) {
  const Lines lines = shared_lines();
  const int lane = threadIdx.x % 2;
  const int column = (2 * blockIdx.x) + lane;
  const bool exists = column < pass.points[1];
  const int height = exists ? pass.size[0] : 0;
  const int points = pass.points[0];
  const auto in_tiles = [&](unsigned y) { return (y / 2 * pass.pitch) + (2 * column) + (y % 2); };
  const Cf* from = pass.from + (blockIdx.y * pass.from_stride);
#pragma unroll 4
  for (int y = threadIdx.x / 2; y < points; y += threads / 2) {
    if (y < height) {
      __pipeline_memcpy_async(lines.slot(y) + lane, from + in_tiles(y), sizeof(Cf));
    } else {
      lines.slot(y)[lane] = {};
    }
  }
  __pipeline_commit();
  const int own_bin = exists ? pass.column_bins[column] : 0;
  __pipeline_wait_prior(0);
  lines.transform(pass.stages);

  const auto* table = reinterpret_cast<const float2*>(pass.table) +
                      (min(own_bin, pass.points[1] - own_bin) * pass.table_pitch);
  const float sign = pass.inverse ? -1 : 1;
#pragma unroll 4
  for (int bin = threadIdx.x / 2; 2 * bin <= points; bin += threads / 2) {
    const float2 h = __ldg(table + bin);
    const int places[] = {__ldg(pass.row_places + bin),
                          __ldg(pass.row_places + (bin > 0 ? points - bin : 0))};
    const Cf values[] = {lines.slot(places[0])[lane], lines.slot(places[1])[lane]};
    for (int n = 0; n < 2; ++n) lines.slot(places[n])[lane] = conj(values[n] * Cf{h.x, sign * h.y});
  }
  lines.transform_back(pass.stages);

  Cf* to = pass.to + (blockIdx.y * pass.to_stride);
#pragma unroll 4
  for (int y = threadIdx.x / 2; y < height; y += threads / 2) {
    to[in_tiles(y)] = pass.add ? to[in_tiles(y)] + lines.slot(y)[lane] : lines.slot(y)[lane];
  }
}

std::vector<int> places_of(const std::vector<int>& bins) {
  std::vector<int> places(bins.size());
  for (int place = 0; place < std::ssize(bins); ++place) places[bins[place]] = place;
  return places;
}

// The gap spreads a column over the memory's channels.
int pitch_of(const PropagationGrid& grid) {
  return static_cast<int>(round_up(2 * grid.points[1], 64)) + 32;
}

class SheetSpectrum : public PassSpectrum {
 public:
  SheetSpectrum(Executor& executor, const PropagationGrid& grid)
      : PassSpectrum(executor, grid, 1, pitch_of(grid) * ceil_div(grid.size[0], 2)),
        ffts_{SheetFft(executor, {grid.points[0]}), SheetFft(executor, {grid.points[1]})},
        column_bins_(executor, SheetFft::bins(grid.points[1])),
        row_places_(executor, places_of(SheetFft::bins(grid.points[0]))) {
    for (const auto kernel : {transform_rows, filter_columns}) {
      check_cuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                      gpu_info(executor.device()).shared_bytes),
                 "reserve shared memory");
    }
  }

 private:
  void run(int axis, const FieldPass& job, std::int64_t fields) const override {
    const Pass pass{job,
                    ffts_[axis].stages(),
                    grid_.size,
                    grid_.points,
                    pitch_of(grid_),
                    column_bins_.data(),
                    row_places_.data()};
    const auto kernel = axis == 1 ? transform_rows : filter_columns;
    const dim3 blocks(ceil_div(axis == 1 ? grid_.size[0] : grid_.points[1], 2), fields);
    kernel<<<blocks, threads, grid_.points[axis] * Lines::slot_bytes, executor_.stream()>>>(pass);
    check_launch("the angular spectrum");
  }

  std::array<SheetFft, 2> ffts_;
  Buffer<int> column_bins_, row_places_;
};

}  // namespace

std::unique_ptr<PropagationEngine<float>> make_sheet_propagation(Executor& executor,
                                                                 const PropagationGrid& grid) {
  return std::make_unique<SheetSpectrum>(executor, grid);
}

}  // namespace fringe::optics
