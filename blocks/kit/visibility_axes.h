// For the blocks that read visibilities, but need neither their telescope nor their frequencies.
#pragma once

#include "blocks/kit/visibilities.h"

namespace fringe {

/// Throws ConfigError unless the stream is visibilities that name their baselines and products.
VisibilityLayout layout_of_visibilities(const Spec& spec);

}  // namespace fringe
