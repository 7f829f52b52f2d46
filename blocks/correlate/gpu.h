// The kernels that multiply a GPU's tiles.
#pragma once

#include <memory>

#include "blocks/correlate/engine.h"

namespace fringe::correlate {

namespace wgmma {
class JobList;
}

/// Takes the tiles' rows as one real matrix X, and combines the upper triangle of X times its
/// transpose into visibilities.
class MatrixKernel {
 public:
  MatrixKernel() = default;
  MatrixKernel(const MatrixKernel&) = delete;
  MatrixKernel& operator=(const MatrixKernel&) = delete;
  virtual ~MatrixKernel() = default;

  /// How many times over one slice's work would fit on the GPU; at least 1.
  [[nodiscard]] virtual int slices() const = 0;
  virtual void launch(const PassTiles& tiles, const Target& target) = 0;
};

/// The same for plain ci4, which it transposes and widens on the way to the tensor cores. The
/// samples are aligned to 16 bytes, and so is each channel of them.
class NibbleKernel {
 public:
  virtual ~NibbleKernel() = default;
  /// Any weights have runs of a multiple of nibble_flag_frames. `room` is for the tiles, if
  /// makes_own_tiles().
  virtual void launch(const Voltages& voltages, const Target& target, Gate gate,
                      std::byte* room) = 0;
};

/// Its products are 256 times too large, so that no more frames fit 32 bits.
inline constexpr std::int64_t most_nibble_frames = 1 << 16;

/// Hopper's kernels share one list of jobs, which must outlast them.
std::unique_ptr<NibbleKernel> make_nibble_kernel(const Executor& executor,
                                                 const wgmma::JobList& list, const Options& options,
                                                 Shape shape);

/// For parts of one or two bytes.
std::unique_ptr<MatrixKernel> make_wgmma_kernel(const Executor& executor,
                                                const wgmma::JobList& list, Tiles tiles);
/// For Ampere and later. Parts of four bytes are multiplied without the tensor cores.
std::unique_ptr<MatrixKernel> make_mma_kernel(const Executor& executor, Triangle triangle,
                                              Tiles tiles);

}  // namespace fringe::correlate
