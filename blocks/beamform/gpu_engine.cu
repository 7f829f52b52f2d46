// The beamformer on a GPU. Voltages of any layout come in, and beams go out as cf32, or as powers.
//
// Whenever the beams are steered, one kernel works out all the weights, scales each beam's to suit
// half precision, and stores them in the order that the tensor cores read. For each span, a
// TileWriter makes tiles unless the input will do as it is, and product.cuh multiplies the two.
#include <algorithm>

#include "blocks/beamform/plain_samples.cuh"
#include "blocks/beamform/product.cuh"
#include "blocks/beamform/shares.h"
#include "blocks/kit/gpu/for_each.cuh"

namespace fringe::beamform {
namespace {

constexpr int threads = 256;

/// The power of two that brings a largest value just under 2^14, well within half precision.
__device__ int headroom(float largest) {
  int exponent = 0;
  frexpf(largest, &exponent);
  return largest > 0 ? min(14 - exponent, 100) : 0;
}

/// Non-negative floats are ordered as their bits are. What is not finite has no say.
__device__ void raise_to(float& largest, float value) {
  if (isfinite(value)) atomicMax(reinterpret_cast<int*>(&largest), __float_as_int(value));
}

__device__ float size_of_parts(Cf value) { return fmaxf(fabsf(value.re), fabsf(value.im)); }

__device__ unsigned pack_halves(float low, float high) {
  return __half_as_ushort(__float2half_rn(low)) |
         (unsigned{__half_as_ushort(__float2half_rn(high))} << 16);
}

// A thread block takes one group of beams of one channel.
__global__ __launch_bounds__(threads) void make_weights(Shape shape, Steering steering, int groups,
                                                        int steps, unsigned* weights,
                                                        float* beam_factors) {
  const int channel = blockIdx.x / groups;
  const int first_beam = blockIdx.x % groups * group_beams;
  const int pols = shape.pols;
  __shared__ float largest[group_beams];
  if (threadIdx.x < group_beams) largest[threadIdx.x] = 0;
  __syncthreads();
  if (const int row = threadIdx.x / 16; first_beam + row < shape.beams) {
    float own = 0;
    for (int input = threadIdx.x % 16; input < shape.inputs(); input += 16) {
      own = fmaxf(own, size_of_parts(steering.factor(shape, channel, first_beam + row, input / pols,
                                                     input % pols)));
    }
    raise_to(largest[row], own);
  }
  __syncthreads();
  if (threadIdx.x < group_beams && first_beam + threadIdx.x < shape.beams) {
    beam_factors[(channel * shape.beams) + first_beam + threadIdx.x] =
        ldexpf(1, -headroom(largest[threadIdx.x]));
  }

  // A thread makes one word, of two antennas, for each 16 antennas and polarisation.
  const unsigned word = threadIdx.x % 64;
  const unsigned eight = threadIdx.x / 64 % 2;
  const int row = (8 * eight) + beam_in(word / 4 % 8);
  const int column = (word / 32 * 8) + (word % 4 * 2);
  const float gain = ldexpf(1, headroom(largest[row]));
  const int stage_turns = 2 * pols;
  for (int turn = threadIdx.x / 128; turn < steps * stage_turns; turn += threads / 128) {
    Cf pair[2] = {};
#pragma unroll
    for (int n = 0; n < 2; ++n) {
      const int antenna = (turn / pols * 16) + column + n;
      if (antenna >= shape.antennas || first_beam + row >= shape.beams) continue;
      pair[n] = steering.weight(shape, channel, first_beam + row, antenna, turn % pols);
    }
    const std::size_t stage = (std::size_t{blockIdx.x} * steps) + (turn / stage_turns);
    unsigned* to =
        weights + (((((2 * stage) + eight) * stage_turns) + (turn % stage_turns)) * 128) + word;
    to[0] = pack_halves(gain * pair[0].re, gain * pair[1].re);
    to[64] = pack_halves(gain * pair[0].im, gain * pair[1].im);
  }
}

template <bool Best, bool Detects>
auto kernel_for(const Shape& shape) {
  void (*const kernels[2][2])(Product) = {
      {form_beams<FromTiles<1, 1>, Best, Detects>, form_beams<FromTiles<1, 2>, Best, Detects>},
      {form_beams<FromTiles<2, 1>, Best, Detects>, form_beams<FromTiles<2, 2>, Best, Detects>}};
  return kernels[shape.tiles().part_bytes - 1][shape.pols - 1];
}

class GpuEngine : public Engine {
 public:
  GpuEngine(const Executor& executor, const Shape& shape, std::int64_t staged_frames)
      : stream_(executor.stream()),
        shape_(shape),
        tiles_(shape.tiles()),
        groups_(ceil_div(shape.beams, group_beams)),
        steps_(ceil_div(shape.antennas, stage_antennas)),
        weights_(executor,
                 shape.channels * groups_ * steps_ * stage_chunks(shape.pols) / job_groups),
        beam_factors_(executor, shape.channels * shape.beams),
        writer_(executor, {.tiles = tiles_,
                           .pols = static_cast<int>(shape.pols),
                           .dtype = shape.dtype,
                           .layout = shape.tiled ? Layout::tiled : Layout::plain,
                           .cells = shape.cells,
                           .most_tiles = ceil_div(staged_frames, tiles_.frames()),
                           .scales_tiles = true}) {
    const GpuInfo card = gpu_info(executor.device());
    for_tiles_ = share_memory(card, stage_chunks(shape.pols));
    const bool nibbles = shape.dtype == DType::ci4;
    for_plain_ = nibbles ? share_memory(card, FromNibbles::chunks) : for_tiles_;
    kernels_ = {shape.mma_only ? kernel_for<false, false>(shape) : kernel_for<true, false>(shape),
                kernel_for<true, true>(shape),
                nibbles ? form_beams<FromNibbles, true, false> : form_beams<FromBytes, true, false>,
                nibbles ? form_beams<FromNibbles, true, true> : form_beams<FromBytes, true, true>};
    for (const auto kernel : kernels_) {
      check_cuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                      card.shared_bytes),
                 "give the beamformer its shared memory");
    }
    check_cuda(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
                   &blocks_, kernels_[0], threads / tiles_.part_bytes, for_tiles_.bytes),
               "count the beamformer's thread blocks");
    blocks_ *= card.multiprocessors;
  }

  void steer(const Steering& steering) override {
    make_weights<<<shape_.channels * groups_, threads, 0, stream_>>>(
        shape_, steering, groups_, steps_, reinterpret_cast<unsigned*>(weights_.data()),
        beam_factors_.data());
    check_launch("the beamformer's weights");
  }

  void form(const Voltages& voltages, const std::optional<Powers>& powers, void* beams) override {
    const std::int64_t tile_count = ceil_div(voltages.frames, tiles_.frames());
    const std::byte* samples = voltages.data;
    const bool reads_plain = shape_.is_read_plain() && voltages.weights.complete();
    if (!reads_plain && (!shape_.tiled || !voltages.weights.complete())) {
      samples = writer_.write({voltages.data, voltages.frames, 0, voltages.weights}).staged;
    }
    Product product{reinterpret_cast<const uint4*>(samples),
                    weights_.data(),
                    beam_factors_.data(),
                    writer_.scale(),
                    beams,
                    powers.value_or(Powers{})};
    product.channels = shape_.channels;
    product.inputs = shape_.inputs();
    product.channel_chunks =
        reads_plain ? shape_.channel_bytes() / sizeof(uint4) : tiles_.rows() * row_chunks;
    product.tile_chunks =
        product.channel_chunks * shape_.channels * (reads_plain ? tiles_.frames() : 1);

    product.beams = shape_.beams;
    product.groups = groups_;
    product.steps = steps_;
    const Room& room = reads_plain ? for_plain_ : for_tiles_;
    product.sample_slots = room.sample_slots;
    product.weight_slots = room.weight_slots;
    product.kept_steps = room.kept_steps;
    product.first_shared_slot = room.kept_steps < steps_ ? room.kept_steps : 0;
    product.frames = voltages.frames;
    product.tile_count = tile_count;
    product.job_tiles = room.kept_steps > 0 ? job_tiles(tile_count) : 1;
    product.jobs = jobs(tile_count, product.job_tiles);
    const auto kernel = kernels_[(powers ? 1 : 0) + (reads_plain ? 2 : 0)];
    kernel<<<std::min<unsigned>(blocks_, product.jobs), threads / tiles_.part_bytes, room.bytes,
             stream_>>>(product);
    check_launch("the beamformer");
  }

 private:
  /// As in Product.
  struct Room {
    int sample_slots, weight_slots, kept_steps, bytes;
  };

  // The kernel for bytes has a multiprocessor to itself, and that for halves shares it with one
  // more block. wgmma still reads a stage's weights during the next, so they need a slot more than
  // samples.
  [[nodiscard]] Room share_memory(const GpuInfo& card, int sample_chunks) const {
    constexpr int fewest_stages = 3;
    const int weight_chunks = stage_chunks(shape_.pols);
    const int lag = card.capability == 90 && !shape_.mma_only ? 1 : 0;
    const int chunks =
        std::max<int>(fewest_stages * (sample_chunks + weight_chunks),
                      (card.shared_bytes - 1024) / tiles_.part_bytes / sizeof(uint4));
    const auto room = [&](int samples, int weights, int kept) {
      const int used = (samples * sample_chunks) + (weights * weight_chunks);
      return Room{samples, weights, kept, static_cast<int>(used * sizeof(uint4))};
    };
    const int most =
        std::min((chunks - (lag * weight_chunks)) / (sample_chunks + weight_chunks), most_stages);
    if (steps_ <= most + lag) return room(most, most + lag, steps_);
    const int spare = (chunks - (steps_ * weight_chunks)) / sample_chunks;
    if (spare >= fewest_stages) return room(std::min(most, spare), steps_, steps_);

    // Long jobs that run together have different weights. Unless many are kept, the rest overflow
    // the L2 cache, and it is better that jobs of one tile share them there.
    const int weights = (chunks - (fewest_stages * sample_chunks)) / weight_chunks;
    const int kept = weights - fewest_stages - lag;
    return 5 * kept >= 2 * steps_ ? room(fewest_stages, weights, kept) : room(most, most + lag, 0);
  }

  [[nodiscard]] std::int64_t jobs(std::int64_t tiles, std::int64_t each) const {
    return shape_.channels * ceil_div(tiles, each) * ceil_div(groups_, job_groups);
  }

  // Long jobs fetch their weights less often, and short ones share the card out more evenly.
  [[nodiscard]] std::int64_t job_tiles(std::int64_t tiles) const {
    const auto cost = [&](std::int64_t each) {
      constexpr double weights_in_tiles = 0.15;
      const double mean = static_cast<double>(tiles) / ceil_div(tiles, each);
      const bool is_even = each - mean < 0.5;
      return ceil_div(jobs(tiles, each), blocks_) * ((is_even ? mean : each) + weights_in_tiles);
    };
    std::int64_t best = 1;
    for (std::int64_t each = 2; each <= std::min<std::int64_t>(tiles, 64); ++each) {
      if (cost(each) < cost(best)) best = each;
    }
    return best;
  }

  Stream stream_;
  Shape shape_;
  Tiles tiles_;
  int groups_;
  int steps_;
  Room for_tiles_{};
  Room for_plain_{};
  int blocks_ = 0;
  // For voltages and for powers, from tiles and then from plain samples.
  std::array<void (*)(Product), 4> kernels_{};
  Buffer<uint4> weights_;
  Buffer<float> beam_factors_;
  TileWriter writer_;
};

}  // namespace

std::unique_ptr<Engine> make_gpu_engine(Executor& executor, const Shape& shape,
                                        std::int64_t staged_frames) {
  return std::make_unique<GpuEngine>(executor, shape, staged_frames);
}

}  // namespace fringe::beamform

namespace fringe {

FRINGE_FOR_EACH(beamform::ValidShares);

}  // namespace fringe
