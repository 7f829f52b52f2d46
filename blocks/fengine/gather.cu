// The first pass of the GPU filter banks. Samples come in as [time][stream], and go out as
// [stream][time], each stream advanced by its whole-sample delay.
//
// A thread block loads up to 64 bytes of each of several hundred frames into shared memory, and its
// warps then write them out, one stream at a time.
#include <algorithm>

#include <cuda_pipeline.h>

#include <bit>

#include "blocks/fengine/filter_gpu.cuh"
#include "blocks/fengine/whole_levels.h"
#include "fringe/cuda.cuh"

namespace fringe::fengine {
namespace {

constexpr int threads = 256;
constexpr int piece_bytes = 16;
constexpr int pieces_per_thread = 9;
constexpr int tile_bytes = threads * pieces_per_thread * piece_bytes;
constexpr int tile_row_bytes = 64;

// A thread stores 16 bytes of one stream at a time, so a slab is that many frames. A tile is
// `slabs` slabs of `width` streams, and one more slab for the part of a shift that is no whole one.
struct Shape {
  unsigned width;
  unsigned padding;  // After each slab in shared memory, to put its neighbour on another bank.
  unsigned slab_pitch = (width * piece_bytes) + padding;
  unsigned slabs = ((tile_bytes / slab_pitch) - 1) / 32 * 32;
};

__host__ __device__ constexpr Shape shape_of(unsigned streams, unsigned sample_bytes) {
  return {std::min(streams, tile_row_bytes / sample_bytes), std::max(sample_bytes, 4U)};
}

struct Gather {
  const std::byte* samples;
  std::int64_t sample_bytes;  // In all.
  std::byte* rows;
  std::int64_t row_bytes;
  std::int64_t row_slabs;  // To write.
  const int* shifts;
  int inputs;
  int streams;
  Shape shape;
  int column_tiles;
  int alignment;  // Of every piece: 16 or 4 bytes, or less.
};

// A Wide tile holds 64 bytes of each frame, and its shape is a constant. Any other holds whole
// frames.
template <class Sample, bool Wide>
class Tile {
 public:
  __device__ Tile(const Gather& g, std::byte* memory)
      : g_(g),
        shape_(Wide ? shape_of(tile_row_bytes, sizeof(Sample)) : g.shape),
        first_slab_(std::int64_t{blockIdx.x / g.column_tiles} * shape_.slabs),
        first_stream_(blockIdx.x % g.column_tiles * shape_.width),
        memory_(memory) {}

  __device__ void load_shifts(unsigned* shifts) const {
    if (threadIdx.x >= shape_.width) return;
    shifts[threadIdx.x] =
        g_.shifts != nullptr ? g_.shifts[(first_stream_ + threadIdx.x) % g_.inputs] : 0;
  }

  __device__ void load() const {
    const unsigned pieces = (shape_.slabs + 1) * shape_.width;
    if (g_.alignment < 4 || source(pieces - 1) + piece_bytes > g_.sample_bytes) {
      return load_singly(pieces);
    }
    if (g_.alignment < piece_bytes) return load_words(pieces);
    uint4 loaded[pieces_per_thread];
    const std::byte* from = g_.samples + source(threadIdx.x);
    const std::int64_t step = source(threads) - source(0);
#pragma unroll
    for (int i = 0; i < pieces_per_thread; ++i, from += step) {
      if (threadIdx.x + (i * threads) < pieces)
        loaded[i] = __ldg(reinterpret_cast<const uint4*>(from));
    }
#pragma unroll
    for (int i = 0; i < pieces_per_thread; ++i) {
      const unsigned piece = threadIdx.x + (i * threads);
      if (piece >= pieces) break;
      auto* words = reinterpret_cast<unsigned*>(target(piece));
      words[0] = loaded[i].x;
      words[1] = loaded[i].y;
      words[2] = loaded[i].z;
      words[3] = loaded[i].w;
    }
  }

  // Each warp takes 32 slabs of one stream at a time.
  __device__ void store(const unsigned* shifts) const {
    const unsigned frame_pitch = shape_.width * sizeof(Sample);
    for (unsigned task = threadIdx.x / 32; task < shape_.width * (shape_.slabs / 32);
         task += threads / 32) {
      const unsigned column = task % shape_.width;
      const unsigned slab = (task / shape_.width * 32) + (threadIdx.x % 32);
      const unsigned stream = first_stream_ + column;
      const unsigned skipped = shifts[column] % frames;
      const std::int64_t row_slab = first_slab_ + slab - (shifts[column] / frames);
      if (stream >= g_.streams || row_slab < 0 || row_slab >= g_.row_slabs) continue;

      const std::byte* from = memory_ + (slab * shape_.slab_pitch) + (skipped * frame_pitch) +
                              (column * sizeof(Sample));
      union {
        Sample samples[frames];
        uint4 piece;
      } out;
#pragma unroll
      for (unsigned k = 0; k < frames; ++k) {
        const std::byte* base = skipped >= frames - k ? from + shape_.padding : from;
        out.samples[k] = *reinterpret_cast<const Sample*>(base + (k * frame_pitch));
      }
      reinterpret_cast<uint4*>(g_.rows + (stream * g_.row_bytes))[row_slab] = out.piece;
    }
  }

 private:
  static constexpr unsigned frames = piece_bytes / sizeof(Sample);

