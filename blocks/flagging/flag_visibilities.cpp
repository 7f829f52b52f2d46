// The block `flag_visibilities`: searches each baseline for interference, and then their mean.
#include <algorithm>
#include <bit>
#include <optional>

#include "blocks/flagging/amplitudes.h"
#include "blocks/flagging/array_mean.h"
#include "blocks/flagging/sieve.h"
#include "blocks/kit/gpu/running_sum.h"
#include "blocks/kit/joins.h"
#include "blocks/kit/visibility_axes.h"
#include "fringe/block.h"

namespace fringe::flagging {
namespace {

class FlagVisibilities : public Block {
  Param<double> threshold_{this, "threshold",
                           "Flags what stands this many sigma above its neighbours", 4, live};
  Param<std::optional<Duration>> window_{
      this, "window",
      "The frames that are judged together, which is also the delay; by default 128, or as many as "
      "fit in 1 GB"};
  Input<cf32> in_{this, "in", "Visibilities [time, channel, baseline, product]"};
  Output<cf32> out_{this, "out", "The same, with negative weights where there is interference"};
  Counter flagged_{this, "flagged", "Visibilities that were flagged as interference"};

  /// With fewer cross baselines, their mean says little that they do not say by themselves.
  static constexpr int fewest_for_mean = 3;
  /// Of a baseline, so that an int can count those of a bundle.
  static constexpr int most_samples = 1 << 26;

  [[nodiscard]] Devices devices() const override { return Devices::both; }

  void plan() override {
    const Spec& input = in_.spec();
    if (input.find("baseline") == nullptr) {
      throw ConfigError("the input is ", input.shape_text(),
                        ", not visibilities; put this block after 'correlate', or use 'flag_rfi'");
    }
    layout_ = layout_of_visibilities(input);
    if (layout_.products > Four::size) {
      throw ConfigError("the input has ", layout_.products, " products; select at most four");
    }
    in_.require_finite();
    threshold_.require(*threshold_ > 0, "must be positive");
    size_ = {window_frames(), static_cast<int>(layout_.channels),
             static_cast<int>(layout_.baselines), Sieve::Input::baselines};
    out_.spec() = input;
    // The products share their flags. Unless they came with weights of their own they share those
    // too, which leaves a quarter as many to store and to copy from a GPU.
    Validity validity{input.axis_names()};
    if (layout_.cell.product == 0) std::erase(validity.axes, "product");
    out_.spec().validity = validity;
    out_cells_ = layout_of_visibilities(out_.spec()).cell;
    out_.own_validity(validity);
    out_.passes_samples();
    out_.mixes(input.frame_axis);
    set_gulp_multiple(size_.window);
    window_.require(std::int64_t{size_.rows()} * size_.channels < most_samples, "is too long for ",
                    size_.channels, " channels; shorten it");
    set_scratch(size_.bytes(device()) + array_size().bytes(device()) +
                (sums() * std::int64_t{sizeof(BaselineSum)}) +
                (counts(size_.window) * std::int64_t{sizeof(int)}));
    set_path(concat("windows of ", size_.window, " frames"));
  }

  [[nodiscard]] int window_frames() const {
    constexpr std::int64_t most = 4096;
    if (!*window_) {
      // The search has room for four products, however many there are.
      const std::int64_t bytes = in_.spec().bytes() / layout_.products * Four::size;
      const std::int64_t fitting = std::clamp<std::int64_t>((1 << 30) / bytes, 1, 128);
      return static_cast<int>(std::bit_floor<std::uint64_t>(fitting));
    }
    const std::int64_t frames = (*window_)->frames(in_.spec());
    window_.require(frames >= 1 && frames <= most, "must be from 1 to ", most,
                    " frames of the input, but is ", frames);
    return static_cast<int>(frames);
  }

  [[nodiscard]] Sieve::Size array_size() const {
    return {size_.window, size_.channels, 2, Sieve::Input::means};
  }
  [[nodiscard]] SumShape sum_shape() const {
    const Planes planes = size_.planes(device());
    // A GPU needs many threads to add up the baselines, and the CPU's cache few baselines at once.
    const int bundles = device().is_gpu() ? std::max(16, (planes.bundles() + 7) / 8) : 8;
    return {(planes.bundles() + bundles - 1) / bundles, bundles, planes.shape.bundle,
            std::min(size_.rows(), size_.window + most_lead) * size_.channels};
  }
  [[nodiscard]] std::int64_t sums() const { return sum_shape().at(sum_shape().groups, 0, 0); }
  [[nodiscard]] int shares_of_flags() const {
    return device().is_gpu() ? std::min(size_.baselines, 4096) : 1;
  }
  [[nodiscard]] std::int64_t counts(std::int64_t frames) const {
    return frames * size_.channels * shares_of_flags();
  }

