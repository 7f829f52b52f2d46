// The block `image`: describes the images and their weights, and hands each frame to an Imager, or
// with `integration` to a Track.
#include <algorithm>
#include <map>
#include <numeric>

#include "blocks/image/beam_sampling.h"
#include "blocks/image/imager.h"
#include "blocks/image/track.h"
#include "core/block/gaps.h"
#include "fringe/block.h"
#include "fringe/labels.h"

namespace fringe {
namespace {

// "IQUV" stands for its letters; "XX" is one product.
std::vector<std::string> stokes_names(const std::vector<std::string>& words) {
  std::vector<std::string> names;
  for (std::string word : words) {
    std::ranges::transform(word, word.begin(), [](unsigned char c) { return std::toupper(c); });
    if (word.find_first_not_of("IQUV") != std::string::npos) {
      names.push_back(word);
    } else {
      for (const char letter : word) names.emplace_back(1, letter);
    }
  }
  return names;
}

Axis pixel_axis(const char* name, const image::Problem& problem) {
  Axis axis{name, problem.size};
  for (std::int64_t offset = -(problem.size / 2); ssize(axis.coordinates) < problem.size;
       ++offset) {
    axis.coordinates.push_back(static_cast<double>(offset) * problem.pixel);
  }
  return axis;
}

class Image : public Block, public detail::BridgesGaps, public detail::LogsBeams {
  Param<int> size_{this, "size", "Pixels across", 256};
  Param<Angle> field_of_view_{this, "field_of_view", "From edge to edge", Angle{image::pi}};
  Choice weighting_{this,
                    "weighting",
                    "How crowded parts of the uv plane count",
                    {"natural", "uniform", "briggs"}};
  Param<double> robust_{this, "robust", "For briggs: -2 is near uniform, 2 near natural", 0.0};
  Param<bool> per_channel_{this, "per_channel", "An image of each channel, not one of all", false};
  Param<std::vector<std::string>> stokes_{
      this, "stokes", "I (the default), IQUV, or up to four of those or of the input's products",
      std::vector<std::string>{"I"}};
  Param<bool> psf_{this, "psf", "Images a unit source at the centre in place of the data", false};
  Param<double> tolerance_{this, "tolerance", "The relative error to aim for", 1e-4};
  Param<std::optional<Duration>> integration_{
      this, "integration", "How much of the input makes one image; by default each frame does"};
  Choice weight_cells_{this,
                       "weight_cells",
                       "With integration: whose cells uniform and Briggs weights are counted in",
                       {"image", "wsclean"}};
  Input<cf32> in_{this, "in", "Visibilities [time, channel, baseline, product]"};
  Output<float> out_{this, "out",
                     "Images [time, m, l], with channel and product before m if asked"};

  image::Options options_;
  std::optional<image::Imager> imager_;
  std::optional<image::Track> track_;
  bool table_has_flags_ = false;
  std::int64_t frames_ = 1;  // In one image.
  double spanned_ = 1;       // The frames that would fill its time, gaps included.
  std::int64_t added_ = 0;   // To the one under way.

  std::map<std::string, Time> began_;  // The latest image of each phase centre.

  std::shared_ptr<detail::BeamLog> beam_log_ = std::make_shared<detail::BeamLog>();
  std::int64_t sample_size_ = 0;
  Buffer<UvSample> sample_;   // Empty if no sink wants the beam.
  Buffer<UvSample> samples_;  // On the host, for each image that may be under way.
  std::int64_t sampled_ = 0;

  [[nodiscard]] Devices devices() const override { return Devices::both; }
  [[nodiscard]] std::optional<Duration> bridged() const override { return *integration_; }

  void plan() override {
    read_options();
    const Spec& input = in_.spec();
    const image::Geometry geometry(input, options_, 0);
    if (geometry.too_steep() && !imager_ && !track_) {
      throw ConfigError("with w up to ", std::round(2 * geometry.problem.middle_w),
                        " wavelengths, this field needs over ", image::most_planes,
                        " planes; narrow 'field_of_view'");
    }
    in_.require_finite();
    describe_output(geometry.problem);
    warn_of_delays();
    if (*integration_) plan_track(geometry.problem);
    set_scratch(*integration_ ? image::Track::scratch_bytes(geometry, options_, device())
                              : geometry.scratch_bytes(device(), options_));
    // A track of a small array has more points than any one frame.
    sample_size_ = *integration_ ? image::most_beam_samples
                                 : std::min(image::most_beam_samples,
                                            geometry.problem.sets * geometry.problem.points);
    prefer_gulp(
        std::max<std::int64_t>(1, (1 << 20) / std::max(input.bytes(), out_.spec().bytes())));
    if (geometry.resolving_size > *size_) {
      warn(
          "the pixels are coarser than the longest baseline resolves, so sources may fall between "
          "them; raise 'size' to ",
          geometry.resolving_size, " or narrow 'field_of_view'");
    }
  }

