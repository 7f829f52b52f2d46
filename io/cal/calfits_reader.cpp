// Reads the arrays of a calfits file. Its images have the axes, innermost first: the parts of a
// value, Jones term, time, channel, spectral window and antenna.
#include <fitsio.h>

#include <algorithm>
#include <filesystem>
#include <numbers>
#include <sstream>

#include "core/text/text.h"
#include "fringe/error.h"
#include "io/cal/stored_table.h"
#include "io/hdf5/data.h"

namespace fringe::cal {
namespace {

class CalfitsFile {
 public:
  explicit CalfitsFile(std::string path) : path_(std::move(path)) {
    std::error_code error;
    if (!std::filesystem::is_regular_file(path_, error))
      throw Error("there is no file '", path_, "'");
    fitsfile* opened = nullptr;
    fits_open_diskfile(&opened, path_.c_str(), READONLY, &status_);
    file_.reset(opened);
    check("header");
  }

  /// Empty if there is no such key.
  std::string text(const std::string& key) {
    char* value = nullptr;
    if (fits_read_key_longstr(file_.get(), key.c_str(), &value, nullptr, &status_) ==
        KEY_NO_EXIST) {
      status_ = 0;
      return "";
    }
    check(key);
    std::string copy(detail::trim(value));
    fits_free_memory(value, &status_);
    return copy;
  }
  double number(const std::string& key) {
    double value = 0;
    fits_read_key(file_.get(), TDOUBLE, key.c_str(), &value, nullptr, &status_);
    check(key);
    return value;
  }
  /// Of a key such as '1.5,2.5'.
  std::array<double, 2> pair(const std::string& key) {
    std::array<double, 2> values{};
    std::istringstream words(text(key));
    char comma = 0;
    if (!(words >> values[0] >> comma >> values[1]))
      throw Error("'", path_, "' has no pair of numbers as its ", key);
    return values;
  }
  /// A length that the file is too short for is damage.
  std::int64_t length(int axis) {
    const double size = number(concat("NAXIS", axis));
    require_room(size);
    return static_cast<std::int64_t>(size);
  }
  std::vector<double> coordinates(int axis) {
    const double step = number(concat("CDELT", axis));
    const double first = number(concat("CRVAL", axis));
    const double before =
        text(concat("CRPIX", axis)).empty() ? 0 : number(concat("CRPIX", axis)) - 1;
    std::vector<double> values(length(axis));
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = first + (step * (static_cast<double>(i) - before));
    return values;
  }
  std::vector<double> image() {
    const std::int64_t count =
        hdf5::count_of({length(1), length(2), length(3), length(4), length(5), length(6)});
    require_room(static_cast<double>(count));
    std::vector<double> values(count);
    fits_read_img(file_.get(), TDOUBLE, 1, count, nullptr, values.data(), nullptr, &status_);
    check("data");
    return values;
  }

  void go_to(std::string extension) {
    fits_movnam_hdu(file_.get(), ANY_HDU, extension.data(), 0, &status_);
    check(extension);
  }
  /// Of a table, as text; none if it has no such column.
  std::vector<std::string> words(std::string name) {
    int column = 0;
    if (fits_get_colnum(file_.get(), CASEINSEN, name.data(), &column, &status_) == COL_NOT_FOUND) {
      status_ = 0;
      return {};
    }
    int width = 0;
    fits_get_col_display_width(file_.get(), column, &width, &status_);
    require_room(width);
    std::vector<std::string> cells(length(2));
    std::vector<char> cell(width + 64);
    for (std::int64_t row = 0; row < std::ssize(cells); ++row) {
      char* start = cell.data();
      char none = 0;
      fits_read_col_str(file_.get(), column, row + 1, 1, 1, &none, &start, nullptr, &status_);
      cells[row] = detail::trim(start);
    }
    check(name);
    return cells;
  }
  std::vector<double> numbers(const std::string& name) {
    std::vector<double> values;
    for (const std::string& word : words(name))
      values.push_back(std::strtod(word.c_str(), nullptr));
    return values;
  }

