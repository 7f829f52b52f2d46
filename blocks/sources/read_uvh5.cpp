#include "blocks/sources/file_source.h"
#include "io/uvh5/reader.h"

namespace fringe {
namespace {

class Uvh5Sequence : public Recording {
 public:
  Uvh5Sequence(std::shared_ptr<uvh5::Reader> reader, int sequence)
      : reader_(std::move(reader)), sequence_(sequence) {
    static_cast<Contents&>(*this) = reader_->contents(sequence);
    warnings = reader_->take_warnings();
  }

  void read(std::int64_t first, std::int64_t count, const Window& window) override {
    weights_.resize(spec.elements());
    for (std::int64_t frame = first; frame < first + count; ++frame) {
      window.fill(0, frame, 1, [&](std::byte* to, std::int64_t /*first*/, std::int64_t /*count*/) {
        reader_->read(sequence_, frame, reinterpret_cast<cf32*>(to), weights_.data(),
                      window.executor());
      });
      window.weigh(frame, 1, weights_);
    }
    if (first + count == frames) weights_ = std::vector<float>();
    warnings.merge(reader_->take_warnings());
  }

 private:
  std::shared_ptr<uvh5::Reader> reader_;
  int sequence_;
  std::vector<float> weights_;
};

class ReadUvh5 : public FileSource {
  Param<std::optional<std::string>> source_name_{
      this, "source", "Plays only the scans of the source with this name"};
  mutable std::set<std::string> names_;

  [[nodiscard]] std::string why_nothing() const override {
    return concat("there is no source '", **source_name_, "'; ",
                  suggest(**source_name_, {names_.begin(), names_.end()}));
  }

  [[nodiscard]] Recordings open(const std::string& path) const override {
    const auto reader = std::make_shared<uvh5::Reader>(path);
    if (*source_name_) names_.merge(reader->keep_source(**source_name_));
    Recordings recordings;
    for (int sequence = 0; sequence < reader->sequences(); ++sequence) {
      recordings.push_back(std::make_unique<Uvh5Sequence>(reader, sequence));
    }
    return recordings;
  }
};

}  // namespace

FRINGE_BLOCK(ReadUvh5, "read_uvh5", "Plays the visibilities of UVH5 files, with their telescope");

}  // namespace fringe