  void plan_track(const image::Problem& problem) {
    const Spec& input = in_.spec();
    frames_ = (*integration_)->frames(input);
    integration_.require(frames_ >= 1, "must be at least one integration of the input");
    // So that an image of all there is has its true time and a whole weight.
    frames_ = std::clamp<std::int64_t>(input.frames.value_or(frames_), 1, frames_);
    out_.accumulates(frames_);
    spanned_ = static_cast<double>(frames_);
    if (input.clock && input.clock->times && input.frames == frames_) span_gaps(*input.clock);
    if (input.phase_center || input.attributes.contains(label::phased_by) || !input.clock) return;
    if (image::earth_rad_s * (spanned_ - 1) / input.clock->rate.value() > problem.pixel) {
      warn(
          "the data is not phased, so the sky drifts by over a pixel within one image; put a "
          "'rephase' block before this one");
    }
  }

  // The sequence makes one image, which lasts from its first frame to its last.
  void span_gaps(const Clock& clock) {
    const double last_s = clock.time_of(frames_ - 1).seconds_since(clock.time_of(0));
    const double spanned = (last_s * clock.rate.value()) + 1;
    if (spanned < spanned_ + 0.5) return;
    spanned_ = spanned;
    out_.own_clock();
    out_.spec().clock = Clock{
        clock.time_of(0), Rational(1'000'000, std::llround(1e6 * spanned / clock.rate.value()))};
  }

  void warn_of_delays() const {
    const Spec& input = in_.spec();
    if (input.telescope->has_delays() && !input.cables_corrected && !*psf_) {
      warn(
          "the antenna table has delays that were not applied to these visibilities, so sources "
          "will be smeared; put a 'delay' block before the correlator, or take them out of the "
          "table if they have been applied elsewhere");
    }
    if (const std::string by = attribute(input, label::phased_by);
        !by.empty() && !input.phase_center) {
      warn("the data was phased by ", by,
           ", so the image is centred on a direction that is not known, and l and m are east and "
           "north offsets from it; use the delay's 'phase_center' for an image with a place on the "
           "sky");
    }
  }

  void read_options() {
    options_ = {.size = *size_,
                .field_of_view_rad = field_of_view_->rad,
                .weighting = weighting_.as<image::Weighting>(),
                .robust = *robust_,
                .per_channel = *per_channel_,
                .stokes = stokes_names(*stokes_),
                .psf = *psf_,
                .tolerance = *tolerance_,
                .wsclean_cells = *weight_cells_ == "wsclean"};
    size_.require(*size_ >= 2 && *size_ <= 16384, "must be between 2 and 16384");
    field_of_view_.require(field_of_view_->rad > 0 && field_of_view_->rad < image::pi + 1e-4,
                           "must be above zero and at most 180 deg");
    robust_.require(!robust_.given() || *weighting_ == "briggs", "needs 'weighting: briggs'");
    weight_cells_.require(
        !options_.wsclean_cells || (*integration_ && *weighting_ != "natural" && *size_ >= 32),
        "needs 'integration', uniform or Briggs weights, and a 'size' of 32 or more");
    robust_.require(std::abs(*robust_) <= 5, "must be between -5 and 5");
    stokes_.require(!options_.stokes.empty() && options_.stokes.size() <= 4,
                    "must name one to four");
    tolerance_.require(*tolerance_ >= 1e-6 && *tolerance_ <= 0.1, "must be between 1e-6 and 0.1");
  }

  [[nodiscard]] std::shared_ptr<detail::BeamLog> beam_log() const override { return beam_log_; }

  void describe_output(const image::Problem& problem) {
    Spec& output = out_.spec() = in_.spec();
    output.dtype = DType::f32;
    output.baselines.clear();
    output.products = options_.stokes;
    output.axes.clear();
    Band& band = *output.band;
    band.sideband = Sideband::upper;
    if (*per_channel_) {
      const Axis* channels = in_.spec().find("channel");
      output.axes.push_back(channels != nullptr ? *channels : Axis{"channel"});
    } else {
      const auto channels = static_cast<double>(problem.layout.channels);
      band.frequencies_hz = {std::reduce(band.frequencies_hz.begin(), band.frequencies_hz.end()) /
                             channels};
      band.channel_width_hz *= channels;
    }
    if (problem.stokes_count > 1) output.axes.push_back({"product", problem.stokes_count});
    output.axes.push_back(pixel_axis("m", problem));
    output.axes.push_back(pixel_axis("l", problem));
    Validity validity{output.axis_names()};
    validity.axes.resize(validity.axes.size() - 2);
    out_.own_validity(validity);
    table_has_flags_ = std::ranges::count(table_flags(in_.spec()), 1) > 0;
    out_.may_be_non_finite();  // Below the horizon.
    if (*psf_) output.attributes.erase(label::units);
    const auto units = output.attributes.find(label::units);
    if (units != output.attributes.end() && units->second != "uncalib") units->second += "/beam";
  }

