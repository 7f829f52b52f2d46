// The filter bank behind FilterBank and `channelize`, with the Finish done in the same pass.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "blocks/fengine/finish.h"
#include "fringe/error.h"
#include "fringe/filter_bank.h"
#include "fringe/spec.h"

namespace fringe::fengine {

inline const std::vector<DType> sample_types{DType::i8,  DType::i16,  DType::f32,  DType::f64,
                                             DType::ci8, DType::ci16, DType::cf32, DType::cf64};

/// A stream is one input of one coarse channel. Samples arrive as [time][coarse channel][input].
struct FilterSetup {
  FilterBank::Options bank;
  int coarse_channels = 1;
  bool conjugate_samples = false;       ///< For complex samples.
  std::int64_t most_spectra = 1 << 20;  ///< The longest call to expect; it bounds the scratch.
  bool quantised = false;               ///< Whether the spectra leave as integers.
  std::optional<Packing> packing = {};  ///< On a GPU, if the samples are still packed.

  [[nodiscard]] bool is_real() const { return !is_complex(bank.dtype); }
  /// Of a real number.
  [[nodiscard]] int part_bytes() const {
    return static_cast<int>(size_of(bank.dtype) / (is_real() ? 1 : 2));
  }
  [[nodiscard]] int streams() const { return coarse_channels * bank.inputs; }
  /// The real numbers in one stride of samples, whether those are real or complex.
  [[nodiscard]] int width() const { return 2 * bank.channels; }
  /// The spectra that are gathered at a time: whole windows, unless all calls are shorter.
  [[nodiscard]] std::int64_t chunk(Device device) const;
  /// What the engine allocates, beside a copy of a chunk's samples.
  [[nodiscard]] std::int64_t scratch_bytes(Device device) const;
  /// [tap][width]: the filter, with each value twice for complex samples.
  [[nodiscard]] std::vector<float> coefficients(double factor = 1) const;
  /// Throws ConfigError.
  void check() const;
};

/// The input of some spectra.
struct Samples {
  const std::byte* data;
  std::int64_t skipped;  ///< Frames before theirs; 0 unless the samples are packed.
  std::int64_t margin;
};

/// The ways in which a GPU makes spectra, fastest first.
enum class GpuWay : std::uint8_t {
  fused,         ///< filter_fused.cu
  sheets,        ///< filter_sheets.cu
  long_spectra,  ///< filter_long.cu
  cufft,         ///< filter_cufft.cu
};

struct GpuChoice {
  GpuWay way;
  std::string text;  ///< For Block::set_path.

  static GpuChoice of(const FilterSetup& setup, Device device);
};

class FilterEngine {
 public:
  /// The best engine for the executor's device.
  static std::unique_ptr<FilterEngine> make(Executor& executor, const FilterSetup& setup);

  FilterEngine(const FilterSetup& setup, Device device)
      : setup_(setup), chunk_(setup.chunk(device)) {}
  FilterEngine(const FilterEngine&) = delete;
  FilterEngine& operator=(const FilterEngine&) = delete;
  virtual ~FilterEngine() = default;

  [[nodiscard]] const FilterSetup& setup() const { return setup_; }
  /// After its first `skipped` frames, `samples` has `margin` more than the spectra need, and no
  /// shift in `finish` is larger.
  void run(const std::byte* samples, std::int64_t margin, std::int64_t spectra,
           const Finish& finish, std::int64_t skipped = 0);

 protected:
  /// As run(), for at most a chunk.
  virtual void run_chunk(const Samples& samples, int spectra, const Finish& finish) = 0;

  const FilterSetup setup_;
  const std::int64_t chunk_;
};

std::unique_ptr<FilterEngine> make_cpu_engine(Executor& executor, const FilterSetup& setup);
std::unique_ptr<FilterEngine> make_fused_engine(Executor& executor, const FilterSetup& setup);
std::unique_ptr<FilterEngine> make_sheet_engine(Executor& executor, const FilterSetup& setup);
std::unique_ptr<FilterEngine> make_long_engine(Executor& executor, const FilterSetup& setup);
std::unique_ptr<FilterEngine> make_cufft_engine(Executor& executor, const FilterSetup& setup);

/// Calls `work` with a zero of the type of a sample's real part.
template <class Work>
void with_part_type(DType type, const Work& work) {
  if (type == DType::i8 || type == DType::ci8) return work(std::int8_t{});
  if (type == DType::i16 || type == DType::ci16) return work(std::int16_t{});
  if (type == DType::f32 || type == DType::cf32) return work(float{});
  work(double{});
}

}  // namespace fringe::fengine
