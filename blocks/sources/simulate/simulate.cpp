#include <bit>

#include "blocks/sources/simulate/signal_params.h"
#include "fringe/kit/source_params.h"

namespace fringe {
namespace {

using simulate::Signal;

class Simulate : public Block {
  template <class T>
  using Optional = Param<std::optional<T>>;

  Optional<int> antennas_{this, "antennas", "How many; by default the telescope's, or one"};
  Param<int> pols_{this, "pols", "Polarisations: 1 or 2", 2};
  Optional<int> channels_{this, "channels", "Gives spectra of this many channels, not raw samples"};
  Param<DType> dtype_{this, "dtype", "i8 or f32 (real); ci4, ci8, cf16 or cf32", DType::cf32};
  Optional<Duration> duration_{this, "duration", "How much to make; endless if left out"};
  Param<double> noise_{this, "noise", "The rms of each receiver's own noise", 1.0};
  Param<simulate::Sources> sources_{
      this, "sources",
      "Unpolarised point sources; flux is the power in each polarisation. With pulse: {at, width, "
      "dm}, one shines only once",
      simulate::Sources{}};
  Param<std::vector<simulate::Tone>> tones_{this, "tones", "Sinusoids at sky frequencies",
                                            std::vector<simulate::Tone>{}};
  Group<simulate::GainParams> gains_{this, "gains", "Gives each input a random gain"};
  Param<std::vector<simulate::Fault>> faults_{this, "faults", "What goes wrong, and when",
                                              std::vector<simulate::Fault>{}};
  Optional<double> rms_{this, "rms",
                        "Scales the sum to this rms per real number; by default 16 for "
                        "8 bits and 2.8 for 4, and floats are not scaled"};
  Param<std::int64_t> seed_{this, "seed", "Chooses the noise", 0};
  Param<bool> repeat_{this, "repeat", "Fills the ring once and then costs nothing", false};
  Optional<Duration> period_{this, "period", "How much data repeats; by default about 16 MB"};
  SourceParams source_{this};
  Output<> out_{this, "out", "Voltages: [time, antenna, pol] or [time, channel, antenna, pol]"};

  Spec whole_;  // Of all ranks together.
  simulate::Sky sky_;
  std::optional<simulate::Simulator> simulator_;
  std::int64_t period_frames_ = 0;
  Buffer<std::byte> one_period_;

  [[nodiscard]] Devices devices() const override { return Devices::both; }

  void plan() override {
    Spec& spec = whole_ = {};
    plan_shape(spec);
    source_.describe(spec, {.sample_rate = 1'000'000,
                            .start_time = Time::parse("2025-01-01T00:00:00Z"),
                            .critically_sampled = channels_->has_value()});
    if (*duration_) {
      spec.frames = (*duration_)->frames(spec);
      duration_.require(*spec.frames > 0, "is shorter than one sample");
    }
    plan_sky(spec);
    spec.finite = !may_overflow(spec.dtype);
    out_.spec() = source_.share(spec);
    if (sky_.instrument.has_outages()) out_.own_validity(Validity{});
    plan_gulps(spec);
  }

  void plan_shape(Spec& spec) const {
    constexpr std::array types{DType::i8,  DType::f32,  DType::ci4,
                               DType::ci8, DType::cf16, DType::cf32};
    dtype_.require(std::ranges::count(types, *dtype_) == 1,
                   "must be i8, f32, ci4, ci8, cf16 or cf32");
    dtype_.require(!*channels_ || is_complex(*dtype_), "must be complex when there are 'channels'");
    pols_.require(*pols_ == 1 || *pols_ == 2, "must be 1 or 2");
    const int listed = telescope() ? static_cast<int>(telescope()->antennas.size()) : 0;
    const int antennas = antennas_->value_or(std::max(listed, 1));
    antennas_.require(antennas >= 1 && antennas <= 1 << 24, "must be between 1 and 2^24");
    antennas_.require(listed == 0 || listed == antennas, "differs from the ", listed,
                      " rows of the antenna table; leave it out");
    spec.dtype = *dtype_;
    spec.telescope = telescope();
    spec.axes = {{"antenna", antennas}, {"pol", *pols_}};
    if (!*channels_) return;
    channels_.require(**channels_ >= 1 && **channels_ <= 1 << 24, "must be between 1 and 2^24");
    spec.axes.insert(spec.axes.begin(), {"channel", **channels_});
  }

