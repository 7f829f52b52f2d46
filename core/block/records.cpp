// The calls that a block makes on an output of records, and the reading of records as text. Records
// that are added wait in the port's state (state.h), until the runner moves them into the ring.
#include "fringe/records.h"

#include <charconv>
#include <cmath>
#include <cstring>

#include "core/block/state.h"
#include "fringe/finding.h"

namespace fringe {

RecordOutput::RecordOutput(Block* block, std::string name, std::string doc)
    : OutputPort(block, std::move(name), std::move(doc), DType::f64) {
  state().makes_records = true;
}

void RecordOutput::set_columns(std::vector<Records::Column> columns) {
  state().plan.columns = std::move(columns);
}

void RecordOutput::set_lag(std::int64_t frames) {
  if (frames < 0) throw Error("set_lag() was given ", frames, " frames");
  state().plan.record_lag = frames;
}

void RecordOutput::set_duration(std::int64_t frames) {
  if (frames < 0) throw Error("set_duration() was given ", frames, " frames");
  state().plan.record_duration = frames;
}

void RecordOutput::add(Time time, std::span<const double> values) {
  const std::optional<Records>& records = spec().records;
  if (!records) throw Error("add() is not available before the data flows");
  if (values.size() + 1 != records->columns.size()) {
    throw Error("a record of '", name(), "' has ", records->columns.size() - 1,
                " columns, but add() was given ", values.size());
  }
  std::vector<double>& added = state().added;
  added.push_back(time.seconds_since(records->start));
  added.insert(added.end(), values.begin(), values.end());
}

void RecordOutput::reach(Time time) { state().reached = time; }

std::int64_t Records::column(const std::string& name) const {
  const auto found = std::ranges::find(columns, name, &Column::name);
  if (found != columns.end()) return found - columns.begin();
  std::vector<std::string> names(columns.size());
  std::ranges::transform(columns, names.begin(), &Column::name);
  throw ConfigError("the records have no column '", name, "'; ", suggest(name, names));
}

std::string Records::text(std::int64_t column, double value) const {
  const Column& kind = columns.at(column);
  if (std::isnan(value)) return "";
  if (value >= 0 && value < static_cast<double>(kind.words.size())) {
    return kind.words[static_cast<std::size_t>(value)];
  }
  if (kind.is_integer && std::abs(value) < 0x1p63) return concat(std::llround(value));
  // Most results are found in single precision, and should not show digits that they lack.
  const auto single = static_cast<float>(value);
  std::array<char, 32> digits{};
  char* end = column > 0 && single == value
                  ? std::to_chars(digits.begin(), digits.end(), single).ptr
                  : std::to_chars(digits.begin(), digits.end(), value).ptr;
  return {digits.data(), end};
}

double Finding::number(std::int64_t record, std::int64_t column) const {
  double value = 0;
  std::memcpy(&value, &bytes.at(((record * spec->elements()) + column) * sizeof value),
              sizeof value);
  return value;
}

std::string Finding::text(std::int64_t record, std::int64_t column) const {
  if (!spec->records) throw Error("the finding is a frame, and has no columns");
  return spec->records->text(column, number(record, column));
}

}  // namespace fringe
