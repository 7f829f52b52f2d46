// The block `channelize`.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "blocks/fengine/filter_engine.h"
#include "blocks/fengine/stage.h"
#include "blocks/fengine/whole_levels.h"
#include "blocks/kit/joins.h"
#include "core/block/duties.h"
#include "core/block/hints.h"
#include "core/block/joins.h"

namespace fringe::fengine {
namespace {

constexpr double most_shift = 1 << 29;

struct ShiftingDelayParams : DelayParams {
  explicit ShiftingDelayParams(ParamSet* set) : DelayParams{set} {}

  Param<std::optional<Seconds>> max_delay{
      owner, "max_delay",
      "The largest delay of either sign to hold samples for; by default what the model reaches"};
};

// The variance in time of the squared filter, in frames squared. It hardly depends on N.
double spread_of(FilterBank::Options options) {
  options.channels = std::min(options.channels, 16);
  const std::vector<double> h = FilterBank::filter(options);
  double variance = 0;
  for (std::size_t n = 0; n < h.size(); ++n) {
    const double time = ((static_cast<double>(n) + 0.5) / static_cast<double>(options.stride())) -
                        (options.taps / 2.0);
    variance += h[n] * h[n] * time * time;
  }
  return variance;
}

class Channelize : public Stage, public ReadsPacked, public detail::Joinable {
 public:
  Channelize()
      : Stage("Real or complex voltages; channels that they have are split further",
              "[channel, ...] as cf32, or ci8 or ci4 with a scale; upper sideband",
              {.delay = true, .gain = true, .quantize = true}) {}

 private:
  Param<int> channels_{this, "channels", "Channels to make, from each that the input has"};
  Param<int> taps_{this, "taps", "The filter's length, in spectra", 16};
  Choice window_{this,
                 "window",
                 "What the sinc is tapered with; none with 1 tap is a plain FFT",
                 {"hann", "hamming", "blackman", "none"}};
  Group<ShiftingDelayParams> delay_{this, "delay", "As the block, but whole samples are shifted",
                                    live};
  Group<GainParams> gain_{this, "gain", "As the block", live};
  Group<CalibrateParams> calibrate_{this, "calibrate", "As the block"};
  Group<QuantizeParams> quantize_{this, "quantize", "As the block"};

  Calibration calibration_{this, *calibrate_, [this](const std::string& text) { warn(text); }};
  bool calibrates_ = false;
  FilterSetup setup_;
  std::int64_t lead_ = 0;
  std::int64_t trail_ = 0;
  std::unique_ptr<FilterEngine> engine_;
  bool detects_ = false;

  detail::JoinOffer offer(std::span<Block* const> chain) override {
    auto* detector = dynamic_cast<Detects*>(chain.front());
    if (detector == nullptr || !device().is_gpu() ||
        GpuChoice::of(setup_, device()).way != GpuWay::long_spectra)
      return {};
    if (detector->detection() != DetectionMode::power)
      return {0, "it makes only the power of each sample"};
    return {1, "it makes the powers itself", [this, detector] {
              detects_ = true;
              detector->take_powers();
            }};
  }

  void stand_in_for(const Block& running) override {
    Stage::stand_in_for(running);
    lead_ = static_cast<const Channelize&>(running).lead_;
    trail_ = static_cast<const Channelize&>(running).trail_;
    calibrates_ = static_cast<const Channelize&>(running).calibrates_;
    detects_ = static_cast<const Channelize&>(running).detects_;
  }

