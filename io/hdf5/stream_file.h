// Fringe's own HDF5 layout, which holds any stream. docs/hdf5.md describes it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "fringe/block.h"
#include "io/hdf5/array_recording.h"

namespace fringe::hdf5 {

inline constexpr const char* stream_format = "fringe stream";
/// A file is of version 1 unless it holds records, or a phase centre that moves.
inline constexpr int stream_format_version = 2;

/// Whether StreamWriter wrote the file.
bool is_stream_file(const Group& file);
/// One recording per sequence. `axes` renames the stored ones, if it is not empty.
Recordings open_stream_file(const Group& file, const std::vector<std::string>& axes = {});

void write_telescope(const Group& group, const Telescope& telescope);
Telescope read_telescope(const Group& group);

void write_motion(const Group& group, const Motion& motion);
Motion read_motion(const Group& group);
void write_records(const Group& group, const Records& records);
Records read_records(const Group& group);

/// Stores /events/`index`. `frame` is the first of the file that the change can have affected.
void write_change(const Group& file, std::int64_t index, std::int64_t frame, const Event& change);

class StreamWriter {
 public:
  /// The file starts at `first_frame` of the sequence that `spec` describes.
  StreamWriter(const std::string& path, const Spec& spec, const std::string& pipeline,
               Compression compression, bool sync = false, std::int64_t first_frame = 0);

  void begin_sequence(const Spec& spec, std::int64_t first_frame = 0);
  /// The description has changed within the sequence.
  void update(const Spec& spec);
  /// `weights` is [run][cell] from the run that holds the first frame, or null if all are 1.
  void write(const std::byte* samples, std::int64_t frames, const float* weights);
  /// A live change that took effect at the next frame.
  void add_change(const Event& change) { write_change(file_, events_++, frames_, change); }
  [[nodiscard]] const NewFile& file() const { return file_; }
  void close(bool complete);

 private:
  void write_section(const Spec& spec);
  void write_weights(std::int64_t frames, const float* weights);

  NewFile file_;
  Dataset data_;
  Dataset weights_;
  Spec spec_;                    // As last written.
  std::vector<std::byte> wide_;  // ci4 as ci8.
  std::int64_t frames_ = 0;
  std::int64_t sequence_start_ = 0;
  std::int64_t left_out_ = 0;          // The sequence's frames before sequence_start_: whole runs.
  std::int64_t first_weight_row_ = 0;  // Of the sequence.
  std::int64_t weight_rows_ = 0;
  bool all_ones_ = true;
  std::int64_t sections_ = 0;
  std::int64_t section_start_ = -1;
  std::int64_t events_ = 0;
};

}  // namespace fringe::hdf5
