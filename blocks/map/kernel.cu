// Runs a `map` expression on a GPU. kernel_source.cu writes the kernel, and says how its work is
// divided. This file compiles that with NVRTC before data flows. For each span it then packs the
// addresses and the scalars into the kernel's one argument, and launches it.
#include <cuda.h>
#include <nvrtc.h>

#include <algorithm>

#include "blocks/map/engine.h"
#include "fringe/cuda.cuh"
#include "fringe/rational.h"

namespace fringe::map {
namespace {

void check_nvrtc(nvrtcResult status) {
  if (status != NVRTC_SUCCESS) throw Error("NVRTC failed: ", nvrtcGetErrorString(status));
}

void check_driver(CUresult status, const char* action) {
  if (status != CUDA_SUCCESS)
    throw Error("CUDA failed to ", action, " the kernel: error ", +status);
}

union Word {
  std::int64_t count;
  const void* address;
  double wide;
  float narrow;
};

class Kernel : public Engine {
 public:
  Kernel(const Executor& executor, const Program& program)
      : stream_(executor.stream()),
        program_(program),
        source_(KernelSource::of(program)),
        uniforms_(program.needed_uniforms()),
        values_(program.code.size()),
        words_(2 + program.operands.size() + uniforms_.size() + KernelSource::validity_words) {
    CUmodule module = nullptr;
    const auto load = [&](bool as_ptx) {
      const auto image =
          compile_kernel(source_.text, gpu_info(executor.device()).capability, as_ptx);
      return driver_function<decltype(cuModuleLoadData)>("cuModuleLoadData")(&module, image.data());
    };
    if (load(false) != CUDA_SUCCESS) check_driver(load(true), "load");
    module_.reset(module);
    plain_ = find("map");
    weighted_ = program.previous >= 0 ? find("map_weighted") : plain_;
  }

  void run(const Batch& batch) override {
    evaluate_uniforms(program_, batch.numbers, values_);
    Word* word = words_.data();
    (word++)->count = batch.frames;
    (word++)->address = batch.output;
    for (const void* operand : batch.operands) (word++)->address = operand;
    for (const int index : uniforms_) {
      if (program_.code[index].wide) {
        (word++)->wide = values_[index];
      } else {
        (word++)->narrow = static_cast<float>(values_[index]);
      }
    }
    const auto& [weights, cell_of] = batch.validities;
    (word++)->address = weights.data;
    (word++)->count = weights.cells;
    (word++)->count = weights.run;
    (word++)->address = cell_of;
    const std::int64_t frames = program_.previous >= 0 ? 1 : batch.frames;
    launch(weights.complete() ? plain_ : weighted_,
           ceil_div(frames * program_.elements(), source_.block_elements));
  }

 private:
  CUfunction find(const char* name) {
    CUfunction function = nullptr;
    check_driver(driver_function<decltype(cuModuleGetFunction)>("cuModuleGetFunction")(
                     &function, module_.get(), name),
                 "find");
    launch(function, 1);  // With no frames: the first launch is the slow one.
    return function;
  }

  void launch(CUfunction function, std::int64_t blocks) {
    void* arguments[] = {words_.data()};
    check_driver(launch_(function, blocks, 1, 1, KernelSource::threads, 1, 1, 0, stream_, arguments,
                         nullptr),
                 "launch");
  }

  Stream stream_;
  Program program_;
  KernelSource source_;
  std::vector<int> uniforms_;
  std::vector<double> values_;
  std::vector<Word> words_;
  std::unique_ptr<CUmod_st, CUresult (*)(CUmodule)> module_{
      nullptr, driver_function<decltype(cuModuleUnload)>("cuModuleUnload")};
  CUfunction plain_ = nullptr;
  CUfunction weighted_ = nullptr;
  decltype(cuLaunchKernel)* launch_ = driver_function<decltype(cuLaunchKernel)>("cuLaunchKernel");
};

}  // namespace

std::vector<char> compile_kernel(const std::string& source, int capability, bool as_ptx) {
  int count = 0;
  check_nvrtc(nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(count);
  check_nvrtc(nvrtcGetSupportedArchs(known.data()));
  const auto newer = std::ranges::upper_bound(known, capability);
  const int target = newer == known.begin() ? capability : *std::prev(newer);
  as_ptx |= target != capability;
  nvrtcProgram program = nullptr;
  check_nvrtc(nvrtcCreateProgram(&program, source.c_str(), "map.cu", 0, nullptr, nullptr));
  const std::unique_ptr<nvrtcProgram, nvrtcResult (*)(nvrtcProgram*)> owner(&program,
                                                                            nvrtcDestroyProgram);
  const std::string architecture =
      concat("--gpu-architecture=", as_ptx ? "compute_" : "sm_", target);
  const char* options[] = {architecture.c_str(), "--std=c++17"};
  std::size_t size = 0;
  if (nvrtcCompileProgram(program, std::size(options), options) != NVRTC_SUCCESS) {
    check_nvrtc(nvrtcGetProgramLogSize(program, &size));
    std::string log(size, '\0');
    check_nvrtc(nvrtcGetProgramLog(program, log.data()));
    throw Error("NVRTC cannot compile for sm_", capability, ": ", log.c_str());
  }
  check_nvrtc((as_ptx ? nvrtcGetPTXSize : nvrtcGetCUBINSize)(program, &size));
  std::vector<char> image(size);
  check_nvrtc((as_ptx ? nvrtcGetPTX : nvrtcGetCUBIN)(program, image.data()));
  return image;
}

std::unique_ptr<Engine> make_kernel(Executor& executor, const Program& program) {
  return std::make_unique<Kernel>(executor, program);
}

}  // namespace fringe::map
