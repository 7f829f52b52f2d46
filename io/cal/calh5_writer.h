// Writes a stream of gains as calh5, which pyuvdata reads.
#pragma once

#include "core/stream/gain_table.h"
#include "io/hdf5/stream_file.h"

namespace fringe::cal {

/// Of what Fringe adds to the standard: the attributes of the root group, and /events.
inline constexpr int format_version = 1;

/// What the header says of how the gains were found.
struct Method {
  std::string reference;  ///< An antenna's name.
  std::string sky;
  bool spans_integrations = false;  ///< pyuvdata then needs a range of time for each solution.
};

class Calh5Writer {
 public:
  /// `spec` gives the telescope, and `labels` the rest of what holds for the whole file.
  Calh5Writer(const std::string& path, const Spec& spec, const GainLabels& labels,
              const Method& method, const std::string& pipeline_text, bool sync);

  /// `gains` is [channel][antenna][feed]: what the instrument multiplies voltages by.
  void add(Time middle, double length_s, std::span<const cf32> gains,
           std::span<const std::int8_t> flags);
  void add_change(const Event& change) { hdf5::write_change(file_, changes_++, times_, change); }
  void flush() const { file_.flush(); }
  /// A file without gains is deleted: calh5 cannot be empty.
  void close() { times_ > 0 ? file_.close() : file_.discard(); }

 private:
  hdf5::NewFile file_;
  hdf5::Shape shape_;  // Of one solution in the file: [antenna, channel, 1, feed].
  bool has_ranges_;
  double last_date_ = 0;
  std::vector<int> feed_order_;
  hdf5::Dataset gains_, flags_, dates_, lengths_, count_;
  std::int64_t times_ = 0;
  std::int64_t changes_ = 0;
};

}  // namespace fringe::cal
