// Writes visibilities as UVH5, version 1.2.
#pragma once

#include <string>
#include <vector>

#include "fringe/spec.h"
#include "io/hdf5/stream_file.h"
#include "io/uvh5/catalogue.h"

namespace fringe::uvh5 {

/// Of what Fringe adds to the standard: the attributes of the root group.
inline constexpr int format_version = 1;

/// A Julian date in a double tells times apart only if they differ by this much.
inline constexpr double time_resolution_s = 86400 * 0x1p-31;

/// For each product of the file, its place among `products`. The file has them in the usual
/// order, such as XX, YY, XY, YX.
std::vector<int> product_order(const std::vector<std::string>& products);

/// A row is one baseline of one integration: [channel][product], in product_order().
struct Rows {
  std::int64_t first = 0;  ///< Counted from the latest extend().
  std::int64_t count = 0;
  const cf32* visibilities = nullptr;
  const std::int8_t* flags = nullptr;  ///< Null if none is set.
  const float* nsamples = nullptr;     ///< Null if all are 1.
};

/// For each run of integrations: extend(), describe() and write() every row, then commit().
class Writer {
 public:
  /// The telescope, baselines, products and band of `spec` hold for the whole file.
  Writer(const std::string& path, const Spec& spec, const std::string& pipeline_text, bool sync);

  /// The most that an integration adds to the file.
  static std::int64_t frame_bytes(const Spec& spec);

  /// Whether the file's frequencies and setup are those of `sequence` too.
  [[nodiscard]] bool fits_header(const Spec& sequence) const;
  /// How many of these frames come before one whose time the file has: UVH5 holds each time once.
  [[nodiscard]] std::int64_t new_times(const Spec& sequence, std::int64_t first_frame,
                                       std::int64_t count) const;
  /// Whether the frame is the rest of the last integration, which an outage cut short.
  [[nodiscard]] bool resumes_last(const Spec& sequence, std::int64_t frame) const;
  /// Averages some rows of such a frame into that integration.
  void add_to_last(const Rows& rows) const;

  /// Makes room for more integrations. Returns their rows, in the pieces that are quickest to
  /// write.
  std::vector<Rows> extend(std::int64_t frames);
  /// Stores their times, phase centre and uvw: they are the frames of `sequence` from
  /// `first_frame`.
  void describe(const Spec& sequence, std::int64_t first_frame);
  /// Several threads may call this at once, also during describe().
  void write(const Rows& rows) const;
  void commit();

  /// Makes the committed integrations, of which there must be some, a file that survives a crash.
  void flush();
  /// A live change that took effect in the next integration, or before it.
  void add_change(const Event& change);
  /// Keeps what was committed. If that is nothing it leaves no file: UVH5 cannot be empty.
  void close();

 private:
  /// The header's arrays that have an entry for each row.
  struct Columns {
    std::vector<std::int32_t> first, second, phase_center;
    std::vector<double> time, integration, ra, dec, position_angle, uvw;

    template <class Visit>
    void visit(const Visit& column);
  };

  void write_axes() const;
  void add_dataset(const std::string& name, DType type, hdf5::Shape row, std::int64_t chunk_rows,
                   const hdf5::Data& fill = {});
  int field_id(const Field& field);
  void add_integration(const Spec& sequence, std::int64_t frame);
  void settle();

  Spec spec_;
  Spec last_;  ///< Of the last integration.
  hdf5::NewFile file_;
  std::string history_;
  std::size_t stored_history_ = 0;  ///< Its length.
  std::int64_t changes_ = 0;
  std::int64_t chunk_rows_ = 1;
  std::vector<hdf5::Dataset> by_row_;  ///< The three of /Data, then the header's columns.
  Columns columns_;
  hdf5::Dataset row_count_, time_count_;
  std::vector<Field> fields_;
  std::vector<double> julian_dates_;  ///< Sorted.
  std::int64_t rows_ = 0;
  std::int64_t committed_rows_ = 0;
};

}  // namespace fringe::uvh5
