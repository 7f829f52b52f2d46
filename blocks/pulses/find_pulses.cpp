// The block `find_pulses`: a search for single dispersed pulses. PulseSearch finds peaks on the
// block's device. They are copied to the host, where a Sifter makes candidates of them.
#include <array>
#include <cmath>

#include "blocks/kit/index_tables.h"
#include "blocks/kit/total_power.h"
#include "blocks/pulses/dispersion.h"
#include "blocks/pulses/pulse_search.h"
#include "blocks/pulses/sifter.h"
#include "core/block/hints.h"
#include "fringe/block.h"
#include "fringe/records.h"

namespace fringe::pulses {
namespace {

class FindPulses : public Block {
  Param<double> max_dm_{this, "max_dm", "The largest dispersion measure to try, in pc/cm^3"};
  Param<double> min_dm_{this, "min_dm", "Events below this count as undispersed", 0};
  Param<double> threshold_{this, "threshold", "The least signal-to-noise ratio of a candidate", 7,
                           live};
  Param<Duration> max_width_{this, "max_width", "The widest pulse to try", Duration{1024, true}};
  Param<std::vector<Value>> bad_bands_{
      this,
      "bad_bands",
      "Leaves out the channels centred in each {from: FREQUENCY, to: FREQUENCY}",
      {}};
  Param<std::optional<int>> max_beams_{
      this, "max_beams",
      "An event in more beams is interference; by default half of them, but at least 2"};
  Param<int> max_rate_{this, "max_rate", "The most candidates in any second", 50};
  Param<bool> keep_undispersed_{this, "keep_undispersed",
                                "Gives candidates also where no dispersion can be seen", false};
  Param<bool> keep_narrowband_{
      this, "keep_narrowband",
      "Gives candidates also where an eighth of the band holds most of one", false};
  Input<> in_{this, "in",
              "Raw powers with a 'channel' axis, and any beams; polarisations are added"};
  RecordOutput out_{this, "out", "A record for each pulse, at its middle in the highest channel"};
  // In the order of Verdict.
  std::array<Counter, 6> verdicts_{
      {{this, "candidates", "Records given"},
       {this, "undispersed", "Events without dispersion, or below 'min_dm'"},
       {this, "narrowband", "Events in a small part of the band"},
       {this, "wandering_baseline",
        "Wide events that do not stand out of how the baseline wanders"},
       {this, "in_many_beams", "Events in more than 'max_beams' at once"},
       {this, "over_limit", "Events beyond 'max_rate', or too many to look at"}}};
  Counter left_out_{this, "left_out_samples", "Samples of channels that were dead or unsteady"};

  SearchShape shape_;
  double frames_per_dm_ = 1;
  TotalPower power_;
  Buffer<Lane> lanes_;
  std::optional<PulseSearch> search_;
  std::array<Findings, Step::most_deferred> found_;
  std::int64_t steps_ = 0;
  std::int64_t frames_ = 0;     // Of the sequence.
  std::int64_t samples_ = 0;    // Of the run.
  std::vector<double> in_use_;  // For each beam, as Opening::result() takes it.
  std::optional<Sifter> sifter_;
  std::vector<Pulse> peaks_;

  [[nodiscard]] Devices devices() const override { return Devices::both; }

  void plan() override {
    const Spec& input = in_.spec();
    if (is_complex(input.dtype)) {
      throw ConfigError("it searches powers, but the input is ", input.shape_text(),
                        "; put a 'detect' block before this one");
    }
    frames_per_dm_ = sweep_frames_per_dm(input);
    in_.require_types({DType::u8, DType::f32});
    in_.require_finite();
    require_addressable(input);
    power_ = TotalPower::of(input);
    const double sweep = std::ceil((*max_dm_ * frames_per_dm_) - 1e-9);
    max_dm_.require(sweep >= 1 && sweep <= most_delay, "is a sweep of ", sweep,
                    " frames, but must be 1 to 2^20; 'reduce' makes frames longer");
    min_dm_.require(*min_dm_ >= 0 && *min_dm_ < *max_dm_, "must be from 0 up to 'max_dm'");
    threshold_.require(*threshold_ >= 3 && *threshold_ < 1e6, "must be from 3 to a million");
    const std::int64_t width = max_width_->frames(input);
    max_width_.require(width >= 1 && width <= 1 << 15, "is ", width,
                       " frames, but must be 1 to 32768; 'reduce' makes frames longer");
    max_beams_.require(max_beams_->value_or(1) >= 1, "must be at least 1");
    bad_bands_.require(std::ranges::count(bad_channels(), false) > 0, "leave no channel to search");
    max_rate_.require(*max_rate_ >= 1, "must be at least 1");

    shape_ = {sweep_positions(input.band->frequencies_hz),
              power_.beams,
              static_cast<int>(sweep),
              static_cast<int>(width),
              round_frames,
              full_resolution_delay(*input.band)};
    out_.spec() = input;
    out_.spec().attributes[stated::search_frame_s] = concat(1 / even_rate_hz(input));
    out_.spec().attributes[stated::search_dm_step] = concat(1 / frames_per_dm_);
    out_.set_columns({{"dm", "pc cm-3"},
                      {"width_s", "s"},
                      {"snr"},
                      {.name = "beam", .is_integer = true},
                      {.name = "members", .is_integer = true},
                      {.name = "beams", .is_integer = true},
                      {"sweep_s", "s"}});
    out_.set_lag(Sifter::lag(shape_.max_delay, shape_.max_width));
    set_gulp_multiple(round_frames);
    set_tail(Tail::keep);
    plan_sizes();
  }

