// Stores each frame of sky images as one HDU of a FITS file.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <ranges>

#include "blocks/kit/beam_log.h"
#include "core/block/upstream.h"
#include "fringe/block.h"
#include "fringe/cells.h"
#include "fringe/labels.h"
#include "io/fits/writer.h"
#include "io/partial_file.h"

namespace fringe {
namespace {

class WriteFits : public Block, public detail::LooksUpstream {
  detail::ClaimedOutput path_{this, "The FITS file; each frame becomes one HDU"};
  Input<float> in_{this, "in", "Sky images [time, channel, product, m, l]"};

  std::optional<PartialFile> names_;
  std::optional<fits::Writer> writer_;
  std::vector<float> blanked_;
  std::shared_ptr<detail::BeamLog> beam_log_;
  int reader_ = 0;

  void plan() override {
    in_.require_order({"channel", "product", "m", "l"});
    fits::image_header(in_.spec(), 0);
    if (const std::string by = attribute(in_.spec(), label::phased_by); !by.empty()) {
      warn("the data is phased by ", by,
           " to a direction that is not known, so the images have "
           "the axes l and m, and no RA and Dec; give the delays a 'phase_center' for those");
    }
  }

  bool take_from(Block& earlier) override {
    const auto* imager = dynamic_cast<const detail::LogsBeams*>(&earlier);
    if (imager != nullptr) beam_log_ = imager->beam_log();
    return imager != nullptr;
  }

  void prepare() override {
    if (beam_log_) reader_ = beam_log_->add_reader();
  }
  void start() override { writer_.emplace(names_.emplace(path_).working_path(), pipeline_text()); }

  void process(Step& step) override {
    const Spec& spec = in_.spec();
    const Weights weights = step.weights(in_);
    for (std::int64_t frame = 0; frame < step.frames(in_); ++frame) {
      const float* pixels = step.read(in_).data() + (frame * spec.elements());
      if (!weights.complete()) pixels = blanked(pixels, weights, frame);
      const std::int64_t number = step.first_frame(in_) + frame;
      const auto [beam, middle] =
          beam_log_ ? beam_log_->findings_of(reader_, spec, number) : detail::BeamLog::Findings{};
      fits::Header header = fits::image_header(spec, number, middle);
      if (beam) add_beam(header, *beam);
      add_share(header, weights, frame);
      writer_->append(header, pixels);
    }
  }

  // EXPTIME is that of a whole integration, also for one that ended early.
  static void add_share(fits::Header& header, const Weights& weights, std::int64_t frame) {
    double sum = 0;
    for (std::int64_t cell = 0; cell < weights.cells; ++cell) {
      sum += std::max(0.0F, weights.at(frame, cell));
    }
    const double share = sum / static_cast<double>(weights.cells);
    if (share < 1) header.cards.push_back({"DATAFRAC", share, "the valid share of EXPTIME"});
  }

  static void add_beam(fits::Header& header, const Beam& beam) {
    constexpr double degree = std::numbers::pi / 180;
    header.cards.insert(header.cards.end(),
                        {{"BMAJ", beam.major_rad / degree, "[deg] at the mean frequency"},
                         {"BMIN", beam.minor_rad / degree, "[deg]"},
                         {"BPA", beam.angle_rad / degree, "[deg] from north through east"}});
  }

  // NaN is how FITS says that a pixel has no value.
  const float* blanked(const float* pixels, const Weights& weights, std::int64_t frame) {
    const auto is_good = [&](std::int64_t cell) { return weights.at(frame, cell) > 0; };
    if (std::ranges::all_of(std::views::iota(std::int64_t{0}, weights.cells), is_good))
      return pixels;
    warn("pixels whose data is missing or flagged are NaN");
    const CellMap cells = CellMap::of(in_.spec());
    blanked_.resize(in_.spec().elements());
    for (std::int64_t n = 0; n < ssize(blanked_); ++n) {
      blanked_[n] = is_good(cells.cell(n)) ? pixels[n] : NAN;
    }
    return blanked_.data();
  }

  void close() override {
    if (writer_->close()) {
      names_->finish(completed());
    } else if (completed()) {
      warn("no image arrived, so no file was written");
    }
    names_.reset();
  }
};

}  // namespace

FRINGE_BLOCK(WriteFits, "write_fits", "Writes sky images as FITS, with celestial coordinates");

}  // namespace fringe
