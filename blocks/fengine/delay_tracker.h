// Turns a delay model into the tables that a pass reads, and checks that little signal is lost.
//
// The model is too slow to evaluate for every spectrum. So time is cut into runs of up to 1/8 s,
// and each input gets a track for each run: a parabola through its delay, and one through its
// phase.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "blocks/fengine/delay_model.h"
#include "blocks/fengine/finish.h"
#include "fringe/buffer.h"

namespace fringe::fengine {

/// What a filter bank adds to the correction of a delay. Without one, leave the defaults.
struct Shifting {
  double sample_rate_hz = 0;  ///< Of the filter bank's input.
  std::int64_t lead = 0;      ///< Samples that an input may be held back by: whole spectra.
  std::int64_t trail = 0;     ///< Samples that it may be advanced by.
  /// The variance of the squared filter in time, in frames squared.
  double spread = 1.0 / 12;
  std::vector<double> turns_per_sample = {};  ///< Per output channel.
};

/// Over 1% of the signal would be lost.
struct Loss {
  std::string text;          ///< The cause and the remedy.
  std::vector<bool> inputs;  ///< Which of this rank's to leave out, so that the rest lose less.
  std::int64_t first = 0;    ///< The frames that it holds for.
  std::int64_t end = 0;
};

/// The tracks of a model at the middles of a stream's frames.
class DelaySchedule {
 public:
  DelaySchedule(DelayModel model, const Spec& output, Shifting shifting);

  [[nodiscard]] int run_bits() const { return run_bits_; }
  [[nodiscard]] const DelayModel& model() const { return model_; }
  /// Appends one track for each of this rank's inputs.
  void add_tracks(std::int64_t run, std::vector<Track>& table);
  /// The samples to advance each input by, from the start of the span, during this window.
  std::vector<int> shifts(std::int64_t window);
  [[nodiscard]] bool is_shifting() const { return shifting_.sample_rate_hz > 0; }
  [[nodiscard]] std::vector<Tuning> tunings() const;
  /// For the run that `frame` lies in.
  std::optional<Loss> loss_at(std::int64_t frame);
  /// The first loss at any of up to a hundred times, spread from `first` to before `end`.
  std::optional<Loss> first_loss(std::int64_t first, std::int64_t end);
  /// Whether the phases at `frame` are so far from the other's that a sum of both would lose over
  /// 1%.
  bool jumps_from(DelaySchedule& other, std::int64_t frame);

 private:
  /// One per input, of all ranks.
  const std::vector<Track>& tracks(std::int64_t run);
  [[nodiscard]] std::vector<bool> outliers(const std::vector<double>& values, double limit,
                                           bool about_zero) const;
  [[nodiscard]] double time_s(std::int64_t frame) const;
  [[nodiscard]] double whole_samples(double delay_s) const;

  DelayModel model_;
  Clock clock_;
  Band band_;
  Shifting shifting_;
  std::vector<std::int64_t> own_;  // This rank's inputs, among all.
  int run_bits_ = 0;
  std::int64_t cached_run_ = -1;
  std::vector<Track> cached_tracks_;
};

/// Keeps a schedule's tables on a device.
class DelayTracker {
 public:
  DelayTracker(const Executor& executor, const Spec& output);

  /// Returns the schedule that it has followed so far.
  std::optional<DelaySchedule> follow(DelaySchedule schedule);
  [[nodiscard]] DelaySchedule& schedule() { return *schedule_; }
  /// Points `finish` at the tables for the frames from `first`, and returns how many of `count`
  /// they serve: all, or up to the end of a window.
  std::int64_t aim(Finish& finish, std::int64_t first, std::int64_t count);
  /// Those in the frames that aim() has just served, and perhaps in some beside them.
  [[nodiscard]] const std::vector<Loss>& losses() const { return losses_; }

 private:
  std::int64_t upload_shifts(std::int64_t first, std::int64_t end);
  void upload_tracks(std::int64_t first, std::int64_t end);

  const Executor& executor_;
  std::optional<DelaySchedule> schedule_;
  Buffer<Track> tracks_;
  Buffer<Tuning> tunings_;
  Buffer<int> shifts_;
  std::int64_t first_run_ = 0;  // The runs that tracks_ holds.
  std::int64_t end_run_ = 0;
  std::vector<int> uploaded_shifts_;
  std::vector<Loss> losses_;
};

}  // namespace fringe::fengine