  [[nodiscard]] std::vector<bool> bad_channels() const {
    const std::vector<double>& hz = in_.spec().band->frequencies_hz;
    std::vector<bool> bad(hz.size());
    for (const Value& band : *bad_bands_) {
      band.allow_keys({"from", "to"});
      const auto [low, high] = std::minmax(
          {parse<Frequency>(band.at("from")).hz(), parse<Frequency>(band.at("to")).hz()});
      if (high < std::ranges::min(hz) || low > std::ranges::max(hz))
        warn("the bad band from ", si(low, "Hz"), " to ", si(high, "Hz"),
             " lies outside the channels");
      for (std::size_t channel = 0; channel < hz.size(); ++channel) {
        if (hz[channel] >= low && hz[channel] <= high) bad[channel] = true;
      }
    }
    return bad;
  }

  // Samples are made twice as long once a channel smears a pulse over a whole one. A short sweep
  // costs little, and is searched at the full rate anyway.
  static int full_resolution_delay(const Band& band) {
    const auto [lowest_hz, highest_hz] = std::ranges::minmax(band.frequencies_hz);
    const auto channels = static_cast<double>(band.frequencies_hz.size());
    const double across =
        band.channel_width_hz > 0 ? (highest_hz - lowest_hz) / band.channel_width_hz : 0;
    const double trials = std::clamp(across, channels, 4 * channels);
    return 2 * static_cast<int>(std::clamp<double>(trials, 4096, Detection::most_trials) / 2);
  }

  void plan_sizes() {
    // Each row of the tree is a little longer than the step, so a step should not be short.
    const std::int64_t samples = power_.beams * std::max<std::int64_t>(std::ssize(shape_.positions),
                                                                       shape_.delays_in(0) / 16);
    const std::int64_t frames =
        device().is_gpu() ? std::clamp<std::int64_t>((128 << 20) / samples, 1024, 1 << 16) : 1024;
    prefer_gulp(frames);
    detail::declare_scratch(*this, [shape = shape_, on = device()](std::int64_t gulp) mutable {
      shape.gulp = gulp;
      return PulseSearch::bytes(on, shape);
    });
    set_path(concat(shape_.delays_in(0) + 1, " trials at the full rate, up to DM ",
                    std::round(shape_.delays_in(0) / frames_per_dm_), "; ", shape_.octaves() - 1,
                    " octaves of longer samples"));
  }

  void prepare() override { make_search(); }

  void make_lanes() {
    const Spec& input = in_.spec();
    const std::int64_t channels = input.size("channel");
    const CellMap cells = CellMap::of(input);
    std::vector<Lane> lanes;
    for (std::int64_t row = 0; row < power_.beams * channels; ++row) {
      const std::int64_t element = power_.element(row / channels, row % channels);
      lanes.push_back({static_cast<int>(element), static_cast<int>(cells.cell(element)),
                       static_cast<int>(row), 0});
    }
    std::ranges::sort(lanes, {}, &Lane::element);
    std::vector<int> lane_of(lanes.size());
    for (int i = 0; const Lane& lane : lanes) lane_of[lane.row] = i++;
    const std::vector<bool> bad = bad_channels();
    for (Lane& lane : lanes) {
      const std::int64_t channel = lane.row % channels;
      lane.neighbour = bad[channel] ? -1 : lane_of[lane.row + (channel + 1 < channels ? 1 : -1)];
    }
    refill(lanes_, executor(), lanes);
  }

  // A retune needs other tables.
  void make_search() {
    make_lanes();
    shape_.gulp = gulp();
    if (search_ && search_->shape() == shape_) return;
    executor().synchronize();
    search_.reset();
    search_.emplace(executor(), shape_);
    for (Findings& found : found_) found = search_->make_findings();
  }

