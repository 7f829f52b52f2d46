// Measures pipelines while they run.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "fringe/pipeline.h"

namespace fringe::bench {

/// A file of configs/, such as "fx-64.yaml", as it was when the program was built.
Description example(const std::string& name, const std::vector<std::string>& overrides = {});

/// A sunflower spiral on uneven ground, whose first 256 antennas are so far across.
std::shared_ptr<const Telescope> spiral_array(int antennas, double across_m);

/// What a pipeline did between two moments: every count and time is a difference.
/// It starts the pipeline, waits until `block` has taken `settling_steps`, watches for `seconds`
/// and drains. The pipeline must not end by itself before that. `meanwhile` is called every 100 ms.
Report steady_state(
    Pipeline& pipeline, const std::string& block, double seconds,
    const std::function<void()>& meanwhile = [] {}, int settling_steps = 20);

}  // namespace fringe::bench
