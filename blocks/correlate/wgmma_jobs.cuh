// How the work of Hopper's kernels is divided and handed out.
//
// Thread blocks stay on the GPU and take jobs in order. A job is for two of them, and is one of:
//
//   square    256 x 256 off the diagonal. Each block takes 128 rows, and they share the columns.
//   diagonal  the upper 10 of the 16 blocks of 64 x 64 in a 256 x 256 on the diagonal. Channels of
//             up to 128 rows lie side by side in one of these.
//   margin    128 x 256 from the first 128 rows, if that lets the rest divide into 256s better.
//
// For the last two, the two blocks do the same for neighbouring channels.
#pragma once

#include "blocks/correlate/strip.cuh"
#include "blocks/kit/gpu/hopper.cuh"

namespace fringe::correlate::wgmma {

using namespace hopper;

inline constexpr int cluster_blocks = 2;
inline constexpr int warpgroup = 128;
inline constexpr int box_rows = 128;
inline constexpr int job_rows = 2 * box_rows;
inline constexpr int box_bytes = box_rows * Tiles::row_bytes;
inline constexpr int stage_bytes = 3 * box_bytes;  ///< Two boxes of columns, then one of rows.
inline constexpr int threads = 3 * warpgroup;
inline constexpr int swizzle_bytes = 1024;

enum class Kind : int { square, diagonal, margin, stop };

/// One of the jobs of two bundles, a bundle being the channels that lie side by side.
struct alignas(16) Job {
  Kind kind;
  int bundle;  ///< For a square: which of the two.
  int row;
  int column;
};

/// A thread block's part in a job.
struct alignas(16) Task {
  Kind kind;
  Origin origin;
  int row;
  int column;
  int first_tile;
  int end_tile;
};

/// The jobs of one launch. They are drawn as they are needed, not dealt out in advance, so that
/// those of a channel run at the same time and find its samples in the L2 cache.
struct Jobs {
  Destination destination;
  int tiles;
  const Job* list;
  unsigned list_size;
  unsigned slice_jobs;  ///< Over all channels.
  int bundle_channels;
  unsigned* tickets;  ///< Counts the jobs taken, and is 0 again at the end.

  [[nodiscard]] __host__ __device__ unsigned total() const {
    return slice_jobs * destination.target.slices;
  }

  /// `rank` says which of the job's two thread blocks.
  [[nodiscard]] __device__ Task task(unsigned index, int rank) const {
    const int slices = destination.target.slices;
    const int slice = index / slice_jobs;
    const unsigned in_slice = index % slice_jobs;
    const Job job = list[in_slice % list_size];
    const bool square = job.kind == Kind::square;
    const int bundle = (in_slice / list_size * 2) + (square ? job.bundle : rank);
    const int channel = bundle * bundle_channels;
    const int end = min(channel + bundle_channels, destination.triangle.channels);
    return {job.kind,   {slice, channel, end},  job.row + (square ? rank * box_rows : 0),
            job.column, tiles * slice / slices, tiles * (slice + 1) / slices};
  }
};

/// Counts a thread's steps round a ring.
template <unsigned Size>
struct Turn {
  unsigned count = 0;

  [[nodiscard]] __device__ unsigned slot(unsigned back = 0) const { return (count - back) % Size; }
  [[nodiscard]] __device__ unsigned parity() const { return count / Size % 2; }
};

/// The block's dynamic shared memory, aligned for the swizzle.
template <class Shared>
__device__ Shared& shared_memory() {
  extern __shared__ std::byte memory[];
  return *reinterpret_cast<Shared*>(memory + (-address_of(memory) % swizzle_bytes));
}

/// Keeps the list of jobs on the device.
class JobList {
 public:
  JobList(const Executor& executor, Triangle triangle, Tiles tiles);

  /// Of one tile, over all channels.
  [[nodiscard]] std::int64_t tile_rows() const { return tile_rows_; }
  [[nodiscard]] std::int64_t slice_jobs() const { return slice_jobs_; }
  [[nodiscard]] Jobs jobs(int tiles, const Target& target) const {
    return {{triangle_, target},
            tiles,
            list_.data(),
            static_cast<unsigned>(list_.size()),
            static_cast<unsigned>(slice_jobs_),
            bundle_channels_,
            tickets_.data()};
  }

 private:
  Triangle triangle_;
  std::int64_t tile_rows_;
  int bundle_channels_;
  Buffer<Job> list_;
  Buffer<unsigned> tickets_;
  std::int64_t slice_jobs_ = 0;
};

/// Describes a matrix of bytes to the copy engine, in swizzled boxes of 128 rows by 64 or 128
/// bytes.
CUtensorMap describe_matrix(const void* data, std::int64_t rows, std::int64_t row_bytes,
                            unsigned box_bytes);

}  // namespace fringe::correlate::wgmma
