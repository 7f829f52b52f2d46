#include <utility>

#include "blocks/kit/beam_label.h"
#include "blocks/kit/stored_stream.h"
#include "blocks/sinks/blanker.h"
#include "core/stream/dedispersion.h"
#include "core/stream/observation.h"
#include "core/stream/provenance.h"
#include "fringe/block.h"
#include "fringe/sky.h"
#include "io/partial_file.h"
#include "io/sigproc/writer.h"

namespace fringe {
namespace {

bool is_time_series(const Spec& spec) {
  return spec.size("channel") == 1 && spec.attributes.contains(stated::dm_reference_hz);
}

// The frequency of a time series is the one that its times refer to, as in SIGPROC's own.
Band band_of(const Spec& spec) {
  if (!is_time_series(spec)) return spec.require_band();
  const std::string summed = attribute(spec, stated::summed_band_hz);
  return {
      {parse<double>(attribute(spec, stated::dm_reference_hz))},
      spec.band || summed.empty() ? spec.require_band().channel_width_hz : parse<double>(summed)};
}

// The one beam that the stream has been cut down to; else its phase centre, or where it points.
SkyPosition position_of(const Spec& spec) {
  if (spec.phase_center) return *spec.phase_center;
  const std::string beam = attribute(spec, label::beams);
  if (beam.empty() || beam.find('\n') != std::string::npos)
    return pointing(spec).value_or(SkyPosition{});
  const std::optional<Direction> direction = direction_of_beam(beam);
  if (direction && direction->position) return *direction->position;
  if (!direction || !spec.telescope || !has_date(spec)) return {};
  return sky_position_of(*spec.telescope, direction->enu, spec.clock->start);
}

class WriteSigproc : public Block {
  detail::ClaimedOutput path_{this,
                              "The filterbank file; later sequences go to NAME-2.EXT and so on"};
  Param<std::optional<SkyPosition>> source_{
      this, "source", "For the header; by default the phase centre, or where the recording points"};
  Param<int> telescope_id_{
      this, "telescope_id",
      "SIGPROC's number for the observatory; unless given, that of the recording or the telescope",
      0};
  Param<bool> descending_{this, "descending",
                          "Stores the highest frequency first, as most pulsar software expects",
                          true};
  Param<bool> store_dm_{this, "store_dm",
                        "Writes the key 'refdm', which the package 'your' misreads", true};
  Input<> in_{
      this, "in",
      "Powers [time, channel], with an optional pol or product axis; or a dedispersed series"};

  sigproc::Filterbank header_;   // Of the current input.
  sigproc::Filterbank written_;  // Of the open file.
  Blanker blanker_{this};
  std::optional<PartialFile> names_;
  std::unique_ptr<sigproc::Writer> writer_;
  int files_ = 0;

  void plan() override {
    const Spec& input = in_.spec();
    if (is_complex(input.dtype)) {
      throw ConfigError("a filterbank holds powers, but the input is ", input.shape_text(),
                        "; put a 'detect' block before this one");
    }
    in_.require_types({DType::u8, DType::u16, DType::f32});
    in_.require_finite();
    for (const Axis& axis : input.axes) {
      if (axis.size == 1 || axis.name == "channel" || axis.name == "pol" ||
          axis.name == "product") {
        continue;
      }
      throw ConfigError("a filterbank has no '", axis.name,
                        "' axis; 'select' one index on it, or 'reduce' it");
    }
    if (input.stride("channel") > 1) in_.require_order({"channel"});
    const Band band = band_of(input);
    header_ = {input.dtype,           input.elements() / input.size("channel"),
               band.frequencies_hz,   band.channel_width_hz,
               input.require_clock(), source_->value_or(position_of(input)),
               input.attributes};
    if (header_.source.motion) {
      header_.source = position_at(input.require_telescope(), header_.source, header_.clock.start);
    }
    if (input.size("dm") == 1 && input.find("dm") != nullptr &&
        !input.axis("dm").coordinates.empty())
      header_.attributes[stated::dm] = concat(input.axis("dm").coordinates.front());
    if (!*store_dm_) header_.attributes.erase(stated::dm);
    if (is_time_series(input)) header_.attributes["data_type"] = "2";
    header_.attributes["telescope_id"] =
        concat(telescope_id_.given() ? *telescope_id_ : sigproc::telescope_id(input));
    if (header_.clock.times) throw ConfigError("a filterbank needs evenly spaced frames");
    if (header_.source.name.empty()) header_.source.name = attribute(input, label::source);
    if (!has_date(input)) warn("the input has no start_time, so the file is dated 1970");
    if (!header_.is_even()) {
      warn("the channels are not evenly spaced; not every reader knows the table that says so");
    }
  }

  void start() override { names_.emplace(path_); }

  void open(std::int64_t first_frame) {
    written_ = header_;
    written_.clock = header_.clock.advanced(first_frame);
    if (++files_ > 1) {
      names_.emplace(path_, numbered_path(*path_, files_), PartialFile::IfTaken::rename);
    }
    writer_ = std::make_unique<sigproc::Writer>(PlainFile(names_->working_path(), path_.writer),
                                                written_, *descending_);
  }

  void finish(bool complete) {
    if (!writer_) return;
    std::exchange(writer_, nullptr)->close();
    names_->finish(complete);
  }

  // A header holds one set of frequencies, one source and one DM, so a change starts the next file.
  void update() override {
    if (header_.frequencies_hz != written_.frequencies_hz || header_.source != written_.source ||
        header_.attributes[stated::dm] != written_.attributes[stated::dm]) {
      finish(true);
    }
  }

  void begin_sequence() override { finish(true); }

  void process(Step& step) override {
    if (!writer_) open(step.first_frame(in_));
    if (!step.weights(in_).complete()) {
      warn(
          "a filterbank has no weights: samples that are missing, flagged or not finite are zero, "
          "and those that are partly there are not marked");
    }
    writer_->append(blanker_.unflagged(step, in_));
  }

  void end_sequence(Step& /*step*/) override {
    if (files_ == 0) open(0);  // Even a stream with no frames leaves its header.
  }

  void close() override {
    finish(completed());
    names_.reset();
  }
};

}  // namespace

FRINGE_BLOCK(WriteSigproc, "write_sigproc", "Stores powers as a SIGPROC filterbank file");

}  // namespace fringe
