// The FFTs of fft_engine.h on a GPU. Any number of arrays that lie one after another come in, and
// their transforms go out. There is no kernel here: the arrays are cut into the batches that
// cuFFT's plans were made for, and cuFFT does the rest on the executor's stream.
#include <cufft.h>
#include <cufftXt.h>

#include "blocks/kit/fft_engine.h"
#include "blocks/kit/gpu/for_each.cuh"
#include "blocks/kit/plain_fft.h"
#include "fringe/buffer.h"
#include "fringe/error.h"
#include "fringe/log.h"

namespace fringe {
namespace {

void check_cufft(cufftResult status, const char* action) {
  if (status == CUFFT_SUCCESS) return;
  throw Error("cuFFT failed to ", action, ": ",
              status == CUFFT_ALLOC_FAILED ? "out of memory" : concat("error ", status));
}

struct Handle {
  Handle() { check_cufft(cufftCreate(&id), "start"); }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { cufftDestroy(id); }

  cufftHandle id = 0;
  Buffer<std::byte> work;  // Ours and not cuFFT's, so that the report counts it.
};

// Whole batches are transformed where they lie. What is left goes in parts: large transforms one by
// one, and small ones as one more batch. A part that is short, or lies off a complex number's
// alignment, goes through spare memory.
class GpuFft : public Fft {
 public:
  GpuFft(Executor& executor, const FftShape& shape)
      : executor_(executor), shape_(shape), part_(shape.batch), batch_plan_(warm_plan(shape)) {
    constexpr std::int64_t large_bytes = 16 << 20;
    if (shape.output_bytes() >= large_bytes) part_ = 1;
    part_plan_ = part_ == shape.batch
                     ? batch_plan_
                     : warm_plan({shape.sizes, shape.kind, shape.is_double, part_});
    if (part_ == 1 && shape.kind == FftKind::complex) return;
    spare_input_ = {executor, part_ * shape.input_bytes()};
    spare_output_ = {executor, part_ * shape.output_bytes()};
  }

  void run(const void* from, void* to, std::int64_t count, int sign) override {
    for (std::int64_t first = 0; first < count;) {
      const void* input = static_cast<const char*>(from) + (first * shape_.input_bytes());
      void* output = static_cast<char*>(to) + (first * shape_.output_bytes());
      const bool direct = aligned(input) && aligned(output);
      const bool whole = direct && count - first >= shape_.batch;
      const std::int64_t some = whole ? shape_.batch : std::min(part_, count - first);
      if (whole || (direct && some == part_)) {
        (whole ? batch_plan_ : part_plan_)(input, output, sign);
      } else {
        executor_.copy(spare_input_.data(), input, some * shape_.input_bytes());
        part_plan_(spare_input_.data(), spare_output_.data(), sign);
        executor_.copy(output, spare_output_.data(), some * shape_.output_bytes());
      }
      first += some;
    }
  }

 private:
  // A plan's first call loads its kernels.
  CufftPlan warm_plan(const FftShape& shape) const {
    const CufftPlan plan = plan_cufft(executor_, shape);
    const Buffer<std::byte> input(executor_, shape.batch * shape.input_bytes());
    const Buffer<std::byte> output(executor_, shape.batch * shape.output_bytes());
    plan(input.data(), output.data(), -1);
    executor_.synchronize();
    return plan;
  }
  bool aligned(const void* address) const {
    return reinterpret_cast<std::uintptr_t>(address) % (2 * shape_.real_bytes()) == 0;
  }

  Executor& executor_;
  FftShape shape_;
  std::int64_t part_;
  CufftPlan batch_plan_, part_plan_;
  Buffer<std::byte> spare_input_, spare_output_;
};

}  // namespace

CufftPlan plan_cufft(Executor& executor, const FftShape& shape) {
  constexpr cufftType types[2][3] = {{CUFFT_C2C, CUFFT_R2C, CUFFT_C2R},
                                     {CUFFT_Z2Z, CUFFT_D2Z, CUFFT_Z2D}};
  // Outer axes of one point change nothing but the choice of kernels.
  std::vector<long long> sizes;
  for (const std::int64_t& size : shape.sizes) {
    if (size > 1 || &size == &shape.sizes.back()) sizes.push_back(size);
  }
  const auto handle = std::make_shared<Handle>();
  std::size_t work_bytes = 0;
  check_cufft(cufftSetAutoAllocation(handle->id, 0), "start");
  const cufftResult status = cufftMakePlanMany64(
      handle->id, sizes.size(), sizes.data(), nullptr, 1, 0, nullptr, 1, 0,
      types[shape.is_double][static_cast<int>(shape.kind)], shape.batch, &work_bytes);
  if (status == CUFFT_INTERNAL_ERROR) {
    log(LogLevel::warning, concat("cuFFT cannot transform ", product(shape.sizes),
                                  " points on this card, so a far slower "
                                  "FFT does; build Fringe with a CUDA that knows the card, and "
                                  "leave CUDA_FORCE_PTX_JIT unset"));
    return plan_plain_fft(executor, shape);
  }
  check_cufft(status, "plan");
  handle->work = {executor, static_cast<std::int64_t>(work_bytes)};
  if (work_bytes > 0)
    check_cufft(cufftSetWorkArea(handle->id, handle->work.data()), "take its memory");
  check_cufft(cufftSetStream(handle->id, executor.stream()), "take a stream");
  return [handle, kind = shape.kind](const void* from, void* to, int sign) {
    if (kind != FftKind::complex) sign = kind == FftKind::to_real ? CUFFT_INVERSE : CUFFT_FORWARD;
    check_cufft(cufftXtExec(handle->id, const_cast<void*>(from), to, sign), "transform");
  };
}

std::unique_ptr<Fft> make_gpu_fft(Executor& executor, const FftShape& shape) {
  return std::make_unique<GpuFft>(executor, shape);
}

FRINGE_FOR_EACH(plain_fft::Widen);
FRINGE_FOR_EACH(plain_fft::Pass);
FRINGE_FOR_EACH(plain_fft::Narrow);

}  // namespace fringe
