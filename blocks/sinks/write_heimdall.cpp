// Stores the candidates of `find_pulses` in the columns of Heimdall's .cand files.
#include <cmath>
#include <fstream>
#include <system_error>

#include "core/stream/dedispersion.h"
#include "fringe/kit/rolling_sink.h"

namespace fringe {
namespace {

class WriteHeimdall : public RollingSink {
 public:
  WriteHeimdall() : RollingSink("The .cand file") {}

 private:
  Param<bool> beam_column_{this, "beam_column",
                           "Adds a tenth column with the beam, counted from 1 as in Heimdall",
                           false};
  Input<double> in_{this, "in", "Candidates from 'find_pulses'", {.records = true}};

  std::string path_;
  std::ofstream file_;

  [[nodiscard]] const InputPort& input() const override { return in_; }

  double plan_format() override {
    if (!in_.spec().records || !in_.spec().attributes.contains(stated::search_frame_s))
      throw ConfigError("it takes the candidates of 'find_pulses'; 'write_csv' takes any records");
    return 160;
  }

  void open_file(const File& file) override {
    file_ = std::ofstream(path_ = file.path);
    flush_file();
  }
  bool follow(bool /*new_sequence*/) override { return true; }

  void write(Step& step, std::int64_t first, std::int64_t count) override {
    const Spec& spec = in_.spec();
    const auto frame_s = parse<double>(attribute(spec, stated::search_frame_s));
    const auto dm_step = parse<double>(attribute(spec, stated::search_dm_step));
    for (std::int64_t record = first; record < first + count; ++record) {
      const auto value = [&](const char* column) {
        return step.read(in_)[(record * spec.elements()) + spec.records->column(column)];
      };
      const double middle = value("offset_s") / frame_s;
      const double width = value("width_s") / frame_s;
      const std::int64_t begin = std::llround(middle - (width / 2));
      const std::int64_t frames = std::llround(width);
      const std::int64_t sample = begin + (frames / 2);
      const auto text = [&](const char* column) {
        return spec.records->text(spec.records->column(column), value(column));
      };
      file_ << concat(text("snr"), '\t', sample, '\t', static_cast<double>(sample) * frame_s, '\t',
                      std::lround(std::log2(width)), '\t', std::llround(value("dm") / dm_step),
                      '\t', text("dm"), '\t', text("members"), '\t', begin, '\t',
                      begin + frames - 1, *beam_column_ ? concat('\t', value("beam") + 1) : "",
                      '\n');
    }
    flush_file();
  }

  void flush_file() override {
    if (!file_.flush())
      throw Error("cannot write '", path_, "': ", std::generic_category().message(errno));
  }
  void close_file(bool /*complete*/) override { file_.close(); }
};

}  // namespace

FRINGE_BLOCK(WriteHeimdall, "write_heimdall", "Stores candidates of pulses in Heimdall's columns");

}  // namespace fringe
