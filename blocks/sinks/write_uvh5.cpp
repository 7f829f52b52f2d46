// Stores visibilities as UVH5.
#include "blocks/sinks/visibility_sink.h"
#include "io/uvh5/writer.h"

namespace fringe {
namespace {

class WriteUvh5 : public VisibilitySink {
 public:
  WriteUvh5() : VisibilitySink("UVH5", "The UVH5 file") {}

 private:
  std::int64_t plan_rows(const Spec& spec) override {
    if (!has_ascii_names()) {
      warn(
          "names that are not ASCII are stored as UTF-8, which pyuvdata reads but cannot write "
          "again");
    }
    return uvh5::Writer::frame_bytes(spec);
  }

  std::unique_ptr<RowWriter> make_writer(const File& file, const Spec& spec) override {
    return std::make_unique<uvh5::Writer>(file.path, spec, pipeline_text(), file.sync);
  }
};

}  // namespace

FRINGE_BLOCK(WriteUvh5, "write_uvh5", "Writes visibilities as a UVH5 file, which pyuvdata reads");

}  // namespace fringe
