// All that a Measurement Set holds beside its large columns. This is what Fringe hands to the
// module that calls casacore, so it must compile as C++17.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace fringe::ms {

/// A row of ANTENNA. One without a name only keeps the numbers of the others.
struct Station {
  std::string name, mount;
  std::array<double, 3> position_m{};
  double diameter_m = 0;
  std::vector<std::string> feeds;
  std::vector<double> feed_angles_rad;
};

/// What holds for the whole file.
struct Setup {
  std::string telescope, observer, project, units, pol_convention;
  std::array<double, 3> site_m{};
  std::vector<Station> stations;
  bool knows_feeds = false;
  std::vector<std::int32_t> first, second;  ///< The stations of each baseline.
  std::vector<std::int32_t> products;       ///< As casacore's Stokes numbers them.
  std::vector<double> frequencies_hz;
  double channel_width_hz = 0;
  std::int64_t channels = 0;  ///< In each spectral window.

  [[nodiscard]] std::int64_t windows() const {
    return static_cast<std::int64_t>(frequencies_hz.size()) / channels;
  }
  /// An integration has a row for each window, and within that for each baseline.
  [[nodiscard]] std::int64_t rows_per_integration() const {
    return windows() * static_cast<std::int64_t>(first.size());
  }
};

struct Field {
  std::string name;
  double ra_rad = 0, dec_rad = 0;
};

struct Integration {
  double time_s = 0;  ///< Of its middle: the modified Julian date in UTC, times 86400.
  double length_s = 0;
  std::int32_t field = 0, scan = 0;
};

/// What grows during the run.
struct Log {
  std::vector<Field> fields;
  std::vector<Integration> integrations;
  std::vector<std::string> history;
};

/// A column that Fringe writes itself. casacore's tiled storage keeps such a column in a file of
/// its own, and with tiles of whole rows that file is just the rows, one after another.
struct LargeColumn {
  const char* name;
  std::vector<std::int64_t> shape;  ///< Of a row, innermost first.
  std::int64_t row_bits;
  std::int64_t tile_rows;  ///< A multiple of 8, so that bits run on from one tile to the next.

  /// Whole tiles.
  [[nodiscard]] std::int64_t file_bytes(std::int64_t rows) const {
    return (rows + tile_rows - 1) / tile_rows * (tile_rows / 8) * row_bits;
  }
};

/// The module's one function, `fringe_make_tables`. It makes a Measurement Set at `path` whose
/// large columns are empty, and gives the name of the file that holds each. Throws if it fails.
using MakeTables = void(const std::string& path, const Setup& setup, const Log& log,
                        const std::vector<LargeColumn>& columns, std::vector<std::string>& files);

}  // namespace fringe::ms
