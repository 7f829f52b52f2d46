// Each row of the table SUBINT holds NSBLK spectra, as [time][pol][channel], with a scale, an
// offset and a weight for each channel. The stream is floats, with all three applied.
#include "io/psrfits/psrfits.h"

#include <cmath>

#include "core/stream/provenance.h"
#include "io/psrfits/table.h"
#include "io/pulsar_mjd.h"

namespace fringe::psrfits {
namespace {

class SearchRecording : public Recording {
 public:
  SearchRecording(const InputFile& file, const TextHeader::Values& corrections)
      : file_(file), table_(file, corrections) {
    const TextHeader& header = table_.header();
    const std::string mode = table_.primary().word("OBS_MODE");
    if (!mode.starts_with("SEARCH") && mode != "SRCH") {
      table_.primary().unsupported("OBS_MODE", "and only search mode has samples over time");
    }
    if (header.word("INT_TYPE", "TIME") != "TIME")
      header.unsupported("INT_TYPE", "so its rows do not follow one another in time");
    channels_ = header.integer("NCHAN", 1, max_axis_length);
    row_frames_ = header.integer("NSBLK", 1, std::int64_t{1} << 31);
    describe_polarisations();
    spec.axes.push_back({"channel", channels_});
    spec.validity = Validity{{"channel"}};
    describe_samples();
    describe_band();
    describe_time();
    table_.primary().copy_to(spec, {{"SRC_NAME", label::source},
                                    {"TELESCOP", stated::telescope},
                                    {"BACKEND", stated::instrument},
                                    {"FRONTEND", stated::receiver},
                                    {"OBSERVER", stated::observer},
                                    {"PROJID", stated::project},
                                    {"IBEAM", stated::beam}});
    if (table_.primary().remark("EQUINOX").starts_with("1950")) {
      warnings.insert("the header's position is of the equinox 1950, and is left out");
    } else {
      table_.primary().copy_pointing(spec, "RA", "DEC");
    }
  }

  void read(std::int64_t first, std::int64_t count, const Window& window) override {
    for (const std::int64_t end = first + count; first < end; first += count) {
      const std::int64_t place = first / row_frames_;
      const auto row = std::ranges::lower_bound(places_, place);
      count = std::min(end, (*row == place ? place + 1 : *row) * row_frames_) - first;
      if (*row != place) {
        window.missing(first, count);
        continue;
      }
      load_row(row - places_.begin());
      window.weigh(first, count, present_);
      const std::int64_t each = ceil_div(task_bytes, spec.bytes());
      window.executor().parallel_for(ceil_div(count, each), [&](std::int64_t task, int /*thread*/) {
        window.alone().fill(0, first + (task * each), std::min(each, count - (task * each)),
                            std::bind_front(&SearchRecording::decode, this));
      });
    }
  }

 private:
  void describe_polarisations() {
    const TextHeader& header = table_.header();
    const std::int64_t pols = header.integer("NPOL", 1, 4, 1);
    const std::string kind = header.word("POL_TYPE");
    // The signs of the feeds' hand and phase matter only to cross products.
    table_.primary().copy_feeds(*this, "FD_POLN", pols == 4 ? "FD_HAND" : "-",
                                pols == 4 ? "BE_PHASE" : "-");
    if (pols == 1) return;
    if (pols == 2 && kind == "AABB") return add_axis("pol", 2);
    if (pols == 4 && kind == "IQUV") {
      spec.products = {"I", "Q", "U", "V"};
    } else if (pols == 4 && kind == "AABBCRCI") {
      spec.products = {"XX", "YY", "Re XY", "Im XY"};
      if (has_circular_feeds(spec)) spec.products = {"RR", "LL", "Re RL", "Im RL"};
    } else {
      header.unsupported("POL_TYPE", concat("but with NPOL ", pols,
                                            " only AABB (2), IQUV and AABBCRCI (4) are known"));
    }
    add_axis("product", 4);
    if (!header.has("SIGNINT") && header.integer("NBITS", 1, 32) <= 8) {
      warnings.insert(
          "the header has no SIGNINT, so all four products are taken as unsigned; some "
          "recorders store the cross products as signed");
    }
  }

  void describe_samples() {
    const TextHeader& header = table_.header();
    if (table_.find("DATA") == nullptr) file_.fail("has no column DATA in its table SUBINT");
    data_ = *table_.find("DATA");
    bits_ = static_cast<int>(header.integer("NBITS", 1, 32));
    const bool in_bytes = (data_.type == 'B' || data_.type == 'X') && 8 % bits_ == 0;
    if (!in_bytes && (data_.type != 'I' || bits_ != 16) && (data_.type != 'E' || bits_ != 32)) {
      header.unsupported("NBITS", concat("which does not fit a column DATA of type ", data_.type));
    }
    if (ceil_div(row_frames_ * spec.elements() * bits_, 8) != data_.bytes) {
      header.unsupported("NSBLK", concat("which with NCHAN, NPOL and NBITS does not give the ",
                                         data_.bytes, " bytes of the column DATA"));
    }
    if (bits_ < 8 && (data_.scale != 1 || data_.zero != 0))
      file_.fail("scales the bytes of its column DATA, though they hold several samples each");
    is_signed_ = header.integer("SIGNINT", 0, 1, 0) == 1;
    zero_ = header.number("ZERO_OFF").value_or(0).value();
    for (const char* name : {"DAT_WTS", "DAT_SCL", "DAT_OFFS"}) {
      const Column* column = table_.find(name);
      if (column == nullptr || column->count == channels_ || column->count == spec.elements())
        continue;
      file_.fail("has ", column->count, " values in each row of ", name, ", for ", channels_,
                 " channels");
    }
  }