  void plan_sky(const Spec& spec) {
    noise_.require(*noise_ >= 0, "is negative");
    sky_ = {*noise_, sources_->list, static_cast<std::uint64_t>(*seed_)};
    if (!sky_.signals.empty() || !tones_->empty() || gains_.given() || faults_.given()) {
      sky_.instrument = {spec, gains_.given() ? &*gains_ : nullptr, *faults_, sky_.seed};
    }
    faults_.require(faults_->empty() || !*repeat_,
                    "cannot come and go in data that has 'repeat: true'");
    if (!sky_.signals.empty() || !tones_->empty()) {
      const ParamBase& signals = tones_->empty() ? static_cast<const ParamBase&>(sources_) : tones_;
      signals.require(spec.band.has_value(), "need a sky frequency; give 'center_frequency'");
    }
    for (Signal tone : *tones_) {
      tones_.require(simulate::channel_of(*spec.band, *tone.tone_hz).has_value(), "has one at ",
                     si(*tone.tone_hz, "Hz"), ", outside the band; give sky frequencies");
      if (!is_complex(spec.dtype)) tone.flux /= 2;
      sky_.signals.push_back(tone);
    }

    double power = *noise_ * *noise_;
    for (const Signal& signal : sky_.signals) {
      power += signal.pulse ? 0 : signal.flux;
      sources_.require(!signal.pulse || signal.pulse->dm == 0 || *channels_,
                       "have a dispersed pulse, which needs 'channels'");
      if (signal.direction.position) require_known(*signal.direction.position, spec);
      if (!signal.direction.position && signal.direction.enu == Vector3{}) continue;
      if (!telescope() || telescope()->antennas.empty()) {
        throw ConfigError("a signal from a direction needs a 'telescope' section with 'antennas'");
      }
      if (signal.direction.position &&
          point_at(*telescope(), *signal.direction.position, spec.clock->start).w[2] < 0) {
        warn("the source at ", ValueType<SkyPosition>::show(*signal.direction.position),
             " is below the horizon at the start, and is silent until it rises");
      }
    }
    rms_.require(rms_->value_or(1) > 0, "must be above zero");
    rms_.require(!is_integer(spec.dtype) || rms_->value_or(1) <= 1e6,
                 "is far beyond the type's range");
    if ((*rms_ || is_integer(spec.dtype)) && power > 0) {
      const double rms = rms_->value_or(spec.dtype == DType::ci4 ? 2.8 : 16);
      sky_.gain = rms / std::sqrt(is_complex(spec.dtype) ? power / 2 : power);
    }
  }

  // No draw of the noise reaches 16 times its rms.
  [[nodiscard]] bool may_overflow(DType type) const {
    double amplitude = *noise_;
    for (const Signal& signal : sky_.signals) amplitude += std::sqrt(signal.flux);
    return !is_integer(type) && (gains_.given() ? 32 : 16) * amplitude * sky_.gain >
                                    (type == DType::cf16 ? 65504 : 1e38);
  }

  void plan_gulps(const Spec& spec) {
    period_.require(!*period_ || *repeat_, "needs 'repeat: true'");
    const std::int64_t in_16_mib = std::max<std::int64_t>(1, (16 << 20) / spec.bytes());
    if (*repeat_) {
      const auto usual = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(in_16_mib));
      period_frames_ = *period_ ? (*period_)->frames(spec) : usual;
      period_.require(period_frames_ > 0, "is shorter than one sample");
      out_.repeats(period_frames_);
      set_scratch(out_.spec().bytes(period_frames_));
    } else if (!device().is_gpu() && in_16_mib < 4096) {
      // Time runs along the CPU's vector registers, so wide frames should come many at once.
      prefer_gulp(std::min<std::int64_t>(in_16_mib, 256));
    }
  }

  void prepare() override {
    simulator_.emplace(executor(), whole_, out_.spec(), sky_, *repeat_ ? period_frames_ : gulp());
    if (!*repeat_) return;
    one_period_ = {executor(), out_.spec().bytes(period_frames_)};
    simulator_->render(0, period_frames_, one_period_.data());
  }

  void process(Step& step) override {
    const std::int64_t first = step.first_frame(out_);
    std::int64_t frames = step.frames(out_);
    if (const auto total = out_.spec().frames; total && first + frames >= *total) {
      frames = *total - first;
      step.produced(out_, frames);
      step.finish();
    }
    if (!*repeat_) {
      simulator_->render(first, frames, step.write_bytes(out_).data());
      mark_outages(step, first, frames);
    } else if (out_.ring_period() == 0 || first < out_.ring_period()) {
      copy_periods(first, frames, step.write_bytes(out_).data());
    }
  }

  void mark_outages(Step& step, std::int64_t first, std::int64_t frames) {
    for (std::int64_t from = 0; from < frames;) {
      const std::int64_t to = std::min(frames, sky_.instrument.next_change(first + from) - first);
      if (sky_.instrument.is_out(first + from))
        executor().zero(&step.write_weights(out_)[from], (to - from) * size_of(DType::f32));
      from = to;
    }
  }

  void copy_periods(std::int64_t first, std::int64_t frames, std::byte* output) const {
    const std::int64_t frame_bytes = out_.spec().bytes();
    for (std::int64_t done = 0; done < frames;) {
      const std::int64_t phase = (first + done) % period_frames_;
      const std::int64_t count = std::min(frames - done, period_frames_ - phase);
      executor().copy(output + (done * frame_bytes), one_period_.data() + (phase * frame_bytes),
                      count * frame_bytes);
      done += count;
    }
  }
};

}  // namespace

FRINGE_BLOCK(Simulate, "simulate",
             "Makes the voltages of noise, tones and point sources, with true delays");

}  // namespace fringe