  void begin_sequence() override {
    make_search();
    search_->restart();
    frames_ = 0;
    in_use_.assign(shape_.streams, 0);
    sifter_.emplace(shape_.positions, shape_.streams, shape_.max_delay, shape_.max_width,
                    [this](const Pulse& pulse, Verdict verdict) { report(pulse, verdict); });
  }

  void process(Step& step) override {
    const Spec& input = in_.spec();
    const int frames = step.frames(in_);
    const CellMap cells = CellMap::of(input);
    Findings& found = found_[steps_++ % found_.size()];
    search_->run(
        {step.read_bytes(in_).data(), input.dtype == DType::u8, step.weights(in_), input.elements(),
         frames, lanes_.data(), static_cast<int>(lanes_.size()), static_cast<int>(power_.second),
         static_cast<int>(cells.cell(power_.first + power_.second) - cells.cell(power_.first))},
        *threshold_, found);
    frames_ += frames;
    samples_ += frames * lanes_.size();
    step.then([this, &found, frames, rules = rules()] {
      for (int round = 0; round * round_frames < frames; ++round)
        sift(found, round, std::min(frames - (round * round_frames), round_frames), rules);
    });
  }

  void end_sequence(Step& step) override {
    if (search_->opening().is_unseen_after(frames_)) {
      Findings& found = found_[steps_++ % found_.size()];
      search_->look_back(*threshold_, found);
      step.then([this, &found] {
        peaks_.clear();
        add_look(found, frames_, rules());
        verdicts_.back().add(sifter_->add_peaks(peaks_, rules()));
      });
    }
    step.then([this] {
      sifter_->finish(rules());
      if (frames_ > 0 && frames_ <= shape_.max_delay)
        warn(
            "a sequence is shorter than the sweep of 'max_dm', so only lower DMs were searched in "
            "it");
      if (2 * left_out_.value() > samples_)
        warn("most samples were left out, because their channels were constant or unsteady");
    });
  }

  [[nodiscard]] SiftingRules rules() const {
    return {*threshold_,
            *min_dm_ * frames_per_dm_,
            *keep_undispersed_,
            *keep_narrowband_,
            max_beams_->value_or(std::max<std::int64_t>(2, shape_.streams / 2)),
            *max_rate_,
            even_rate_hz(in_.spec())};
  }

  void sift(const Findings& found, int round, int frames, const SiftingRules& rules) {
    const SearchShape& shape = search_->shape();
    const std::int64_t places = shape.round_places();
    peaks_.clear();
    for (int beam = 0; beam < shape.streams; ++beam) {
      const std::int64_t index = (beam * shape.rounds()) + round;
      left_out_.add(found.summaries.data()[index].left_out);
      in_use_[beam] += found.summaries.data()[index].share * round_frames;
      sifter_->watch_baseline(beam, found.summaries.data()[index]);
      for (const Peak& peak : found.peaks.span().subspan(index * places, places)) {
        if (peak.snr != 0) peaks_.push_back(Pulse::of(peak, sifter_->frame(), beam));
      }
    }
    if (search_->opening().looks_after(sifter_->frame() + frames))
      add_look(found, sifter_->frame() + frames, rules);
    verdicts_.back().add(sifter_->add_peaks(peaks_, rules));
    sifter_->end_round(rules);
  }

  void add_look(const Findings& found, std::int64_t frames, const SiftingRules& rules) {
    for (int beam = 0; beam < std::ssize(in_use_); ++beam) {
      sifter_->add_look(
          beam,
          search_->opening().result(found.looks, frames, beam, in_use_[beam], rules.threshold),
          rules, peaks_);
    }
  }

  void report(const Pulse& pulse, Verdict verdict) {
    verdicts_.at(static_cast<int>(verdict)).add();
    if (verdict == Verdict::over_limit) {
      warn("over ", *max_rate_, " candidates came in a second, and some are left out; raise ",
           "'threshold' or 'max_rate'");
    }
    if (verdict != Verdict::candidate) return;
    const Clock& clock = *in_.spec().clock;
    const double rate_hz = clock.rate.value();
    const double whole = std::floor(pulse.middle);
    out_.add(clock.time_of(static_cast<std::int64_t>(whole)).plus((pulse.middle - whole) / rate_hz),
             {static_cast<float>(pulse.delay / frames_per_dm_), pulse.width / rate_hz, pulse.snr,
              static_cast<double>(pulse.beam), static_cast<double>(pulse.all_members),
              static_cast<double>(pulse.beams()), static_cast<float>(pulse.delay / rate_hz)});
  }
};

}  // namespace

FRINGE_BLOCK(FindPulses, "find_pulses", "Searches powers for single dispersed pulses");

}  // namespace fringe::pulses