  void plan() override {
    channels_.require(*channels_ >= 1, "must be at least 1");
    taps_.require(*taps_ >= 1, "must be at least 1");
    if (!settled()) calibrates_ = calibrate_.given() || calibration_.is_wanted();
    calibrate_.require(calibrates_ || !calibrate_.given(),
                       "can change only in a run that started with it");
    plan_input();
    const Spec& input = in_.spec();
    const bool lower = input.band && input.band->sideband == Sideband::lower;
    const auto coarse = static_cast<int>(input.size("channel"));
    setup_ = {{*channels_, *taps_, window_.as<FilterBank::Window>(), input.dtype,
               static_cast<int>(input.elements() / coarse)},
              coarse,
              lower && is_complex(input.dtype)};
    setup_.quantised = quantize_.given();
    if (input.layout == Layout::packed) setup_.packing = input.packing;
    if (setup_.packing && size_of(input.dtype) == (setup_.is_real() ? 4 : 8)) {
      if (const auto whole = WholeLevels::of(input.packing))
        setup_.bank.dtype = whole->type(!setup_.is_real());
    }
    setup_.check();
    if (device().is_gpu()) set_path(GpuChoice::of(setup_, device()).text);
    if (delay_.given() && !settled()) plan_margin();
    if (delay_.given() && standing_in()) check_margin();

    const std::int64_t stride = setup_.bank.stride();
    Parts parts{.delay = delay_.given() ? &*delay_ : nullptr,
                .gain = gain_.given() ? &*gain_ : nullptr,
                .calibration = calibrates_ ? &calibration_ : nullptr,
                .quantize = quantize_.given() ? &*quantize_ : nullptr,
                .conjugate = lower && setup_.is_real(),
                .filter_bank = true,
                .stride = stride,
                .overlap = ((*taps_ - 1) * stride) + lead_ + trail_,
                .shifting = {.lead = lead_, .trail = trail_, .spread = spread_of(setup_.bank)},
                .scratch_bytes = setup_.scratch_bytes(device()),
                .scratch_bytes_per_frame = input.elements() * size_of(setup_.bank.dtype)};
    plan_output(parts.shifting);
    set_overlap(parts.overlap);
    set_operations(static_cast<double>(input.elements() * (setup_.is_real() ? 1 : 2)) *
                   ((2 * *taps_) + (2.5 * std::log2(stride))));
    out_.set_ratio(1, stride);
    plan_gulp(stride, parts.overlap);
    plan_parts(std::move(parts));
    detail::limit_scratch(*this, setup_.chunk(device()) * stride);
    if (detects_) out_.spec() = powers_of(out_.spec(), DetectionMode::power);
  }

  // Steps hold whole runs of the packing, as well as whole windows of spectra.
  [[nodiscard]] std::string refusal(const Spec& packed) const override {
    constexpr std::int64_t longest_step_bytes = 256 << 20;
    const std::int64_t unit = setup_.bank.stride() * (quantize_.given() ? window_frames : 1);
    const std::int64_t step = std::lcm(unit, packed.quantum());
    if (!device().is_gpu()) return "only a GPU's filter bank decodes samples";
    if (step == unit || packed.bytes(step) <= longest_step_bytes) return "";
    return concat("runs of ", packed.quantum(), " samples and whole spectra would meet too seldom");
  }

  void plan_input() {
    if (in_.spec().find("baseline") != nullptr) {
      throw ConfigError("the input is visibilities; put 'channelize' before 'correlate'");
    }
    if (in_.spec().clock && in_.spec().clock->times) {
      throw ConfigError("the input's frames are unevenly spaced, so they have no spectrum");
    }
    in_.require_types(sample_types);
    std::vector<std::string> order = in_.spec().axis_names();
    if (std::erase(order, "channel") > 0) order.insert(order.begin(), "channel");
    if (calibrates_) {
      static_cast<void>(in_.spec().axis("antenna"));
      const Spec& input = in_.spec();
      calibrate_.require(
          input.elements() == input.size("channel") * input.size("antenna") * input.size("pol"),
          "needs an input with only the axes channel, antenna and pol, not ", input.shape_text());
      if (std::erase(order, "pol") > 0) order.emplace_back("pol");
    }
    in_.require_order(order);
  }

  // Decides how many samples are held on each side of a spectrum, for the whole-sample shifts.
  void plan_margin() {
    const Spec& input = in_.spec();
    const double rate_hz = input.require_clock().rate.value();
    const DelayModel model(*delay_, input, origin());
    Interval delays_s;
    if (const std::optional<Seconds>& most = *delay_->max_delay) {
      delay_->max_delay.require(most->s >= 0, "must not be negative");
      delays_s = {-most->s, most->s};
    } else if (input.frames) {
      delays_s = model.bounds_s({0, static_cast<double>(*input.frames) / rate_hz});
    } else {
      // Hold what a night's drift reaches if that costs little time and memory; else an hour's.
      constexpr double hour_s = 3600;
      constexpr double cheap_bytes = 64 << 20;
      const double frame_bytes =
          static_cast<double>(whole_of(input).elements() * size_of(input.dtype));
      delays_s = model.bounds_s({0, night_s});
      if (std::max(-delays_s.low, delays_s.high) >
          std::min(1.0, cheap_bytes / frame_bytes / rate_hz)) {
        delays_s = model.bounds_s({0, hour_s});
      }
    }
    const double reach_s = std::max(-delays_s.low, delays_s.high);
    delay_.require(reach_s * rate_hz < most_shift, "reaches ", si(reach_s, "s"),
                   ", which is too many samples to hold; polynomials are in seconds, and count "
                   "from their 'epoch'");
    lead_ = round_up(std::max(0LL, std::llround(-delays_s.low * rate_hz)), setup_.bank.stride());
    trail_ = std::max(0LL, std::llround(delays_s.high * rate_hz));
  }

