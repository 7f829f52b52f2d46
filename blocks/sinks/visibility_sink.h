// The base of the sinks that store visibilities as rows. RollingSink decides where files end.
//
// The stream has baselines within channels, and a file channels within baselines. So a step is cut
// into pieces of rows, and each of a few threads rearranges one piece and then writes it.
#pragma once

#include <array>
#include <memory>
#include <optional>

#include "blocks/sinks/row_gatherer.h"
#include "fringe/kit/rolling_sink.h"

namespace fringe {

class VisibilitySink : public RollingSink {
 protected:
  /// `format` is its name in messages.
  VisibilitySink(const char* format, const char* path_doc, const char* folder_mark = "")
      : RollingSink(path_doc, folder_mark), format_(format) {}

  /// Makes the format's own checks, of a stream that is known to be visibilities with a date.
  /// Returns the most bytes that a frame adds to a file.
  virtual std::int64_t plan_rows(const Spec& spec) = 0;
  virtual std::unique_ptr<RowWriter> make_writer(const File& file, const Spec& spec) = 0;
  /// Whether the open file may also take this stream, which its format could hold.
  [[nodiscard]] virtual bool may_join(const Spec& /*spec*/) const { return true; }

  /// For plan_rows(), in a format that cannot hold unphased data.
  void require_phase_center() const;
  /// For plan_rows(): whether the telescope, its antennas and the phase centre have ASCII names.
  [[nodiscard]] bool has_ascii_names() const;

 private:
  [[nodiscard]] const InputPort& input() const final { return in_; }
  double plan_format() final;
  void open_file(const File& file) final;
  bool follow(bool new_sequence) final;
  [[nodiscard]] std::int64_t can_take(std::int64_t first_frame, std::int64_t count) const final;
  void write(Step& step, std::int64_t first, std::int64_t count) final;
  void add_event(const Event& event) final { writer_->add_change(event); }
  void flush_file() final { writer_->flush(); }
  void close_file(bool /*complete*/) final { std::exchange(writer_, nullptr)->close(); }

  void warn_of_repeats(const Spec& spec) const;
  void resume(const cf32* frame, const Weights& weights);
  void append(const cf32* frames, const Weights& weights, std::int64_t first_frame,
              std::int64_t count);

  Input<cf32> in_{this, "in", "Visibilities [time, channel, baseline, product]"};
  Counter non_finite_{this, "non_finite",
                      "Visibilities that were flagged here, as NaN or infinite"};
  Counter resumed_{this, "resumed_integrations",
                   "Later parts of an integration that were added to it"};

  const char* format_;
  std::unique_ptr<RowWriter> writer_;
  std::optional<RowGatherer> gatherer_;
  // A file takes one piece at a time; three threads that rearrange the next ones keep it busy.
  std::array<RowGatherer::Scratch, 4> scratch_;
};

}  // namespace fringe
