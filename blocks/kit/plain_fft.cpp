#include "blocks/kit/plain_fft.h"

#include <algorithm>

#include "blocks/kit/gpu/for_each.h"
#include "fringe/buffer.h"

namespace fringe {
namespace plain_fft {
namespace {

class Plan {
 public:
  Plan(Executor& executor, const FftShape& shape)
      : executor_(executor),
        shape_(shape),
        points_(product(shape.sizes)),
        group_(std::clamp<std::int64_t>((1 << 21) / points_, 1, shape.batch)),
        work_(executor, 2 * group_ * points_) {
    std::ranges::copy_backward(shape.sizes, sizes_.end());
  }

  void run(const void* from, void* to, int sign) const {
    if (shape_.kind != FftKind::complex) sign = shape_.kind == FftKind::to_real ? 1 : -1;
    for (std::int64_t first = 0; first < shape_.batch; first += group_) {
      const std::int64_t count = std::min(group_, shape_.batch - first) * points_;
      const Arrays input = arrays(from, first * shape_.input_bytes(), FftKind::from_real);
      const Arrays output = arrays(to, first * shape_.output_bytes(), FftKind::to_real);
      for_each(executor_, count, Widen{input, work_.data()});
      for_each(executor_, count / sizes_[2] * output.kept, Narrow{transform(count, sign), output});
    }
  }

 private:
  [[nodiscard]] Arrays arrays(const void* data, std::int64_t offset, FftKind real_if) const {
    const bool is_real = shape_.kind == real_if;
    return {static_cast<std::byte*>(const_cast<void*>(data)) + offset, shape_.is_double, is_real,
            sizes_, is_real ? sizes_[2] : shape_.last_bins()};
  }

  // Returns the half of work_ that holds the result.
  [[nodiscard]] const Wide* transform(std::int64_t count, int sign) const {
    Wide* now = work_.data();
    Wide* next = now + (group_ * points_);
    std::int64_t stride = points_;
    for (const std::int64_t size : sizes_) {
      stride /= size;
      for (std::int64_t done = 1, factor = 2; done < size; done *= factor) {
        while (size / done % factor != 0) ++factor;
        for_each(executor_, count, Pass{now, next, size, stride, done, factor, sign});
        std::swap(now, next);
      }
    }
    return now;
  }

  Executor& executor_;
  FftShape shape_;
  std::array<std::int64_t, 3> sizes_{1, 1, 1};
  std::int64_t points_;
  std::int64_t group_;  // Of arrays that are transformed together.
  Buffer<Wide> work_;
};

}  // namespace
}  // namespace plain_fft

CufftPlan plan_plain_fft(Executor& executor, const FftShape& shape) {
  return [plan = std::make_shared<plain_fft::Plan>(executor, shape)](
             const void* from, void* to, int sign) { plan->run(from, to, sign); };
}

}  // namespace fringe
