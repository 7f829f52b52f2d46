// The block `beamform`: works out when to steer, and has an Engine form the beams.
#include <algorithm>
#include <numeric>
#include <optional>

#include "blocks/beamform/aim.h"
#include "blocks/beamform/shares.h"
#include "blocks/kit/calibration.h"
#include "blocks/kit/gains.h"
#include "blocks/kit/index_tables.h"
#include "blocks/kit/joins.h"
#include "core/block/joins.h"
#include "fringe/block.h"
#include "fringe/labels.h"

namespace fringe::beamform {
namespace {

class Beamform : public Block, public detail::Joinable, public LeavesOutFlagged {
  Param<std::optional<Directions>> directions_{
      this, "directions", "One per beam; l or m may be {from, to, count}, which makes a grid",
      live};
  Param<std::optional<Gains>> weights_{
      this, "weights",
      "[beam, antenna], [channel, beam, antenna] or [channel, beam, antenna, pol], unless its axes "
      "are named. With `directions` they taper the beams, and [antenna] will do",
      live};
  Group<CalibrateParams> calibrate_{this, "calibrate", "As the block"};
  Choice instructions_{this, "instructions", "Holds a Hopper GPU to mma.sync", {"best", "mma"}};
  Input<> in_{this,
              "in",
              "Complex voltages [time, channel, antenna, pol]",
              {.scaled = true, .tiled = true}};
  Calibration calibration_{this, *calibrate_, [this](const std::string& text) { warn(text); }};
  Output<> out_{this, "out", "cf32 voltages [time, channel, beam, pol]"};
  Counter unusable_{this, "unusable_weights",
                    "Samples of beams whose weights are all 0, or not all finite"};
  Counter beyond_limits_{this, "beyond_limits",
                         "Samples that were flagged because the fringes turn too fast"};

  Shape shape_;
  Spec table_;         // The axes of the weights.
  Validity validity_;  // The output's, which the first plan settles.
  bool settled_ = false;
  std::optional<Powers> joined_;  // If it does the work of the blocks that follow.
  Usage usage_;
  std::optional<Aim> aim_;
  std::string beams_;            // Their labels.
  std::optional<Time> checked_;  // When the beams were last checked for warnings.
  std::optional<Time> origin_;
  std::unique_ptr<Engine> engine_;
  Steering given_;
  Steering steering_;  // The same, with 0 for the weights that are not finite, and the geometry.
  std::int64_t steered_ = -1;  // The interval that the engine has the weights of.
  bool calibrates_ = false;
  Buffer<Cf> factors_;  // Of the calibration.
  Buffer<float> gains_;
  std::array<Buffer<Cf>, 2> tables_;
  std::array<Buffer<double>, 4> geometry_;

  [[nodiscard]] Devices devices() const override { return Devices::both; }
  [[nodiscard]] Shares shares() const override { return Shares::channels; }

  void stand_in_for(const Block& running) override {
    validity_ = static_cast<const Beamform&>(running).validity_;
    calibrates_ = static_cast<const Beamform&>(running).calibrates_;
    settled_ = true;
    joined_ = static_cast<const Beamform&>(running).joined_;
  }

  // The beams' voltages are many more bytes than the antennas', and their powers many fewer.
  detail::JoinOffer offer(std::span<Block* const> chain) override {
    auto* detector = dynamic_cast<Detects*>(chain.front());
    if (detector == nullptr) return {};
    if (!device().is_gpu()) return {0, "only a GPU makes powers as it forms beams"};
    if (shape_.mma_only) return {0, "'instructions' is mma"};
    Powers powers{detector->detection()};
    auto* integrator = chain.size() > 1 ? dynamic_cast<Integrates*>(chain[1]) : nullptr;
    const Spec& input = in_.spec();
    const auto integration = integrator != nullptr ? integrator->integration() : std::nullopt;
    if (integration && !(input.clock && input.clock->times)) {
      const std::int64_t run = input.validity ? input.validity->run : 0;
      powers.frames =
          static_cast<int>(std::gcd(std::gcd(integration->frames, run), Powers::most_frames));
      if (!is_integer(input.dtype) && powers.frames < Powers::most_frames) powers.frames = 1;
      powers.is_sum = integration->is_sum;
    }
    const bool adds = powers.frames > 1;
    std::string note = "it makes the powers itself";
    if (adds) note += concat(", and adds them in groups of ", powers.frames);
    if (integration && powers.frames < Powers::most_frames) {
      note += concat(", but an integration and runs of weights that are multiples of ",
                     Powers::most_frames, " frames would be faster");
    }
    return {adds ? 2 : 1, note, [=, this] {
              joined_ = powers;
              detector->take_powers();
              if (adds) integrator->take_groups(powers.frames);
            }};
  }

