// Keeps the receivers of all ranks on one clock, so that one which falls silent holds up no other.
//
// The planner puts a copy behind each receiver whose data goes on to other ranks. The copies of all
// ranks work in rounds. In each, every rank says where its next frames lie in time, and all draw
// the same conclusion: wait, take a step, or begin a new sequence. In a step, a rank that has the
// frames copies them, and any other writes zeros of weight 0. So the blocks behind see the same
// frames and sequences on every rank, and their spectra and integrations stay in line.
#include <algorithm>
#include <cmath>

#include "fringe/labels.h"
#include "pipelines/run/runner.h"

namespace fringe::detail {

class Runner::Pacing {
 public:
  explicit Pacing(Runner& runner)
      : runner_(runner), inputs_(runner.inputs_), spec_(runner.state_.inputs.front()->spec) {}

  void run() {
    while (round()) {
    }
    end_sequence();
  }

 private:
  using Steady = std::chrono::steady_clock;

  static constexpr std::chrono::seconds patience{2};
  static constexpr std::chrono::milliseconds patience_when_crowded{20};
  static constexpr std::chrono::milliseconds longest_nap{5};
  /// A sequence begins at most so long before the data of most ranks does.
  static constexpr double longest_head_start_s = 4;

  /// Where a rank's next frames lie, seen from the next frame of the common sequence.
  enum class Place : std::uint8_t {
    here,
    ahead,     ///< Later, or at no frame of the sequence.
    behind,    ///< Earlier, because its sender has begun to count again.
    nowhere,   ///< None have come.
    over,      ///< None will come.
    complete,  ///< Its stream has its full length, which ends those of all.
  };

  struct Offer {
    Place place = Place::nowhere;
    std::int64_t frames = Ring::gone;  ///< The longest step that suits it.
    Time time = {};
    bool awaited = false;
    bool impatient = false;
  };

  /// Returns whether the stream goes on.
  bool round() {
    Offer own = look();
    const bool has_data = own.place < Place::nowhere;
    const bool holds_others_to_time = has_data || (own.place == Place::over && !silent_);
    if (!holds_others_to_time) waiting_since_ = Steady::now();
    own.awaited = own.place == Place::nowhere && !silent_;
    own.impatient = Steady::now() - waiting_since_ >
                    (has_data && is_crowded() ? patience_when_crowded : patience);

    const std::vector<Offer> all = runner_.state_.link->collect(own);
    const auto any = [&](Place place) { return std::ranges::count(all, place, &Offer::place) > 0; };
    stepped_ = false;
    if (any(Place::complete)) return false;
    if (std::ranges::any_of(all, &Offer::awaited) && std::ranges::none_of(all, &Offer::impatient)) {
      return true;
    }
    if (!any(Place::here) && !any(Place::ahead) && !any(Place::behind)) return !any(Place::over);

    silent_ = !has_data;
    late_since_.reset();
    if (any(Place::here)) {
      step(own, std::min(runner_.state_.gulp, std::ranges::min(all, {}, &Offer::frames).frames));
    } else {
      begin_sequence(all, any(Place::ahead) ? Place::ahead : Place::behind);
    }
    waiting_since_ = Steady::now();
    return true;
  }

  Offer look() {
    if (runner_.abandoned()) return {Place::complete};
    if (!silent_ || !stepped_) nap();
    while (own_ || enter_input()) {
      const bool ended = inputs_.try_to_gather(Ring::gone);
      const Time time = own_->time_of(inputs_.frame());
      if (ended && inputs_.available() == 0) {
        complete_ = length_ && inputs_.frame() >= *length_;
        own_end_ = time;
        own_.reset();
        inputs_.end_sequence();
      } else if (!drop_late_frames(time)) {
        const std::int64_t ready = ended ? inputs_.available() : whole_steps(inputs_.available());
        return ready > 0 ? offer(time, ready) : Offer{};
      }
    }
    if (!inputs_.exhausted()) return {};
    return {complete_ ? Place::complete : Place::over};
  }

  void nap() {
    const auto ready = [this] {
      return own_ ? inputs_.try_to_gather(runner_.state_.gulp) : inputs_.try_to_meet();
    };
    runner_.meter_.time.switch_to(Activity::awaiting_input);
    runner_.signal_.sleep(ready, Steady::now() + longest_nap);
    runner_.meter_.time.switch_to(Activity::working);
    if (runner_.flags_.aborted) throw Aborted{};
  }

  /// Moves into the receiver's next sequence, if that has begun.
  bool enter_input() {
    if (!inputs_.try_to_meet() || inputs_.exhausted()) return false;
    inputs_.begin_sequence();
    own_ = spec_.clock;
    length_ = spec_.frames;
    rewound_ = own_end_ && own_->start < *own_end_;
    relabelled_ = label_difference(runner_.outputs_.front().port().spec, spec_).has_value();
    restated_ = false;
    return true;
  }

