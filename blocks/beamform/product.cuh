// The beamformer's tensor-core kernel. Samples and half-precision weights come in (stages.cuh), and
// beams go out (results.cuh), summed in single precision. A warp takes 16 frames and all the job's
// beams.
//
// For integers there are two warpgroups. Each copies its own frames, so they need meet only where
// weights come in. Between those places the tensor cores may work for one while the other stores
// its results.
#pragma once

#include <cuda_fp16.h>

#include "blocks/beamform/results.cuh"
#include "blocks/beamform/stages.cuh"
#include "blocks/kit/gpu/hopper.cuh"

namespace fringe::beamform {

/// Adds 16 times by 16 antennas, times 16 antennas by 8 beams, to four floats.
__device__ inline void multiply(unsigned* sum, uint4 x, uint2 w) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(sum[0]), "+r"(sum[1]), "+r"(sum[2]), "+r"(sum[3])
      : "r"(x.x), "r"(x.y), "r"(x.z), "r"(x.w), "r"(w.x), "r"(w.y));
}

template <class From>
struct Multiplier {
  static constexpr int pols = From::pols;
  static constexpr int eight_chunks = stage_chunks(pols) / job_groups / 2;
  using Sums = beamform::Sums<pols>;

  /// Where the first 8 beams have 16 of the antennas: 16 real chunks, then 16 imaginary ones.
  __device__ static constexpr int weights_at(int half, int pol) {
    return 32 * ((half * pols) + pol);
  }

  __device__ static void by_mma(const From& from, const uint4* stage, const uint4* slot,
                                unsigned groups, Sums& sums) {
    typename From::Loaded loaded;
#pragma unroll
    for (int pol = 0; pol < pols; ++pol) {
      Samples x;
      from.load(stage, pol, loaded);
      from.widen(stage, pol, loaded, x);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        constexpr unsigned signs = 0x80008000;
        const uint4* weights = slot + weights_at(half, pol) + (threadIdx.x % 32);
#pragma unroll
        for (int eight = 0; eight < 2 * job_groups; ++eight) {
          if (eight / 2 >= groups) break;
          const uint4 w = load_matrices(weights + (eight * eight_chunks));
          multiply(&sums[pol][0][4 * eight], x[0][half], {w.x, w.y});
          multiply(&sums[pol][1][4 * eight], x[0][half], {w.z, w.w});
          multiply(&sums[pol][0][4 * eight], x[1][half], {w.z ^ signs, w.w ^ signs});
          multiply(&sums[pol][1][4 * eight], x[1][half], {w.x, w.y});
        }
      }
    }
  }

  /// Only queues the products: one polarisation's once those of the last stage have left its
  /// registers, while the other's keep the tensor cores busy.
  template <class Meanwhile>
  __device__ static void by_wgmma(const From& from, const uint4* stage, const uint4* slot,
                                  Sums& sums, const Meanwhile& meanwhile) {
    const std::uint64_t blocks = hopper::describe_blocks(slot, eight_chunks * sizeof(uint4));
    // This tells the compiler that the whole warp has the same.
    const unsigned start = __shfl_sync(~0U, static_cast<unsigned>(blocks), 0);
    const auto weights = [&](int chunks) { return (blocks >> 32 << 32) | (start + chunks); };
    typename From::Loaded loaded;
    Samples x[pols];
#pragma unroll
    for (int pol = 0; pol < pols; ++pol) {
      from.load(stage, pol, loaded);
      hopper::await_products<pols - 1>();
      from.widen(stage, pol, loaded, x[pol]);
      hopper::begin_products();
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const std::uint64_t re = weights(weights_at(half, pol));
        const std::uint64_t im = weights(weights_at(half, pol) + 16);
        hopper::multiply_held<1>(sums[pol][0], x[pol][0][half], re);
        hopper::multiply_held<1>(sums[pol][1], x[pol][0][half], im);
        hopper::multiply_held<-1>(sums[pol][0], x[pol][1][half], im);
        hopper::multiply_held<1>(sums[pol][1], x[pol][1][half], re);
      }
      hopper::commit_products();
      if (pol == 0) meanwhile();
    }
  }

  __device__ static void settle(Sums& sums) {
#pragma unroll
    for (int n = 0; n < 2 * pols; ++n) hopper::settle(sums[n / 2][n % 2]);
  }
};

/// Until the oldest stage has arrived for this thread, and for those that it shares it with.
template <class From>
__device__ void await_stage(const Product& p, bool with_weights, bool publishes) {
  // The count must be a constant, and to wait for more than is needed does no harm.
  if (p.sample_slots == most_stages) {
    __pipeline_wait_prior(most_stages - 2);
  } else {
    p.sample_slots > 2 ? __pipeline_wait_prior(1) : __pipeline_wait_prior(0);
  }
  if (From::threads == From::sharers || with_weights) {
    if (publishes) hopper::publish_operands();
    __syncthreads();
  } else if (From::sharers == 32) {
    __syncwarp();
  } else {
    asm volatile("bar.sync %0, %1;" ::"r"(1 + (threadIdx.x / warpgroup)), "n"(warpgroup)
                 : "memory");
  }
}

/// `Best` takes wgmma where the GPU has it.
template <class From, bool Best, bool Detects>
__global__ __launch_bounds__(From::threads, 1) void form_beams(const __grid_constant__ Product p) {
  using Multiply = Multiplier<From>;
  constexpr bool wgmma = Best && hopper::has_wgmma;
  constexpr int chunks = stage_chunks(From::pols);
  extern __shared__ __align__(128) uint4 memory[];
  const auto stage = [&](unsigned slot) { return memory + (slot * From::chunks); };
  uint4* weights = stage(p.sample_slots);
  From from;
  Fetcher fetcher(p, from);
  unsigned free_slot = 0;
#pragma unroll 1
  for (; free_slot + 1 < p.sample_slots; ++free_slot) fetcher.fetch(stage(free_slot), weights);

  WeightSlots weight_slots(p);
  for (unsigned index = blockIdx.x; index < p.jobs; index += gridDim.x) {
    const Job job(p, index);
    Results<From::part_bytes, From::pols> results(p, job);
    const WeightSlots first_slots = weight_slots;
#pragma unroll 1
    for (unsigned tile = job.first_tile; tile < job.end_tile; ++tile) {
      results.begin_tile(tile);
      const bool is_first = tile == job.first_tile;
      typename Multiply::Sums sums = {};
      Multiply::settle(sums);
      if (p.kept_steps == p.steps) weight_slots = first_slots;
#pragma unroll 1
      for (unsigned step = 0; step < p.steps; ++step) {
        const bool is_new = is_first || step >= p.kept_steps;
        await_stage<From>(p, is_new || fetcher.is_among_weights(), wgmma && is_new);
        const unsigned slot = after(free_slot, p.sample_slots);
        const uint4* own_weights = weights + (weight_slots.take(p, step) * chunks);
        const auto fetch = [&] { fetcher.fetch(stage(free_slot), weights); };
        if constexpr (wgmma) {
          Multiply::by_wgmma(from, stage(slot), own_weights, sums, fetch);
        } else {
          fetch();
          Multiply::by_mma(from, stage(slot), own_weights, p.groups - job.group, sums);
        }
        free_slot = slot;
      }
      if constexpr (wgmma) {
        hopper::await_products<0>();
        Multiply::settle(sums);
      }
      if constexpr (Detects) {
        results.store_powers(sums);
      } else {
        results.store_voltages(sums);
      }
    }
  }
  __pipeline_wait_prior(0);
}

}  // namespace fringe::beamform
