// An output of records: things that a block finds at irregular times, any number in a step.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "fringe/port.h"

namespace fringe {

/// Records lie in host memory, wherever the block runs. The runtime tells their readers how far
/// time has come, so nothing waits for the next record.
class RecordOutput : public OutputPort {
 public:
  explicit RecordOutput(Block* block, std::string name = "out", std::string doc = "");

  /// For plan(), which may also copy an input's spec, to keep its labels. The column `offset_s` is
  /// put in front. A source gives spec() a clock, whose start the offsets count from.
  void set_columns(std::vector<Records::Column> columns);
  /// For plan(): every record is added by the step that takes the input more than this many frames
  /// beyond the record's time.
  void set_lag(std::int64_t frames);
  /// For plan(): a record is about this many input frames, from its time on.
  void set_duration(std::int64_t frames);

  /// In a step, or in an action of Step::then(): adds a record, with a value for each column.
  void add(Time time, std::span<const double> values);
  void add(Time time, std::initializer_list<double> values) {
    add(time, std::span(values.begin(), values.size()));
  }
  /// For a source, in a step: no later record lies before this time.
  void reach(Time time);
};

}  // namespace fringe