  /// Drops frames whose time the other ranks have passed. Returns whether there were any.
  bool drop_late_frames(Time time) {
    const std::int64_t lag = rewound_ ? 0 : std::max<std::int64_t>(0, -lead(time));
    const std::int64_t goal = round_up(inputs_.frame() + lag, runner_.unit_);
    const std::int64_t frames = std::min(goal - inputs_.frame(), inputs_.available());
    if (frames == 0) return false;
    inputs_.skip(frames);
    // It is about to catch up, which it can do only if the others wait for it again.
    if (lag - frames < inputs_.capacity() / 4) silent_ = false;
    // If only late data comes, the time that the others had reached was the wrong one.
    if (!late_since_) late_since_ = Steady::now();
    rewound_ |= Steady::now() - *late_since_ > 2 * patience;
    return true;
  }

  [[nodiscard]] Offer offer(Time time, std::int64_t ready) const {
    const std::int64_t early = lead(time);
    if (early < 0) return {Place::behind, Ring::gone, time};
    if (!open_ || relabelled_ || !fits(*common_, time)) return {Place::ahead, Ring::gone, time};
    if (early > 0) return {Place::ahead, early, time};
    const std::int64_t update = inputs_.next_update();
    const bool cuts = update > 0 && update < ready;
    return {Place::here, cuts ? std::min(ready, round_up(update, runner_.unit_)) : ready};
  }

  void step(const Offer& own, std::int64_t frames) {
    const bool here = own.place == Place::here;
    if (here && (!restated_ || inputs_.next_update() <= 0)) {
      const Events events = inputs_.take_updates(0);
      restate();
      runner_.update(events);
    }
    if (!here && !missing_) {
      runner_.state_.warn(concat("from ", common_->time_of(position()).iso(3),
                                 own.place < Place::nowhere
                                     ? " this rank's timestamps are not those of the others"
                                     : " this rank has no data",
                                 ", so its share is marked missing"));
    }
    missing_ = !here;
    runner_.process(frames, here ? frames : 0);
    runner_.meter_.frames += frames;
    stepped_ = true;
    if (own.place < Place::nowhere && (here || -lead(own.time) <= inputs_.available())) {
      rewound_ = false;
    }
    // Frames whose turn may never come must not keep the receiver from taking in newer ones.
    if (!here && own_ && is_crowded()) inputs_.skip(whole_steps(inputs_.available() / 2));
    if (frames % runner_.unit_ != 0) end_sequence();
  }

  /// The middle one of the times decides, so that one rank with a wrong clock does not.
  void begin_sequence(std::vector<Offer> all, Place place) {
    end_sequence();
    std::erase_if(all, [&](const Offer& each) { return each.place != place; });
    std::ranges::sort(all, {}, &Offer::time);
    const Clock middle{all[all.size() / 2].time, spec_.clock->rate};
    const auto first = std::ranges::find_if(all, [&](const Offer& each) {
      return middle.start.seconds_since(each.time) <= longest_head_start_s &&
             fits(middle, each.time);
    });
    common_ = Clock{first->time, middle.rate};
    restate();
    runner_.replan();
    runner_.begin_sequence(runner_.next_origin());
    open_ = true;
    relabelled_ = false;
  }

  void end_sequence() {
    if (!std::exchange(open_, false)) return;
    common_ = common_->advanced(position());
    runner_.end_sequence();
  }

  /// Puts the common clock in the place of the receiver's, for the block to pass on.
  void restate() {
    spec_.clock = common_;
    spec_.frames.reset();
    restated_ = true;
  }

  [[nodiscard]] std::int64_t position() const {
    return open_ ? runner_.outputs_.front().frame() : 0;
  }
  /// The frames by which `time` lies after the common sequence's next one.
  [[nodiscard]] std::int64_t lead(Time time) const {
    return common_ ? common_->frame_at(time) - position() : 0;
  }
  /// Whether a step on this clock can begin at `time`.
  [[nodiscard]] bool fits(const Clock& clock, Time time) const {
    const std::int64_t frame = clock.frame_at(time);
    const double off = clock.time_of(frame).seconds_since(time) * clock.rate.value();
    return frame % runner_.unit_ == 0 && std::abs(off) < 1e-6;
  }
  [[nodiscard]] std::int64_t whole_steps(std::int64_t frames) const {
    return frames - (frames % runner_.unit_);
  }
  [[nodiscard]] bool is_crowded() const { return inputs_.available() > inputs_.capacity() / 2; }

  Runner& runner_;
  InputSet& inputs_;
  Spec& spec_;

  // The receiver's sequence.
  std::optional<Clock> own_;
  std::optional<std::int64_t> length_;
  std::optional<Time> own_end_;  // Of the one before.
  bool rewound_ = false;         // It began before that.
  bool relabelled_ = false;      // Its labels are not those of the common sequence.
  bool restated_ = false;
  bool complete_ = false;

  // The common sequence. Between two, the clock starts where the last one ended.
  std::optional<Clock> common_;
  bool open_ = false;
  bool stepped_ = false;  // In the last round.
  bool silent_ = false;   // The others no longer wait for this rank.
  bool missing_ = false;
  Steady::time_point waiting_since_ = Steady::now();
  std::optional<Steady::time_point> late_since_;
};

void Runner::run_paced() {
  state_.link->on_wait = [this](int awaited) {
    meter_.time.switch_to(awaited < 0 ? Activity::working : Activity::awaiting_input);
    if (flags_.aborted) throw Aborted{};
  };
  Pacing(*this).run();
}

}  // namespace fringe::detail
