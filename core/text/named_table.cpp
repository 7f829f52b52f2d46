#include "core/text/named_table.h"

#include <algorithm>
#include <sstream>

#include "core/text/text.h"
#include "fringe/log.h"

namespace fringe::detail {
namespace {

// "Cable delay X (ns)" has the key "delay", the unit "ns" and the polarisation 0.
struct Title {
  std::string key;
  std::string unit;
  int pol = -1;
};

bool is_unit(const std::string& word) {
  return is_one_of(
      word,
      "|m|km|cm|mm|ft|metres|meters|s|ms|us|ns|ps|deg|degrees|rad|hours|hms|dms|jy|mjy|"
      "hz|khz|mhz|ghz|");
}

Title parse_title(const std::string& text) {
  Title title;
  std::string name = lower(text);
  if (const std::size_t open = name.find_first_of("(["); open != std::string::npos) {
    const std::size_t close = std::min(name.find_first_of(")]", open), name.size());
    title.unit = trim(name.substr(open + 1, close - open - 1));
    name.replace(open, close + 1 - open, " ");
  }
  const std::string bracketed = title.unit;
  std::ranges::replace_if(
      name, [](char c) { return c == '_' || c == '-' || c == '.' || c == '/'; }, ' ');
  std::istringstream words(name);
  std::string filler;
  for (std::string word; words >> word;) {
    const bool per_pol = is_one_of(title.key, "|delay|delays|flagged|flag|flags|");
    if (is_one_of(word, "|antenna|ant|cable|pos|position|offset|ecef|enu|pol|")) {
      filler += word;
    } else if (per_pol && is_one_of(word, "|x|y|r|l|")) {
      title.pol = is_one_of(word, "|x|r|") ? 0 : 1;
    } else if (!title.key.empty() && is_unit(word)) {
      // "delay_ns (ns)" states one unit twice, and "clock_rate_s_s" a ratio.
      if (word != bracketed) title.unit += title.unit.empty() ? word : "/" + word;
    } else {
      title.key += word;
    }
  }
  if (title.key.empty()) title.key = filler;
  return title;
}

void absorb_units(TextTable& table) {
  if (table.rows.empty()) return;
  Cells units = table.rows[0].cells;
  for (std::string& unit : units) {
    std::erase_if(unit,
                  [](char c) { return std::string_view("()[]-").find(c) != std::string::npos; });
  }
  if (std::ranges::count_if(units, is_unit, lower) < 2) return;
  for (std::size_t column = 0; column < units.size(); ++column) {
    if (!units[column].empty()) table.header.cells[column] += " (" + units[column] + ")";
  }
  table.rows.erase(table.rows.begin());
}

// 1,234 could be a thousand or one. The comma is a decimal one only if some number proves it, as
// 0,125, 1,5 and 1234,567 do, and none has a point.
bool has_decimal_commas(const TextTable& table, std::span<const std::optional<Column>> columns) {
  bool proven = false;
  for (const auto& column : columns) {
    if (!column) continue;
    for (const TextRow& row : table.rows) {
      const std::string& cell = row.cells[column->index];
      const std::size_t comma = cell.find(',');
      if (cell.find('.') != std::string::npos) return false;
      if (comma == std::string::npos) continue;
      const std::size_t end =
          std::min(cell.find_first_not_of("0123456789", comma + 1), cell.size());
      const std::size_t first = std::min(cell.find_first_of("0123456789"), comma);
      proven = proven || end - comma != 4 || comma - first > 3 || cell[first] == '0';
    }
  }
  return proven;
}

}  // namespace

bool is_one_of(const std::string& word, std::string_view spellings) {
  return spellings.find("|" + word + "|") != std::string_view::npos;
}

bool has_title(const Cells& titles, std::string_view spellings) {
  return std::ranges::any_of(
      titles, [&](const std::string& each) { return is_one_of(parse_title(each).key, spellings); });
}

NamedTable::NamedTable(TextTable text) : text_(std::move(text)), used_(text_.header.cells.size()) {
  absorb_units(text_);
  // Sums of positions can pass for a position.
  const int last = static_cast<int>(text_.rows.size()) - 1;
  if (last > 0 && is_one_of(lower(text_.rows[last].cells[0]), "|total|totals|total:|sum|"))
    fail(last, "this is a row of totals; remove it");
}

std::optional<Column> NamedTable::take(std::string_view spellings, int pol) {
  std::optional<Column> found;
  for (std::size_t index = 0; index < used_.size(); ++index) {
    const Title parsed = parse_title(text_.header.cells[index]);
    if (!is_one_of(parsed.key, spellings) || (parsed.pol >= 0 && parsed.pol != pol)) continue;
    if (found) {
      throw ConfigError(where(), "the columns '", title(*found), "' and '", title({index}),
                        "' give the same thing; remove or rename one");
    }
    found = {index, parsed.unit};
    used_[index] = true;
  }
  return found;
}

void NamedTable::require_together(std::span<const std::optional<Column>> set,
                                  std::string_view all) const {
  const auto given = [](const auto& column) { return column.has_value(); };
  const auto first = std::ranges::find_if(set, given);
  if (first == set.end() || std::ranges::all_of(set, given)) return;
  throw ConfigError(where(), "the column '", title(**first), "' is one of an incomplete set; give ",
                    all);
}

void NamedTable::settle(std::span<const std::optional<Column>> numbers) {
  decimal_commas_ = has_decimal_commas(text_, numbers);
  std::vector<std::string> unused;
  for (std::size_t index = 0; index < used_.size(); ++index) {
    if (!used_[index] && !title({index}).empty()) unused.push_back(title({index}));
  }
  if (!unused.empty())
    log(LogLevel::warning, where().prefix() + "ignoring the columns: " + join(unused));
}

std::string NamedTable::number(int row, const Column& column) const {
  std::string text = cell(row, column);
  if (text.empty()) fail(row, "the column '", title(column), "' is empty");
  if (decimal_commas_) std::ranges::replace(text, ',', '.');
  constexpr std::string_view typographic_minus = "\u2212";
  if (text.starts_with(typographic_minus)) text.replace(0, typographic_minus.size(), "-");
  const bool bare = std::isalpha(static_cast<unsigned char>(text.back())) == 0;
  if (bare && !column.unit.empty()) text += " " + column.unit;
  return text;
}

std::optional<std::string> NamedTable::sexagesimal(int row, const Column& column,
                                                   bool in_hours) const {
  std::string text = number(row, {column.index});
  const bool dotted = std::ranges::count(text, '.') >= 2;
  if (dotted || text.find("\u00b0") != std::string::npos) in_hours = false;
  for (int dot = 0; dotted && dot < 2; ++dot) text[text.find('.')] = ' ';
  for (const std::string_view mark : {":", "\u00b0", "\u2032", "\u2033", "'", "\""}) {
    for (std::size_t at = 0; (at = text.find(mark)) != std::string::npos;)
      text.replace(at, mark.size(), " ");
  }
  if (text.find_first_not_of("+-0123456789. ") != std::string::npos) return std::nullopt;
  std::istringstream fields(text);
  std::string angle;
  int count = 0;
  for (std::string field; fields >> field; ++count) {
    if (count == 3 || field == "+" || field == "-") return std::nullopt;
    angle += field + (in_hours ? "hms" : "dms")[count];
  }
  return count < 2 ? std::nullopt : std::optional(angle);
}

}  // namespace fringe::detail
