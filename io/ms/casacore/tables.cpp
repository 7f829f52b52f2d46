// The module that calls casacore: it makes the main table and its subtables (see contents.h).
#include <casacore/casa/Arrays/Matrix.h>
#include <casacore/casa/Arrays/Vector.h>
#include <casacore/ms/MeasurementSets/MeasurementSet.h>
#include <casacore/tables/DataMan/IncrementalStMan.h>
#include <casacore/tables/DataMan/StandardStMan.h>
#include <casacore/tables/DataMan/TiledColumnStMan.h>
#include <casacore/tables/Tables/ArrColDesc.h>
#include <casacore/tables/Tables/ArrayColumn.h>
#include <casacore/tables/Tables/ScalarColumn.h>
#include <casacore/tables/Tables/SetupNewTab.h>
#include <casacore/tables/Tables/TableRecord.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <mutex>

#include "io/ms/contents.h"

namespace fringe::ms {
namespace {

namespace casa = casacore;
using casa::IPosition;
using casa::MS;
using casa::Table;

constexpr double for_ever_s = 1e30;

// Adds a row to a subtable, and fills its cells by name.
class Row {
 public:
  explicit Row(Table& table) : table_(table), row_(table.nrow()) { table.addRow(1, true); }

  template <class T>
  Row& put(const char* column, const T& value) {
    casa::TableColumn(table_, column).putScalar(row_, value);
    return *this;
  }
  Row& text(const char* column, const std::string& value) {
    return put(column, casa::String(value));
  }
  /// A list, unless `shape` says otherwise.
  template <class T>
  Row& list(const char* column, const std::vector<T>& values, const IPosition& shape = {}) {
    const casa::Vector<T> flat(values);
    casa::ArrayColumn<T>(table_, column)
        .put(row_, flat.reform(shape.empty() ? flat.shape() : shape));
    return *this;
  }