  // A live change cannot have more samples held. Polynomials are checked by the Stage.
  void check_margin() const {
    const std::optional<Seconds>& most = *delay_->max_delay;
    if (!most && !*delay_->phase_center) return;
    const Interval delays_s = most ? Interval{-most->s, most->s}
                                   : DelayModel(*delay_, in_.spec(), origin()).bounds_s({0, 0});
    const double rate_hz = in_.spec().require_clock().rate.value();
    delay_.require(std::llround(-delays_s.low * rate_hz) <= lead_ &&
                       std::llround(delays_s.high * rate_hz) <= trail_,
                   "could reach ", si(std::max(-delays_s.low, delays_s.high), "s"),
                   ", which is beyond the samples held; start the run with a larger 'max_delay'");
  }

  void plan_output(Shifting& shifting) {
    const Spec& input = in_.spec();
    Spec& spec = out_.spec() = input;
    spec.dtype = DType::cf32;
    Axis channel{"channel"};
    if (input.find("channel") != nullptr) {
      channel = spec.axes.front();
      spec.axes.erase(spec.axes.begin());
      out_.splits("channel");
    }
    spec.axes.insert(spec.axes.begin(), {.name = "channel",
                                         .size = channel.size * *channels_,
                                         .offset = channel.offset * *channels_,
                                         .global_size = channel.global_size * *channels_});

    const std::int64_t stride = setup_.bank.stride();
    const std::int64_t half_samples = ((*taps_ - 1) * stride) + (2 * lead_);
    out_.set_time_offset({half_samples, 2});
    if (input.clock) {
      const Rational rate = input.clock->rate;
      spec.clock = Clock{input.clock->start.after(half_samples, rate * 2), rate / stride};
    }
    if (input.band) plan_band(*spec.band, shifting);
  }

  void plan_band(Band& band, Shifting& shifting) const {
    const double rate_hz = in_.spec().require_clock().rate.value();
    const auto stride = static_cast<double>(setup_.bank.stride());
    const double sign = setup_.is_real() && band.sideband == Sideband::lower ? -1 : 1;
    const int first_bin = setup_.is_real() ? 0 : -(*channels_ / 2);
    std::vector<double> frequencies_hz;
    for (const double center_hz : band.frequencies_hz) {
      const double zero_hz = center_hz - (setup_.is_real() ? sign * rate_hz / 4 : 0);
      for (int bin = first_bin; bin < first_bin + *channels_; ++bin) {
        frequencies_hz.push_back(zero_hz + (sign * bin * rate_hz / stride));
        if (delay_.given()) shifting.turns_per_sample.push_back(sign * bin / stride);
      }
    }
    shifting.sample_rate_hz = rate_hz;
    band = {std::move(frequencies_hz), rate_hz / stride, Sideband::upper};
  }

  // Every step reads the overlap again, so a step should be several times as long. On a GPU it
  // should also bring every multiprocessor several rounds of work.
  void plan_gulp(std::int64_t stride, std::int64_t overlap) {
    if (in_.spec().live) return;
    const bool gpu = device().is_gpu();
    const std::int64_t numbers = in_.spec().elements() * (setup_.is_real() ? 1 : 2);
    const std::int64_t frame_bytes =
        std::max(in_.spec().elements() * size_of(in_.spec().dtype) / (gpu ? 2 : 1),
                 numbers * (quantize_.given() ? 1 : 4));
    const std::int64_t usual = (gpu ? 256 << 20 : 1 << 20) / frame_bytes;
    const std::int64_t most = (gpu ? 512 << 20 : 64 << 20) / frame_bytes;
    std::int64_t wanted =
        std::max(usual, std::min(std::max(4 * overlap, batch_frames * stride), most));
    if (wanted >= batch_frames * stride) wanted = round_up(wanted, batch_frames * stride);
    prefer_gulp(std::max<std::int64_t>(wanted, 1));
  }

  void prepare() override {
    Stage::prepare();
    make_engine();
  }

  void make_engine() {
    FilterSetup setup = setup_;
    setup.most_spectra = gulp() / setup.bank.stride();
    engine_.reset();
    engine_ = FilterEngine::make(executor(), setup);
  }

  void transform(Step& step, std::int64_t first, std::int64_t count,
                 const Finish& finish) override {
    // A new sequence may be of the other sideband, or have other codes.
    const FilterSetup& made = engine_->setup();
    if (made.conjugate_samples != setup_.conjugate_samples || made.packing != setup_.packing)
      make_engine();
    engine_->run(step.read_bytes(in_).data(), lead_ + trail_, count, finish,
                 first * setup_.bank.stride());
  }
};

}  // namespace

FRINGE_BLOCK(Channelize, "channelize",
             "A polyphase filter bank, with delay, gain and quantisation in the same pass");
FRINGE_DUTY(channelises, "channelize");

}  // namespace fringe::fengine
