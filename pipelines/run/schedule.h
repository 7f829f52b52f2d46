// The `schedule` of a description: live changes that are checked and queued before the run.
#pragma once

#include "pipelines/run/run.h"

namespace fringe::detail {

/// Throws a ConfigError at the entry that a block would refuse, or whose source has not risen.
void queue_schedule(const Description& description, const Graph& graph, Run& run);

}  // namespace fringe::detail
