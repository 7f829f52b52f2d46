// The array that a stream comes from.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "fringe/time.h"

namespace fringe {

using Vector3 = std::array<double, 3>;

struct Antenna {
  std::string name;
  int number = 0;                   ///< What files call it; not its place on the antenna axis.
  Vector3 enu_m{};                  ///< East, north and up from the site.
  std::array<double, 2> delay_s{};  ///< How late each polarisation's cable makes the signal.
  std::array<bool, 2> flagged{};    ///< Per polarisation.
  double clock_rate = 0;            ///< Growth of the delay, in s/s.
  bool swapped = false;     ///< Whether its two polarisations are cabled the wrong way round.
  double rotation_rad = 0;  ///< By how much its feeds are turned, from north through east.
};

enum class Feeds : std::uint8_t { xy, rl };
enum class XOrientation : std::uint8_t { east, north };

struct Telescope {
  std::string name;
  double latitude_rad = 0;  ///< WGS84, like the longitude and the height.
  double longitude_rad = 0;
  double height_m = 0;
  std::vector<Antenna> antennas;  ///< In the order of the stream's antenna axis.
  Feeds feeds = Feeds::xy;
  XOrientation x_orientation = XOrientation::east;
  double dut1_s = 0;  ///< UT1 - UTC.
  std::array<double, 2> polar_motion_rad{};

  /// Rotate an offset from the site between local and ECEF axes.
  [[nodiscard]] Vector3 to_ecef(const Vector3& enu) const;
  [[nodiscard]] Vector3 to_enu(const Vector3& ecef) const;

  /// Whether any antenna has a cable delay or a clock rate.
  [[nodiscard]] bool has_delays() const;
};

/// How a direction moves among the stars.
struct Motion {
  enum class Kind : std::uint8_t {
    body,     ///< The Sun, the Moon or a planet.
    horizon,  ///< Its rows are azimuths, east of north, and elevations.
    sky,      ///< Its rows are right ascensions and declinations, in the ICRS.
  };
  struct Row {
    Time time;
    double longitude_rad = 0;
    double latitude_rad = 0;
  };

  Kind kind = Kind::body;
  std::string body = {};       ///< In lower case.
  std::vector<Row> rows = {};  ///< In order of time. A single one holds for ever.
};

/// A direction: fixed in the ICRS, or moving.
struct SkyPosition {
  double ra_rad = 0;
  double dec_rad = 0;
  std::string name;
  /// If set, the two angles mean nothing: ask position_at() of fringe/sky.h.
  std::shared_ptr<const Motion> motion = nullptr;

  friend bool operator==(const SkyPosition& a, const SkyPosition& b);
};

}  // namespace fringe
