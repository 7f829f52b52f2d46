// How the beamformer's kernel divides its work. A job is 64 beams of one channel, over some tiles
// of time. Each tile is taken in stages of 32 antennas.
#pragma once

#include <utility>

#include "blocks/beamform/engine.h"

namespace fringe::beamform {

constexpr int group_beams = 16;  // Weights are stored for whole groups.
constexpr int job_groups = 4;
constexpr int stage_antennas = 32;

constexpr int most_stages = 6;
constexpr int row_chunks = Tiles::row_bytes / sizeof(uint4);

/// Chunks of 16 bytes in a stage's samples, and as many in its weights.
__host__ __device__ constexpr int stage_chunks(int pols) {
  return stage_antennas * pols * 2 * row_chunks;
}

/// Among eight beams, the one in a column. Four neighbouring lanes then hold neighbouring beams.
__device__ inline unsigned beam_in(unsigned column) { return (column / 2) + (column % 2 * 4); }

struct Product {
  const uint4* samples;
  /// [channel][group][stage][8 beams][16 antennas][pol][real, imaginary][8 antennas][column]
  const uint4* weights;
  const float* beam_factors;  ///< [channel][beam]: what undoes the scaling of its weights.
  const float* tile_factors;  ///< [tile][channel], likewise for the samples; or null.
  void* out;
  Powers powers;
  unsigned channels, inputs, beams, groups, steps, frames, tile_count;
  unsigned job_tiles;
  unsigned jobs;

  /// From the samples of one tile of frames to the next, and from one channel's to the next.
  std::size_t tile_chunks, channel_chunks;
  /// The stages that shared memory has room for, of samples and of weights.
  unsigned sample_slots, weight_slots;
  /// The first stages' weights stay for all of a job's tiles, and the others come again for each.
  unsigned kept_steps;
  /// The slots for weights are taken in turn from here on. Those before are for a kept stage each.
  unsigned first_shared_slot;
};

/// Goes through the places of weights in shared memory.
struct WeightSlots {
  unsigned next;

  __device__ explicit WeightSlots(const Product& p) : next(p.first_shared_slot) {}

  __device__ unsigned take(const Product& p, unsigned step) {
    if (step < p.first_shared_slot) return step;
    return std::exchange(next, next + 1 == p.weight_slots ? p.first_shared_slot : next + 1);
  }
};

struct Job {
  unsigned channel, first_tile, end_tile, group;

  // Jobs that run together share their samples, or their weights, in the cache.
  __device__ Job(const Product& p, unsigned index) {
    const unsigned across = (p.groups + job_groups - 1) / job_groups;
    const unsigned along = (p.tile_count + p.job_tiles - 1) / p.job_tiles;
    group = index % across * job_groups;
    first_tile = index / across % along * p.job_tiles;
    end_tile = min(first_tile + p.job_tiles, p.tile_count);
    channel = index / across / along;
  }
};

}  // namespace fringe::beamform
