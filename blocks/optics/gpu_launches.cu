// Compiles this family's element-wise steps for the GPU (see for_each.cuh).
#include "blocks/kit/gpu/for_each.cuh"
#include "blocks/optics/propagation_kernels.h"

namespace fringe {

using namespace optics;

FRINGE_FOR_EACH_IN_BOTH_PRECISIONS(FillTransfer);
FRINGE_FOR_EACH_IN_BOTH_PRECISIONS(FillTiltedTransfer);
FRINGE_FOR_EACH_IN_BOTH_PRECISIONS(MultiplySheets);
FRINGE_FOR_EACH_IN_BOTH_PRECISIONS(Resize);
FRINGE_FOR_EACH_IN_BOTH_PRECISIONS(ApplyTransfer);
FRINGE_FOR_EACH_IN_BOTH_PRECISIONS(ApplyFactors);
FRINGE_FOR_EACH_IN_BOTH_PRECISIONS(SumPower);

}  // namespace fringe
