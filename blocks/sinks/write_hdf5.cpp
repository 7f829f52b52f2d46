// Stores any stream as it is, with its labels and weights. RollingSink decides where files end.
#include <cmath>

#include "blocks/kit/stored_stream.h"
#include "fringe/cells.h"
#include "fringe/kit/rolling_sink.h"
#include "io/hdf5/stream_file.h"

namespace fringe {
namespace {

class WriteHdf5 : public RollingSink {
 public:
  WriteHdf5() : RollingSink("The HDF5 file to write") {}

 private:
  Choice compression_{this, "compression", "How to store the samples", {"none", "gzip", "lzf"}};
  Input<> in_{this, "in", "Any stream", {.scaled = true, .records = true}};
  Counter non_finite_{this, "non_finite", "Unflagged samples that are NaN or infinite"};

  std::unique_ptr<hdf5::StreamWriter> writer_;

  [[nodiscard]] const InputPort& input() const override { return in_; }

  double plan_format() override {
    const Spec& spec = in_.spec();
    const std::int64_t samples = spec.bytes() * (spec.dtype == DType::ci4 ? 2 : 1);
    return static_cast<double>(samples) +
           (static_cast<double>(spec.cells() * size_of(DType::f32)) /
            static_cast<double>(spec.validity.value_or(Validity{}).run));
  }

  void open_file(const File& file) override {
    writer_ = std::make_unique<hdf5::StreamWriter>(
        file.path, with_own_antennas(in_.spec()), pipeline_text(),
        compression_.as<hdf5::Compression>(), file.sync, file.first_frame);
  }

  bool follow(bool new_sequence) override {
    const Spec spec = with_own_antennas(in_.spec());
    new_sequence ? writer_->begin_sequence(spec) : writer_->update(spec);
    return true;
  }

  void write(Step& step, std::int64_t first, std::int64_t count) override {
    const Spec& spec = in_.spec();
    const std::byte* samples = step.read_bytes(in_).data() + spec.bytes(first);
    const Weights weights = weights_from(step.weights(in_), first);
    writer_->write(samples, count, weights.data);
    // A sky image is NaN below the horizon.
    if (spec.finite || spec.records || (spec.find("l") != nullptr && spec.find("m") != nullptr))
      return;
    if (spec.dtype == DType::f32 || spec.dtype == DType::cf32) {
      count_non_finite(reinterpret_cast<const float*>(samples), count, weights);
    } else if (spec.dtype == DType::f64 || spec.dtype == DType::cf64) {
      count_non_finite(reinterpret_cast<const double*>(samples), count, weights);
    }
  }

  // To flag them, every file of floats would need a weight for each sample.
  template <class Real>
  void count_non_finite(const Real* numbers, std::int64_t frames, const Weights& weights) {
    const Spec& spec = in_.spec();
    const std::int64_t elements = spec.elements();
    const std::int64_t parts = is_complex(spec.dtype) ? 2 : 1;
    int any = 0;
    for (std::int64_t i = 0; i < frames * elements * parts; ++i) any |= !std::isfinite(numbers[i]);
    if (any == 0) return;
    const CellMap cells = CellMap::of(spec);
    std::int64_t found = 0;
    for (std::int64_t i = 0; i < frames * elements; ++i, numbers += parts) {
      if (std::isfinite(numbers[0]) && std::isfinite(numbers[parts - 1])) continue;
      if (weights.at(i / elements, cells.cell(i % elements)) > 0) ++found;
    }
    if (found == 0) return;
    non_finite_.add(found);
    warn(
        "some samples are NaN or infinite; they are stored as they are, with no flag, and counted "
        "as 'non_finite'");
  }

  void add_event(const Event& event) override { writer_->add_change(event); }
  void flush_file() override { writer_->file().flush(); }
  void close_file(bool complete) override { std::exchange(writer_, nullptr)->close(complete); }
};

}  // namespace

FRINGE_BLOCK(WriteHdf5, "write_hdf5",
             "Stores any stream in an HDF5 file that read_hdf5 can replay");

}  // namespace fringe
