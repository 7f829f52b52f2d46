// The block `check_antennas`: adds up how each input correlates with the others, and has a
// Diagnosis judge that.
#include <algorithm>

#include "blocks/flagging/antenna_list.h"
#include "blocks/flagging/diagnosis.h"
#include "blocks/kit/duty.h"
#include "blocks/kit/visibility_axes.h"
#include "fringe/block.h"
#include "fringe/labels.h"

namespace fringe::flagging {
namespace {

class CheckAntennas : public Block {
  Param<Duration> integration_{this, "integration", "How much data each verdict rests on",
                               Duration{1, true}};
  Param<double> min_power_{this, "min_power",
                           "An input is dead below this share of the median power", 0.05, live};
  Param<double> min_coherence_{this, "min_coherence",
                               "An input is incoherent below this share of the median coherence",
                               0.3, live};
  Input<cf32> in_{this, "in", "Visibilities, with their autocorrelations"};
  RecordOutput out_{this, "out",
                    "For each input and integration: antenna, pol, power, coherence and state"};

  [[nodiscard]] Devices devices() const override { return Devices::both; }

  void plan() override {
    const Spec& input = in_.spec();
    layout_ = layout_of_visibilities(input);
    const std::vector<Antenna> antennas = antennas_of(input);
    inputs_ = 2 * static_cast<int>(antennas.size());
    require_feeds(input);
    frames_ = integration_->frames(input);
    integration_.require(frames_ >= 1, "must be at least one frame of the input");
    min_power_.require(*min_power_ >= 0 && *min_power_ < 1, "must be at least 0, and below 1");
    min_coherence_.require(*min_coherence_ >= 0 && *min_coherence_ <= 0.7, "must be from 0 to 0.7");
    noise_ = 1 / std::max(samples_in_visibility(input), 1.0);

    std::vector<std::string> names(antennas.size());
    std::ranges::transform(antennas, names.begin(), &Antenna::name);
    const bool circular = input.products[0].find_first_of("RL") != std::string::npos;
    out_.spec() = input;
    out_.set_columns({{.name = "antenna", .words = names},
                      {.name = "pol", .words = {circular ? "R" : "X", circular ? "L" : "Y"}},
                      {"power", attribute(input, label::units)},
                      {"coherence"},
                      {.name = "state", .words = {"good", "dead", "incoherent", "swapped"}}});
    out_.set_duration(frames_);
    out_.set_lag(frames_ - 1);
    out_.mixes(input.frame_axis);
    set_scratch(lanes() * (groups() + 1) * std::int64_t{sizeof(WeightedSum)},
                layout_.channels * inputs_ * std::int64_t{sizeof(float)});
  }

  void require_feeds(const Spec& input) const {
    const auto is_stokes = [](const std::string& product) { return product.size() != 2; };
    if (std::ranges::any_of(input.products, is_stokes)) {
      throw ConfigError("the input has the products ", join(input.products),
                        ", but only those of feeds, such as XX, tell the inputs apart");
    }
    const auto is_own = [](const std::string& product) { return product[0] == product[1]; };
    const auto is_auto = [](const Baseline& pair) { return pair.first == pair.second; };
    if (std::ranges::none_of(input.products, is_own) ||
        std::ranges::none_of(input.baselines, is_auto)) {
      throw ConfigError("the input has no autocorrelations of XX or YY, which give each input's ",
                        "power; put this block before the 'select' that drops them");
    }
    for (const auto [first, second] : input.baselines) {
      if (2 * std::max(first, second) < inputs_) continue;
      throw ConfigError("the data has more antennas than the ", inputs_ / 2,
                        " that the telescope's 'antennas' lists");
    }
  }

  [[nodiscard]] std::int64_t lanes() const { return layout_.baselines * layout_.products; }
  /// A small array's channels are shared out, so that a GPU has enough threads.
  [[nodiscard]] int groups() const {
    return static_cast<int>(std::clamp<std::int64_t>(
        (1 << 16) / lanes(), 1, std::min<std::int64_t>(layout_.channels, 256)));
  }

