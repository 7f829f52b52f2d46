// The host's part of wgmma_jobs.cuh. There is no kernel here.
#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include "blocks/correlate/wgmma_jobs.cuh"
#include "fringe/cuda.cuh"

namespace fringe::correlate {
namespace {

using namespace wgmma;

__device__ bool kernels_are_compiled = hopper::has_wgmma;

// A channel's jobs are neighbours, and those that only the second bundle needs come last.
std::vector<Job> jobs_of_two_bundles(int rows) {
  const int rest = rows % job_rows;
  const int margin = rows > job_rows && rest > 0 && rest <= box_rows ? box_rows : 0;
  std::vector<Job> jobs;
  const auto add_squares = [&](int bundle) {
    for (int row = margin; row < rows; row += job_rows) {
      for (int column = row + job_rows; column < rows; column += job_rows) {
        jobs.push_back({Kind::square, bundle, row, column});
      }
    }
  };
  add_squares(0);
  for (int row = margin; row < rows; row += job_rows) jobs.push_back({Kind::diagonal, 0, row, row});
  for (int column = 0; margin > 0 && column < rows; column += job_rows) {
    jobs.push_back({Kind::margin, 0, 0, column});
  }
  add_squares(1);
  return jobs;
}

}  // namespace

JobList::JobList(const Executor& executor, Triangle triangle, Tiles tiles)
    : triangle_(triangle),
      tile_rows_(tiles.channels * tiles.rows()),
      bundle_channels_(std::max<int>(1, job_rows / tiles.rows())),
      tickets_(executor, 1) {
  const std::vector<Job> jobs = jobs_of_two_bundles(static_cast<int>(tiles.rows()));
  list_ = {executor, jobs};
  const std::int64_t bundles = ceil_div(triangle.channels, bundle_channels_);
  slice_jobs_ =
      (bundles / 2 * list_.size()) + (bundles % 2 * std::ranges::count(jobs, 0, &Job::bundle));
}

CUtensorMap wgmma::describe_matrix(const void* data, std::int64_t rows, std::int64_t row_bytes,
                                   unsigned box_bytes) {
  static auto* const encode =
      driver_function<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled");
  CUtensorMap map = {};
  if (rows == 0) return map;
  const cuuint64_t size[] = {static_cast<cuuint64_t>(row_bytes), static_cast<cuuint64_t>(rows)};
  const cuuint32_t box[] = {box_bytes, box_rows};
  const cuuint32_t steps[] = {1, 1};
  const bool wide = box_bytes == Tiles::row_bytes;
  const CUresult status = encode(
      &map, CU_TENSOR_MAP_DATA_TYPE_UINT8, 2, const_cast<void*>(data), size, size, box, steps,
      CU_TENSOR_MAP_INTERLEAVE_NONE, wide ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_64B,
      wide ? CU_TENSOR_MAP_L2_PROMOTION_L2_256B : CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
      CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS) throw Error("CUDA cannot describe the samples: error ", +status);
  return map;
}

// The answer is kept, because reading it waits for the device.
bool has_wgmma_kernels(Device device) {
  static std::mutex mutex;
  static std::map<int, bool> known;
  const std::scoped_lock lock(mutex);
  if (!known.contains(device.gpu_index)) {
    bool compiled = false;
    check_cuda(cudaSetDevice(device.gpu_index), "select the GPU");
    check_cuda(cudaMemcpyFromSymbol(&compiled, kernels_are_compiled, sizeof(compiled)),
               "find the correlator's kernels");
    known[device.gpu_index] = compiled;
  }
  return known[device.gpu_index];
}

}  // namespace fringe::correlate
