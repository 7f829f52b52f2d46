// What a Stage decides before data flows, and again at each live change.
#include <algorithm>
#include <limits>

#include "blocks/fengine/stage.h"
#include "core/block/hints.h"
#include "core/stream/motion.h"
#include "fringe/labels.h"

namespace fringe::fengine {
namespace {

std::vector<float> stated_scale(const QuantizeParams& params, const Spec& spec) {
  std::vector<float> scale(spec.elements(), 1.0F);
  if (!*params.scale) return scale;
  const Array& array = **params.scale;
  const Broadcast index(params.scale, array, spec);
  params.scale.require(
      !array.is_complex() && std::ranges::all_of(array.real,
                                                 [](double step) {
                                                   return std::isnormal(static_cast<float>(step)) &&
                                                          step > 0;
                                                 }),
      "must be real and above zero");
  for (std::int64_t element = 0; element < spec.elements(); ++element) {
    scale[element] = static_cast<float>(array.real[index[element]]);
  }
  return scale;
}

}  // namespace

Stage::Stage(const char* input, const char* output, Abilities abilities)
    : in_(this, "in", input), out_(this, "out", output) {
  if (abilities.quantize) {
    clipped_.emplace(this, "clipped", "Real or imaginary parts that were out of range");
    under_range_.emplace(this, "under_range",
                         "Parts, of those examined, whose signal was well under one step");
  }
  if (abilities.gain)
    zero_gain_.emplace(this, "zero_gain",
                       "Samples that were flagged because their gain is zero or not finite");
  if (abilities.delay)
    beyond_limits_.emplace(
        this, "beyond_limits",
        "Samples that were flagged because their delay or fringe rate is too large");
}

void Stage::stand_in_for(const Block& running) {
  flags_channels_ = static_cast<const Stage&>(running).flags_channels_;
  flags_inputs_ = static_cast<const Stage&>(running).flags_inputs_;
  standing_in_ = true;
}

Time Stage::origin() const {
  return origin_.value_or(in_.spec().clock ? in_.spec().clock->start : Time{});
}

void Stage::plan_parts(Parts parts) {
  parts_ = std::move(parts);
  Spec& spec = out_.spec();
  if (spec.elements() > std::numeric_limits<int>::max()) {
    throw ConfigError("a frame of ", spec.shape_text(), " is too large; use fewer channels");
  }
  if (parts_.delay != nullptr) plan_delay();
  if (parts_.gain != nullptr) {
    check_gains(*parts_.gain, spec);
    parts_.gain->gains->record(spec, name());
  }
  if (parts_.calibration != nullptr) parts_.calibration->plan(in_.spec(), spec, name());
  plan_validity();
  // Double precision holds numbers that become infinite in single.
  if (in_.spec().dtype == DType::f64 || in_.spec().dtype == DType::cf64) out_.may_be_non_finite();
  if (parts_.quantize != nullptr) plan_quantize();
  const bool finds_scale = parts_.quantize != nullptr && !*parts_.quantize->scale;
  if (finds_scale) in_.show_weights_on_host();
  const bool has_factors =
      parts_.gain != nullptr || parts_.calibration != nullptr || parts_.quantize != nullptr;
  const std::int64_t channels = spec.size("channel");
  const std::int64_t delay_bytes =
      (window_frames * sizeof(Track) * spec.elements() / channels) + (channels * sizeof(Tuning));
  set_scratch(parts_.scratch_bytes + (has_factors ? spec.elements() * size_of(DType::cf32) : 0) +
                  (parts_.delay != nullptr ? delay_bytes : 0) +
                  (finds_scale ? ScaleFinder::scratch_bytes(spec) : 0),
              parts_.scratch_bytes_per_frame);
}

void Stage::plan_delay() {
  const DelayParams& params = *parts_.delay;
  const DelayModel model(params, in_.spec(), origin());
  if (!model.is_constant()) static_cast<void>(in_.spec().require_clock());
  if (!origin_) check_limits(schedule());
  Spec& spec = out_.spec();
  if (*params.phase_center) {
    spec.phase_center = *params.phase_center;
  } else if (params.polynomials.given()) {
    spec.phase_center.reset();
    std::string& by = spec.attributes[label::phased_by];
    by += concat(by.empty() ? "" : " and ", "delay polynomials",
                 models_ > 1 ? concat(" (model ", models_, ")") : "");
  } else if (!(model.corrects_cables() && spec.telescope->has_delays())) {
    warn(
        "there is no delay to correct: no 'phase_center', no 'polynomials', and no cable delays "
        "left in the antenna table");
  }
  spec.cables_corrected = spec.cables_corrected || model.corrects_cables();
}

// A limit that the description decides is refused. One that may never be reached is left to the
// run.
void Stage::check_limits(DelaySchedule schedule) const {
  const std::optional<Clock>& clock = out_.spec().clock;
  const auto [first, end, is_scheduled] = detail::scan_frames(*this, in_.spec());
  if (end == first && in_.spec().frames != 0) return;  // The schedule gives it no time.
  std::optional<Loss> loss;
  if (!standing_in_ || is_scheduled) {
    loss = schedule.first_loss(first / parts_.stride,
                               (end.value_or(first) - parts_.overlap) / parts_.stride);
  } else if (!*parts_.delay->phase_center) {
    // It is not known when a live change applies, but polynomials should serve at their epoch.
    const bool even = clock && !clock->times;
    loss = schedule.loss_at(
        even ? std::max<std::int64_t>(0, clock->frame_at(schedule.model().epoch())) : 0);
  }
  if (loss) throw ConfigError(loss->text);
  if (!standing_in_ && *parts_.delay->phase_center) {
    Spec scan = in_.spec();
    scan.frames = end;
    require_known(**parts_.delay->phase_center, scan);
  }
  check_horizon(schedule);
  if (standing_in_ || end || !clock || clock->times) return;
  loss = schedule.first_loss(0, static_cast<std::int64_t>(night_s * clock->rate.value()));
  if (loss) warn(loss->text, ". If the run lasts that long, the inputs concerned will be flagged");
}

void Stage::check_horizon(const DelaySchedule& schedule) const {
  if (!schedule.model().horizon_warning().empty()) warn(schedule.model().horizon_warning());
}

// With a delay or a gain, any input may have to be flagged after a live change, so each has a
// weight of its own. A filter bank's channels get theirs only where that is needed or cheap.
void Stage::plan_validity() {
  const Spec spec = whole_of(out_.spec());  // So that all ranks decide alike.
  const GainParams* gain = parts_.gain;
  const bool banked = gain != nullptr && parts_.filter_bank;
  const bool by_channel = banked && dead_in_some_channels(*gain, spec);
  if (!settled()) {
    flags_inputs_ = gain != nullptr || parts_.delay != nullptr;
    flags_channels_ = banked
                          ? by_channel || (!in_.spec().validity && differ_by_channel(*gain, spec))
                          : gain != nullptr;
    if (parts_.calibration != nullptr) flags_inputs_ = flags_channels_ = true;
  }
  if (banked) {
    gain->gains.require(
        flags_inputs_ ? flags_channels_ || !by_channel
                      : std::ranges::none_of(gain_factors(*gain, spec), is_dead),
        "are zero or not finite where this block's weights cannot show it; start the run with "
        "such gains, or put them in a 'gain' block after it");
  }
  if (!flags_inputs_) return;
  Validity validity;
  for (const Axis& axis : spec.axes) {
    const bool wanted = axis.name != "channel" || flags_channels_;
    if (wanted && axis.size > 1 && validity.axes.size() < CellMap::most_axes)
      validity.axes.push_back(axis.name);
  }
  if (parts_.quantize != nullptr) validity.run = window_frames;
  out_.refines_validity(validity);
}

void Stage::plan_quantize() {
  const QuantizeParams& params = *parts_.quantize;
  params.bits.require(*params.bits == 8 || *params.bits == 4, "must be 8 or 4");
  if (*params.rms) {
    params.rms.require(!*params.scale, "is for a scale found from the data; drop it or 'scale'");
    params.rms.require(**params.rms > 0 && **params.rms <= params.limit(),
                       "must be above 0 and at most ", params.limit(), " steps");
  }
  Spec& spec = out_.spec();
  if (!origin_) scale_ = std::make_shared<std::vector<float>>(stated_scale(params, spec));
  spec.scale = output_scale();
  if (is_complex(spec.dtype)) {
    spec.dtype = *params.bits == 8 ? DType::ci8 : DType::ci4;
    if (spec.find("channel") == nullptr || spec.axes[0].name == "channel") out_.offers_tiles();
  } else {
    spec.dtype = DType::i8;
  }
  // Delays and phases are evaluated for groups of spectra. If the groups moved with the gulp, a few
  // samples would round differently.
  set_gulp_multiple(window_frames * parts_.stride);
}

DelaySchedule Stage::schedule() const {
  return {DelayModel(*parts_.delay, in_.spec(), origin()), out_.spec(), parts_.shifting};
}

}  // namespace fringe::fengine
