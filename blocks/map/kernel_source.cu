// Writes a Program as the CUDA source of one kernel, which reads the streams and tables and writes
// each element of the output. A thread takes a few elements; or, if the expression uses `previous`,
// one element through all the frames. Only sizes, strides and this file's own words go into the
// source, and none of the user's text.
#include <algorithm>
#include <set>
#include <sstream>

#include "blocks/kit/conversion.h"
#include "blocks/map/engine.h"
#include "fringe/error.h"

namespace fringe::map {
namespace {

constexpr const char* preamble = R"(
typedef long long i64; typedef unsigned long long u64; typedef int i32; typedef unsigned u32;
typedef short i16; typedef unsigned short u16; typedef signed char i8; typedef unsigned char u8;
typedef float f32; typedef double f64;
template <class T, int Parts> struct alignas(Parts * sizeof(T)) Element { T part[Parts]; };
union Word { u64 count; void* address; f64 wide; f32 narrow; };
)";

std::string element_type(DType type) {
  return concat("Element<", name_of(part_of(type)), ", ", is_complex(type) ? 2 : 1, ">");
}

const char* formula_of(Op op) {
  switch (op) {
#define FRINGE_CASE(name, formula) \
  case Op::name:                   \
    return #formula;
    FRINGE_MAP_OPERATIONS(FRINGE_CASE)
#undef FRINGE_CASE
    default:
      return "";
  }
}

// A thread loads all that its elements need before it computes, so that the loads overlap.
class Writer {
 public:
  explicit Writer(const Program& program) : program_(program) {
    std::int64_t bytes = size_of(program.dtype);
    for (const Instruction& instruction : program.code) {
      if (instruction.op == Op::load && instruction.source != program.previous) {
        loaded_.insert(instruction.source);
      }
    }
    for (const int source : loaded_) bytes += size_of(program.operands[source].dtype);
    constexpr std::size_t longest_unrolled = 200;
    unroll_ = program.code.size() > longest_unrolled ? 1 : (bytes > 32 ? 2 : 4);
  }

  KernelSource write() {
    const std::vector<int> uniforms = program_.needed_uniforms();
    std::size_t word = 2 + program_.operands.size();
    out_ << preamble << "struct Arguments { Word word["
         << word + uniforms.size() + KernelSource::validity_words << "]; };\n"
         << "typedef " << element_type(program_.dtype) << " Result;\n"
         << "template <bool weighted> __device__ __forceinline__ void run(const Arguments& "
            "arguments) {\n"
         << "constexpr u64 elements = " << program_.elements() << ";\n"
         << "constexpr int unroll = " << unroll_ << ", threads = " << KernelSource::threads << ";\n"
         << "const u64 frames = arguments.word[0].count;\n"
         << "Result* const output = (Result*)arguments.word[1].address;\n";
    for (const int index : uniforms) {
      out_ << "const auto v" << index << " = arguments.word[" << word++ << "]."
           << (program_.code[index].wide ? "wide" : "narrow") << ";\n";
    }
    for (const int source : loaded_) {
      out_ << element_type(program_.operands[source].dtype) << " x" << source << "[unroll];\n";
    }
    if (program_.previous >= 0) {
      write_feedback(word);
      write_kernel("map", false);
      write_kernel("map_weighted", true);
      return {out_.str()};
    }
    out_ << "const u64 first = (u64)blockIdx.x * (threads * unroll) + threadIdx.x;\n";
    write_phases(
        "const u64 at = first + k * threads, frame = at / elements;\n"
        "const u32 element = at % elements;\n",
        "");
    out_ << "}\n";
    write_kernel("map", false);
    return {out_.str(), KernelSource::threads * unroll_};
  }

 private:
  void write_kernel(const char* name, bool weighted) {
    out_ << "extern \"C\" __global__ __launch_bounds__(" << KernelSource::threads << ") void "
         << name << "(const Arguments arguments) { run<" << weighted << ">(arguments); }\n";
  }

