// How the beamformer's kernel brings samples and weights through shared memory. They come in from
// the card's memory, a stage (jobs.cuh) at a time and a few stages before they are needed, also
// from one job into the next. Samples go out as halves in the registers of the warp whose 16 frames
// they are. Weights come with a job's first tile, and as many as there is room for stay for the
// rest.
//
// The tensor cores wait while any of this runs, so a thread works out its addresses only once.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "blocks/beamform/jobs.cuh"
#include "blocks/kit/gpu/matrix_loads.cuh"

namespace fringe::beamform {

constexpr unsigned warpgroup = 128;

using Samples = uint4[2][2];  // Halves of one polarisation, [real, imaginary][16 antennas].

/// Queues a copy, or zeros if the source is not `there`.
__device__ inline void copy_chunk(uint4* to, const uint4* from, bool there) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(
                   static_cast<unsigned>(__cvta_generic_to_shared(to))),
               "l"(from), "r"(there ? 16 : 0)
               : "memory");
}

/// The same value, which the compiler must then keep rather than work out again and again.
__device__ inline unsigned kept(unsigned value) { return __shfl_sync(~0U, value, threadIdx.x); }

__device__ inline unsigned after(unsigned slot, unsigned slots) {
  return slot + 1 == slots ? 0 : slot + 1;
}

__device__ inline unsigned subtract_halves(unsigned from, unsigned taken) {
  asm("sub.f16x2 %0, %0, %1;" : "+r"(from) : "r"(taken));
  return from;
}

/// The even or the odd bytes of a word. A byte b + 128 under 0x64 is the half b + 1152.
__device__ inline unsigned two_halves(unsigned bytes, int odd) {
  return subtract_halves(__byte_perm(bytes ^ 0x80808080, 0x64646464, odd != 0 ? 0x4341 : 0x4240),
                         0x64806480);
}

/// Samples in tiles. A stage holds them as [pol][part][antenna], swizzled so that eight antennas
/// lie in eight banks.
template <int PartBytes, int Pols>
class FromTiles {
 public:
  static constexpr int part_bytes = PartBytes;
  static constexpr int pols = Pols;
  static constexpr int threads = 256 / PartBytes;
  static constexpr int sharers = warpgroup;  ///< The threads that copy for each other.
  static constexpr int chunks = stage_chunks(Pols);
  using Loaded = uint4[2];

  __device__ FromTiles() {
    const unsigned own = first_chunk();
    const unsigned row = own / row_chunks;
    const unsigned input = (row / 16 * 8) + (row % 8);
    const unsigned antenna = input / Pols;
    const unsigned to_row = (((input % Pols * 2) + (row / 8 % 2)) * stage_antennas) + antenna;
    to_ = kept((to_row * row_chunks) + ((own ^ antenna) % row_chunks));
    const unsigned warp = threadIdx.x / 32;
    const unsigned lane = threadIdx.x % 32;
    read_ = kept(PartBytes == 1 ? (lane * row_chunks) + (warp ^ (lane % 8))
                                : (((lane / 16 * 8) + (lane % 8)) * row_chunks) +
                                      (((2 * warp) + (lane / 8 % 2)) ^ (lane % 8)));
  }

  __device__ void begin_tile(const Product& p, const uint4* tile, unsigned frames) {
    const unsigned row = first_chunk() / row_chunks;
    from_ = tile + first_chunk();
    inputs_left_ = frames > 0 ? p.inputs - ((row / 16 * 8) + (row % 8)) : 0;
  }

  __device__ void copy(const Product& /*p*/, uint4* stage) {
#pragma unroll
    for (int n = 0; n < stage_chunks(Pols); n += threads) {
      const int inputs = n / (2 * row_chunks);
      copy_chunk(stage + (inputs / Pols * row_chunks) + (to_ ^ (inputs / Pols % row_chunks)),
                 from_ + n, inputs < inputs_left_);
    }
    from_ += stage_chunks(Pols);
    inputs_left_ -= stage_antennas * Pols;
  }

  /// What may be read before the registers of widen() are free.
  __device__ void load(const uint4* stage, int pol, Loaded& loaded) const {
#pragma unroll
    for (int part = 0; PartBytes == 1 && part < 2; ++part) loaded[part] = read(stage, pol, part, 0);
  }

