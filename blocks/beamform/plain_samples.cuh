// How the beamformer's kernel takes plain integer samples of two polarisations, with no tiles made
// first. The classes here stand in for FromTiles (stages.cuh). Each warp copies its own 16 frames
// into shared memory, and turns them into halves in its registers.
#pragma once

#include "blocks/beamform/stages.cuh"

namespace fringe::beamform {

/// In chunks.
__device__ inline std::size_t frame_pitch(const Product& p) {
  return p.tile_chunks / Tiles::row_bytes;
}

class FromNibbles {
 public:
  static constexpr int part_bytes = 1;
  static constexpr int pols = 2;
  static constexpr int threads = 256;
  static constexpr int sharers = 32;
  static constexpr int chunks = stage_chunks(pols) / 2;
  using Loaded = uint4[2];

  __device__ FromNibbles()
      : to_(kept(place(own_frame(), threadIdx.x % frame_chunks))),
        read_(kept(place((threadIdx.x / 32 * 16) + (threadIdx.x % 8 * 2) + (threadIdx.x / 8 % 2),
                         threadIdx.x / 16 % 2))) {}

  __device__ void begin_tile(const Product& p, const uint4* tile, unsigned frames) {
    const unsigned chunk = threadIdx.x % frame_chunks;
    from_ = tile + (own_frame() * frame_pitch(p)) + chunk;
#pragma unroll
    for (int n = 0; n < 2; ++n)
      chunks_left_[n] = own_frame() + (8 * n) < frames ? p.channel_chunks - chunk : 0;
  }

  __device__ void copy(const Product& p, uint4* stage) {
#pragma unroll
    for (int n = 0; n < 2; ++n) {
      copy_chunk(stage + (to_ ^ place(8 * n, 0)), from_ + (8 * n * frame_pitch(p)),
                 chunks_left_[n] > 0);
      chunks_left_[n] -= frame_chunks;
    }
    from_ += frame_chunks;
  }

  /// The first polarisation's call loads both.
  __device__ void load(const uint4* stage, int pol, Loaded& loaded) const {
#pragma unroll
    for (int half = 0; pol == 0 && half < 2; ++half)
      loaded[half] = load_matrices(stage + (read_ ^ (2 * half)));
  }

  __device__ void widen(const uint4* /*stage*/, int pol, const Loaded& loaded, Samples& x) const {
#pragma unroll
    for (int n = 0; n < 4; ++n) {
      const auto each = [&](unsigned word) { return to_halves(word >> (8 * pol), n / 2 == 1); };
      const uint4 words = loaded[n % 2];
      x[n / 2][n % 2] = {each(words.x), each(words.y), each(words.z), each(words.w)};
    }
  }

 private:
  static constexpr int frame_chunks = stage_antennas * pols / sizeof(uint4);

  // Of eight antennas in a stage. Every second frame is in other banks.
  __device__ static constexpr unsigned place(unsigned frame, unsigned chunk) {
    return ((frame * frame_chunks) + chunk) ^ (frame / 2 % 8);
  }
  __device__ static unsigned own_frame() {
    return (threadIdx.x / 32 * 16) + (threadIdx.x % 32 / frame_chunks);
  }

  // One part of the word's first and third sample. A nibble n + 8 in its place is the half n + 72
  // under 0x5400, or n + 1032 under 0x6400.
  __device__ static unsigned to_halves(unsigned word, bool imaginary) {
    const unsigned bias = imaginary ? 0x64086408 : 0x54805480;
    asm("lop3.b32 %0, %0, %1, %2, 0x6A;"
        : "+r"(word)
        : "r"(imaginary ? 0x000F000F : 0x00F000F0), "r"(bias));  // (word & mask) ^ bias
    return subtract_halves(word, bias);
  }

  unsigned to_;
  unsigned read_;
  const uint4* from_ = nullptr;
  int chunks_left_[2] = {};
};

class FromBytes {
 public:
  static constexpr int part_bytes = 1;
  static constexpr int pols = 2;
  static constexpr int threads = 256;
  static constexpr int sharers = 32;
  static constexpr int chunks = stage_chunks(pols);
  /// [pol][8 antennas][frame]: the four parts of two antennas.
  using Loaded = unsigned[pols][4][2];

  __device__ FromBytes()
      : to_(kept(place(own_frame(), threadIdx.x % frame_chunks))),
        read_(kept((2 * place((threadIdx.x / 32 * 16) + (threadIdx.x % 32 / 4 * 2), 0)) +
                   (threadIdx.x % 4))) {}

  __device__ void begin_tile(const Product& p, const uint4* tile, unsigned frames) {
    const unsigned chunk = threadIdx.x % frame_chunks;
    from_ = tile + (own_frame() * frame_pitch(p)) + chunk;
    frames_left_ = static_cast<int>(min(frames, unsigned{Tiles::row_bytes}) - own_frame());
    chunks_left_ = p.channel_chunks - chunk;
  }

  __device__ void copy(const Product& p, uint4* stage) {
#pragma unroll
    for (int frame = 0; frame < 16; frame += 32 / frame_chunks) {
      copy_chunk(stage + (to_ ^ place(frame, 0)), from_ + (frame * frame_pitch(p)),
                 chunks_left_ > 0 && frame < frames_left_);
    }
    chunks_left_ -= frame_chunks;
    from_ += frame_chunks;
  }

  /// The first polarisation's call loads both.
  __device__ void load(const uint4* stage, int pol, Loaded& loaded) const {
#pragma unroll
    for (int n = 0; pol == 0 && n < 8; ++n) {
      const uint2 two =
          reinterpret_cast<const uint2*>(stage)[(read_ ^ (n / 2 * 4)) + (n % 2 * 2 * frame_chunks)];
      loaded[0][n / 2][n % 2] = __byte_perm(two.x, two.y, 0x5410);
      loaded[1][n / 2][n % 2] = __byte_perm(two.x, two.y, 0x7632);
    }
  }

  __device__ void widen(const uint4* /*stage*/, int pol, const Loaded& loaded, Samples& x) const {
#pragma unroll
    for (int n = 0; n < 4; ++n) {
      const auto each = [&](int eight, int frame) {
        return two_halves(loaded[pol][(n % 2 * 2) + eight][frame], n / 2);
      };
      x[n / 2][n % 2] = {each(0, 0), each(0, 1), each(1, 0), each(1, 1)};
    }
  }

 private:
  static constexpr int frame_chunks = 2 * stage_antennas * pols / sizeof(uint4);

  // Of four antennas in a stage. The four frames that half a warp reads are in different banks.
  __device__ static constexpr unsigned place(unsigned frame, unsigned chunk) {
    return (frame * frame_chunks) + (chunk ^ (frame / 2 % 4 * 2));
  }
  __device__ static unsigned own_frame() {
    return (threadIdx.x / 32 * 16) + (threadIdx.x % 32 / frame_chunks);
  }

  unsigned to_;
  unsigned read_;  // In halves of a chunk.
  const uint4* from_ = nullptr;
  int frames_left_ = 0;
  int chunks_left_ = 0;
};

}  // namespace fringe::beamform
