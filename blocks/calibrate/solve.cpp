// The block `solve`: cuts its input into intervals, and has a Solver find the gains of each.
#include <algorithm>

#include "blocks/calibrate/predictor.h"
#include "blocks/calibrate/solver.h"
#include "blocks/kit/gain_labels.h"
#include "blocks/kit/gpu/running_sum.h"
#include "fringe/labels.h"

namespace fringe::calibrate {
namespace {

class Solve : public Block {
  template <class T>
  using Optional = Param<std::optional<T>>;

  Optional<PointSources> sources_{
      this, "sources", "The sky, as for 'predict'; by default a unit source at the phase centre",
      live};
  Optional<Duration> integration_{this, "integration",
                                  "How much data goes into a solution; by default one frame"};
  Optional<std::int64_t> channels_{this, "channels",
                                   "Channels to a solution: by default 1, or all for delays"};
  Optional<std::string> reference_{
      this, "reference", "The antenna that has no phase, by name or number; by default the first"};
  Param<Length> min_baseline_{this, "min_baseline", "Shorter baselines are left out", {}};
  Choice type_{this,
               "type",
               "Complex gains, only their phases, or a delay and a phase",
               {"gain", "phase", "delay"}};
  Optional<Seconds> max_delay_{
      this, "max_delay", "How far to search for delays; by default up to 512 over the bandwidth"};
  Input<cf32> in_{this, "in", "Visibilities [time, channel, baseline, product]"};
  Input<cf32> model_{
      this, "model", "What perfect antennas would see, in place of 'sources'", {.absent = true}};
  Output<cf32> out_{this, "out",
                    "Gains [time, channel, antenna, pol], flagged where there is no solution"};
  std::array<Counter, 5> failures_{{
      {this, "no_data",
       "Gains that are missing, because all of the antenna's data was flagged or missing"},
      {this, "dead", "Gains that were flagged, because the antenna gave only zeros"},
      {this, "few_baselines",
       "Gains that were flagged for too few baselines to the other antennas"},
      {this, "noise",
       "Gains that were flagged, because the model explains no more than it would of noise"},
      {this, "unconverged", "Gains that were flagged, because the iteration did not settle"},
  }};

  Predictor::Warn warn_ = [this](const std::string& text) { warn(text); };
  Setup setup_;
  std::int64_t frames_ = 1;
  std::optional<Solver> solver_;
  std::optional<Predictor> predictor_;
  std::vector<RunningSum> tallies_;

  [[nodiscard]] Devices devices() const override { return Devices::both; }
  [[nodiscard]] Shares shares() const override { return Shares::channels; }
  void stand_in_for(const Block& running) override {
    had_sources_ = static_cast<const Solve&>(running).had_sources_;
  }
  std::optional<bool> had_sources_;

  void plan() override {
    const Spec& input = in_.spec();
    VisibilityLayout::of(input);
    frames_ = *integration_ ? (*integration_)->frames(input) : 1;
    integration_.require(frames_ >= 1, "must be at least one frame of the input");
    min_baseline_.require(min_baseline_->m >= 0, "must not be negative");
    setup_ = {.type = type_.as<Solved>(), .least_baseline_m = min_baseline_->m};
    plan_model();
    plan_antennas();
    plan_channels();
    describe_output();
    out_.accumulates(frames_);
    out_.compares_labels();
    out_.own_validity(Validity{out_.spec().axis_names()});
    prefer_gulp(std::min(frames_, std::max<std::int64_t>(1, (1 << 20) / input.bytes())));
    set_scratch(setup_.scratch_bytes(input) + (*sources_ ? Predictor::scratch_bytes(input) : 0));
  }

  void plan_model() {
    const Spec& input = in_.spec();
    sources_.require(!*sources_ || !model_.connected(),
                     "and the input 'model' are two models of the same sky; give one");
    if (!had_sources_) had_sources_ = sources_->has_value();
    sources_.require(*had_sources_ || !*sources_,
                     "can change only in a run that started with some");
    if (*sources_) Predictor::check((*sources_)->list, input, warn_);
    if (!model_.connected()) return;
    Spec model = model_.spec();
    VisibilityLayout::of(model);
    // What the antennas did to the data, the model does not share.
    model.cables_corrected = input.cables_corrected;
    model.attributes.erase(label::units);
    std::optional<std::string> difference = label_difference(input, model);
    for (const char* axis : {"channel", "baseline", "product"}) {
      if (model.size(axis) != input.size(axis))
        difference = concat("shape: ", input.shape_text(), " and ", model.shape_text());
    }
    if (difference) throw ConfigError("the data and the model differ in ", *difference);
  }