 private:
  Table& table_;
  casa::rownr_t row_;
};

std::vector<double> listed(const std::array<double, 3>& xyz) { return {xyz.begin(), xyz.end()}; }

void state_icrs(Table& table, const char* column) {
  casa::TableColumn(table, column).rwKeywordSet().rwSubRecord("MEASINFO").define("Ref", "ICRS");
}

void add_stations(MS& ms, const Setup& setup, double time_s) {
  ms.feed().rwKeywordSet().define("pyuvdata_has_feed", setup.knows_feeds);
  int number = 0;
  for (const Station& station : setup.stations) {
    Row(ms.antenna())
        .text("NAME", station.name)
        .text("STATION", station.name)
        .text("TYPE", "GROUND-BASED")
        .text("MOUNT", station.mount)
        .list("POSITION", listed(station.position_m))
        .list("OFFSET", listed({}))
        .put("DISH_DIAMETER", station.diameter_m)
        .put("FLAG_ROW", station.name.empty());
    const int feeds = static_cast<int>(station.feeds.size());
    std::vector<casa::Complex> response(station.feeds.size() * feeds);
    response.front() = response.back() = 1;
    Row(ms.feed())
        .put("ANTENNA_ID", number++)
        .put("SPECTRAL_WINDOW_ID", -1)
        .put("BEAM_ID", -1)
        .put("TIME", time_s)
        .put("INTERVAL", for_ever_s)
        .put("NUM_RECEPTORS", feeds)
        .list("POLARIZATION_TYPE",
              std::vector<casa::String>(station.feeds.begin(), station.feeds.end()))
        .list("RECEPTOR_ANGLE", station.feed_angles_rad)
        .list("POL_RESPONSE", response, {feeds, feeds})
        .list("BEAM_OFFSET", std::vector<double>(2 * station.feeds.size()), {2, feeds})
        .list("POSITION", listed({}));
  }
}

void add_band(MS& ms, const Setup& setup) {
  constexpr int topocentric = 5;
  for (int window = 0; window < setup.windows(); ++window) {
    const auto first = setup.frequencies_hz.begin() + (window * setup.channels);
    const std::vector<double> hz(first, first + setup.channels);
    const std::vector<double> widths(hz.size(), setup.channel_width_hz);
    Row(ms.spectralWindow())
        .text("NAME", "SPW" + std::to_string(window))
        .put("NUM_CHAN", static_cast<int>(setup.channels))
        .put("MEAS_FREQ_REF", topocentric)
        .put("REF_FREQUENCY", (hz.front() + hz.back()) / 2)
        .put("TOTAL_BANDWIDTH", setup.channel_width_hz * static_cast<double>(setup.channels))
        .put("NET_SIDEBAND", hz.back() < hz.front() ? -1 : 1)
        .list("CHAN_FREQ", hz)
        .list("CHAN_WIDTH", widths)
        .list("EFFECTIVE_BW", widths)
        .list("RESOLUTION", widths);
    Row(ms.dataDescription()).put("SPECTRAL_WINDOW_ID", window);
  }
  // From RR on, each four run through the pairs of feeds. Stokes parameters have none.
  std::vector<int> feeds;
  for (const int product : setup.products) {
    const int pair = product < 5 || setup.stations[0].feeds.size() < 2 ? 0 : (product - 5) % 4;
    feeds.insert(feeds.end(), {pair / 2, pair % 2});
  }
  const int products = static_cast<int>(setup.products.size());
  Row(ms.polarization())
      .put("NUM_CORR", products)
      .list("CORR_TYPE", setup.products)
      .list("CORR_PRODUCT", feeds, {2, products});
}

void add_fields(MS& ms, const Log& log) {
  casa::SetupNewTable made(ms.sourceTableName(), casa::MSSource::requiredTableDesc(), Table::New);
  Table sources(made);
  ms.rwKeywordSet().defineTable("SOURCE", sources);
  state_icrs(sources, "DIRECTION");
  for (const char* column : {"DELAY_DIR", "PHASE_DIR", "REFERENCE_DIR"}) {
    state_icrs(ms.field(), column);
  }
  std::vector<double> first_times(log.fields.size(), log.integrations[0].time_s);
  for (auto each = log.integrations.rbegin(); each != log.integrations.rend(); ++each) {
    first_times.at(each->field) = each->time_s;
  }
  for (int id = 0; id < static_cast<int>(log.fields.size()); ++id) {
    const Field& field = log.fields[id];
    const std::vector<double> direction{field.ra_rad, field.dec_rad};
    Row(ms.field())
        .text("NAME", field.name)
        .put("TIME", first_times[id])
        .put("SOURCE_ID", id)
        .list("DELAY_DIR", direction, {2, 1})
        .list("PHASE_DIR", direction, {2, 1})
        .list("REFERENCE_DIR", direction, {2, 1});
    Row(sources)
        .text("NAME", field.name)
        .put("SOURCE_ID", id)
        .put("TIME", first_times[id])
        .put("INTERVAL", for_ever_s)
        .put("SPECTRAL_WINDOW_ID", -1)
        .list("DIRECTION", direction)
        .list("PROPER_MOTION", std::vector<double>(2));
  }
}

void add_observation(MS& ms, const Setup& setup, const Log& log) {
  std::vector<double> range_s{for_ever_s, 0};
  for (const Integration& each : log.integrations) {
    range_s = {std::min(range_s[0], each.time_s - (each.length_s / 2)),
               std::max(range_s[1], each.time_s + (each.length_s / 2))};
  }
  // No standard column has the site, which pyuvdata looks for here.
  ms.observation().addColumn(
      casa::ArrayColumnDesc<double>("TELESCOPE_LOCATION", IPosition{3}, casa::ColumnDesc::Direct));
  const std::vector<casa::String> nothing{""};
  Row(ms.observation())
      .text("TELESCOPE_NAME", setup.telescope)
      .text("OBSERVER", setup.observer)
      .text("PROJECT", setup.project)
      .list("TIME_RANGE", range_s)
      .list("LOG", nothing)
      .list("SCHEDULE", nothing)
      .list("TELESCOPE_LOCATION", listed(setup.site_m));
  for (const std::string& line : log.history) {
    Row(ms.history())
        .put("TIME", range_s[0])
        .text("MESSAGE", line)
        .text("PRIORITY", "INFO")
        .text("ORIGIN", "Fringe")
        .text("APPLICATION", "Fringe")
        .list("APP_PARAMS", nothing)
        .list("CLI_COMMAND", nothing);
  }
}

Table make_main_table(const std::string& path, const std::vector<LargeColumn>& columns,
                      casa::rownr_t rows) {
  casa::TableDesc description = MS::requiredTableDesc();
  MS::addColumnToDesc(description, MS::DATA, 2);
  MS::addColumnToDesc(description, MS::WEIGHT_SPECTRUM, 2);
  description.rwColumnDesc("FLAG_CATEGORY")
      .rwKeywordSet()
      .define("CATEGORY", casa::Vector<casa::String>());
  for (const LargeColumn& column : columns) {
    IPosition shape(column.shape.size());
    std::copy(column.shape.begin(), column.shape.end(), shape.begin());
    casa::ColumnDesc& described = description.rwColumnDesc(column.name);
    if (described.shape().empty()) described.setShape(shape);
  }
  casa::SetupNewTable made(path, description, Table::New,
                           casa::StorageOption(casa::StorageOption::SepFile));
  made.bindAll(casa::IncrementalStMan("ISMData"));
  const casa::StandardStMan each_row("SSMData", 32768);
  for (const char* name : {"ANTENNA1", "ANTENNA2", "FLAG_ROW"}) made.bindColumn(name, each_row);
  for (const LargeColumn& column : columns) {
    IPosition tile = description.columnDesc(column.name).shape();
    tile.append(IPosition{column.tile_rows});
    made.bindColumn(column.name, casa::TiledColumnStMan(std::string("Tiled") + column.name, tile));
  }
  // With this option casacore leaves the tiles unwritten.
  return Table(made, rows, false, Table::LocalEndian, casa::TSMOption(casa::TSMOption::Buffer));
}

// In incremental storage, a value holds for all later rows until the next is put.
void fill_small_columns(Table& table, const Setup& setup, const Log& log) {
  using Whole = casa::ScalarColumn<int>;
  using Real = casa::ScalarColumn<double>;
  for (const char* name : {"STATE_ID", "PROCESSOR_ID"}) Whole(table, name).put(0, -1);
  Whole first(table, "ANTENNA1");
  Whole second(table, "ANTENNA2");
  Whole field(table, "FIELD_ID");
  Whole scan(table, "SCAN_NUMBER");
  Whole window(table, "DATA_DESC_ID");
  std::array times{Real(table, "TIME"), Real(table, "TIME_CENTROID")};
  std::array lengths{Real(table, "INTERVAL"), Real(table, "EXPOSURE")};
  casa::rownr_t row = 0;
  for (const Integration& each : log.integrations) {
    for (Real& column : times) column.put(row, each.time_s);
    for (Real& column : lengths) column.put(row, each.length_s);
    field.put(row, each.field);
    scan.put(row, each.scan);
    for (int id = 0; id < setup.windows(); ++id) {
      window.put(row, id);
      for (std::size_t baseline = 0; baseline < setup.first.size(); ++baseline, ++row) {
        first.put(row, setup.first[baseline]);
        second.put(row, setup.second[baseline]);
      }
    }
  }
}

}  // namespace

extern "C" MakeTables fringe_make_tables;

void fringe_make_tables(const std::string& path, const Setup& setup, const Log& log,
                        const std::vector<LargeColumn>& columns, std::vector<std::string>& files) {
  static std::mutex one_at_a_time;
  const std::scoped_lock lock(one_at_a_time);
  Table table =
      make_main_table(path, columns, log.integrations.size() * setup.rows_per_integration());
  table.tableInfo().setType(casa::TableInfo::type(casa::TableInfo::MEASUREMENTSET));
  fill_small_columns(table, setup, log);
  casa::TableColumn(table, "DATA")
      .rwKeywordSet()
      .define("QuantumUnits", casa::Vector<casa::String>(1, setup.units));
  if (!setup.pol_convention.empty()) {
    table.rwKeywordSet().define("pyuvdata_polconv", setup.pol_convention);
  }
  for (const LargeColumn& column : columns) {
    const std::string header = table.findDataManager(column.name, true)->fileName();
    files.push_back(std::filesystem::path(header).filename().string() + "_TSM0");
  }
  MS ms(table);
  ms.createDefaultSubtables(Table::New);
  add_stations(ms, setup, log.integrations[0].time_s);
  add_band(ms, setup);
  add_fields(ms, log);
  add_observation(ms, setup, log);
  table.flush(false, true);
}

}  // namespace fringe::ms
