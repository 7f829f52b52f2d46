// Writes visibilities as UVH5, version 1.2.
#pragma once

#include <string>
#include <vector>

#include "fringe/spec.h"
#include "io/hdf5/stream_file.h"
#include "io/rows/row_writer.h"
#include "io/uvh5/catalogue.h"

namespace fringe::uvh5 {

/// Of what Fringe adds to the standard: the attributes of the root group.
inline constexpr int format_version = 1;

class Writer : public RowWriter {
 public:
  Writer(const std::string& path, const Spec& spec, const std::string& pipeline_text, bool sync);

  /// The most that an integration adds to the file.
  static std::int64_t frame_bytes(const Spec& spec);

  void write(const Rows& rows) override;
  void flush() override;
  void add_change(const Event& change) override;
  void close() override;

 private:
  /// The header's arrays that have an entry for each row.
  struct Columns {
    std::vector<std::int32_t> first, second, phase_center;
    std::vector<double> time, integration, ra, dec, position_angle, uvw;

    template <class Visit>
    void visit(const Visit& column);
  };

  void resize() override;
  void add_integrations(const Spec& sequence, std::int64_t first_frame,
                        std::int64_t count) override;
  void check() const override { file_.check(); }
  void read(std::int64_t first, std::int64_t count, StoredRows& rows) override;

  void write_axes() const;
  void add_dataset(const std::string& name, DType type, hdf5::Shape row, std::int64_t chunk_rows,
                   const hdf5::Data& fill = {});
  int field_id(const Field& field);
  void add_integration(const Spec& sequence, std::int64_t frame);
  void settle();

  hdf5::NewFile file_;
  std::string history_;
  std::size_t stored_history_ = 0;  ///< Its length.
  std::int64_t changes_ = 0;
  std::vector<hdf5::Dataset> by_row_;  ///< The three of /Data, then the header's columns.
  Columns columns_;
  hdf5::Dataset row_count_, time_count_;
  std::vector<Field> fields_;
};

}  // namespace fringe::uvh5
