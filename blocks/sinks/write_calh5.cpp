// Stores gains as calh5. RollingSink decides where files end.
#include "blocks/sinks/stream_of_gains.h"
#include "core/stream/observation.h"
#include "fringe/cells.h"
#include "fringe/kit/rolling_sink.h"
#include "io/cal/calh5_writer.h"

namespace fringe {
namespace {

class WriteCalh5 : public RollingSink {
 public:
  WriteCalh5() : RollingSink("The calh5 file") {}

 private:
  Input<cf32> in_{this, "in", "Gains [time, channel, antenna, pol], as 'solve' gives them"};

  cal::GainLabels labels_;
  cal::GainLabels stored_labels_;
  std::optional<cal::Calh5Writer> writer_;
  std::optional<Time> last_;  // The middle of the file's last solution.

  [[nodiscard]] const InputPort& input() const override { return in_; }

  double plan_format() override {
    labels_ = require_gains(in_, [this](const std::string& text) { warn(text); });
    static_cast<void>(require_date(in_.spec()));
    in_.require_finite();
    prefer_gulp(1);
    return static_cast<double>((9 * in_.spec().elements()) + 16);
  }

  void open_file(const File& file) override {
    const Spec& spec = in_.spec();
    writer_.emplace(file.path, spec, stored_labels_ = labels_,
                    cal::Method{attribute(spec, solved::reference), attribute(spec, solved::sky),
                                attribute(spec, solved::integrations) != "1"},
                    pipeline_text(), file.sync);
    last_.reset();
  }

  bool follow(bool /*new_sequence*/) override {
    return labels_.frequencies_hz == stored_labels_.frequencies_hz &&
           labels_.widths_hz == stored_labels_.widths_hz && labels_.feeds == stored_labels_.feeds;
  }

  // The file holds each time once, and in order.
  [[nodiscard]] std::int64_t can_take(std::int64_t first_frame,
                                      std::int64_t /*count*/) const override {
    return !last_ || in_.spec().clock->middle_of(first_frame).seconds_since(*last_) > 1e-4 ? 1 : 0;
  }

  void write(Step& step, std::int64_t first, std::int64_t /*count*/) override {
    const Spec& spec = in_.spec();
    const CellMap cells = CellMap::of(spec);
    const Weights weights = step.weights(in_);
    const std::span<const cf32> given =
        step.read(in_).subspan(first * spec.elements(), spec.elements());
    std::vector<cf32> gains(given.size());
    std::vector<std::int8_t> flags(given.size());
    for (std::int64_t i = 0; i < spec.elements(); ++i) {
      flags[i] = weights.at(first, cells.cell(i)) > 0 ? 0 : 1;
      gains[i] = flags[i] != 0 ? 1 : given[i];  // Readers divide by it all the same.
    }
    last_ = spec.clock->middle_of(step.first_frame(in_) + first);
    writer_->add(*last_, 1 / spec.clock->rate.value(), gains, flags);
  }

  void add_event(const Event& event) override { writer_->add_change(event); }
  void flush_file() override { writer_->flush(); }
  void close_file(bool /*complete*/) override {
    writer_->close();
    writer_.reset();
  }
};

}  // namespace

FRINGE_BLOCK(WriteCalh5, "write_calh5",
             "Writes gains as a calh5 file, which pyuvdata and 'calibrate' read");

}  // namespace fringe
