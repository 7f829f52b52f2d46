// Finds the antennas' gains from visibilities and a model of them. Frames are added to the sums of
// equations.h, and at the end of an interval gain_kernels.h or delay_kernels.h solves those. All of
// it is queued on the executor, and nothing comes back to the host but counts.
#pragma once

#include "blocks/calibrate/delay_kernels.h"
#include "fringe/buffer.h"

namespace fringe::calibrate {

enum class Solved : std::uint8_t { gain, phase, delay };

/// In metres.
double baseline_length(const Antenna& first, const Antenna& second);

/// What a stream's labels and the block's parameters make of the problem.
struct Setup {
  Solved type = Solved::gain;
  std::int64_t channels_each = 1;  ///< To a solution.
  double least_baseline_m = 0;
  std::optional<double> most_delay_s = {};
  std::vector<std::int64_t> antennas = {};  ///< Their places in the telescope.
  std::vector<int> products = {};           ///< The parallel hands.
  int reference = 0;                        ///< Among `antennas`.

  /// Of the sums, which is also that of the gains.
  [[nodiscard]] std::int64_t channels(const Spec& stream) const {
    return ceil_div(stream.size("channel"), type == Solved::delay ? 1 : channels_each);
  }
  [[nodiscard]] std::int64_t scratch_bytes(const Spec& stream) const;
};

class Solver {
 public:
  /// The executor must outlive it.
  Solver(Executor& executor, const Spec& stream, const Setup& setup);

  /// Takes up labels and parameters that have changed, but keep the shape.
  void follow(const Spec& stream, const Setup& setup);
  /// Frames added since the last solution.
  [[nodiscard]] std::int64_t frames() const { return frames_; }
  /// `stream`, `sky` and `share` are as in AddFrame.
  void add(const Frame& data, const Frame& stream, const Cf* sky, float share);
  /// Writes [channel][antenna][hand]. A weight is the share that was there of `full_frames`; it is
  /// 0 for an antenna without data, and -1 for another without a solution.
  void solve(std::int64_t full_frames, bool is_rest, Cf* gains, float* weights);
  /// Of the last solution: [channel][hand][antenna].
  [[nodiscard]] const Buffer<Verdict>& verdicts() const { return verdicts_; }

 private:
  void choose_baselines(const Spec& stream);
  void solve_delays();
  [[nodiscard]] Unknowns unknowns() const {
    return {gains_.data(), verdicts_.data(), rows_.data()};
  }

  Executor& executor_;
  Setup setup_;
  std::int64_t problems_;
  Equations equations_;
  std::vector<double> frequencies_hz_;
  std::vector<Baseline> baselines_;
  std::vector<std::int8_t> chosen_;  // As left_out_ has it.
  std::array<std::int64_t, 2> used_baselines_{};
  float samples_each_ = 0;
  std::int64_t frames_ = 0;
  std::int64_t weighed_frames_ = 0;  // What full_weights_ are for.

  Buffer<std::int32_t> pairs_;
  Buffer<std::int8_t> left_out_;
  Buffer<Sums> sums_;
  Buffer<Counts> counts_;
  Buffer<Cf> gains_, nexts_, last_;
  Buffer<Verdict> verdicts_;
  Buffer<Equations::Row> rows_;
  Buffer<float> quiets_, full_weights_;
  Buffer<double> frequencies_, delays_s_;
};

}  // namespace fringe::calibrate