  void prepare() override {
    if (*integration_) {
      track_.emplace(executor(), in_.spec(), options_);
    } else {
      imager_.emplace(executor(), in_.spec(), options_);
    }
  }
  // Only now have the sinks said whether they want the beam.
  void start() override {
    if (!beam_log_->has_readers()) return;
    sample_ = {executor(), sample_size_};
    const std::int64_t images =
        device().is_gpu() ? Step::most_deferred * ceil_div(gulp(), frames_) : 1;
    samples_ = {device().is_gpu() ? Space::pinned : Space::host, images * sample_size_};
  }
  void begin_sequence() override {
    added_ = 0;
    update();
  }
  void update() override {
    if (track_ ? track_->follow(in_.spec()) : imager_->follow(in_.spec())) return;
    executor().synchronize();
    prepare();
  }

  void process(Step& step) override {
    const Weights given = step.weights(in_);
    std::int64_t made = 0;
    for (std::int64_t i = 0; i < step.frames(in_); ++i) {
      const cf32* frame = step.read(in_).data() + (i * in_.spec().elements());
      const std::int64_t number = step.first_frame(in_) + i;
      if (!track_) {
        make_snapshot(step, frame, given, i);
        continue;
      }
      if (added_ == 0) {
        const std::int64_t left = in_.spec().frames.value_or(number + frames_) - number;
        warn_of_parts(number);
        track_->begin(number, std::min(frames_, left), sample_.span());
      }
      track_->add(frame, given, i);
      if (++added_ == frames_) finish_track(step, made++);
    }
    if (track_) step.produced(out_, made);
  }

  // A sequence's end finishes an image, and only the next one shows whether the track went on.
  void warn_of_parts(std::int64_t number) {
    const Spec& input = in_.spec();
    if (!input.phase_center || !input.clock) return;
    const Time now = input.clock->time_of(number);
    const auto [earlier, is_new] =
        began_.try_emplace(ValueType<SkyPosition>::show(*input.phase_center), now);
    const auto asked = static_cast<double>((*integration_)->frames(input));
    if (!is_new && number == 0 &&
        now.seconds_since(earlier->second) * input.clock->rate.value() < asked - 0.5) {
      warn(
          "the track of one phase centre comes in parts, as after a gap or another scan, and each "
          "part makes an image of its own; for one image, write a UVH5 file, and give 'image' what "
          "'read_uvh5' plays of it with 'source: NAME'");
    }
    earlier->second = now;
  }

  void end_sequence(Step& step) override {
    if (added_ == 0) return;
    finish_track(step, 0);
    step.produced(out_, 1);
  }

  [[nodiscard]] float* pixels_at(const Step& step, std::int64_t index) const {
    return step.write(out_).data() + (index * out_.spec().elements());
  }
  [[nodiscard]] float* weights_at(Step& step, std::int64_t index) const {
    return step.write_weights(out_).data() + (index * out_.spec().cells());
  }

  void make_snapshot(Step& step, const cf32* frame, const Weights& given, std::int64_t index) {
    if (!imager_->make(frame, given, index, step.first_frame(in_) + index,
                       pixels_at(step, index))) {
      warn("the array has turned so that this field needs over ", image::most_planes,
           " planes, and its images are missing for as long as it does; narrow 'field_of_view'");
      executor().zero(weights_at(step, index), out_.spec().cells() * sizeof(float));
      return;
    }
    if (!given.complete() || table_has_flags_) imager_->weigh_images(weights_at(step, index));
    if (sample_.size() > 0) imager_->sample_beam(sample_.span());
    log_beam(step, index);
  }

  void finish_track(Step& step, std::int64_t index) {
    track_->finish(spanned_, pixels_at(step, index), weights_at(step, index));
    if (track_->has_foreseen_too_much()) {
      warn(
          "a long track ended early, so its uniform or Briggs weights count visibilities that "
          "never came; make 'integration' as long as the scan");
    }
    log_beam(step, index, std::exchange(added_, 0) < frames_);
  }

  [[nodiscard]] Time middle_of_data(Time start) const {
    const Clock& clock = *in_.spec().clock;
    return start.plus(
        clock.time_of(track_->last_frame()).after(1, clock.rate).seconds_since(start) / 2);
  }

  void log_beam(Step& step, std::int64_t index, bool is_short = false) {
    if (sample_.size() == 0) return;
    const std::span<UvSample> slot =
        samples_.span().subspan(sampled_++ * sample_.size() % samples_.size(), sample_.size());
    executor().copy(slot.data(), sample_.data(), sample_.bytes());
    const std::vector<double>& hz = in_.spec().band->frequencies_hz;
    const Clock& clock = *out_.spec().clock;
    const Time middle = clock.middle_of(step.first_frame(out_) + index);
    beam_log_->expect(
        middle, is_short ? middle_of_data(clock.time_of(step.first_frame(out_) + index)) : middle,
        std::reduce(hz.begin(), hz.end()) / static_cast<double>(hz.size()), slot);
    if (!device().is_gpu()) return beam_log_->settle();
    step.then([this] { beam_log_->settle(); });
  }
};

}  // namespace

FRINGE_BLOCK(Image, "image", "Makes a sky image of each integration, or of many together");

}  // namespace fringe
