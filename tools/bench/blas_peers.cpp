#include "tools/bench/blas_peers.h"

#include <dlfcn.h>

#include <algorithm>
#include <memory>
#include <random>
#include <vector>

#include "blocks/kit/conversion.h"
#include "fringe/buffer.h"
#include "fringe/error.h"

namespace fringe::bench {
namespace {

constexpr int repeats = 5;

// Calls a C function whose parameters have just the types of the arguments.
template <class Result, class... Arguments>
Result call(void* library, const char* name, Arguments... arguments) {
  void* function = dlsym(library, name);
  if (function == nullptr) throw Error("the BLAS library lacks ", name);
  return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

template <class... Arguments>
void call_cublas(void* library, const char* name, Arguments... arguments) {
  const int status = call<int>(library, name, arguments...);
  if (status != 0) throw Error(name, " failed with status ", status);
}

void* cublas() {
  static void* const library = [] {
    void* newer = dlopen("libcublas.so.13", RTLD_LAZY);
    return newer != nullptr ? newer : dlopen("libcublas.so.12", RTLD_LAZY);
  }();
  return library;
}

// A batch of real matrices, whose rows are as long as the sums.
struct Factor {
  const void* data;
  std::int64_t rows;
};

// The time for `before`, and then the products of `a` with the transposes of `b`.
double product_seconds(Executor& executor, Factor a, Factor b, bool integers, std::int64_t length,
                       std::int64_t batch, const std::function<void()>& before,
                       int count = repeats) {
  void* handle = nullptr;
  call_cublas(cublas(), "cublasCreate_v2", &handle);
  const std::shared_ptr<void> owner(handle,
                                    [](void* it) { call<int>(cublas(), "cublasDestroy_v2", it); });
  call_cublas(cublas(), "cublasSetStream_v2", handle, executor.stream());

  // cuBLAS's enumerators.
  constexpr int as_it_is = 0;
  constexpr int transposed = 1;
  constexpr int default_algorithm = -1;
  const int input_type = integers ? 3 : 2;
  const int output_type = integers ? 10 : 0;
  const int compute_type = integers ? 72 : 68;

  const Buffer<std::int32_t> products(executor, batch * a.rows * b.rows);
  const int zero = 0;
  const int integer_one = 1;
  const float float_one = 1;
  const void* one = integers ? static_cast<const void*>(&integer_one) : &float_one;
  const auto m = static_cast<int>(a.rows);
  const auto n = static_cast<int>(b.rows);
  const auto k = static_cast<int>(length);
  return median_seconds(executor, count, [&] {
    before();
    call_cublas(cublas(), "cublasGemmStridedBatchedEx", handle, transposed, as_it_is, m, n, k, one,
                a.data, input_type, k, a.rows * length, b.data, input_type, k, b.rows * length,
                &zero, products.data(), output_type, m, a.rows * b.rows, static_cast<int>(batch),
                compute_type, default_algorithm);
  });
}

// Random bytes. They repeat, so that they are quick to make.
Buffer<std::uint8_t> noise(const Executor& executor, std::int64_t bytes) {
  std::vector<std::uint8_t> pattern(1 << 20);
  std::ranges::generate(pattern, std::mt19937(1));
  Buffer<std::uint8_t> all(executor, bytes);
  for (std::int64_t at = 0; at < bytes; at += std::ssize(pattern))
    executor.copy(all.data() + at, pattern.data(), std::min(std::ssize(pattern), bytes - at));
  executor.synchronize();
  return all;
}

}  // namespace

std::optional<double> cublas_seconds(Executor& executor, const void* data, bool integers,
                                     std::int64_t rows, std::int64_t samples, std::int64_t batch) {
  if (cublas() == nullptr) return std::nullopt;
  return product_seconds(executor, {data, rows}, {data, rows}, integers, samples, batch, [] {});
}

void compare_with_cublas(Row& row, Device device, const Beams& beams) {
  if (!device.is_gpu() || cublas() == nullptr) return;
  Executor executor(device);
  const std::int64_t count = beams.channels * beams.samples * beams.antennas;
  const std::int64_t weight_count = beams.channels * 2 * beams.beams * beams.antennas;
  const Buffer<std::uint8_t> narrow =
      noise(executor, std::max(count * size_of(beams.dtype), weight_count * size_of(DType::ci16)));
  const Buffer<std::byte> samples(executor, count * size_of(DType::cf16));
  const Buffer<std::byte> weights(executor, weight_count * size_of(DType::cf16));
  const Conversion widen{beams.dtype, DType::cf16};
  // A card's speed depends on the numbers, and real weights use all of their digits.
  Conversion{DType::ci16, DType::cf16}.run(executor, narrow.data(), weights.data(), weight_count);
  const auto seconds = [&](int times) {
    return product_seconds(
        executor, {weights.data(), 2 * beams.beams}, {samples.data(), beams.samples}, false,
        2 * beams.antennas, beams.channels,
        [&] { widen.run(executor, narrow.data(), samples.data(), count); }, times);
  };
  const double at_first = seconds(repeats);
  row.baseline_name = "widening and cuBLAS";
  row.baseline =
      1e3 * seconds(std::clamp(static_cast<int>(beams.lasting_s / at_first), repeats, 1000));
  row.extra["baseline at first"] = 1e3 * at_first;
}

std::optional<double> cherk_seconds(Executor& executor, std::int64_t inputs, std::int64_t samples,
                                    std::int64_t batch) {
  static void* const library = dlopen("libopenblas.so.0", RTLD_LAZY);
  if (library == nullptr) return std::nullopt;
  call<void>(library, "openblas_set_num_threads", 1);

  // CBLAS's enumerators.
  constexpr int row_major = 101;
  constexpr int upper = 121;
  constexpr int conjugate_first = 113;

  const std::vector<cf32> voltages(batch * samples * inputs, cf32(1, -2));
  std::vector<cf32> triangles(batch * inputs * inputs);
  const auto n = static_cast<int>(inputs);
  return median_seconds(executor, repeats, [&] {
    for (std::int64_t index = 0; index < batch; ++index) {
      call<void>(library, "cblas_cherk", row_major, upper, conjugate_first, n,
                 static_cast<int>(samples), 1.0F, &voltages[index * samples * inputs], n, 0.0F,
                 &triangles[index * inputs * inputs], n);
    }
  });
}

}  // namespace fringe::bench