  // The frequencies are often single precision, which would make even channels look uneven.
  void describe_band() {
    frequencies_mhz_ = table_.numbers("DAT_FREQ", 0);
    const std::vector<double>& mhz = frequencies_mhz_;
    if (mhz.empty()) return;
    const auto is_sound = [](double each) { return each > 0 && each < 1e9; };
    if (std::ssize(mhz) != channels_ || !std::ranges::all_of(mhz, is_sound))
      file_.fail("has no frequency for each of its ", channels_, " channels in DAT_FREQ");
    const double width = std::abs(table_.header().number("CHAN_BW").value_or(0).value());
    const auto steps_by = [&](double step) {
      for (std::size_t i = 0; i < mhz.size(); ++i) {
        if (std::abs(mhz[i] - mhz[0] - (step * static_cast<double>(i))) >
            2e-7 * std::max(mhz[0], mhz[i]))
          return false;
      }
      observation.first_frequency_hz = mhz[0] * 1e6;
      observation.channel_width_hz = step * 1e6;
      return true;
    };
    const double span = mhz.back() - mhz[0];
    if (width > 0 && steps_by(std::copysign(width, span))) return;
    if (span != 0 && steps_by(span / static_cast<double>(channels_ - 1))) return;
    for (const double each : mhz) observation.frequencies_hz.push_back(each * 1e6);
    if (width > 0) observation.channel_width_hz = width * 1e6;
  }

  void describe_time() {
    const TextHeader& header = table_.header();
    const TextHeader& primary = table_.primary();
    const double frame_s = header.number("TBIN").value_or(0).value();
    if (frame_s < 1e-12 || frame_s > 1e6) header.refuse("TBIN", "which is out of range");
    const Rational rate = 1 / Rational::from_double(frame_s);
    observation.sample_rate = rate;
    const double skipped_frames = place_rows(frame_s * static_cast<double>(row_frames_));
    frames = (places_.back() + 1) * row_frames_;
    const std::int64_t stated = header.integer("NAXIS2", 0, std::int64_t{1} << 40);
    if (stated != table_.rows()) {
      warnings.insert(concat("'", file_.path(), "' was not finished: it has ", table_.rows(),
                             " whole rows, and its header says ", stated));
    }
    // The last row may be partly padding.
    const double padding =
        static_cast<double>(table_.rows() * row_frames_) - header.remarked_number("NSTOT");
    if (padding > 0 && padding < static_cast<double>(row_frames_))
      frames -= static_cast<std::int64_t>(padding);

    const std::int64_t day = primary.integer("STT_IMJD", 0, 1'000'000, 0);
    const double second = primary.number("STT_SMJD").value_or(0).value();
    const double fraction = primary.number("STT_OFFS").value_or(0).value();
    if (std::abs(second) > 1e6 || std::abs(fraction) > 1e6 ||
        std::abs(skipped_frames * frame_s) > 1e8)
      file_.fail("has a damaged header: STT_SMJD, STT_OFFS or NSUBOFFS is out of range");
    if (day > 0)
      observation.start_time =
          from_pulsar_mjd(day).plus(second).plus(fraction).plus(skipped_frames * frame_s);
    start_error_s = 1e-6;
  }

  // Finds where each row belongs, and returns the frames from the header's start to the first.
  double place_rows(double row_s) {
    const double stated = table_.header().number("NSUBOFFS").value_or(0).value();
    std::vector<double> starts;  // In rows.
    for (std::int64_t row = 0; row < table_.rows(); ++row) {
      const std::vector<double> middle_s = table_.numbers("OFFS_SUB", row);
      starts.push_back(middle_s.empty() ? -0.5 : (middle_s[0] / row_s) - 0.5);
    }
    // Some writers leave the column at zero.
    const bool is_blank = std::ranges::count(starts, -0.5) == std::ssize(starts);
    for (std::int64_t row = 0; row < table_.rows(); ++row) {
      const double place = is_blank ? static_cast<double>(row) : starts[row] - starts[0];
      if (!(std::abs(place - std::round(place)) < 0.01) || std::abs(place) > 1e9 ||
          (row > 0 && std::llround(place) <= places_.back())) {
        file_.fail("has rows that do not follow one another: the OFFS_SUB of row ", row + 1, " is ",
                   place * row_s, " s after the first, and a row lasts ", row_s, " s");
      }
      places_.push_back(std::llround(place));
    }
    double first = stated;
    // Those of some writers are the rows' starts, not their middles.
    if (!is_blank && std::abs(starts[0] - stated + 0.25) > 0.26) {
      first =
          std::abs(starts[0] - std::round(starts[0])) < 0.01 ? std::round(starts[0]) : starts[0];
      warnings.insert(concat("the first row starts ", first * row_s,
                             " s into the observation by its ", "OFFS_SUB, which is used, but ",
                             stated * row_s, " s by NSUBOFFS"));
    }
    return first * static_cast<double>(row_frames_);
  }

