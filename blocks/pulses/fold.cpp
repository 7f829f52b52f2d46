// The block `fold`: averages a stream by the phase of a pulsar.
#include <cmath>

#include "blocks/kit/index_tables.h"
#include "blocks/pulses/dispersion.h"
#include "blocks/pulses/pulse_kernels.h"
#include "core/stream/observation.h"
#include "fringe/block.h"

namespace fringe::pulses {
namespace {

class Fold : public Block {
  Param<Seconds> period_{this, "period", "As the telescope sees it, at the epoch"};
  Param<double> period_derivative_{this, "period_derivative", "In seconds per second", 0};
  Param<std::optional<Time>> epoch_{this, "epoch",
                                    "When the phase is 0; by default at the stream's start"};
  Param<int> bins_{this, "bins", "Of phase, in one turn", 64};
  Param<std::optional<Duration>> integration_{
      this, "integration", "How much of the stream makes one profile; by default all of it"};
  Input<float> in_{this, "in", "Powers, with any axes"};
  Output<float> out_{this, "out", "The same axes, and then 'phase'"};

  std::optional<Time> first_start_;
  std::int64_t frames_ = 1;  // Of an integration.
  std::int64_t seen_ = 0;    // Of the sequence.
  Buffer<FoldFrames::Sum> sums_;
  Buffer<std::int32_t> cell_of_;

  [[nodiscard]] Devices devices() const override { return Devices::both; }
  [[nodiscard]] Shares shares() const override { return Shares::any; }

  void plan() override {
    const Spec& input = in_.spec();
    require_addressable(input);
    if (input.find("phase") != nullptr) throw ConfigError("the input is folded already");
    const double period_frames = period_->s * even_rate_hz(input);
    period_.require(period_frames >= 2 && std::isfinite(period_frames),
                    "must be at least two frames, of ", si(1 / even_rate_hz(input), "s"), " each");
    period_derivative_.require(std::abs(*period_derivative_) < 0.1, "must be less than 0.1");
    bins_.require(*bins_ >= 1 && *bins_ <= 1 << 20, "must be from 1 to 2^20");
    if (*bins_ > 1.001 * period_frames) {
      warn("a period has only ", period_frames, " frames, so the ", *bins_,
           " bins show no more detail, and some may stay empty");
    }
    if (*epoch_) static_cast<void>(require_date(input));
    integration_.require(*integration_ || input.frames,
                         "must be given, because the input's length is not known");
    frames_ =
        *integration_ ? (*integration_)->frames(input) : std::max<std::int64_t>(1, *input.frames);
    integration_.require(frames_ >= 1, "must be at least one sample of the input");

    Spec& spec = out_.spec() = input;
    Axis& phase = spec.axes.emplace_back(Axis{"phase", *bins_, {}, "turns"});
    for (int bin = 0; bin < *bins_; ++bin) phase.coordinates.push_back((bin + 0.5) / *bins_);
    spec.attributes["period_s"] = concat(period_->s);
    spec.attributes["period_derivative"] = concat(*period_derivative_);
    spec.attributes["epoch"] = epoch().iso();
    Validity validity{input.validity.value_or(Validity{}).axes};
    validity.axes.emplace_back("phase");
    out_.own_validity(validity);
    out_.accumulates(frames_);
    set_scratch((spec.elements() * sizeof(FoldFrames::Sum)) + (4 * input.elements()));
  }

  [[nodiscard]] Time epoch() const {
    return epoch_->value_or(first_start_.value_or(in_.spec().clock->start));
  }

  void prepare() override {
    const Spec& input = in_.spec();
    sums_ = {executor(), out_.spec().elements()};
    cell_of_ = {executor(), input.elements()};
    if (input.validity) cell_of_.upload(executor(), cell_table(input, input.axis_names()));
  }

  void begin_sequence() override {
    first_start_ = epoch();
    seen_ = 0;
  }

  // Whole turns are taken out in extended precision, since an epoch may be years away.
  void find_phase(FoldFrames& work, std::int64_t frame) const {
    const Clock& clock = *in_.spec().clock;
    const long double frame_s =
        static_cast<long double>(clock.rate.denominator()) / clock.rate.numerator();
    const long double t = (clock.start.seconds - epoch().seconds) +
                          (1e-18L * (clock.start.attoseconds - epoch().attoseconds)) +
                          ((frame + 0.5L) * frame_s);
    const long double period = period_->s;
    const long double slowing = *period_derivative_ / (2 * period * period);
    const long double turns = (t / period) - (slowing * t * t);
    work.phase = (turns - std::floor(turns)) * *bins_;
    work.rate = ((1 / period) - (2 * slowing * t)) * frame_s * *bins_;
    work.change = -slowing * frame_s * frame_s * *bins_;
    const double last_rate = work.rate + (2 * work.change * static_cast<double>(work.end));
    if (std::min(work.rate, last_rate) <= 0 || std::max(work.rate, last_rate) > *bins_) {
      throw Error("so far from the 'epoch', the 'period_derivative' leaves no period that can be ",
                  "folded; check both");
    }
  }

  void process(Step& step) override {
    const std::int64_t end = seen_ + step.frames(in_);
    const bool ends = step.frames(in_) == 0;
    FoldFrames work{.samples = step.read(in_).data(),
                    .weights = step.weights(in_),
                    .cell_of = cell_of_.data(),
                    .elements = cell_of_.size(),
                    .bins = *bins_,
                    .integration = frames_,
                    .sums = sums_.data()};
    std::int64_t made = 0;
    float* weights = nullptr;
    for (std::int64_t start = seen_ / frames_ * frames_; start < end; start += frames_) {
      work.step_first = seen_ - start;
      work.first = std::max<std::int64_t>(work.step_first, 0);
      work.end = std::min(end - start, frames_);
      work.means = nullptr;
      if (work.end == frames_ || ends) {
        if (made == 0) weights = step.write_weights(out_).data();
        work.means = &step.write(out_)[made * out_.spec().elements()];
        work.mean_weights = weights + (made++ * out_.spec().cells());
      }
      find_phase(work, start);
      for_each(executor(), {1, *bins_, work.elements}, work);
    }
    step.produced(out_, made);
    seen_ = end;
  }

  void end_sequence(Step& step) override { process(step); }
};

}  // namespace

FRINGE_BLOCK(Fold, "fold", "Averages by the phase of a pulsar, into profiles");

}  // namespace fringe::pulses
