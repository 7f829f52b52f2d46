// FFTs of contiguous arrays: FFTW on the CPU, cuFFT on the GPU. None of them is normalised.
//
// This is what lies behind fringe/kit/fft.h. It takes untyped addresses and checks nothing, for
// the blocks that choose their precision at run time or call a library from their own loops.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <numeric>
#include <vector>

#include "fringe/device.h"

namespace fringe {

enum class FftKind : std::uint8_t { complex, from_real, to_real };

inline std::int64_t product(const std::vector<std::int64_t>& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies());
}

struct FftShape {
  /// One to three, outermost first. The spectrum of n real numbers has n/2 + 1 bins on the last.
  std::vector<std::int64_t> sizes;
  FftKind kind = FftKind::complex;
  bool is_double = false;
  std::int64_t batch = 1;  ///< How many transforms a call usually makes.

  [[nodiscard]] std::int64_t real_bytes() const { return is_double ? 8 : 4; }
  [[nodiscard]] std::int64_t last_bins() const {
    return kind == FftKind::complex ? sizes.back() : (sizes.back() / 2) + 1;
  }
  [[nodiscard]] std::int64_t bins() const { return product(sizes) / sizes.back() * last_bins(); }
  /// Of one transform.
  [[nodiscard]] std::int64_t input_bytes() const {
    return real_bytes() * (kind == FftKind::from_real ? product(sizes) : 2 * bins());
  }
  [[nodiscard]] std::int64_t output_bytes() const {
    return real_bytes() * (kind == FftKind::to_real ? product(sizes) : 2 * bins());
  }
};

/// One call of FFTW, for exactly `shape.batch` transforms. Copies share the plan, and any number of
/// threads may call it at once.
using FftwPlan = std::function<void(const void* from, void* to)>;

/// `sign` is the exponent's, and counts for the complex kind only. The arrays are aligned to 16
/// bytes and do not overlap. The plan is estimated, so that it gives the same bits on every run.
FftwPlan plan_fftw(const FftShape& shape, int sign = -1);

/// One call of cuFFT, for exactly `shape.batch` transforms, on the executor's stream. The arrays
/// are aligned to a complex number, and for the complex kind may be the same. Where cuFFT has no
/// kernel for the card, the transform is that of plain_fft.h.
using CufftPlan = std::function<void(const void* from, void* to, int sign)>;
CufftPlan plan_cufft(Executor& executor, const FftShape& shape);

/// Transforms on either device, of any number of arrays at any address.
class Fft {
 public:
  static std::unique_ptr<Fft> make(Executor& executor, const FftShape& shape);
  virtual ~Fft() = default;

  /// The complex kind may work in place, with either sign of the exponent. The kind to_real spoils
  /// its input, which must be the spectrum of real numbers.
  virtual void run(const void* from, void* to, std::int64_t count, int sign = -1) = 0;
};

std::unique_ptr<Fft> make_gpu_fft(Executor& executor, const FftShape& shape);

}  // namespace fringe