  void load_row(std::int64_t row) {
    if (row == row_) return;
    const std::vector<double> mhz = table_.numbers("DAT_FREQ", row);
    if (mhz != frequencies_mhz_ && std::ranges::count(mhz, 0.0) < channels_)
      file_.fail("changes its frequencies in row ", row + 1, "; split it there");
    const std::vector<double> scales = table_.numbers("DAT_SCL", row);
    const std::vector<double> offsets = table_.numbers("DAT_OFFS", row);
    const std::vector<double> weights = table_.numbers("DAT_WTS", row);
    scales_.resize(spec.elements());
    offsets_.resize(spec.elements());
    present_.assign(channels_, 1);
    for (std::size_t i = 0; i < scales_.size(); ++i) {
      const auto at = [&](const std::vector<double>& values, double otherwise) {
        return values.empty() ? otherwise : values[i % values.size()];
      };
      const double weight = at(weights, 1);
      scales_[i] = static_cast<float>(data_.scale * at(scales, 1) * weight);
      offsets_[i] =
          static_cast<float>((((data_.zero - zero_) * at(scales, 1)) + at(offsets, 0)) * weight);
      if (!(weight > 0)) present_[i % channels_] = 0;
    }
    row_ = row;
  }

  void decode(std::byte* to, std::int64_t frame, std::int64_t count) const {
    const std::int64_t elements = std::ssize(scales_);
    const std::int64_t first_bit = frame % row_frames_ * elements * bits_;
    thread_local Scratch scratch;
    const std::span<std::byte> room =
        scratch.room(ceil_div((first_bit % 8) + (count * elements * bits_), 8));
    file_.read(table_.offset_of(data_, row_) + (first_bit / 8), room.data(), std::ssize(room));
    const auto* bytes = reinterpret_cast<const char*>(room.data());
    const auto convert = [&](const auto& code) {
      auto* values = reinterpret_cast<float*>(to);
      for (std::int64_t at = 0; at < count * elements; at += elements) {
        for (std::int64_t i = 0; i < elements; ++i)
          values[at + i] = (static_cast<float>(code(at + i)) * scales_[i]) + offsets_[i];
      }
    };
    const int sign = is_signed_ ? 1 << std::min(bits_ - 1, 7) : 0;
    if (bits_ == 32) {
      convert([&](std::int64_t i) { return from_big_endian<float>(bytes + (4 * i)); });
    } else if (bits_ == 16) {
      convert([&](std::int64_t i) { return from_big_endian<std::int16_t>(bytes + (2 * i)); });
    } else if (bits_ == 8) {
      convert([&](std::int64_t i) { return (static_cast<std::uint8_t>(bytes[i]) ^ sign) - sign; });
    } else {
      convert([&](std::int64_t i) {
        const std::int64_t bit = (first_bit % 8) + (i * bits_);
        const int code = static_cast<std::uint8_t>(bytes[bit / 8]) >> (8 - bits_ - (bit % 8));
        return ((code & ((1 << bits_) - 1)) ^ sign) - sign;
      });
    }
  }

  InputFile file_;
  Table table_;
  Column data_;
  std::int64_t channels_ = 0;
  std::int64_t row_frames_ = 0;
  int bits_ = 8;
  bool is_signed_ = false;
  double zero_ = 0;
  std::vector<double> frequencies_mhz_;
  std::vector<std::int64_t> places_;  // Of each row in time, counted in rows. Some may be lacking.

  std::int64_t row_ = -1;  // The one that these are of.
  std::vector<float> scales_, offsets_, present_;
};

}  // namespace

bool recognises(const InputFile& file) {
  if (file.text(0, 9) != "SIMPLE  =") return false;
  try {
    std::int64_t offset = 0;
    return read_header(file, offset, {}).remark("OBS_MODE").starts_with("SEARCH");
  } catch (const Error&) {
    return false;
  }
}

Recordings open(const InputFile& file, const TextHeader::Values& corrections) {
  if (file.text(0, 9) != "SIMPLE  =")
    file.fail("is not a FITS file: it does not start with SIMPLE");
  Recordings recordings;
  recordings.push_back(std::make_unique<SearchRecording>(file, corrections));
  return recordings;
}

}  // namespace fringe::psrfits
