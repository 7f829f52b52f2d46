// Stores records as a table of text. RollingSink decides where files end.
#include <fstream>
#include <system_error>

#include "blocks/sinks/csv_cells.h"
#include "core/stream/observation.h"
#include "fringe/kit/rolling_sink.h"

namespace fringe {
namespace {

class WriteCsv : public RollingSink {
 public:
  WriteCsv() : RollingSink("The CSV file to write") {}

 private:
  Input<> in_{this, "in", "Records", {.records = true}};

  std::string path_;
  std::ofstream file_;
  std::string header_;

  [[nodiscard]] const InputPort& input() const override { return in_; }

  double plan_format() override {
    if (!in_.spec().records) {
      throw ConfigError("the input is ", in_.spec().shape_text(),
                        ", not records; use write_hdf5 for frames");
    }
    return 32 + (25 * static_cast<double>(in_.spec().elements()));
  }

  [[nodiscard]] std::string header() const {
    std::string line = "time";
    for (const Records::Column& column : in_.spec().records->columns)
      line += "," + csv_text(column.name);
    return line;
  }

  void open_file(const File& file) override {
    file_ = std::ofstream(path_ = file.path);
    file_ << (header_ = header()) << '\n';
    flush_file();
  }

  bool follow(bool /*new_sequence*/) override { return header() == header_; }

  void write(Step& step, std::int64_t first, std::int64_t count) override {
    const Records& records = *in_.spec().records;
    const std::int64_t columns = std::ssize(records.columns);
    for (std::int64_t record = first; record < first + count; ++record) {
      const auto values = step.read_as<double>(in_).subspan(record * columns, columns);
      if (has_dated_records(in_.spec())) file_ << records.start.plus(values[0]).iso();
      for (std::int64_t column = 0; column < columns; ++column) {
        const std::string text = records.text(column, values[column]);
        file_ << ',' << (records.columns[column].words.empty() ? text : csv_text(text));
      }
      file_ << '\n';
    }
    flush_file();  // Records are few, and someone may be watching for them.
  }

  void flush_file() override {
    if (!file_.flush())
      throw Error("cannot write '", path_, "': ", std::generic_category().message(errno));
  }
  void close_file(bool /*complete*/) override { file_.close(); }
};

}  // namespace

FRINGE_BLOCK(WriteCsv, "write_csv",
             "Writes records as a table, with a header row and each record's time");

}  // namespace fringe
