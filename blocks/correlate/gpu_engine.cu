// The correlator on a GPU. For each pass, a TileWriter brings the voltages into whole tiles, and
// the best matrix kernel that the card can run multiplies them into sums or visibilities. On
// Hopper, plain 4-bit samples need no tiles.
#include "blocks/correlate/gpu.h"
#include "blocks/correlate/sums.h"
#include "blocks/correlate/wgmma_jobs.cuh"
#include "blocks/kit/gpu/running_sum.cuh"

namespace fringe::correlate {
namespace {

class GpuEngine : public Engine {
 public:
  GpuEngine(const Executor& executor, const Options& options, Shape shape)
      : executor_(executor),
        running_frames_(running_frames(options.dtype)),
        tiling_(gpu_tiling(options)),
        tiles_(tiling_.tiles) {
    const GpuInfo gpu = gpu_info(executor.device());
    if (gpu.capability < 80) {
      throw ConfigError("the correlator needs an Ampere GPU or later, not a ", gpu.name,
                        "; give it 'device: cpu'");
    }
    const GpuChoice choice = GpuChoice::of(executor.device(), options);
    if (choice.kernel == GpuChoice::Kernel::mma) {
      kernel_ = make_mma_kernel(executor, shape.samples, tiles_);
    } else {
      kernel_ = make_wgmma_kernel(executor, jobs_.emplace(executor, shape.samples, tiles_), tiles_);
    }
    if (choice.kernel == GpuChoice::Kernel::nibbles)
      nibbles_ = make_nibble_kernel(executor, *jobs_, options, shape);
    if (choice.stages) writer();
  }

  [[nodiscard]] Limits limits() const override {
    const std::int64_t tile = tiles_.frames();
    // Passes of fp16 are added up with proper rounding, so the sums can take several.
    return {.slices = kernel_->slices(),
            .tile_frames = tile,
            .pass_frames = nibbles_ ? most_nibble_frames : running_frames_ / tile * tile,
            .sum_frames = (tiles_.part_bytes == 2 ? 16 : 1) * running_frames_,
            .writes_means = true};
  }

  // Missing samples are zero already, so only flagged ones may need a masked copy.
  void multiply(const Voltages& voltages, const Target& target) override {
    const Weights& weights = voltages.weights;
    const bool direct = nibbles_ && reinterpret_cast<std::uintptr_t>(voltages.data) % 16 == 0;
    if (direct && (weights.complete() || weights.run % nibble_flag_frames == 0)) {
      return nibbles_->launch(voltages, target, {}, writer_ ? writer_->room() : nullptr);
    }
    const TileWriter::Samples samples{voltages.data, voltages.frames, voltages.first, weights};
    if (weights.complete() || (!direct && tiling_.layout != Layout::tiled)) {
      return kernel_->launch(writer().write(samples), target);
    }
    const Gate flagged = writer().find_flags(samples);
    kernel_->launch(writer().write(samples, flagged), target);
    if (direct)
      return nibbles_->launch({voltages.data, voltages.frames, voltages.first}, target,
                              flagged.opposite(), writer_->room());
    kernel_->launch(
        writer().write({voltages.data, voltages.frames, voltages.first}, flagged.opposite()),
        target);
  }

  [[nodiscard]] const float* pass_scale() const override {
    return writer_ ? writer_->scale() : nullptr;
  }

 private:
  // It is made late only for samples that no ring would give.
  TileWriter& writer() { return writer_ ? *writer_ : writer_.emplace(executor_, tiling_); }

  const Executor& executor_;
  std::int64_t running_frames_;
  TileWriter::Options tiling_;
  Tiles tiles_;
  std::optional<TileWriter> writer_;
  std::optional<wgmma::JobList> jobs_;
  std::unique_ptr<MatrixKernel> kernel_;
  std::unique_ptr<NibbleKernel> nibbles_;
};

}  // namespace

std::unique_ptr<Engine> make_gpu_engine(Executor& executor, const Options& options, Shape shape) {
  return std::make_unique<GpuEngine>(executor, options, shape);
}

}  // namespace fringe::correlate

namespace fringe {

FRINGE_FOR_EACH(correlate::InRows<correlate::Spill>);
FRINGE_FOR_EACH(correlate::InRows<correlate::WriteMeans>);
FRINGE_FOR_EACH(correlate::CountInputLosses);
FRINGE_FOR_EACH(correlate::SumInputLosses);
FRINGE_FOR_EACH(correlate::InRows<correlate::AddPairLosses>);
FRINGE_FOR_EACH(correlate::InRows<correlate::WriteFractions>);
FRINGE_RUNNING_SUM(correlate::FlagOverflow);

}  // namespace fringe
