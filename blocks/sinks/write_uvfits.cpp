// Stores visibilities as UVFITS.
#include "blocks/sinks/visibility_sink.h"
#include "io/uvfits/writer.h"

namespace fringe {
namespace {

class WriteUvfits : public VisibilitySink {
 public:
  WriteUvfits() : VisibilitySink("UVFITS", "The UVFITS file") {}

 private:
  std::int64_t plan_rows(const Spec& spec) override {
    require_phase_center();
    const uvfits::Header header(spec, "");
    if (!has_ascii_names()) warn("FITS holds only ASCII, so other letters in names become '?'");
    if (header.windows() > 1 && header.windows() == spec.size("channel")) {
      warn(
          "the channels do not lie side by side, so each becomes an IF of its own, which few "
          "programs like; 'select' an even part of the band, or use write_ms");
    }
    return ssize(spec.baselines) * header.group_floats() * std::int64_t{sizeof(float)};
  }

  std::unique_ptr<RowWriter> make_writer(const File& file, const Spec& spec) override {
    return std::make_unique<uvfits::Writer>(file.path, spec, pipeline_text(), file.sync);
  }
};

}  // namespace

FRINGE_BLOCK(WriteUvfits, "write_uvfits", "Writes phased visibilities as UVFITS, for AIPS and CASA");

}  // namespace fringe
