// The kernels of suspensions.h, which describes them.
#include "blocks/correlate/suspensions.h"
#include "blocks/kit/gpu/for_each.cuh"

namespace fringe {

FRINGE_FOR_EACH(correlate::LiftSuspensions);
FRINGE_FOR_EACH(correlate::SuspendBaselines);

}  // namespace fringe
