// What every block that replays files has in common.
//
// It expands the paths, lays the description's time, frequencies and telescope over what each file
// says, and gives the files to a Playlist. Each step has that fill the output's span, on the
// threads that io/recording/parallel_read.h describes.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "blocks/kit/observation_params.h"
#include "fringe/block.h"
#include "io/recording/playlist.h"

namespace fringe {

/// A format supplies open(), and any parameters of its own.
class FileSource : public Block {
 protected:
  using Lookup = detail::ObservationParams::Lookup;

  [[nodiscard]] virtual Recordings open(const std::string& path) const = 0;
  /// For formats whose parameters can leave nothing of any file.
  [[nodiscard]] virtual std::string why_nothing() const { return "the files hold no data"; }
  /// For formats in which parameters can point at values in the file.
  [[nodiscard]] virtual Lookup lookup(const std::string& /*path*/) const { return nullptr; }
  /// What the description says of time and frequency.
  [[nodiscard]] Observation stated() const { return source_.state().over(); }

 private:
  void plan() final;
  void prepare() final;
  void begin_sequence() final;
  void process(Step& step) final;

  [[nodiscard]] Playlist::Options options() const;
  [[nodiscard]] Recordings open_described(const std::string& path) const;
  [[nodiscard]] Recordings open_joined(const std::vector<std::string>& paths) const;
  void replace_telescope(Spec& spec, const std::string& path) const;
  void note_excerpt(Spec& spec) const;
  void pass_on_warnings();

  Param<std::vector<Path>> path_{this, "path",
                                 "A file, a glob or a list of them, played as one stream"};
  SourceParams source_{this};
  Param<Value> start_{this, "start", "Where to begin: a UTC time, or a length of time to skip", {}};
  Param<std::optional<Duration>> duration_{this, "duration", "Stop after playing this much"};
  Param<Value> loop_{this, "loop", "true to repeat for ever, or the number of passes", {}};
  Param<bool> realtime_{this, "realtime", "Give each frame only when its time has passed", false};
  Param<std::optional<std::string>> join_{
      this, "join", "Stack the files along this new axis, such as antenna, aligned by their times"};
  Output<> out_{this};

  std::optional<Playlist> playlist_;
  std::optional<Executor> readers_;
  // The first file whose own antennas the description's table replaced, with their names.
  mutable std::optional<std::pair<std::string, Spec>> replaced_;
  std::optional<std::chrono::steady_clock::time_point> due_;  // When the last frame given was due.
  std::chrono::steady_clock::time_point sequence_start_;
};

/// Axes with their lengths, outermost first: `{antenna: 4, pol: 2}`. In a list, an axis may be just
/// a name, which gives it the length 0.
template <>
struct ValueType<std::vector<Axis>> {
  static std::string name() { return "{axis: length, ...}"; }
  static std::vector<Axis> parse(const Value& value);
};

}  // namespace fringe
