// The angular spectrum on a GPU, for padded sizes that are powers of two. Fields go in, and the
// same fields at a distance come out, through three kernels: transform the rows; transform,
// multiply and transform back each column; transform the rows back. A thread block takes two
// neighbouring lines. Between kernels the data lies in tiles of two rows by two columns, 32 bytes
// each, so that whole sectors of memory move in either direction.
//
// The FFT is this file's own because it starts and ends in registers. So the padding is never
// stored, and a column is multiplied and transformed back without leaving the thread block. cuFFT
// takes over twice as long: `fringe bench transforms` times both.
#include <bit>

#include "blocks/kit/gpu/register_fft.cuh"
#include "blocks/optics/propagation_passes.h"
#include "fringe/cuda.cuh"

namespace fringe::optics {
namespace {

constexpr int held = 16;  // Points in one thread's registers.
constexpr int least_points = 256;
constexpr int most_points = 8192;

constexpr int shared_bytes(int points) { return 2 * (points + (points / held)) * sizeof(Cf); }

// For each stage after the first, [point of a butterfly][transform done so far].
std::vector<Cf> make_twiddles(int points) {
  std::vector<Cf> table;
  for (int done = held; done < points; done *= held) {
    const int radix = std::min(held, points / done);
    for (int i = 0; i < radix * done; ++i)
      table.push_back(phasor<float>(-double(i / done) * (i % done) / (radix * done)));
  }
  return table;
}

// Stockham's FFT of two lines. Thread 2t + line holds point t + i * Points / 16 in x[i], before and
// after. In shared memory the lines interleave, with a gap after every 16 points.
template <int Points, int Done = 1>
__device__ __forceinline__ void block_fft(Cf (&x)[held], const Cf* twiddles) {
  constexpr int threads = Points / held;
  constexpr int radix = std::min(held, Points / Done);
  constexpr int butterflies = held / radix;
  extern __shared__ Cf exchange[];
  const int t = threadIdx.x / 2;
#pragma unroll
  for (int b = 0; b < butterflies; ++b) {
    const Cf* own = twiddles + (butterflies > 1 ? t + (b * threads) : t % Done);
    Cf y[radix];
#pragma unroll
    for (int i = 0; i < radix; ++i) y[i] = x[b + (i * butterflies)];
    if constexpr (Done == 1) {
      register_fft(y);
    } else {
      const auto twiddle = [&](int i) {
        const float2 value = __ldg(reinterpret_cast<const float2*>(own + (i * Done)));
        return Cf{value.x, value.y};
      };
      twiddled_fft(y, [&](int i) { return TwiddlePair{twiddle(i), twiddle(i + (radix / 2))}; });
    }
#pragma unroll
    for (int i = 0; i < radix; ++i) x[b + (i * butterflies)] = y[i];
  }
  if constexpr (Done * radix < Points) {
    const auto slot = [](int point) { return 2 * (point + (point / held)); };
    Cf* line = exchange + (threadIdx.x % 2);
    Cf* to = line + slot((t / Done * Done * held) + (t % Done));
    __syncthreads();
#pragma unroll
    for (int i = 0; i < held; ++i) to[slot(i * Done)] = x[i];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < held; ++i) x[i] = line[slot(t) + slot(i * threads)];
    block_fft<Points, Done * held>(x, twiddles + (Done == 1 ? 0 : Done * held));
  }
}

struct Pass : FieldPass {
  const Cf* twiddles;
  int size;   // Of a line before it is padded.
  int pitch;  // Between pairs of rows in the tiles.
};

// Blocks are [field][pair of rows]. The inverse is the conjugate of the conjugate's transform.
template <int Points>
__global__ void __launch_bounds__(Points / 8, most_points / Points)
    transform_rows(const __grid_constant__ Pass pass) {
  constexpr int threads = Points / held;
  const int t = threadIdx.x / 2;
  const int in_row = (((2 * blockIdx.x) + (threadIdx.x % 2)) * pass.size) + t;
  const int in_tiles = (blockIdx.x * pass.pitch) + threadIdx.x;
  const Cf* from = pass.from + (blockIdx.y * pass.from_stride);
  Cf* to = pass.to + (blockIdx.y * pass.to_stride);
  const bool padded = pass.size < Points;
  Cf x[held];
  if (pass.inverse) {
#pragma unroll
    for (int i = 0; i < held; ++i) x[i] = conj(from[in_tiles + (2 * i * threads)]);
  } else {
#pragma unroll
    for (int i = 0; i < held; ++i)
      x[i] = i >= held / 2 && padded ? Cf{} : from[in_row + (i * threads)];
  }
  block_fft<Points>(x, pass.twiddles);
  if (pass.inverse) {
#pragma unroll
    for (int i = 0; i < held; ++i) {
      if (i < held / 2 || !padded) to[in_row + (i * threads)] = conj(x[i]) * pass.factor;
    }
  } else {
#pragma unroll
    for (int i = 0; i < held; ++i) to[in_tiles + (2 * i * threads)] = x[i];
  }
}

// Blocks are [field][pair of columns], taken from both ends in turn: mirrored columns share their
// transfer function, which the cache then still holds. `from` may be `to`.
template <int Points>
__global__ void __launch_bounds__(Points / 8, most_points / Points)
    filter_columns(const __grid_constant__ Pass pass) {
  constexpr int threads = Points / held;
  const int t = threadIdx.x / 2;
  const int turn = blockIdx.x / 8 * 4 + (blockIdx.x % 4);
  const int pair = blockIdx.x / 4 % 2 == 0 ? turn : gridDim.x - 1 - turn;
  const int column = (2 * pair) + (threadIdx.x % 2);
  const int first = (t / 2 * pass.pitch) + (2 * column) + (t % 2);
  const int step = threads / 2 * pass.pitch;
  const bool padded = pass.size < Points;

  const Cf* from = pass.from + (blockIdx.y * pass.from_stride) + first;
  Cf x[held];
#pragma unroll
  for (int i = 0; i < held; ++i) x[i] = i >= held / 2 && padded ? Cf{} : from[i * step];
  block_fft<Points>(x, pass.twiddles);

  const auto* table = reinterpret_cast<const float2*>(pass.table) +
                      (min(column, (2 * gridDim.x) - column) * pass.table_pitch);
  const float sign = pass.inverse ? -1 : 1;
#pragma unroll
  for (int i = 0; i < held; ++i) {
    const int bin = t + (i * threads);
    const float2 h = __ldg(table + (i < held / 2 ? bin : Points - bin));
    x[i] = conj(x[i] * Cf{h.x, sign * h.y});
  }

  block_fft<Points>(x, pass.twiddles);
  Cf* to = pass.to + (blockIdx.y * pass.to_stride) + first;
#pragma unroll
  for (int i = 0; i < held; ++i) {
    if (i < held / 2 || !padded) to[i * step] = pass.add ? to[i * step] + conj(x[i]) : conj(x[i]);
  }
}

// The gap spreads a column over the memory's channels.
int pitch_of(const PropagationGrid& grid) { return (2 * grid.points[1]) + 32; }

// The kernel for the lines along one axis.
class Lines {
 public:
  Lines(Executor& executor, const PropagationGrid& grid, int axis)
      : stream_(executor.stream()),
        points_(grid.points[axis]),
        size_(grid.size[axis]),
        pitch_(pitch_of(grid)),
        pairs_((axis == 1 ? grid.size[0] : grid.points[1]) / 2),
        kernel_(find<least_points>(axis)),
        twiddles_(executor, make_twiddles(points_)) {
    check_cuda(cudaFuncSetAttribute(kernel_, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    shared_bytes(points_)),
               "reserve shared memory");
  }

