// The levels of a SweepTree on a GPU. Rows of times go in, and sums of shifted rows come out. A
// warp makes 256 times of one row in its registers. The warps of a thread block take neighbouring
// rows, which add mostly the same rows below, so that most loads are served by the nearest cache.
//
// For `fdmt` a thread block turns its 16 rows of the top level in shared memory, and writes frames.
// For `find_pulses` the top level is not stored. Each warp passes its sums through shared memory,
// so that a lane has eight times in a row, and tries every boxcar that ends at one of them.
#include "blocks/pulses/boxcars.h"
#include "fringe/cuda.cuh"

namespace fringe::pulses {
namespace {

constexpr int lanes = 32;
constexpr int each = 8;
constexpr int tile = lanes * each;
constexpr int warps = 16;
constexpr unsigned all = ~0U;

/// Lane l gets the sums at the times first + l, first + l + 32 and so on, as far as they are
/// needed.
template <int Unroll>
__device__ void sum_tile(const Level& level, int row, int terms, int first, int needed,
                         float (&sums)[each]) {
  const int lane = threadIdx.x;
  const float* from = level.from + (blockIdx.z * level.from_stride);
  // A lane looks up one term for the whole warp.
  const Term term = level.terms[(std::int64_t{row} * level.radix) + min(lane, level.radix - 1)];
  int at = level.origin + term.shift + first;
  while (at >= level.ring) at -= level.ring;
  const unsigned place = term.start + at;
  const bool wraps = __any_sync(all, lane < terms && at > level.ring - tile);
#pragma unroll
  for (float& sum : sums) sum = 0;

  if (wraps) {
#pragma unroll 2
    for (int t = 0; t < terms; ++t) {
      const float* samples = from + __shfl_sync(all, term.start, t);
      int time = __shfl_sync(all, at, t) + lane;
#pragma unroll
      for (int j = 0; j < each; ++j, time += lanes) {
        if (time >= level.ring) time -= level.ring;
        if (j * lanes < needed) sums[j] += __ldg(samples + time);
      }
    }
  } else if (needed > tile - lanes) {
#pragma unroll Unroll
    for (int t = 0; t < terms; ++t) {
      const float* samples = from + __shfl_sync(all, place, t) + lane;
#pragma unroll
      for (int j = 0; j < each; ++j) sums[j] += __ldg(samples + (j * lanes));
    }
  } else {
#pragma unroll Unroll
    for (int t = 0; t < terms; ++t) {
      const float* samples = from + __shfl_sync(all, place, t) + lane;
#pragma unroll
      for (int j = 0; j < each - 1; ++j) {
        if (j * lanes < needed) sums[j] += __ldg(samples + (j * lanes));
      }
    }
  }
}

/// A thread block takes one of the `stretches` of time of its rows. The lower levels are quicker
/// with fewer warps than the top, each of which has more loads under way.
__global__ void __launch_bounds__(lanes* warps, 2)
    sum_rows(const __grid_constant__ Level level, int stretches) {
  const int row = (blockIdx.x / stretches * blockDim.y) + threadIdx.y;
  if (row >= level.count) return;
  const Row own = level.rows[row];
  const int length = (level.times + own.extra + (stretches * tile) - 1) / (stretches * tile) * tile;
  const int start = blockIdx.x % stretches * length;
  const int times = min(level.times + own.extra, start + length);
  float* to = level.to + (blockIdx.z * level.to_stride) + own.start + threadIdx.x;
  for (int first = start; first < times; first += tile) {
    float sums[each];
    sum_tile<4>(level, row, own.terms, first, times - first, sums);
#pragma unroll
    for (int j = 0; j < each; ++j) {
      if (first + (j * lanes) < times) to[first + (j * lanes)] = sums[j];
    }
  }
}

__global__ void __launch_bounds__(lanes* warps, 3)
    sum_frames(const __grid_constant__ Level level, float* frames, std::int64_t frame_floats,
               int tiles) {
  __shared__ float passed[warps][tile + 2];
  const int first_row = blockIdx.x / tiles * warps;
  const int first = blockIdx.x % tiles * tile;
  if (first_row + threadIdx.y < level.count) {
    float sums[each];
    sum_tile<2>(level, first_row + threadIdx.y, level.radix, first, level.times - first, sums);
#pragma unroll
    for (int j = 0; j < each; ++j) passed[threadIdx.y][(j * lanes) + threadIdx.x] = sums[j];
  }
  __syncthreads();
  const int thread = (threadIdx.y * lanes) + threadIdx.x;
  const int row = thread % warps;
  if (first_row + row >= level.count) return;
  float* to = frames + (std::int64_t{blockIdx.z} * level.count) + first_row + row;
  for (int time = thread / warps; time < min(tile, level.times - first); time += lanes)
    to[(first + time) * frame_floats] = passed[row][time];
}

constexpr int searched = tile - Boxcars::overlap;

__global__ void __launch_bounds__(lanes* warps, 3)
    search_rows(const __grid_constant__ Level level, const __grid_constant__ Boxcars boxcars,
                int tiles) {
  static_assert(Boxcars::overlap == each && Boxcars::most_width <= each);
  __shared__ __align__(16) float passed[warps][tile];
  const int trial = (blockIdx.x / tiles * warps) + threadIdx.y;
  if (trial >= level.count) return;
  const int stream = blockIdx.z;
  const int first = blockIdx.x % tiles * searched;
  float sums[each];
  sum_tile<2>(level, trial, level.radix, first, level.times - first, sums);
  float* row = passed[threadIdx.y];
#pragma unroll
  for (int j = 0; j < each; ++j) row[(j * lanes) + threadIdx.x] = sums[j];
  __syncwarp();

  const int time = first + (threadIdx.x * each);
  const int count = min(each, level.times - Boxcars::overlap - time);
  if (threadIdx.x == lanes - 1 || count <= 0) return;
  row += (threadIdx.x + 1) * each;
  if (trial == 0) {
    for (int i = 0; i < count; ++i) boxcars.keep_undispersed(stream, time + i, row[i]);
  }
  float near[2 * each];
#pragma unroll
  for (int i = 0; i < 2 * each; i += 4)
    *reinterpret_cast<float4*>(near + i) = *reinterpret_cast<const float4*>(row - each + i);
  float best = 0;
#pragma unroll
  for (float& sum : sums) sum = 0;
#pragma unroll
  for (int width = 1; width <= Boxcars::most_width; ++width) {
    float most = 0;
#pragma unroll
    for (int i = 0; i < each; ++i) {
      sums[i] += near[each + i + 1 - width];
      most = fmaxf(most, sums[i]);
    }
    best = fmaxf(best, most * Boxcars::inverse_root(width));
  }
  // Up to octave 5, the lane's times lie in two rounds at most.
  const float floor =
      fminf(boxcars.floor_at(stream, time), boxcars.floor_at(stream, time + count - 1));
  if (boxcars.cells.octave <= 5 && !(best * boxcars.scale > floor)) return;
#pragma unroll 1
  for (int i = 0; i < count; ++i) boxcars.offer(stream, trial, time + i, row + i);
}

dim3 grid_for(const Level& level, int tiles, int rows = warps) {
  return {static_cast<unsigned>(ceil_div(level.count, rows) * tiles), 1,
          static_cast<unsigned>(level.streams)};
}

}  // namespace

void sum_level_on_gpu(Stream stream, const Level& level) {
  // Long stretches find more in the cache, but there must be enough of them to fill the card.
  constexpr int enough = 2048;
  const int rows = level.times > 8 * tile ? warps : warps / 2;
  const int groups = ceil_div(level.count, rows) * level.streams;
  const int fewest = ceil_div(level.times, (level.radix > 4 ? 32 : 5) * tile);
  const int stretches =
      std::clamp<int>(enough / groups, fewest, std::max<int>(fewest, level.times / tile));
  sum_rows<<<grid_for(level, stretches, rows), dim3(lanes, rows), 0, stream>>>(level, stretches);
  check_launch("a level of the dispersion tree");
}

void sum_level_as_frames_on_gpu(Stream stream, const Level& top, float* frames,
                                std::int64_t frame_floats) {
  const int tiles = ceil_div(top.times, tile);
  sum_frames<<<grid_for(top, tiles), dim3(lanes, warps), 0, stream>>>(top, frames, frame_floats,
                                                                      tiles);
  check_launch("the top of the dispersion tree");
}

void search_level_on_gpu(Stream stream, const Level& top, const Boxcars& boxcars) {
  const int tiles = ceil_div(top.times - Boxcars::overlap, searched);
  search_rows<<<grid_for(top, tiles), dim3(lanes, warps), 0, stream>>>(top, boxcars, tiles);
  check_launch("the search for pulses");
}

}  // namespace fringe::pulses