  void prepare() override {
    const bool gpu = device().is_gpu();
    pairs_on_device_ = {executor(), lanes()};
    autos_ = {executor(), inputs_};
    inverses_ = {executor(), std::min(gulp(), frames_) * layout_.channels * inputs_};
    sums_ = {executor(), groups() * lanes()};
    slots_ = (gpu ? Step::most_deferred : 1) * ((gulp() / frames_) + 1);
    totals_ = {gpu ? Space::pinned : Space::host, slots_ * lanes()};
  }

  void begin_sequence() override {
    const Spec& input = in_.spec();
    const auto feed = [&](char letter) { return letter == 'X' || letter == 'R' ? 0 : 1; };
    std::vector<std::int32_t> autos(inputs_, -1);
    const std::vector<InputPair> before = std::exchange(pairs_, {});
    for (const auto [first, second] : input.baselines) {
      for (const std::string& product : input.products) {
        const InputPair pair{(2 * first) + feed(product[0]), (2 * second) + feed(product[1])};
        if (pair.first == pair.second) autos[pair.first] = static_cast<int>(pairs_.size());
        pairs_.push_back(pair);
      }
    }
    if (pairs_ != before) pairs_on_device_.upload(executor(), pairs_);
    autos_.upload(executor(), autos);
    feeds_ = {feed_at(input, 0), feed_at(input, 1)};
    summed_ = 0;
  }

  void process(Step& step) override {
    Frames part{reinterpret_cast<const Cf*>(step.read(in_).data()), step.weights(in_), layout_, 0,
                0};
    for (; part.first < step.frames(in_); part.first += part.count) {
      part.count = std::min(frames_ - summed_, step.frames(in_) - part.first);
      if (summed_ == 0) since_ = in_.spec().clock->time_of(step.first_frame(in_) + part.first);
      for_each(executor(), {part.count, layout_.channels, inputs_},
               InvertAutos{part, autos_.data(), inputs_, inverses_.data()});
      for_each(executor(), {1, groups(), lanes()},
               SumCoherences{part, pairs_on_device_.data(), inverses_.data(), inputs_, groups(),
                             static_cast<float>(noise_), summed_ == 0, sums_.data()});
      summed_ += part.count;
      if (summed_ == frames_) finish(step);
    }
  }

  void end_sequence(Step& step) override {
    if (summed_ > 0) finish(step);
  }

  void finish(Step& step) {
    summed_ = 0;
    const auto totals = totals_.span().subspan(finished_++ % slots_ * lanes(), lanes());
    for_each(executor(), lanes(), CollectSums{sums_.data(), groups(), lanes(), totals.data()},
             groups());
    const Diagnosis::Limits limits{*min_power_, *min_coherence_, noise_};
    step.then(
        [=, this, time = since_] { report(time, Diagnosis::of(inputs_, pairs_, totals, limits)); });
  }

  void report(Time time, const Diagnosis& diagnosis) {
    for (int i = 0; i < inputs_; ++i) {
      const auto [seen, power, coherence, health] = diagnosis.inputs[i];
      const int antenna = i / 2;
      if (!seen) continue;
      out_.add(time, {static_cast<double>(antenna), static_cast<double>(feeds_[i % 2]), power,
                      coherence, static_cast<double>(health)});
    }
    if (diagnosis.faint) {
      warn(
          "the sky is too faint in most inputs to show whether one is incoherent; give "
          "'correlate' ",
          "a longer integration, or this block, unless over half of the inputs have failed");
    }
    if (diagnosis.undecided) {
      warn("half of the antennas have their polarisations swapped against the other half, and the ",
           "data cannot say which are right; none is called swapped");
    }
  }

  VisibilityLayout layout_;
  int inputs_ = 0;
  double noise_ = 1;
  std::int64_t frames_ = 1;  // Of an integration.
  std::int64_t summed_ = 0;
  Time since_;
  std::array<int, 2> feeds_{};
  std::vector<InputPair> pairs_;
  Buffer<InputPair> pairs_on_device_;
  Buffer<std::int32_t> autos_;
  Buffer<float> inverses_;
  Buffer<WeightedSum> sums_;
  // The totals of the integrations that wait to be judged.
  Buffer<WeightedSum> totals_;
  std::int64_t slots_ = 1;
  std::int64_t finished_ = 0;
};

}  // namespace

FRINGE_BLOCK(CheckAntennas, "check_antennas",
             "Finds dead, incoherent and polarisation-swapped antennas, with no model of the sky");

}  // namespace fringe::flagging
