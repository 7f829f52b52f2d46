// Compiles this family's element-wise steps for the GPU (see for_each.cuh).
#include "blocks/feeds/mixing.h"
#include "blocks/kit/gpu/for_each.cuh"

namespace fringe {

using namespace feeds;

FRINGE_FOR_EACH(SwapSamples<std::uint8_t>);
FRINGE_FOR_EACH(SwapSamples<std::uint32_t>);
FRINGE_FOR_EACH_IN_BOTH_PRECISIONS(MixSamples);
FRINGE_FOR_EACH(MixWeights);

}  // namespace fringe
