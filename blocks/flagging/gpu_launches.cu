// Compiles this family's element-wise steps for the GPU (see for_each.cuh).
#include "blocks/flagging/coherence.h"
#include "blocks/flagging/kurtosis.h"
#include "blocks/flagging/listed_cells.h"
#include "blocks/flagging/outliers.h"
#include "blocks/kit/gpu/running_sum.cuh"

namespace fringe {

using namespace flagging;

FRINGE_FOR_EACH(FlagListed);
FRINGE_FOR_EACH(FlagWindows<ci4, 1>);
FRINGE_FOR_EACH(FlagWindows<ci4, 4>);
FRINGE_FOR_EACH(FlagWindows<ci8, 1>);
FRINGE_FOR_EACH(FlagWindows<ci8, 4>);
FRINGE_FOR_EACH(FlagWindows<Complex<float>, 1>);
FRINGE_FOR_EACH(FlagWindows<Complex<double>, 1>);
FRINGE_FOR_EACH(FlagWindows<float, 1>);
FRINGE_FOR_EACH(FlagWindows<double, 1>);

FRINGE_FOR_EACH(LoadAmplitudes);
FRINGE_FOR_EACH(FindLevels);
FRINGE_FOR_EACH(FindNoise);
FRINGE_FOR_EACH(FindFactors);
FRINGE_FOR_EACH(SumBaselines);
FRINGE_FOR_EACH(AverageBaselines);
FRINGE_FOR_EACH(AverageBoxes);
FRINGE_FOR_EACH(Remember);
FRINGE_FOR_EACH(FindRoughness);
FRINGE_FOR_EACH(JudgeBoxes);
FRINGE_RUNNING_SUM(WriteFlags);

FRINGE_FOR_EACH(InvertAutos);
FRINGE_FOR_EACH(SumCoherences);
FRINGE_FOR_EACH(CollectSums);

}  // namespace fringe