  void plan() override {
    require_voltages(in_, {DType::ci4, DType::ci8, DType::cf16, DType::cf32});
    in_.require_finite();
    const Spec& input = in_.spec();
    directions_.require(*directions_ || *weights_, "is missing; give it, or 'weights'");
    table_ = *weights_ ? axes_of_weights() : Spec{};
    shape_ = {input.size("channel"),
              input.size("antenna"),
              input.size("pol"),
              *directions_ ? std::ssize((*directions_)->list) : table_.size("beam"),
              input.dtype,
              input.layout == Layout::tiled,
              *instructions_ == "mma",
              VoltageStrides::of_cells(input)};

    Spec& output = out_.spec() = input;
    if (!settled_) calibrates_ = calibrate_.given() || calibration_.is_wanted();
    calibrate_.require(calibrates_ || !calibrate_.given(),
                       "can change only in a run that started with it");
    if (calibrates_) calibration_.plan(input, output, name());
    if (*directions_) aim_.emplace(**directions_, output);
    output.scale = nullptr;
    output.dtype = DType::cf32;
    output.axis("antenna") = {"beam", shape_.beams};
    for (const Axis& axis : table_.axes) {
      weights_.require(
          axis.size == 1 || axis.size == (axis.name == "beam" ? output : input).size(axis.name),
          "has ", axis.size, " places on its '", axis.name, "' axis, but the input is ",
          input.shape_text(), ", for ", shape_.beams, " beams");
    }
    output.attributes.erase(label::beams);
    if (*weights_) (*weights_)->record(output, name());
    if (*directions_) plan_directions(output);
    plan_validity();
    if (joined_) plan_powers();
    plan_sizes();
    if (device().is_gpu()) set_path(concat("tensor cores ", way_in()));
  }

  [[nodiscard]] std::string way_in() const {
    if (shape_.tiled) return "on its input's tiles";
    const bool nibbles = shape_.dtype == DType::ci4;
    if (shape_.is_read_plain())
      return concat("on the ", nibbles ? 4 : 8, "-bit samples as they are");
    if (!is_integer(shape_.dtype) || shape_.mma_only) return "after a pass that makes tiles";
    return concat(
        "after a pass that makes tiles, because it has not two polarisations of a multiple of ",
        nibbles ? 8 : 4, " antennas");
  }

  // Each group of frames has a weight of its own, since the last may be short.
  void plan_powers() {
    out_.spec() = powers_of(out_.spec(), joined_->mode);
    Validity validity = validity_;
    if (joined_->mode != DetectionMode::power) std::erase(validity.axes, "pol");
    if (joined_->frames > 1) {
      validity.run = 1;
      out_.set_ratio(1, joined_->frames);
      out_.follows_phase_center();
      set_tail(Tail::keep);
    }
    out_.own_validity(validity);
  }

  [[nodiscard]] int group_frames() const { return joined_ ? joined_->frames : 1; }

  // Weights for each channel and beam cost little unless the input's change from frame to frame.
  void plan_validity() {
    const Spec& input = in_.spec();
    const bool fine = *weights_ && !input.validity && !(input.clock && input.clock->times);
    if (!settled_) {
      validity_ = Validity{
          {},
          input.validity
              ? input.validity->run
              : (fine || (calibrates_ && !(input.clock && input.clock->times)) ? Tiles::row_bytes
                                                                               : 1)};
      for (const char* axis : {"channel", "beam", "pol"}) {
        const bool wanted = fine || table_.size(axis) > 1 || input.cell_stride(axis) > 0 ||
                            (calibrates_ && axis == voltage_axes.front());
        if (out_.spec().find(axis) == nullptr || !(wanted || axis == voltage_axes.back())) continue;
        validity_.axes.emplace_back(axis);
      }
    }
    out_.own_validity(validity_);
    const std::vector<Cf> table = table_values();
    usage_ = Usage::of(shape_, steering_of(gains().data(), table.data()));
    if (usage_.spoiled > 0) {
      warn(
          "some beams use no antenna, and are flagged, or have 'weights' that are not finite, and "
          "lack those antennas");
    }
    for (const auto& [axis, differs] :
         {std::pair{"channel", usage_.by_channel}, {"beam", usage_.by_beam}}) {
      weights_.require(
          engine_ || !differs || cells_on(axis) > 1 || (!input.validity && usage_.spoiled == 0),
          "leave out other antennas for each ", axis,
          ", which the output cannot show unless the run starts with 'weights' that "
          "have that axis");
    }
  }