 private:
  void check(const std::string& part) {
    if (status_ == 0) return;
    std::array<char, FLEN_STATUS> cause{};
    fits_get_errstatus(status_, cause.data());
    throw Error("'", path_, "' is no calh5 file, and as calfits its ", part,
                " cannot be read: ", cause.data());
  }
  void require_room(double count) const {
    if (count < 0 || count > static_cast<double>(std::filesystem::file_size(path_))) {
      throw Error("'", path_, "' is damaged: it is shorter than its header says");
    }
  }

  std::string path_;
  int status_ = 0;
  std::unique_ptr<fitsfile, void (*)(fitsfile*)> file_{nullptr, [](fitsfile* file) {
                                                         int ignored = 0;
                                                         fits_close_file(file, &ignored);
                                                       }};
};

std::vector<std::int64_t> whole_numbers(const std::vector<double>& values) {
  std::vector<std::int64_t> whole(values.size());
  std::ranges::transform(values, whole.begin(), [](double value) { return std::llround(value); });
  return whole;
}

// A table of delays has its flags apart, for each channel. A delay is flagged if all of those are.
void read_delay_flags(CalfitsFile& file, StoredTable& table) {
  file.go_to("FLAGS");
  const std::vector<double> flags = file.image();
  const std::int64_t parts = file.length(1);
  const std::int64_t terms = file.length(2) * file.length(3);
  const std::int64_t channels = file.length(4);
  table.flags.assign(file.length(6) * terms, true);
  for (std::int64_t i = 0; i * parts < std::ssize(flags); ++i) {
    if (flags[i * parts] == 0) table.flags.at((i / terms / channels * terms) + (i % terms)) = false;
  }
}

}  // namespace

StoredTable read_calfits(const std::string& path) {
  CalfitsFile file(path);
  StoredTable table{.type = file.text("CALTYPE"),
                    .convention = file.text("GNCONVEN"),
                    .units = file.text("GNSCALE"),
                    .pol_convention = file.text("POLCONV")};
  if (table.type.empty()) throw Error("'", path, "' is FITS, but no calfits file");
  table.jones = whole_numbers(file.coordinates(2));
  const std::string orientation = file.text("XORIENT");
  const double half_days = file.number("INTTIME") / 2 / 86400;
  for (const double middle : file.coordinates(3))
    table.julian_dates.push_back({middle - half_days, middle + half_days});
  if (table.julian_dates.size() == 1 && !file.text("TMERANGE").empty())
    table.julian_dates = {file.pair("TMERANGE")};

  const bool has_delays = table.type == "delay";
  const std::int64_t parts = file.length(1);
  if (parts < (has_delays ? 1 : 3)) throw Error("'", path, "' is damaged: its gains have no flags");
  const std::vector<double> image = file.image();
  for (std::size_t i = 0; i < image.size(); i += parts) {
    table.values.emplace_back(image[i], has_delays ? 0 : image[i + 1]);
    if (!has_delays) table.flags.push_back(image[i + 2] != 0);
  }
  if (has_delays) {
    const auto [low, high] = file.pair("FRQRANGE");
    table.frequencies_hz = {(low + high) / 2};
    table.widths_hz = {high - low};
    read_delay_flags(file, table);
  } else {
    table.frequencies_hz = file.coordinates(4);
    table.widths_hz.assign(table.frequencies_hz.size(), file.number("CHWIDTH"));
  }

  file.go_to("ANTENNAS");
  table.antenna_names = file.words("ANTNAME");
  table.antenna_numbers = whole_numbers(file.numbers("ANTINDEX"));
  table.antennas = whole_numbers(file.numbers("ANTARR"));
  std::erase_if(table.antennas, [](std::int64_t number) { return number < 0; });
  const std::vector<std::string> feeds = file.words("POLTYA");
  const std::vector<double> degrees = file.numbers("POLAA");
  table.x_orientation = x_orientation_of(orientation, feeds.empty() ? "" : feeds[0],
                                         degrees.empty() ? 0 : degrees[0] * std::numbers::pi / 180);
  return table;
}

}  // namespace fringe::cal