  void run(const FieldPass& job, std::int64_t fields) const {
    const Pass pass{job, twiddles_.data(), size_, pitch_};
    kernel_<<<dim3(pairs_, fields), points_ / 8, shared_bytes(points_), stream_>>>(pass);
    check_launch("the angular spectrum");
  }

 private:
  using Kernel = void (*)(Pass);

  template <int Points>
  Kernel find(int axis) const {
    if constexpr (Points < most_points) {
      if (points_ > Points) return find<2 * Points>(axis);
    }
    return axis == 1 ? transform_rows<Points> : filter_columns<Points>;
  }

  Stream stream_;
  int points_, size_, pitch_, pairs_;
  Kernel kernel_;
  Buffer<Cf> twiddles_;
};

// A stack of planes repeats each column's forward FFT, which costs less than storing it.
class FusedSpectrum : public PassSpectrum {
 public:
  FusedSpectrum(Executor& executor, const PropagationGrid& grid)
      : PassSpectrum(executor, grid, 1, std::int64_t{pitch_of(grid)} * grid.size[0] / 2),
        rows_(executor, grid, 1),
        columns_(executor, grid, 0) {}

 private:
  void run(int axis, const FieldPass& pass, std::int64_t fields) const override {
    (axis == 1 ? rows_ : columns_).run(pass, fields);
  }

  Lines rows_, columns_;
};

}  // namespace

std::unique_ptr<PropagationEngine<float>> make_fused_propagation(Executor& executor,
                                                                 const PropagationGrid& grid) {
  return std::make_unique<FusedSpectrum>(executor, grid);
}

}  // namespace fringe::optics