  [[nodiscard]] std::int64_t cells_on(const char* axis) const {
    return std::ranges::count(validity_.axes, axis) > 0 ? out_.spec().size(axis) : 1;
  }

  [[nodiscard]] Spec axes_of_weights() const {
    const Array& array = **weights_;
    static const std::vector<std::vector<std::string>> usual = {
        {},
        {"antenna"},
        {"beam", "antenna"},
        {"channel", "beam", "antenna"},
        {"channel", "beam", "antenna", "pol"}};
    weights_.require(array.shape.size() < usual.size(), "has too many axes: ", array.shape_text());
    const std::vector<std::string>& names =
        array.axes.empty() ? usual[array.shape.size()] : array.axes;
    Spec table;
    for (std::size_t i = 0; i < names.size(); ++i) {
      weights_.require(
          std::ranges::count(usual.back(), names[i]) > 0 && table.find(names[i]) == nullptr,
          "has the axis '", names[i], "'; it may have each of ", join(usual.back()), " once");
      table.axes.push_back({names[i], array.shape[i]});
    }
    return table;
  }

  void plan_directions(Spec& output) {
    const Spec& input = in_.spec();
    const std::vector<Direction>& list = (*directions_)->list;
    output.phase_center = list.size() == 1 ? list[0].position : std::nullopt;
    output.cables_corrected = true;
    std::string beams = output.attributes[label::beams] = (*directions_)->text();
    if (std::exchange(beams_, beams) != beams) checked_.reset();
    if (const std::string by = attribute(input, label::phased_by); !by.empty()) {
      warn("the input is phased by ", by,
           "; the beams point where 'directions' say only if those "
           "correct nothing but the instrument");
    }
    if (engine_) return;
    // Only a later sequence can bring a loss that was not refused here.
    if (aim_->loss()) throw ConfigError(*aim_->loss());
    check_aim(input.clock ? input.clock->start : Time{});
  }

  // Each step reads all the weights, so it should bring many more bytes of samples.
  void plan_sizes() {
    set_gulp_multiple(Tiles::row_bytes);
    const bool gpu = device().is_gpu();
    const std::int64_t frame_bytes =
        std::max(out_.spec().bytes() / group_frames(), in_.spec().elements() * (joined_ ? 2 : 8));
    if (gpu) prefer_gulp(std::max<std::int64_t>(1, (std::int64_t{512} << 20) / frame_bytes));
    const std::int64_t weight_bytes =
        gpu ? round_up(shape_.beams, 16) * round_up(shape_.antennas, 32) * 4
            : round_up(shape_.beams, 2) * shape_.antennas * 8;
    const Tiles tiles = shape_.tiles();
    set_scratch((shape_.channels * shape_.pols * weight_bytes) + (table_.elements() * 8),
                gpu && stages_samples() ? tiles.tile_bytes() / tiles.frames() : 0);
  }

  [[nodiscard]] bool stages_samples() const {
    return !(shape_.tiled || shape_.is_read_plain()) || in_.spec().validity;
  }

  void prepare() override {
    engine_ = make_engine(executor(), shape_, stages_samples() ? gulp() : 0);
    settled_ = true;
    gains_ = {executor(), in_.spec().elements()};
    if (calibrates_) factors_ = {executor(), in_.spec().elements()};
    update();
    steer(0);
  }

  void begin_sequence() override {
    if (!origin_ && in_.spec().clock) origin_ = in_.spec().clock->start;
    update();
  }

  void update() override {
    const Spec& input = in_.spec();
    std::vector<Cf> table = table_values();
    gains_.upload(executor(), gains());
    given_ =
        steering_of(gains_.data(), *weights_ ? refill(tables_[0], executor(), table) : nullptr);
    if (calibrates_) {
      calibration_.update();
      given_.calibration = factors_.data();
    }
    steering_ = given_;
    if (*weights_ && usage_.spoiled > 0) {
      std::ranges::replace_if(table, [](Cf value) { return !is_finite(value); }, Cf{});
      steering_.table = refill(tables_[1], executor(), table);
    }
    if (aim_) {
      std::vector<double> frequencies_hz = input.band->frequencies_hz;
      for (double& hz : frequencies_hz) hz *= input.band->sideband == Sideband::lower ? -1 : 1;
      steering_.frequencies_hz = refill(geometry_[0], executor(), frequencies_hz);
      steering_.positions_s = refill(geometry_[1], executor(), aim_->positions_s());
      if (aim_->loss()) warn(*aim_->loss(), "; the beams are flagged");
    }
    steered_ = -1;
  }

  [[nodiscard]] std::vector<Cf> table_values() const {
    std::vector<Cf> values(*weights_ ? (*weights_)->size() : 0);
    for (std::int64_t i = 0; i < std::ssize(values); ++i) values[i] = widen((**weights_)[i]);
    return values;
  }