  void plan_antennas() {
    const Spec& input = in_.spec();
    const std::vector<Antenna>& table = input.telescope->antennas;
    std::vector<bool> used(table.size());
    double longest_m = 0;
    for (const auto [a, b] : input.baselines) {
      if (a != b) used[a] = used[b] = true;
      longest_m = std::max(longest_m, baseline_length(table[a], table[b]));
    }
    min_baseline_.require(min_baseline_->m <= longest_m, "leaves no baseline: the longest is ",
                          si(longest_m, "m"));
    std::vector<std::string> names;
    std::vector<std::string> numbers;
    for (std::int64_t place = 0; place < std::ssize(table); ++place) {
      if (!used[place]) continue;
      setup_.antennas.push_back(place);
      names.push_back(table[place].name);
      numbers.push_back(concat(table[place].number));
    }
    if (std::ssize(names) < (setup_.type == Solved::gain ? 3 : 2)) {
      throw ConfigError("the input has cross-correlations of only ", names.size(),
                        " antennas; gains need 3, and phases or delays 2");
    }
    if (*reference_) {
      const std::vector<std::string>& list =
          std::ranges::count(names, **reference_) > 0 ? names : numbers;
      setup_.reference = static_cast<int>(std::ranges::find(list, **reference_) - list.begin());
      reference_.require(setup_.reference < std::ssize(list), "is '", **reference_,
                         "', which is no antenna of the data; ", suggest(**reference_, names));
    }
    for (int product = 0; product < std::ssize(input.products); ++product) {
      const std::string& name = input.products[product];
      if (name.size() == 2 && name[0] == name[1]) setup_.products.push_back(product);
    }
    if (setup_.products.empty() || setup_.products.size() > 2) {
      throw ConfigError(
          "gains are solved from the parallel hands, such as XX and YY, and the input has ",
          join(input.products));
    }
  }

  void plan_channels() {
    const Spec& input = in_.spec();
    const Axis axis = input.find("channel") != nullptr ? input.axis("channel") : Axis{"channel"};
    const bool of_delays = setup_.type == Solved::delay;
    const std::int64_t all = std::max(axis.size, axis.global_size);
    const std::int64_t each = channels_->value_or(of_delays ? all : 1);
    channels_.require(each >= 1, "must be at least 1");
    setup_.channels_each = std::min(each, all);
    channels_.require(
        axis.offset % setup_.channels_each == 0 &&
            (axis.size % setup_.channels_each == 0 || axis.offset + axis.size == all),
        "is ", setup_.channels_each,
        ", which does not divide this rank's share; change it, or put 'gather' before this block");
    max_delay_.require(of_delays || !*max_delay_, "is for 'type: delay'");
    if (!of_delays) return;
    const std::vector<double>& hz = input.band->frequencies_hz;
    channels_.require(
        setup_.channels_each >= 2 && axis.size % setup_.channels_each != 1 && hz[0] != hz[1],
        "leaves a delay with one channel; it needs at least two");
    if (*max_delay_) setup_.most_delay_s = (*max_delay_)->s;
    max_delay_.require(setup_.most_delay_s.value_or(1) > 0, "must be above zero");
  }

  /// A last solution of fewer channels is labelled as if it had them all, so that each covers its
  /// own.
  [[nodiscard]] Band band_of_solutions(std::int64_t each) const {
    const Band& given = *in_.spec().band;
    const std::vector<double>& hz = given.frequencies_hz;
    const double step_hz = hz.size() > 1 ? hz[1] - hz[0] : 0;
    Band band{.channel_width_hz = each == 1 ? given.channel_width_hz
                                            : std::max(given.channel_width_hz, std::abs(step_hz)) *
                                                  static_cast<double>(each)};
    for (std::int64_t first = 0; first < std::ssize(hz); first += each) {
      const auto group = std::span(hz).subspan(first, std::min(each, std::ssize(hz) - first));
      const auto [low, high] = std::ranges::minmax(group);
      band.frequencies_hz.push_back(((low + high) / 2) +
                                    (step_hz * static_cast<double>(each - std::ssize(group)) / 2));
      if (each == std::ssize(hz))
        band.channel_width_hz =
            std::max(band.channel_width_hz, high - low + given.channel_width_hz);
      channels_.require(high - low <= band.channel_width_hz,
                        "would join channels across the gap between ", si(low, "Hz"), " and ",
                        si(high, "Hz"), "; choose a number that divides each spectral window");
    }
    return band;
  }