  __device__ std::int64_t source(unsigned piece) const {
    constexpr unsigned row_pieces = tile_row_bytes / piece_bytes;
    const std::int64_t frame_bytes = std::int64_t{g_.streams} * sizeof(Sample);
    const std::int64_t start =
        (first_slab_ * frames * frame_bytes) + (first_stream_ * sizeof(Sample));
    if (!Wide) return start + (piece * piece_bytes);
    return start + (piece / row_pieces * frame_bytes) + (piece % row_pieces * piece_bytes);
  }
  __device__ std::byte* target(unsigned piece) const {
    return memory_ + (piece * piece_bytes) + (piece / shape_.width * shape_.padding);
  }

  __device__ void load_words(unsigned pieces) const {
    constexpr unsigned at_once = threads / 4;
    const unsigned within = threadIdx.x % 4 * 4;
    const std::byte* from = g_.samples + source(threadIdx.x / 4) + within;
    const std::int64_t step = source(at_once) - source(0);
#pragma unroll 4
    for (unsigned piece = threadIdx.x / 4; piece < pieces; piece += at_once, from += step) {
      __pipeline_memcpy_async(target(piece) + within, from, 4);
    }
    __pipeline_commit();
    __pipeline_wait_prior(0);
  }

  __device__ void load_singly(unsigned pieces) const {
#pragma unroll 8
    for (unsigned i = threadIdx.x; i < pieces * frames; i += threads) {
      const unsigned within = i % frames * sizeof(Sample);
      const std::int64_t offset =
          min(source(i / frames) + within, g_.sample_bytes - std::int64_t{sizeof(Sample)});
      *reinterpret_cast<Sample*>(target(i / frames) + within) =
          *reinterpret_cast<const Sample*>(g_.samples + offset);
    }
  }

  const Gather& g_;
  const Shape shape_;
  const std::int64_t first_slab_;
  const unsigned first_stream_;
  std::byte* const memory_;
};

template <class Sample, bool Wide>
__global__ void __launch_bounds__(threads) gather_kernel(const __grid_constant__ Gather g) {
  __shared__ __align__(16) std::byte memory[tile_bytes];
  __shared__ unsigned shifts[tile_row_bytes];
  const Tile<Sample, Wide> tile(g, memory);
  tile.load_shifts(shifts);
  tile.load();
  __syncthreads();
  tile.store(shifts);
}

// Calls `work` with an integer or pair of the size of a sample.
template <class Work>
void with_sample_size(DType type, const Work& work) {
  switch (size_of(type)) {
    case 1:
      return work(std::uint8_t{});
    case 2:
      return work(std::uint16_t{});
    case 4:
      return work(std::uint32_t{});
    case 8:
      return work(std::uint64_t{});
    default:
      return work(Complex<std::uint64_t>{});
  }
}

}  // namespace

Gatherer::Gatherer(const Executor& executor, const FilterSetup& setup, std::int64_t spectra,
                   int slack)
    : executor_(executor),
      setup_(setup),
      slack_bytes_(round_up(slack * setup.bank.stride() * size_of(setup.bank.dtype), 256)),
      row_bytes_(round_up(setup.bank.samples(spectra) * size_of(setup.bank.dtype), 32)),
      memory_(executor, (setup.streams() * row_bytes_) + (2 * slack_bytes_)) {
  if (!setup.packing || setup.packing->levels.empty()) return;
  std::vector<float>& levels = setup_.packing->levels;
  if (const auto whole = WholeLevels::of(setup)) levels = whole->levels;
  const auto uneven = [&](float low, float high) { return high - low != levels[1] - levels[0]; };
  if (!is_integer(setup.bank.dtype) || std::ranges::adjacent_find(levels, uneven) != levels.end()) {
    levels_ = {executor, std::span<const float>(levels)};
  }
}

void Gatherer::run(const Samples& input, int spectra, const int* shifts) const {
  const auto size = static_cast<int>(size_of(setup_.bank.dtype));
  const std::int64_t length = setup_.bank.samples(spectra);
  if (setup_.packing) return decode(input, length, shifts);
  const auto [samples, skipped, margin] = input;
  Gather g{.samples = samples,
           .sample_bytes = (length + margin) * setup_.streams() * size,
           .rows = memory_.data() + slack_bytes_,
           .row_bytes = row_bytes_,
           .row_slabs = ceil_div(length * size, piece_bytes),
           .shifts = shifts,
           .inputs = setup_.bank.inputs,
           .streams = setup_.streams(),
           .shape = shape_of(setup_.streams(), size)};
  const bool wide = g.shape.width * size == tile_row_bytes;
  g.column_tiles = static_cast<int>(ceil_div(g.streams, g.shape.width));
  const std::uintptr_t steps =
      reinterpret_cast<std::uintptr_t>(samples) | (wide ? g.streams * size : 0);
  g.alignment = 1 << std::countr_zero(steps | piece_bytes);
  const std::int64_t time_tiles =
      ceil_div(g.row_slabs + (margin * size / piece_bytes), g.shape.slabs);
  with_sample_size(setup_.bank.dtype, [&](auto sample) {
    using Sample = decltype(sample);
    const auto kernel = wide ? gather_kernel<Sample, true> : gather_kernel<Sample, false>;
    kernel<<<time_tiles * g.column_tiles, threads, 0, executor_.stream()>>>(g);
  });
  check_launch("the filter bank's gather");
}

}  // namespace fringe::fengine
