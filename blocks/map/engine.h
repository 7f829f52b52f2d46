// Runs a Program on the CPU or the GPU.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "blocks/map/program.h"
#include "fringe/step.h"

namespace fringe::map {

/// Which results count. `previous` keeps its value wherever one is flagged or missing.
struct Validities {
  Weights weights;                        ///< Of the output, so with no phase.
  const std::int32_t* cell_of = nullptr;  ///< For each element of a frame.
};

/// One step's work. The addresses are in the executor's memory.
struct Batch {
  std::span<const void* const> operands;
  std::span<const double> numbers;
  void* output = nullptr;
  std::int64_t frames = 0;
  Validities validities = {};
};

class Engine {
 public:
  virtual ~Engine() = default;
  /// Compiles nothing and allocates nothing.
  virtual void run(const Batch& batch) = 0;
};

std::unique_ptr<Engine> make_interpreter(Executor& executor, const Program& program);
std::unique_ptr<Engine> make_kernel(Executor& executor, const Program& program);

/// Works out the uniform instructions. `values` has a place for every instruction.
void evaluate_uniforms(const Program& program, std::span<const double> numbers,
                       std::span<double> values);

/// CUDA source for a kernel `map`. Its one argument is an array of 8-byte words: the number of
/// frames, the output, each operand, each of Program::needed_uniforms(), and the validities.
/// With `previous`, a second kernel `map_weighted` heeds those. It needs more registers.
struct KernelSource {
  static constexpr int validity_words = 4;  ///< The weights, their cells and run, and `cell_of`.
  static constexpr int threads = 256;

  std::string text;
  /// A thread block takes this many elements: of the step, or with `previous` of every frame.
  int block_elements = threads;

  static KernelSource of(const Program& program);
};

/// Machine code for a GPU of this capability, such as 90. It needs no GPU. The result is PTX, for
/// the driver to finish, if that is asked for or the card is newer than the compiler.
std::vector<char> compile_kernel(const std::string& source, int capability, bool as_ptx = false);

}  // namespace fringe::map
