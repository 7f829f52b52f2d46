// The first pass of the GPU filter banks, for samples that are still packed. Codes come in, and
// each stream's numbers go out one after another, advanced by its whole-sample delay.
//
// A thread writes 16 bytes of one stream. Where the stream's codes follow one another, it loads
// their bytes into registers and cuts them apart at fixed places. Elsewhere it loads each by
// itself.
#include <bit>

#include "blocks/fengine/filter_gpu.cuh"
#include "blocks/kit/gpu/for_each.h"
#include "blocks/kit/gpu/pack.cuh"
#include "fringe/cuda.cuh"

namespace fringe::fengine {
namespace {

constexpr int threads = 256;
constexpr int piece_bytes = 16;

struct Codes {
  const std::uint8_t* data;
  std::int64_t skipped;
  int streams;
  int parts;  // 2 for complex samples.
  int bits;
  bool msb_first;
  bool interleaved;
  std::int64_t run;
  int group;

  const float* levels;  // If null, a value is `zero + step * code`, with `flip` changing its sign.
  unsigned flip;
  int zero;
  int step;

  std::byte* rows;
  std::int64_t row_bytes;
  std::int64_t row_pieces;
  const int* shifts;
  int inputs;
  unsigned stream_blocks;

  // Of the code in the top bits of `word`.
  template <class Part, bool Listed>
  __device__ Part value(unsigned word, int width) const {
    if (Listed) return static_cast<Part>(__ldg(levels + (word >> (32 - width))));
    return static_cast<Part>(zero + (step * (static_cast<int>(word ^ flip) >> (32 - width))));
  }
};

template <class Part>
using Piece = Pack<Part, piece_bytes / sizeof(Part)>;

template <class Part, int Bits, bool MsbFirst, bool Listed>
__device__ __forceinline__ Piece<Part> cut_apart(const Codes& codes, int stream,
                                                 std::int64_t frame) {
  constexpr int count = piece_bytes / sizeof(Part);
  constexpr int bytes = count * Bits / 8;
  const std::int64_t bit = frame * codes.parts * Bits;
  const unsigned skip = bit % 8;
  // The stream's bytes lie `pitch` apart, but after `left` of them comes a jump to the next run.
  const std::uint8_t* from = codes.data + (bit / 8 * codes.streams) + stream;
  int pitch = codes.streams;
  int left = bytes + 1;
  std::int64_t jump = 0;
  if (!codes.interleaved) {
    const std::int64_t run_bytes = codes.run * codes.parts * Bits / 8;
    const auto [run, within] = divide(bit / 8, run_bytes);
    from = codes.data + (((run * codes.streams) + stream) * run_bytes) + within;
    pitch = 1;
    left = static_cast<int>(min(run_bytes - within, std::int64_t{left}));
    jump = (codes.streams - 1) * run_bytes;
  }
  unsigned words[(bytes / 4) + 3] = {};
#pragma unroll
  for (int n = 0; n <= bytes; ++n) {
    if (n == bytes && skip == 0) break;
    const unsigned byte = __ldg((n < left ? from : from + jump) + (n * pitch));
    words[n / 4] |= byte << (MsbFirst ? 24 - (8 * (n % 4)) : 8 * (n % 4));
  }
  const auto window = [&](int word, unsigned start) {
    return MsbFirst ? __funnelshift_l(words[word + 1], words[word], start)
                    : __funnelshift_r(words[word], words[word + 1], start);
  };
#pragma unroll
  for (int n = 0; n <= bytes / 4; ++n) words[n] = window(n, skip);
  Piece<Part> piece;
#pragma unroll
  for (int n = 0; n < count; ++n) {
    const unsigned word = window(n * Bits / 32, n * Bits % 32);
    piece.values[n] = codes.value<Part, Listed>(MsbFirst ? word : word << (32 - Bits), Bits);
  }
  return piece;
}

template <class Part, bool Listed>
__device__ __forceinline__ Piece<Part> load_singly(const Codes& codes, int stream,
                                                   std::int64_t frame) {
  const int sample_bits = codes.parts * codes.bits;
  const std::uint8_t* data = codes.data + (codes.interleaved ? stream : 0);
  const int pitch = codes.interleaved ? codes.streams : 1;
  std::int64_t bit = frame * sample_bits;
  std::int64_t within = 0;
  int next_frame = sample_bits;
  std::int64_t next_run = 0;  // What a step into the next run adds to that.
  if (!codes.interleaved) {
    const Division place = divide(frame, codes.run);
    const int member = stream % codes.group;
    within = place.rest;
    bit = ((((place.quotient * codes.streams) + stream - member) * codes.run) +
           (within * codes.group) + member) *
          sample_bits;
    next_frame *= codes.group;
    next_run = (codes.streams - codes.group) * codes.run * sample_bits;
  }
  Piece<Part> piece;
#pragma unroll
  for (int n = 0; n < piece_bytes / sizeof(Part); ++n) {
    const bool imaginary = codes.parts == 2 && n % 2 == 1;
    const std::int64_t own = bit + (imaginary ? codes.bits : 0);
    const unsigned skip = own % 8;
    const std::uint8_t* from = data + ((own >> 3) * pitch);
    unsigned word = __ldg(from);
    if (skip + codes.bits > 8) word |= __ldg(from + pitch) << 8;
    if (skip + codes.bits > 16) word |= __ldg(from + (2 * pitch)) << 16;
    word =
        codes.msb_first ? __byte_perm(word, 0, 0x0123) << skip : word << (32 - skip - codes.bits);
    piece.values[n] = codes.value<Part, Listed>(word, codes.bits);
    if (codes.parts == 2 && !imaginary) continue;
    bit += next_frame;
    if (++within < codes.run) continue;
    within = 0;
    bit += next_run;
  }
  return piece;
}

// Bits = 0 loads singly. Neighbouring streams read the same frames, whatever their shifts.
template <class Part, int Bits, bool Listed>
__global__ void __launch_bounds__(threads) decode_kernel(const __grid_constant__ Codes codes) {
  const unsigned stream = (blockIdx.x % codes.stream_blocks * blockDim.x) + threadIdx.x;
  if (stream >= codes.streams) return;
  const unsigned frames = piece_bytes / sizeof(Part) >> (codes.parts - 1);
  const unsigned shift = codes.shifts != nullptr ? codes.shifts[stream % codes.inputs] : 0;
  const std::int64_t place = (std::int64_t{blockIdx.x / codes.stream_blocks} * blockDim.y) +
                             threadIdx.y - (shift / (piece_bytes / sizeof(Part)) * codes.parts);
  if (place < 0 || place >= codes.row_pieces) return;
  const std::int64_t frame = codes.skipped + (place * frames) + shift;
  Piece<Part> piece;
  if constexpr (Bits == 0) {
    piece = load_singly<Part, Listed>(codes, stream, frame);
  } else if (codes.msb_first) {
    piece = cut_apart<Part, Bits, true, Listed>(codes, stream, frame);
  } else {
    piece = cut_apart<Part, Bits, false, Listed>(codes, stream, frame);
  }
  reinterpret_cast<uint4*>(codes.rows + (stream * codes.row_bytes))[place] = copy_as<uint4>(piece);
}

using Kernel = void (*)(Codes);

template <class Part, bool Listed, int... Bits>
Kernel kernel_for(int bits) {
  Kernel kernel = decode_kernel<Part, 0, Listed>;
  ((kernel = bits == Bits ? decode_kernel<Part, Bits, Listed> : kernel), ...);
  return kernel;
}

Kernel kernel_for(int part_bytes, bool listed, int bits) {
  if (part_bytes == 1) {
    return listed ? kernel_for<std::int8_t, true, 2>(bits)
                  : kernel_for<std::int8_t, false, 1, 2, 4, 8>(bits);
  }
  if (part_bytes == 2) {
    return listed ? kernel_for<std::int16_t, true, 2>(bits)
                  : kernel_for<std::int16_t, false, 4, 8, 10, 12, 16>(bits);
  }
  return listed ? kernel_for<float, true, 2, 4, 8>(bits) : kernel_for<float, false>(bits);
}

}  // namespace

void Gatherer::decode(const Samples& samples, std::int64_t length, const int* shifts) const {
  const Packing& packing = *setup_.packing;
  const auto size = static_cast<int>(size_of(setup_.bank.dtype));
  Codes codes{.data = reinterpret_cast<const std::uint8_t*>(samples.data),
              .skipped = samples.skipped,
              .streams = setup_.streams(),
              .parts = setup_.is_real() ? 1 : 2,
              .bits = packing.bits,
              .msb_first = packing.msb_first,
              .interleaved = packing.interleaved || setup_.streams() == 1,
              .run = packing.run,
              .group = static_cast<int>(packing.group),
              .levels = levels_.data(),
              .step = 1,
              .rows = memory_.data() + slack_bytes_,
              .row_bytes = row_bytes_,
              .row_pieces = ceil_div(length * size, piece_bytes),
              .shifts = shifts,
              .inputs = setup_.bank.inputs};
  if (!packing.levels.empty() && codes.levels == nullptr) {
    codes.flip = 1U << 31;
    codes.zero = static_cast<int>(packing.levels[packing.levels.size() / 2]);
    codes.step = static_cast<int>(packing.levels[1] - packing.levels[0]);
  }
  const std::int64_t run_bits = packing.run * codes.parts * packing.bits;
  const bool in_runs =
      !codes.interleaved && packing.group == 1 && run_bits % 8 == 0 && run_bits > 8 * piece_bytes;
  const unsigned across = in_runs ? 1 : std::min(std::bit_ceil<unsigned>(codes.streams), 8U);
  const dim3 shape(across, threads / across);
  codes.stream_blocks = ceil_div(codes.streams, across);
  const std::int64_t places = codes.row_pieces + (samples.margin * size / piece_bytes);
  const Kernel kernel = kernel_for(size / codes.parts, codes.levels != nullptr,
                                   in_runs || codes.interleaved ? packing.bits : 0);
  kernel<<<ceil_div(places, shape.y) * codes.stream_blocks, shape, 0, executor_.stream()>>>(codes);
  check_launch("the filter bank's decoding");
}

}  // namespace fringe::fengine
