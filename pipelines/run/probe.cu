// Compiles a FrameProbe's copy for the GPU.
#include "blocks/kit/gpu/for_each.cuh"
#include "pipelines/run/probe.h"

namespace fringe {

FRINGE_FOR_EACH(detail::PickElements);

}  // namespace fringe
