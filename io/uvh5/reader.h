// Reads a UVH5 file one integration at a time, whatever the order of its rows.
#pragma once

#include <string>
#include <vector>

#include "io/hdf5/row_reader.h"
#include "io/recording/recording.h"
#include "io/uvh5/catalogue.h"

namespace fringe::uvh5 {

class Reader {
 public:
  /// Reads and checks the header. Throws Error.
  explicit Reader(const std::string& path);

  /// Keeps only the scans of this source, as one sequence with gaps as far as they agree. Returns
  /// the names of all that there were.
  std::set<std::string> keep_source(const std::string& name);

  /// A new sequence begins wherever the phase centre or the integration time changes.
  [[nodiscard]] int sequences() const { return static_cast<int>(sequences_.size()); }
  /// cf32 [time, channel, baseline, product], with a weight for each element.
  [[nodiscard]] Contents contents(int sequence) const;
  /// Fills one frame and its weights.
  void read(int sequence, std::int64_t frame, cf32* visibilities, float* weights,
            Executor& executor);

  /// What has been found odd about the file since the last call.
  std::set<std::string> take_warnings() { return std::exchange(warnings_, {}); }

 private:
  struct Sequence {
    double integration_s = 0;
    std::int64_t phase_center_id = 0;
    Field field;
    std::vector<Time> starts;
    std::vector<std::int64_t> times;  ///< The place of each among the file's.
  };

  void index_baselines(const hdf5::Group& header);
  void index_times(const hdf5::Group& header);
  void check_uvw(const hdf5::Group& header);
  void read_rows(std::int64_t first, std::int64_t count, cf32* visibilities, float* weights,
                 Executor& executor);

  Spec spec_;
  hdf5::Dataset visdata_, flags_, nsamples_;
  /// Of those three, if the rows are in order of time. In any other, HDF5's cache serves better.
  std::vector<hdf5::RowReader> in_order_;
  hdf5::Shape shape_;
  bool conjugated_ = false;  ///< Whether the file has the opposite convention, as its uvw show.
  std::vector<std::int32_t> baseline_of_row_;
  std::vector<std::int64_t> rows_by_time_;
  std::vector<std::int64_t> time_starts_;  ///< Places in rows_by_time_, and its end.
  std::vector<Sequence> sequences_;
  std::set<std::string> warnings_;
  std::vector<cf32> row_values_;
  std::vector<std::int8_t> row_flags_;
  std::vector<float> row_counts_;
};

}  // namespace fringe::uvh5
