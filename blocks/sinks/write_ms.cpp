// Stores visibilities as a Measurement Set.
#include "blocks/sinks/visibility_sink.h"
#include "io/ms/writer.h"

namespace fringe {
namespace {

class WriteMs : public VisibilitySink {
 public:
  WriteMs()
      : VisibilitySink("a Measurement Set", "The Measurement Set, which is a folder",
                       ms::folder_mark) {}

 private:
  Param<bool> single_field_{this, "single_field",
                            "Begins a new file at each change of the phase centre, as DP3 needs",
                            false};
  std::optional<SkyPosition> field_;  // The open file's first.

  [[nodiscard]] bool may_join(const Spec& spec) const override {
    return !*single_field_ || spec.phase_center == field_;
  }

  std::int64_t plan_rows(const Spec& spec) override {
    require_phase_center();
    ms::require_casacore();
    if (*single_field_ && spec.phase_center->motion) {
      warn(
          "a phase centre that moves has a field for each integration, which DP3 refuses; "
          "'rephase' to a fixed one");
    }
    if (!ms::keeps_numbers(*spec.telescope)) {
      warn(
          "a Measurement Set has a row for every antenna number up to the highest, and some lie "
          "outside 0 to ",
          ms::highest_antenna_number,
          "; so its antennas are numbered from 0, and keep their names");
    }
    return ms::frame_bytes(spec);
  }

  std::unique_ptr<RowWriter> make_writer(const File& file, const Spec& spec) override {
    field_ = spec.phase_center;
    return std::make_unique<ms::Writer>(file.path, spec, pipeline_text(), file.sync);
  }
};

}  // namespace

FRINGE_BLOCK(WriteMs, "write_ms",
             "Writes phased visibilities as a Measurement Set, for CASA, WSClean and DP3");

}  // namespace fringe