  void prepare() override {
    baselines_.emplace(executor(), size_);
    array_.emplace(executor(), array_size());
    is_cross_ = {executor(), size_.baselines};
    sums_ = {executor(), sums()};
    counts_ = {executor(), counts(size_.window)};
    total_.emplace(executor());
    // A kernel's first launch holds up all the GPU's work, to load it and to make room for its
    // stack.
    if (device().is_gpu()) {
      const Planes& own = baselines_->next(1);
      baselines_->undo_gain_steps();
      baselines_->measure();
      baselines_->search(1);
      search_mean(own, 1);
    }
  }

  void begin_sequence() override {
    baselines_->forget();
    array_->forget();
    const std::vector<Baseline>& labels = in_.spec().baselines;
    std::vector<std::uint8_t> is_cross(size_.baselines, 1);
    for (std::size_t n = 0; n < labels.size(); ++n)
      is_cross[n] = labels[n].first != labels[n].second ? 1 : 0;
    has_mean_ = std::ranges::count(is_cross, 1) >= fewest_for_mean;
    if (is_cross != crosses_) is_cross_.upload(executor(), is_cross);
    crosses_ = std::move(is_cross);
  }

  void process(Step& step) override {
    pass_samples(executor(), step, in_, out_);
    const auto threshold = static_cast<float>(*threshold_);
    Window input{reinterpret_cast<const Cf*>(step.read(in_).data()), step.weights(in_), layout_, 0};
    for (; input.first < step.frames(in_); input.first += size_.window) {
      const auto frames =
          static_cast<int>(std::min<std::int64_t>(size_.window, step.frames(in_) - input.first));
      const Planes& own = baselines_->next(frames);
      for_each(executor(), {frames, size_.channels, size_.baselines}, LoadAmplitudes{input, own});
      // Later windows go by what was measured in the one before.
      if (own.shape.past == 0 && !input.weights.complete()) baselines_->measure();
      for_each(executor(), {1, size_.channels, size_.baselines}, AllowForWeights{input, own});
      baselines_->undo_gain_steps();
      baselines_->measure();
      baselines_->search(threshold);
      if (has_mean_) search_mean(own, threshold);
      for_each(executor(), {frames, size_.channels, shares_of_flags()},
               WriteFlags{input, own, array_->planes(), has_mean_, shares_of_flags(),
                          step.write_weights(out_).data(), out_cells_, counts_.data()});
      total_->add(counts(frames), ReadCounts{counts_.data()});
    }
    total_->report(flagged_);
  }

  // The factors change from window to window, so the mean is made again for the earlier frames that
  // bursts are compared with.
  void search_mean(const Planes& own, float threshold) {
    const Planes& mean = array_->next(own.shape.frames);
    const std::int64_t frames = own.shape.lead() + own.shape.frames;
    const SumShape shape = sum_shape();
    for_each(executor(), {shape.groups, frames * size_.channels, shape.lanes},
             SumBaselines{own, is_cross_.data(), shape, sums_.data()});
    for_each(executor(), {frames, size_.channels, 1}, AverageBaselines{sums_.data(), shape, mean});
    array_->undo_gain_steps();
    array_->measure();
    // A false alarm here would cost every baseline.
    array_->search(1.5F * threshold);
  }

  // A GPU has finished by now.
  void close() override { total_->report(flagged_); }

  VisibilityLayout layout_;
  VisibilityLayout::Strides out_cells_;
  Sieve::Size size_{};
  bool has_mean_ = false;
  std::optional<Sieve> baselines_;
  std::optional<Sieve> array_;
  std::vector<std::uint8_t> crosses_;
  Buffer<std::uint8_t> is_cross_;
  Buffer<int> counts_;
  Buffer<BaselineSum> sums_;
  std::optional<RunningSum> total_;
};

}  // namespace

FRINGE_BLOCK(FlagVisibilities, "flag_visibilities",
             "Flags narrow, broad and faint interference in visibilities");

}  // namespace fringe::flagging
