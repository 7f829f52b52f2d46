#include "io/psrfits/table.h"

#include <charconv>

namespace fringe::psrfits {
namespace {

constexpr std::int64_t record_bytes = 2880;
constexpr std::size_t card_bytes = 80;

// Without its quotes, or the comment after it. A number may have Fortran's D for an exponent.
std::string value_of(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  std::string value;
  if (!text.starts_with('\'')) {
    value = text.substr(0, text.find('/'));
    std::ranges::replace(value, 'D', 'E');
    return value;
  }
  for (std::size_t at = 1; at < text.size(); value += text[at++]) {
    if (text[at] == '\'' && (++at == text.size() || text[at] != '\'')) break;
  }
  return value;
}

// The bytes of the data that follow a header, with their padding.
std::int64_t data_bytes(const TextHeader& header, const InputFile& file) {
  const std::int64_t axes = header.integer("NAXIS", 0, 9);
  double items = axes > 0 ? 1 : 0;
  for (int axis = 1; axis <= axes; ++axis)
    items *= static_cast<double>(header.integer(concat("NAXIS", axis), 0, file.size()));
  items += static_cast<double>(header.integer("PCOUNT", 0, file.size(), 0));
  const double bytes = items * static_cast<double>(std::abs(header.integer("BITPIX", -64, 64))) / 8;
  return round_up(static_cast<std::int64_t>(std::min(bytes, static_cast<double>(file.size()))),
                  record_bytes);
}

Column column_of(const TextHeader& header, int number) {
  const std::string key = concat("TFORM", number);
  const std::string form = header.word(key);
  std::uint32_t count = 1;
  const auto [end, error] = std::from_chars(form.data(), form.data() + form.size(), count);
  const std::map<char, int> bits{{'X', 1},  {'L', 8},   {'B', 8},  {'A', 8},  {'I', 16},
                                 {'J', 32}, {'K', 64},  {'E', 32}, {'D', 64}, {'C', 64},
                                 {'P', 64}, {'M', 128}, {'Q', 128}};
  if (error == std::errc::result_out_of_range || !bits.contains(*end))
    header.refuse(key, "which is no type of a column");
  return {*end,
          count,
          0,
          ceil_div(std::int64_t{count} * bits.at(*end), 8),
          header.number(concat("TSCAL", number)).value_or(1).value(),
          header.number(concat("TZERO", number)).value_or(0).value()};
}

}  // namespace

TextHeader read_header(const InputFile& file, std::int64_t& offset,
                       const TextHeader::Values& corrections) {
  TextHeader header(file, corrections);
  for (const std::int64_t limit = offset + max_header_bytes; offset < limit;) {
    const std::string record = file.text(offset, record_bytes);
    if (std::ssize(record) < record_bytes) break;
    offset += record_bytes;
    for (std::string_view cards = record; !cards.empty(); cards.remove_prefix(card_bytes)) {
      if (cards.starts_with("END     ")) return header;
      if (cards[8] != '=') continue;
      // The format's template has a star wherever a value is unknown.
      const std::string value = value_of(cards.substr(9, card_bytes - 9));
      if (!value.starts_with('*')) header.add(cards.substr(0, 8), value);
    }
  }
  file.fail("is truncated or damaged: a FITS header has no END");
}

TextHeader Table::find_table(const TextHeader::Values& corrections) {
  for (start_ += data_bytes(primary_, file_); start_ < file_.size();) {
    TextHeader header = read_header(file_, start_, corrections);
    if (header.word("EXTNAME") == "SUBINT") return header;
    start_ += data_bytes(header, file_);
  }
  file_.fail("is no PSRFITS file with samples: it has no table SUBINT");
}

Table::Table(const InputFile& file, const TextHeader::Values& corrections)
    : file_(file),
      primary_(read_header(file, start_, corrections)),
      header_(find_table(corrections)),
      row_bytes_(header_.integer("NAXIS1", 1, std::int64_t{1} << 40)) {
  // A recorder that is killed leaves the count at 0.
  const std::int64_t stated = header_.integer("NAXIS2", 0, std::int64_t{1} << 40);
  rows_ = (file.size() - start_) / row_bytes_;
  if (stated > 0 || row_bytes_ < record_bytes) rows_ = std::min(rows_, stated);
  if (rows_ == 0) file.fail("ends before the first row of its table SUBINT is complete");
  std::int64_t offset = 0;
  for (int number = 1; number <= header_.integer("TFIELDS", 1, 999); ++number) {
    Column column = column_of(header_, number);
    column.offset = offset;
    offset += column.bytes;
    columns_.emplace(header_.word(concat("TTYPE", number)), column);
  }
  if (offset != row_bytes_)
    header_.refuse("NAXIS1", concat("but its columns take ", offset, " bytes"));
}

const Column* Table::find(const std::string& name) const {
  const auto found = columns_.find(name);
  return found == columns_.end() ? nullptr : &found->second;
}

std::vector<double> Table::numbers(const std::string& name, std::int64_t row) const {
  const Column* column = find(name);
  if (column == nullptr) return {};
  if (column->type != 'E' && column->type != 'D')
    file_.fail("has a column ", name, " of type ", column->type, ", not of floating-point numbers");
  std::string bytes(column->bytes, '\0');
  file_.read(offset_of(*column, row), bytes.data(), column->bytes);
  std::vector<double> values(column->count);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double stored = column->type == 'E' ? from_big_endian<float>(&bytes[4 * i])
                                              : from_big_endian<double>(&bytes[8 * i]);
    values[i] = (stored * column->scale) + column->zero;
  }
  return values;
}

}  // namespace fringe::psrfits