  __device__ void widen(const uint4* stage, int pol, const Loaded& loaded, Samples& x) const {
#pragma unroll
    for (int part = 0; part < 2; ++part) {
      if constexpr (PartBytes == 1) {
        x[part][0] = to_halves(loaded[part].x, loaded[part].y);
        x[part][1] = to_halves(loaded[part].z, loaded[part].w);
      } else {
        x[part][0] = read(stage, pol, part, 0);
        x[part][1] = read(stage, pol, part, 16);
      }
    }
  }

 private:
  // Of a stage, in the order of its tile. Each of two warpgroups takes its half of every row, and
  // eight neighbouring threads take rows that the swizzle puts in different banks.
  __device__ static unsigned first_chunk() {
    if (PartBytes == 2) return threadIdx.x;
    constexpr unsigned apart = Pols == 2 ? 16 : 4;
    const unsigned pair = threadIdx.x % warpgroup / 8;
    const unsigned row =
        (pair / apart * 2 * apart) + (threadIdx.x / 4 % 2 * apart) + (pair % apart);
    return (row * row_chunks) + (threadIdx.x / warpgroup * 4) + (threadIdx.x % 4);
  }

  __device__ uint4 read(const uint4* stage, int pol, int part, int antenna) const {
    return load_transposed(stage + read_ +
                           (((((2 * pol) + part) * stage_antennas) + antenna) * row_chunks));
  }

  __device__ static uint4 to_halves(unsigned low, unsigned high) {
    return {two_halves(low, 0), two_halves(low, 1), two_halves(high, 0), two_halves(high, 1)};
  }

  unsigned to_;
  unsigned read_;
  const uint4* from_ = nullptr;
  int inputs_left_ = 0;
};

/// Walks through the stages of a thread block's jobs.
template <class From>
class Fetcher {
 public:
  static constexpr int chunks = stage_chunks(From::pols);
  static constexpr int group_chunks = chunks / job_groups;

  __device__ Fetcher(const Product& p, From& from) : p_(p), from_(from), weight_slots_(p) {
    begin_job();
  }

  /// Whether the next stage has weights, which all the threads copy for each other.
  [[nodiscard]] __device__ bool is_among_weights() const { return step_ >= first_fetched_; }

  __device__ void fetch(uint4* stage, uint4* weight_slots) {
    from_.copy(p_, stage);
    if (is_among_weights()) copy_weights(weight_slots);
    __pipeline_commit();
    if (++step_ < p_.steps) return;
    step_ = 0;
    first_fetched_ = p_.kept_steps;
    if (++tile_ < end_tile_) return begin_tile();
    job_ += gridDim.x;
    begin_job();
  }

 private:
  // After the last job, the stages are of zeros.
  __device__ void begin_job() {
    first_fetched_ = job_ < p_.jobs ? 0 : p_.steps;
    if (job_ >= p_.jobs) return from_.begin_tile(p_, p_.samples, 0);
    const Job at(p_, job_);
    channel_ = at.channel;
    tile_ = at.first_tile;
    end_tile_ = at.end_tile;
    groups_ = p_.groups - at.group;
    begin_tile();
  }

  __device__ void begin_tile() {
    from_.begin_tile(p_, p_.samples + (tile_ * p_.tile_chunks) + (channel_ * p_.channel_chunks),
                     p_.frames - (tile_ * (Tiles::row_bytes / From::part_bytes)));
  }

  __device__ void copy_weights(uint4* slots) {
    __builtin_assume(threadIdx.x < From::threads);
    const uint4* weights = p_.weights + ((((std::size_t{channel_} + 1) * p_.groups) - groups_) *
                                         p_.steps * group_chunks);
    uint4* slot = slots + (weight_slots_.take(p_, step_) * chunks);
#pragma unroll
    for (int n = 0; n < chunks; n += From::threads) {
      const unsigned index = n + threadIdx.x;
      const unsigned group = index / group_chunks;
      copy_chunk(slot + index,
                 weights + (((group * p_.steps) + step_) * group_chunks) + (index % group_chunks),
                 group < groups_);
    }
  }

  const Product& p_;
  From& from_;
  unsigned job_ = blockIdx.x;
  unsigned channel_ = 0;
  unsigned tile_ = 0;
  unsigned end_tile_ = 0;
  unsigned step_ = 0;
  unsigned groups_ = 0;         // From the job's first to the channel's last.
  unsigned first_fetched_ = 0;  // Of this tile's stages, with weights.
  WeightSlots weight_slots_;
};

}  // namespace fringe::beamform
