#include "blocks/kit/point_sources.h"

#include <array>

#include "core/text/named_table.h"
#include "core/text/text.h"

namespace fringe {
namespace {

PointSource read_source(const Value& map, std::vector<std::string> keys) {
  keys.insert(keys.begin(), {"name", "flux", "spectral_index", "reference_frequency"});
  map.allow_keys(with_direction_keys(keys));
  Value place = map;
  for (const std::string& key : keys) place.erase(key);
  PointSource source{.direction = read_direction(place), .more = map};
  if (const Value* flux = map.find("flux")) source.flux = parse<double>(*flux);
  if (source.flux < 0) map.fail("'flux' is negative");
  if (const Value* index = map.find("spectral_index"))
    source.spectral_index = parse<double>(*index);
  if (const Value* frequency = map.find("reference_frequency")) {
    source.reference_hz = parse<Frequency>(*frequency).hz();
    if (source.reference_hz <= 0) frequency->fail("'reference_frequency' must be above zero");
  } else if (source.spectral_index != 0) {
    map.fail("a 'spectral_index' needs the 'reference_frequency' at which the flux holds");
  }
  return source;
}

struct SourceColumn {
  const char* key;
  std::string_view spellings;
};

// Those of the direction come first.
constexpr std::size_t direction_columns = 7;
constexpr std::array<SourceColumn, 10> source_columns{{
    {"ra", "|ra|raj2000|rightascension|raicrs|"},
    {"dec", "|dec|de|dej2000|decj2000|declination|deicrs|"},
    {"l", "|l|"},
    {"m", "|m|"},
    {"azimuth", "|azimuth|az|"},
    {"elevation", "|elevation|el|alt|altitude|"},
    {"body", "|body|"},
    {"flux", "|flux|fluxdensity|i|stokesi|"},
    {"spectral_index", "|spectralindex|alpha|spix|specindex|"},
    {"reference_frequency", "|referencefrequency|reffreq|reffrequency|frequency|freq|"},
}};

/// A cell as the same key of a list would have it.
std::string cell_text(const detail::NamedTable& table, int row, std::string_view key,
                      const detail::Column& column) {
  if (key == "body") return table.cell(row, column);
  const bool is_angle = key == "ra" || key == "dec" || key == "azimuth" || key == "elevation";
  const bool in_hours = key == "ra" && !detail::is_one_of(column.unit, "|deg|degrees|dms|");
  if (const auto angle = is_angle ? table.sexagesimal(row, column, in_hours) : std::nullopt)
    return *angle;
  std::string text = detail::lower(table.number(row, column));
  if (key == "flux") {
    for (const auto& [unit, power] : {std::pair{"mjy", "e-3"}, {"jy", ""}}) {
      if (!text.ends_with(unit)) continue;
      const std::string number(detail::trim(text.substr(0, text.rfind(unit))));
      return concat(table.read_text<double>(row, column, number) *
                    parse<double>(concat("1", power)));
    }
  }
  // A title is read in lower case, and no source is known at millihertz.
  if (text.ends_with("mhz")) text.replace(text.size() - 3, 3, "MHz");
  const bool bare = std::isdigit(static_cast<unsigned char>(text.back())) != 0;
  if (bare && key == "ra")
    table.fail(row, "'", table.title(column),
               "' could be degrees or hours; call the column ra_deg");
  if (bare && key == "reference_frequency" && table.read<double>(row, column) < 1e5) {
    table.fail(row, "'", table.title(column),
               "' is too low to be in Hz; state its unit, as in 'freq (MHz)'");
  }
  return bare && is_angle ? text + " deg" : text;
}

std::vector<PointSource> read_source_table(const Value& path) {
  detail::TextTable text = detail::read_text_table(path, [](const detail::Cells& titles) {
    return std::ranges::count_if(source_columns, [&](const SourceColumn& each) {
             return detail::has_title(titles, each.spellings);
           }) >= 2;
  });
  if (text.header.cells.empty()) {
    throw ConfigError(text.header.where,
                      "the table has no header that names the columns 'flux' and 'ra, dec'");
  }
  detail::NamedTable table(std::move(text));
  static_cast<void>(table.take("|name|source|sourcename|id|"));
  std::array<std::optional<detail::Column>, source_columns.size()> columns;
  for (std::size_t i = 0; i < columns.size(); ++i)
    columns[i] = table.take(source_columns[i].spellings);
  if (!columns[direction_columns])
    throw ConfigError(table.where(), "the table has no column 'flux'");
  table.settle(columns);
  if (table.rows() == 0) throw ConfigError(table.where(), "no source follows the header");

  std::vector<PointSource> sources;
  for (int row = 0; row < table.rows(); ++row) {
    Value map(Value::Kind::map, table.where(row));
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (!columns[i] || (i != direction_columns && table.cell(row, *columns[i]).empty())) continue;
      const char* key = source_columns[i].key;
      map.set(key, {cell_text(table, row, key, *columns[i]), table.where(row)});
    }
    sources.push_back(read_source(map, {}));
  }
  return sources;
}

}  // namespace

std::vector<PointSource> read_point_sources(const Value& value,
                                            const std::vector<std::string>& more) {
  if (value.is_text()) return read_source_table(value);
  std::vector<PointSource> sources;
  for (const Value& item : parse<std::vector<Value>>(value))
    sources.push_back(read_source(item, more));
  return sources;
}

}  // namespace fringe