  // A thread follows one element through all the frames, with its last value in registers.
  void write_feedback(std::size_t validities) {
    out_ << "const u32 element = blockIdx.x * threads + threadIdx.x;\n"
         << "if (element >= elements || frames == 0) return;\n"
         << "Result* const state = (Result*)arguments.word[" << 2 + program_.previous
         << "].address + element;\nResult previous = *state;\n"
         << "const Word* const valid = arguments.word + " << validities << ";\n"
         << "const f32* weights = (const f32*)valid[0].address;\n"
         << "if (weighted) weights += ((const i32*)valid[3].address)[element];\n"
         << "for (u64 first = 0; first < frames; first += unroll) {\n";
    write_phases("const u64 frame = first + k, at = frame * elements + element;\n",
                 "if (!weighted || weights[frame / valid[2].count * valid[1].count] > 0) "
                 "previous = result;\n");
    out_ << "}\n*state = previous;\n}\n";
  }

  void write_phases(const char* indices, const char* keep) {
    const auto open_loop = [&] {
      out_ << "#pragma unroll\nfor (int k = 0; k < unroll; ++k) {\n"
           << indices << "if (at >= frames * elements) continue;\n";
    };
    open_loop();
    for (const int source : loaded_) {
      out_ << "x" << source << "[k] = ((const " << element_type(program_.operands[source].dtype)
           << "*)arguments.word[" << 2 + source << "].address)[" << place(source) << "];\n";
    }
    out_ << "}\n";
    open_loop();
    for (int index = 0; index < std::ssize(program_.code); ++index) write_instruction(index);
    out_ << "const Result result = {{";
    for (const int part : program_.result) out_ << "v" << part << ", ";
    out_ << "}};\noutput[at] = result;\n" << keep << "}\n";
  }

  [[nodiscard]] std::string place(int source) const {
    const Operand& operand = program_.operands[source];
    const bool dense = program_.is_dense(operand);
    if (dense && operand.frame_stride == program_.elements()) return "at";
    std::string text = concat("frame * ", operand.frame_stride);
    if (dense) return text + " + element";
    std::int64_t stride = program_.elements();
    for (std::size_t axis = 0; axis < program_.shape.size(); ++axis) {
      stride /= program_.shape[axis];
      text += concat(" + element / ", stride, " % ", program_.shape[axis], " * ",
                     operand.strides[axis]);
    }
    return text;
  }

  // The cosine of a sine's argument, or the reverse: one call gives both.
  [[nodiscard]] int partner_of(Instruction instruction) const {
    if (instruction.op != Op::sin && instruction.op != Op::cos) return -1;
    instruction.op = instruction.op == Op::sin ? Op::cos : Op::sin;
    const auto found = std::ranges::find(program_.code, instruction);
    return found == program_.code.end() ? -1 : static_cast<int>(found - program_.code.begin());
  }

  void write_instruction(int index) {
    const Instruction& instruction = program_.code[index];
    if (instruction.uniform) return;
    const char* type = instruction.wide ? "f64" : "f32";
    const auto [a, b, c] = instruction.arguments;
    if (const int partner = partner_of(instruction); partner >= 0) {
      if (partner < index) return;
      const bool is_sin = instruction.op == Op::sin;
      out_ << type << " v" << index << ", v" << partner << "; "
           << (instruction.wide ? "sincos" : "sincosf") << "(v" << a << ", &v"
           << (is_sin ? index : partner) << ", &v" << (is_sin ? partner : index) << ");\n";
      return;
    }
    out_ << "const " << type << " v" << index << " = ";
    if (instruction.op == Op::load) {
      const int source = instruction.source;
      out_ << (source == program_.previous ? "previous" : concat("x", source, "[k]")) << ".part["
           << instruction.part << "];\n";
    } else if (instruction.op == Op::place) {
      out_ << place(instruction.source) << ";\n";
    } else if (instruction.op == Op::cast) {
      out_ << "v" << a << ";\n";
    } else {
      out_ << "[](" << type << " a, " << type << " b, " << type << " c) { typedef " << type
           << " T; return " << formula_of(instruction.op) << "; }(v" << a << ", v"
           << (b < 0 ? a : b) << ", v" << (c < 0 ? a : c) << ");\n";
    }
  }

  const Program& program_;
  std::set<int> loaded_;
  int unroll_ = 1;
  std::ostringstream out_;
};

}  // namespace

KernelSource KernelSource::of(const Program& program) { return Writer(program).write(); }

}  // namespace fringe::map
