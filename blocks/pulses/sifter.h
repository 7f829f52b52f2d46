// The part of `find_pulses` that runs on the host: from peaks to candidates.
//
// A strong pulse shows in many trials, widths and beams, and weakly on every sweep that crosses its
// own. So a peak joins the event of a stronger one if it would not have passed the threshold
// without it. An event is judged once no later peak can be the stronger. Everything is decided
// round by round, so the gulp changes nothing.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <span>
#include <vector>

#include "blocks/pulses/opening.h"
#include "blocks/pulses/overlaps.h"

namespace fringe::pulses {

enum class Verdict : std::uint8_t {
  candidate,
  undispersed,
  narrowband,
  wandering_baseline,
  in_many_beams,
  over_limit
};

struct SiftingRules {
  double threshold = 7;
  double min_delay = 0;  ///< In frames.
  bool keep_undispersed = false;
  bool keep_narrowband = false;
  std::int64_t max_beams = 1;
  std::int64_t most_candidates = 1;  ///< In any `period`.
  double period = 1;                 ///< In frames.
};

class Sifter {
 public:
  using Report = std::function<void(const Pulse&, Verdict)>;

  Sifter(std::vector<double> positions, std::int64_t beams, int max_delay, int max_width,
         Report report);

  /// The frames after its middle by which a pulse has been reported.
  static std::int64_t lag(int max_delay, int max_width);

  /// Takes what the next round says of one beam's baseline.
  void watch_baseline(int beam, const RoundSummary& summary);
  /// Takes a look at one beam's opening, and appends to `peaks` those of it that are of use.
  void add_look(int beam, Look look, const SiftingRules& rules, std::vector<Pulse>& peaks);
  /// Takes the peaks of the next round. Returns how many were too many to look at.
  std::int64_t add_peaks(std::vector<Pulse>& peaks, const SiftingRules& rules);
  /// Reports the events that are due with the end of that round.
  void end_round(const SiftingRules& rules);
  /// Reports all that is left.
  void finish(const SiftingRules& rules);
  /// The first frame of the next round.
  [[nodiscard]] std::int64_t frame() const { return frame_; }

 private:
  [[nodiscard]] double uprights_before(const Pulse& pulse, const SiftingRules& rules) const;
  [[nodiscard]] bool is_upright(const Pulse& pulse, const SiftingRules& rules) const;
  [[nodiscard]] std::pair<double, double> own_strength(const Pulse& pulse) const;
  [[nodiscard]] Verdict judge_shape(const Pulse& pulse, const SiftingRules& rules) const;
  [[nodiscard]] bool is_in_opening(const Pulse& pulse) const;
  [[nodiscard]] const BandSum& baseline_of(const Pulse& pulse) const;
  [[nodiscard]] bool swells_elsewhere(const Pulse& pulse) const;
  [[nodiscard]] bool is_flat_about(const Pulse& pulse) const;
  [[nodiscard]] double noise_of(const Pulse& pulse) const;
  [[nodiscard]] double due(const Pulse& pulse) const;
  [[nodiscard]] bool spans_several(const Pulse& pulse, std::span<const Pulse> peaks,
                                   double threshold) const;
  void merge(Pulse& event, const Pulse& member) const;
  bool join_a_cause(const Pulse& pulse, double threshold);
  void judge_until(double frame, const SiftingRules& rules);
  Verdict judge(Pulse& pulse, const SiftingRules& rules);

  Overlaps overlaps_;
  std::int64_t beams_;
  int max_delay_, max_width_;
  Report report_;
  std::int64_t frame_ = 0;
  std::vector<Pulse> events_;
  std::vector<BandSum> baselines_, look_baselines_;  // For each beam.
  // For widths from 1, 4, 16... frames on: a fading count of undispersed events, as of a frame.
  std::array<std::pair<double, double>, 10> upright_ = {};
  std::deque<std::pair<double, float>> admitted_;  // The middle and strength of recent candidates.
};

}  // namespace fringe::pulses