  void describe_output() {
    const Spec& input = in_.spec();
    const std::int64_t each = setup_.type == Solved::delay ? 1 : setup_.channels_each;
    const Axis channel = input.find("channel") != nullptr ? input.axis("channel") : Axis{"channel"};
    Spec& output = out_.spec() = {.band = band_of_solutions(each),
                                  .telescope = input.telescope,
                                  .phase_center = input.phase_center,
                                  .cables_corrected = input.cables_corrected,
                                  .attributes = input.attributes};
    output.axes = {{.name = "channel",
                    .size = setup_.channels(input),
                    .offset = channel.offset / each,
                    .global_size = ceil_div(channel.global_size, each)},
                   {"antenna", std::ssize(input.telescope->antennas)},
                   {"pol", std::ssize(setup_.products)}};
    if (std::ssize(setup_.antennas) < output.size("antenna"))
      select_labels(output, "antenna", setup_.antennas);
    for (const char* key : {label::units, label::pols, suspends_attribute, solved::feeds})
      output.attributes.erase(key);
    for (const int product : setup_.products)
      output.attributes[solved::feeds] += input.products[product][0];
    output.attributes[solved::integrations] = concat(frames_);
    if (input.attributes.contains(label::pols))
      output.attributes[solved::picked] = attribute(input, label::pols);
    output.attributes[solved::reference] = output.telescope->antennas[setup_.reference].name;
    output.attributes[solved::sky] = *sources_ ? concat((*sources_)->list.size(), " point sources")
                                     : model_.connected() ? "a stream of model visibilities"
                                                          : "a unit source at the phase centre";
  }

  void prepare() override {
    solver_.emplace(executor(), in_.spec(), setup_);
    if (*sources_) predictor_.emplace(executor(), in_.spec());
    tallies_.reserve(failures_.size());
    while (tallies_.size() < failures_.size()) tallies_.emplace_back(executor());
  }

  void begin_sequence() override { update(); }
  void update() override {
    solver_->follow(in_.spec(), setup_);
    if (predictor_) predictor_->follow(in_.spec());
  }

  static Frame frame_of(const Step& step, const Input<cf32>& port, const VisibilityLayout& layout,
                        std::int64_t index) {
    return {layout,
            reinterpret_cast<const Cf*>(step.read(port).data()) + (index * port.spec().elements()),
            step.weights(port), index};
  }

  void process(Step& step) override {
    const Spec& input = in_.spec();
    const VisibilityLayout layout = VisibilityLayout::of(input);
    const VisibilityLayout model_layout =
        model_.connected() ? VisibilityLayout::of(model_.spec()) : layout;
    const float share = Predictor::share_of(input, input.products[setup_.products[0]]);
    std::int64_t produced = 0;
    for (std::int64_t index = 0; index < step.frames(in_); ++index) {
      const Cf* sky = predictor_ ? predictor_->predict((*sources_)->list, input,
                                                       step.first_frame(in_) + index, warn_)
                                 : nullptr;
      solver_->add(frame_of(step, in_, layout, index),
                   model_.connected() ? frame_of(step, model_, model_layout, index) : Frame{}, sky,
                   share);
      if (solver_->frames() == frames_) finish(step, produced++);
    }
    step.produced(out_, produced);
  }

  void end_sequence(Step& step) override {
    if (solver_->frames() == 0) return;
    finish(step, 0);
    step.produced(out_, 1);
  }

  void finish(Step& step, std::int64_t frame) {
    const Spec& input = in_.spec();
    const bool is_rest = input.attributes.contains(calibrating_loops) &&
                         attribute(input, label::gains).find("steered") != std::string::npos;
    const std::int64_t first = frame * out_.spec().elements();
    solver_->solve(frames_, is_rest, reinterpret_cast<Cf*>(step.write(out_).data()) + first,
                   step.write_weights(out_).data() + first);
    const Buffer<Verdict>& verdicts = solver_->verdicts();
    for (std::size_t kind = 0; kind < tallies_.size(); ++kind) {
      tallies_[kind].add(verdicts.size(),
                         CountVerdicts{verdicts.data(), static_cast<Verdict>(kind)});
    }
    count_failures();
  }

  void count_failures() {
    for (std::size_t kind = 0; kind < tallies_.size(); ++kind) {
      if (tallies_[kind].report(failures_.at(kind)) == 0 || kind == 0) continue;
      warn("some gains have no solution; they are flagged, and counted as '",
           failures_.at(kind).name(), "'");
    }
  }

  // A GPU has finished by now.
  void close() override { count_failures(); }
};

}  // namespace

FRINGE_BLOCK(Solve, "solve",
             "Finds each antenna's gain, phase or delay from visibilities and a model of the sky");

}  // namespace fringe::calibrate
