// Stores visibilities as UVFITS.
#include <algorithm>

#include "blocks/sinks/visibility_sink.h"
#include "io/uvfits/writer.h"

namespace fringe {
namespace {

class WriteUvfits : public VisibilitySink {
 public:
  WriteUvfits() : VisibilitySink("UVFITS", "The UVFITS file") {}

 private:
  Param<int> antenna_offset_{this, "antenna_offset",
                             "Added to each antenna's number; AIPS and CASA count from 1", 0};

  std::int64_t plan_rows(const Spec& spec) override {
    require_phase_center();
    const uvfits::Header header(spec, "", *antenna_offset_);
    if (const int lowest = std::ranges::min(spec.telescope->antennas, {}, &Antenna::number).number;
        lowest + *antenna_offset_ < 1) {
      warn(
          "AIPS and CASA cannot read antenna numbers below 1, though pyuvdata can; for those, set "
          "'antenna_offset: ",
          1 - lowest, "'");
    }
    if (!has_ascii_names()) warn("FITS holds only ASCII, so other letters in names become '?'");
    if (header.windows() > 1 && header.windows() == spec.size("channel")) {
      warn(
          "the channels do not lie side by side, so each becomes an IF of its own, which few "
          "programs like; 'select' an even part of the band, or use write_ms");
    }
    return ssize(spec.baselines) * header.group_floats() * std::int64_t{sizeof(float)};
  }

  std::unique_ptr<RowWriter> make_writer(const File& file, const Spec& spec) override {
    return std::make_unique<uvfits::Writer>(file.path, spec, pipeline_text(), *antenna_offset_,
                                            file.sync);
  }
};

}  // namespace

FRINGE_BLOCK(WriteUvfits, "write_uvfits",
             "Writes phased visibilities as UVFITS, for AIPS and CASA");

}  // namespace fringe