  [[nodiscard]] Steering steering_of(const float* gains, const Cf* table) const {
    const auto stride = [&](const char* name) {
      return table_.size(name) > 1 ? table_.stride(name) : 0;
    };
    return {gains,
            *weights_ ? table : nullptr,
            {stride("channel"), stride("antenna"), stride("pol")},
            stride("beam")};
  }

  [[nodiscard]] std::vector<float> gains() const {
    const Spec& input = in_.spec();
    std::vector<float> gains = input.scale ? *input.scale : std::vector<float>(input.elements(), 1);
    const std::int64_t first = input.axis("antenna").offset;
    for (std::int64_t i = 0; input.telescope && i < input.elements(); ++i) {
      const Antenna& antenna =
          input.telescope->antennas.at(first + (i / shape_.pols % shape_.antennas));
      if (antenna.flagged.at(i % shape_.pols)) gains[i] = 0;
    }
    return gains;
  }

  // Intervals count from the start of the sequence, so results do not depend on the gulp.
  void steer(std::int64_t interval) {
    if (std::exchange(steered_, interval) == interval) return;
    if (aim_) {
      const std::optional<Clock>& clock = in_.spec().clock;
      const std::int64_t middle = (interval * aim_->interval()) + (aim_->interval() / 2);
      const Time time = aim_->moves() ? clock->time_of(middle) : Time{};
      steering_.directions = refill(geometry_[2], executor(), aim_->directions(time));
      steering_.cables_s =
          refill(geometry_[3], executor(), aim_->cables_s(time, origin_.value_or(time)));
      check_aim(time);
    }
    engine_->steer(steering_);
  }

  // Sources set, and their delays grow, as the night goes on.
  void check_aim(Time time) {
    constexpr double interval_s = 60;
    if (checked_ && std::abs(time.seconds_since(*checked_)) < interval_s) return;
    for (const std::string& text : aim_->warnings(time, !checked_)) warn(text);
    checked_ = time;
  }

  void send_factors() {
    std::vector<Cf> factors = calibration_.factors();
    for (std::size_t i = 0; i < factors.size(); ++i) {
      if (in_.spec().band->sideband == Sideband::lower) factors[i] = conj(factors[i]);
      if (calibration_.unsolved()[i] != 0) factors[i] = {};
    }
    factors_.upload(executor(), factors);
    steered_ = -1;
  }

  void process(Step& step) override {
    const Spec& input = in_.spec();
    if (calibrates_ && calibration_.follow(step, in_)) send_factors();
    const std::int64_t interval = aim_ ? aim_->interval() : Aim::for_ever;
    const std::int64_t first = step.first_frame(in_);
    std::optional<Powers> powers = joined_;
    if (powers) powers->feeds = Polarisations::of(input);
    for (std::int64_t done = 0; done < step.frames(in_);) {
      steer((first + done) / interval);
      Voltages part{step.read_bytes(in_).data() + input.bytes(done),
                    std::min(step.frames(in_) - done, interval - ((first + done) % interval)),
                    step.weights(in_)};
      part.weights.phase += done;
      engine_->form(part, powers,
                    step.write_bytes(out_).data() + out_.spec().bytes(done / group_frames()));
      done += part.frames;
    }
    weigh(step);
  }

  void weigh(Step& step) {
    const bool lost = aim_ && aim_->loss();
    const std::int64_t frames = step.frames(in_);
    const bool ends_short = frames % group_frames() != 0;
    if (step.weights(in_).complete() && usage_.spoiled == 0 && !lost && !ends_short &&
        !calibration_.lacks_any())
      return;
    unusable_.add(frames * usage_.spoiled);
    beyond_limits_.add(lost ? frames * shape_.channels * shape_.beams * shape_.pols : 0);
    const auto pols = static_cast<int>(out_.spec().size("pol"));
    const std::span<float> shares = step.write_weights(out_);
    const std::int64_t beams = cells_on("beam");
    const std::int64_t alike = usage_.by_beam ? 1 : beams;
    for_each(
        executor(),
        {std::ssize(shares) / out_.spec().cells(), cells_on("channel"), beams / alike * pols},
        ValidShares{shape_, given_, step.weights(in_), cells_on("channel"), beams, alike,
                    lost ? -1.0F : 1.0F, shares.data(), out_.spec().validity->run * group_frames(),
                    ends_short ? frames : 0, pols});
  }
};

}  // namespace

FRINGE_BLOCK(Beamform, "beamform", "Sums the antennas' voltages into beams");

}  // namespace fringe::beamform
