// The block `predict`: has a Predictor make a model for each frame, and writes or subtracts it.
#include "blocks/calibrate/predictor.h"
#include "fringe/block.h"
#include "fringe/labels.h"

namespace fringe::calibrate {
namespace {

class Predict : public Block {
  Param<PointSources> sources_{
      this, "sources", "Unpolarised point sources; flux is the power in each polarisation", live};
  Param<bool> subtract_{this, "subtract", "Gives the input less the model, in place of the model",
                        false};
  Input<cf32> in_{this, "in", "Visibilities [time, channel, baseline, product]"};
  Output<cf32> out_{this, "out", "The model for the same baselines, or what is left"};

  Predictor::Warn warn_ = [this](const std::string& text) { warn(text); };
  std::optional<Predictor> predictor_;
  Buffer<float> shares_;

  [[nodiscard]] Devices devices() const override { return Devices::both; }
  [[nodiscard]] Shares shares() const override { return Shares::any; }

  void plan() override {
    const Spec& input = in_.spec();
    VisibilityLayout::of(input);
    in_.require_order({"channel", "baseline", "product"});
    Predictor::check(sources_->list, input, warn_);
    out_.spec() = input;
    set_scratch(Predictor::scratch_bytes(input));
    if (*subtract_ && input.telescope->has_delays() && !input.cables_corrected &&
        !input.attributes.contains(label::gains)) {
      warn(
          "the antenna table has delays that were not applied to these visibilities, so the model "
          "will not fit them");
    }
  }

  void prepare() override {
    predictor_.emplace(executor(), in_.spec());
    shares_ = {executor(), in_.spec().size("product")};
  }

  void begin_sequence() override { update(); }
  void update() override {
    predictor_->follow(in_.spec());
    std::vector<float> shares;
    for (const std::string& product : in_.spec().products) {
      shares.push_back(Predictor::share_of(in_.spec(), product) * (*subtract_ ? -1.0F : 1.0F));
    }
    shares_.upload(executor(), shares);
  }

  void process(Step& step) override {
    const Spec& input = in_.spec();
    const std::int64_t baselines = input.size("baseline");
    for (std::int64_t frame = 0; frame < step.frames(in_); ++frame) {
      const Cf* data =
          reinterpret_cast<const Cf*>(step.read(in_).data()) + (frame * input.elements());
      for_each(
          executor(), {input.size("channel"), 1, baselines * shares_.size()},
          WriteModel{
              predictor_->predict(sources_->list, input, step.first_frame(in_) + frame, warn_),
              shares_.data(), static_cast<int>(shares_.size()), baselines,
              input.band->sideband == Sideband::lower ? -1.0F : 1.0F, *subtract_ ? data : nullptr,
              reinterpret_cast<Cf*>(step.write(out_).data()) + (frame * input.elements())});
    }
  }
};

}  // namespace

FRINGE_BLOCK(Predict, "predict", "Gives the visibilities of point sources, or subtracts them");

}  // namespace fringe::calibrate
