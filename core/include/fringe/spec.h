// The description of a stream: what a frame holds, when it falls and where it comes from.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fringe/dtype.h"
#include "fringe/telescope.h"
#include "fringe/time.h"

namespace fringe {

/// One axis of a frame. `channel`, `antenna`, `pol`, `baseline`, `product` and `beam` have a
/// meaning; other names are free.
struct Axis {
  std::string name;
  std::int64_t size = 1;
  std::vector<double> coordinates = {};  ///< One per index, in `unit`; or none.
  std::string unit = {};
  std::int64_t offset = 0;       ///< Where this share starts, if the axis is split between ranks.
  std::int64_t global_size = 0;  ///< The length of a split axis; else 0.
};

enum class Sideband : std::uint8_t { upper, lower };

/// The sky frequencies of a stream.
struct Band {
  /// The centre of each channel. A stream with no channel axis has one: the middle of its band.
  std::vector<double> frequencies_hz;
  double channel_width_hz = 0;  ///< Never negative.
  Sideband sideband = Sideband::upper;
};

/// Two places on the telescope's antenna list. The visibility is conj(x[first]) * x[second].
struct Baseline {
  int first = 0;
  int second = 0;

  friend bool operator==(const Baseline&, const Baseline&) = default;
};

/// How finely a stream says what is missing. Each run of frames has one float weight per cell, a
/// cell being one index of each of `axes`. A weight of 1 is whole and a fraction is partly there;
/// 0 is missing, and those samples are zero; a negative weight is flagged, with its samples kept.
struct Validity {
  std::vector<std::string> axes;  ///< Some of the frame's axes, in the frame's order.
  std::int64_t run = 1;           ///< Frames that share a weight, counted from frame 0.

  friend bool operator==(const Validity&, const Validity&) = default;
};

/// Samples still in a recorder's code. Each real number (two for a complex element) takes `bits`
/// bits of a continuous bit stream.
struct Packing {
  int bits = 8;  ///< 1 to 16.
  /// Whether a byte is filled from its top bit, with a code's top bit first; else both reversed.
  bool msb_first = true;
  /// Above 1, time is innermost in runs of this many frames: [run][element][frame in the run].
  std::int64_t run = 1;
  /// The value of each of the 2^bits codes; none for two's complement.
  std::vector<float> levels = {};
  /// Within a run, this many neighbouring elements stay together: [run][group][frame][element].
  std::int64_t group = 1;
  /// Whether the elements take turns byte by byte within a run: [run][byte][element].
  bool interleaved = false;

  friend bool operator==(const Packing&, const Packing&) = default;
};

/// How frames lie in memory. A block sees only `plain` unless its input accepts another.
enum class Layout : std::uint8_t {
  plain,   ///< Frame after frame, each in C order.
  packed,  ///< As Spec::packing says; the element type is that of the decoded samples.
  tiled,   ///< As fringe/tiles.h says.
};

/// Describes a stream whose frames are records: they come at irregular times, and each is one f64
/// for each column. Such a stream has no clock.
struct Records {
  struct Column {
    std::string name;
    std::string unit = {};
    bool is_integer = false;
    std::vector<std::string> words = {};  ///< If there are any, a value is a place among them.

    friend bool operator==(const Column&, const Column&) = default;
  };

  std::vector<Column> columns;  ///< The first is `offset_s`, the record's time after `start`.
  Time start;                   ///< The same in every sequence.
  double duration_s = 0;        ///< Of the data that a record is about.

  /// The place of the named column. Throws a ConfigError that lists the columns there are.
  [[nodiscard]] std::int64_t column(const std::string& name) const;
  /// A value of that column as a person would read it; nothing for NaN.
  [[nodiscard]] std::string text(std::int64_t column, double value) const;
};

struct Spec {
  DType dtype = DType::f32;
  std::string frame_axis = "time";     ///< The name of the axis that frames count along.
  std::vector<Axis> axes;              ///< Of one frame, outermost first.
  std::optional<std::int64_t> frames;  ///< The length of this sequence, where it is known.
  std::optional<Clock> clock;
  bool live = false;  ///< Frames come at the true rate, so gulps are kept short.
  std::optional<Band> band;

  std::shared_ptr<const Telescope> telescope;
  std::vector<Baseline> baselines;          ///< One per index of the baseline axis.
  std::vector<std::string> products;        ///< "XX", "RL", "I"...: one per index of `product`.
  std::optional<SkyPosition> phase_center;  ///< Where the data is phased to, if anywhere.
  bool cables_corrected = false;            ///< Whether the antenna table's delays are applied.

  /// What one integer step is worth, per element of a frame; null for unscaled data.
  std::shared_ptr<const std::vector<float>> scale;
  std::optional<Validity> validity;  ///< Empty if nothing can ever be missing.
  Layout layout = Layout::plain;
  Packing packing;
  /// What else is known of the stream. fringe/labels.h lists the keys that have a meaning.
  std::map<std::string, std::string> attributes;
  /// Whether every sample that is not flagged is known to be finite. A source of floats may say so;
  /// for other blocks the runtime derives it.
  bool finite = false;
  std::optional<Records> records;

  /// The named axis, or null.
  [[nodiscard]] const Axis* find(std::string_view name) const;
  /// The named axis. Throws a ConfigError that lists the axes there are.
  [[nodiscard]] const Axis& axis(std::string_view name) const;
  [[nodiscard]] Axis& axis(std::string_view name);
  /// The size of the named axis; 1 if there is none.
  [[nodiscard]] std::int64_t size(std::string_view name) const;
  /// Elements between neighbours on the named axis; 0 if there is none.
  [[nodiscard]] std::int64_t stride(std::string_view name) const;
  [[nodiscard]] std::vector<std::string> axis_names() const;
  /// Elements per frame.
  [[nodiscard]] std::int64_t elements() const;
  /// Weights per run; 0 without validity.
  [[nodiscard]] std::int64_t cells() const;
  /// Cells between neighbours on the named axis; 0 if they share a weight, or there is no such
  /// axis.
  [[nodiscard]] std::int64_t cell_stride(std::string_view name) const;

  /// The fewest frames that can be addressed alone: 1 in the plain layout.
  [[nodiscard]] std::int64_t quantum() const;
  /// The memory that `count` frames take, rounded up to the quantum.
  [[nodiscard]] std::int64_t bytes(std::int64_t count = 1) const;

  /// Each throws a ConfigError that says how to supply what is missing.
  [[nodiscard]] const Clock& require_clock() const;
  [[nodiscard]] const Band& require_band() const;
  [[nodiscard]] const Telescope& require_telescope() const;

  /// Such as "ci8 [time, channel 128, antenna 24]".
  [[nodiscard]] std::string shape_text() const;
};

/// The upper triangle by rows, autocorrelations included.
std::vector<Baseline> all_baselines(int antennas);

}  // namespace fringe
