// Runs code in which a team works on one problem, on either device: for maths that has to add up
// and wait between its steps, such as an iteration.
//
// The code is a small struct, as in for_each.h, with `template <class Team> operator()(problem,
// team)`. On a GPU a team is a thread block, and some .cu file must name the work's type in
// FRINGE_FOR_TEAMS (see teams.cuh). On the CPU it is a single thread. A team's members form crews,
// which on a GPU are warps: a crew suits one row of a matrix. Sums are made in a fixed order.
#pragma once

#include <cstdint>

#include "fringe/device.h"

namespace fringe {

/// The team of the CPU. Every member must reach each sum() and sync(), and every member of a crew
/// each crew_sum().
struct OneThread {
  static constexpr int size = 1;
  static constexpr int crews = 1;
  static constexpr int crew_size = 1;

  [[nodiscard]] static int member() { return 0; }
  [[nodiscard]] static int crew() { return 0; }
  [[nodiscard]] static int lane() { return 0; }
  /// Each gives every member the total.
  [[nodiscard]] static float crew_sum(float value) { return value; }
  [[nodiscard]] static double sum(double value) { return value; }
  [[nodiscard]] static double largest(double value) { return value; }
  /// What any member has written, all can read afterwards. sum() and largest() do this too.
  static void sync() {}
};

/// Defined in teams.cuh.
template <class Work>
void launch_teams(Stream stream, std::int64_t problems, const Work& work);

/// Calls `work(problem, team)` for every problem below `problems`.
template <class Work>
void for_teams(Executor& executor, std::int64_t problems, const Work& work) {
  if (problems == 0) return;
  if constexpr (with_cuda) {
    if (executor.device().is_gpu()) return launch_teams(executor.stream(), problems, work);
  }
  executor.parallel_for(problems,
                        [&](std::int64_t problem, int /*thread*/) { work(problem, OneThread{}); });
}

}  // namespace fringe
