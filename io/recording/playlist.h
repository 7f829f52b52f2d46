// Plays the recordings of several files as one stream of sequences.
//
// In go the paths and a format's way to open one. Every file is opened and described before the
// run. Recordings that follow on in time and have the same labels become the clips of one
// sequence, and any other begins a new one. During the run each file is opened again when its turn
// comes, and compared with what was listed.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "fringe/value_types.h"
#include "io/recording/recording.h"

namespace fringe {

/// It keeps one file open at a time, or two that share frames.
class Playlist {
 public:
  using Opener = std::function<Recordings(const std::string& path)>;
  struct Options {
    bool sort_by_time = false;
    /// Replaces the first file's start. The others keep their distance from it.
    std::optional<Time> start_time;
    std::optional<std::variant<Time, Duration>> start;  ///< Where to begin.
    std::optional<Duration> duration;                   ///< Of all passes together.
    std::optional<std::int64_t> passes = 1;             ///< None for ever.
    /// The message if no file gives a recording.
    std::function<std::string()> why_nothing = {};
  };

  /// Opens every file once, so that a bad one is found before any data flows.
  Playlist(std::vector<std::string> paths, Opener open, const Options& options);

  /// The current sequence.
  [[nodiscard]] const Spec& spec() const { return spec_; }
  /// Reads up to `count` frames, fewer only at the sequence's end, and returns how many.
  std::int64_t read(Executor& executor, std::byte* samples, std::int64_t count,
                    const std::function<float*()>& weights);
  [[nodiscard]] bool sequence_ended() const { return spec_.frames == played_; }
  /// Moves on. Returns false if there is nothing more.
  bool next_sequence();
  /// How many frames to read at once, and the most memory that reading then takes.
  [[nodiscard]] std::int64_t best_frames() const;
  [[nodiscard]] std::int64_t scratch_bytes() const { return model_.scratch_bytes; }
  /// Those that have come up since the last call.
  std::set<std::string> take_warnings() { return std::exchange(warnings_, {}); }

 private:
  struct Clip {
    std::size_t file;
    std::size_t part;  // Among the file's recordings.
    std::int64_t first;
    std::int64_t count;
    std::int64_t shared = 0;         // Its frames before `first` that complete the clip before.
    std::optional<Time> start = {};  // As the file gave it when it was listed.
  };
  struct Sequence {
    Spec spec;
    std::vector<Clip> clips;
  };

  void list_sequences(const Options& options);
  void append(Clip clip, const Contents& contents);
  void skip_to(const std::variant<Time, Duration>& start);
  void align_weights();
  void begin_sequence();
  Recording& recording(const Clip& clip);
  void require_unchanged(const Clip& clip, const Recordings& parts) const;
  void fill_gaps(const Clip& next, std::int64_t clip_end, std::int64_t from, std::int64_t until);

  std::vector<std::string> paths_;
  std::vector<FileWatch> watches_;
  Opener open_;
  Contents model_;  // The first recording, with the weights and the scratch that any needs.
  std::vector<Sequence> sequences_;
  std::set<std::string> warnings_;
  bool seamless_ = false;  // Whether all passes make one sequence.

  std::optional<std::int64_t> passes_;
  std::optional<std::int64_t> frames_left_;
  std::int64_t pass_ = 0;
  std::size_t sequence_ = 0;
  Spec spec_;
  std::int64_t played_ = 0;
  std::size_t clip_ = 0;
  std::int64_t clip_played_ = 0;

  std::map<std::size_t, Recordings> open_files_;
  std::set<std::pair<std::size_t, std::size_t>> unchanged_;  // Their parts, once compared.
  std::optional<Destination> destination_;
};

}  // namespace fringe
