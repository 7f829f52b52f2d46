// Compiles this family's element-wise steps for the GPU (see for_each.cuh).
#include "blocks/flagging/amplitudes.h"
#include "blocks/flagging/array_mean.h"
#include "blocks/flagging/coherence.h"
#include "blocks/flagging/gain_steps.h"
#include "blocks/flagging/kurtosis.h"
#include "blocks/flagging/listed_cells.h"
#include "blocks/flagging/margins.h"
#include "blocks/flagging/noise.h"
#include "blocks/flagging/outliers.h"
#include "blocks/flagging/residuals.h"
#include "blocks/flagging/roughness.h"
#include "blocks/kit/gpu/running_sum.cuh"

namespace fringe {

using namespace flagging;

namespace {

constexpr int judging_threads = 256;

// Means of boxes come in and marks go out, with a thread for each box. It is for_each's kernel, but
// with fewer registers. Nearly every box needs only a few loads, whose latency takes many threads
// to hide; the rare one that is compared in full can afford to spill.
__global__ void __launch_bounds__(judging_threads, 3)
    judge_boxes(unsigned rows, unsigned pieces, const __grid_constant__ OnPlanes<JudgeBoxes> work) {
  const unsigned row = (blockIdx.x % pieces * blockDim.y) + threadIdx.y;
  if (row < rows) work(blockIdx.x / pieces, row, threadIdx.x);
}

}  // namespace

template <>
void launch_for_each(Stream stream, const Grid& grid, const OnPlanes<JudgeBoxes>& work) {
  const dim3 shape(grid.columns, judging_threads / grid.columns);
  const std::int64_t pieces = ceil_div(grid.rows, shape.y);
  judge_boxes<<<grid.sheets * pieces, shape, 0, stream>>>(grid.rows, pieces, work);
  check_launch("the search for interference");
}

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
FRINGE_FOR_EACH(AllowForWeights);
FRINGE_FOR_EACH(OnPlanes<FindLevels>);
FRINGE_FOR_EACH(OnPlanes<FindFlicker>);
FRINGE_FOR_EACH(OnPlanes<SummariseFrames>);
FRINGE_FOR_EACH(OnPlanes<FindGainSteps>);
FRINGE_FOR_EACH(OnPlanes<UndoGainSteps>);
FRINGE_FOR_EACH(OnPlanes<FindNoise<Quantity::amplitude>>);
FRINGE_FOR_EACH(OnPlanes<FindNoise<Quantity::scatter>>);
FRINGE_FOR_EACH(OnPlanes<AverageBoxes<Quantity::amplitude>>);
FRINGE_FOR_EACH(OnPlanes<AverageBoxes<Quantity::scatter>>);
FRINGE_FOR_EACH(OnPlanes<Remember<Quantity::amplitude>>);
FRINGE_FOR_EACH(OnPlanes<Remember<Quantity::scatter>>);
FRINGE_FOR_EACH(OnPlanes<FindRoughness>);
FRINGE_FOR_EACH(OnPlanes<FindGains<Quantity::amplitude>>);
FRINGE_FOR_EACH(OnPlanes<FindGains<Quantity::scatter>>);
FRINGE_FOR_EACH(OnPlanes<FindResiduals>);
FRINGE_FOR_EACH(OnPlanes<FindRipple>);
FRINGE_FOR_EACH(OnPlanes<WeighSamples>);
FRINGE_FOR_EACH(OnPlanes<JudgeSamples>);
FRINGE_FOR_EACH(OnPlanes<Whiten>);
FRINGE_FOR_EACH(OnPlanes<FollowSurges>);
FRINGE_FOR_EACH(OnPlanes<DropUnsure>);
FRINGE_FOR_EACH(OnPlanes<FillGaps>);
FRINGE_FOR_EACH(OnPlanes<FlagSkirts>);
FRINGE_FOR_EACH(OnPlanes<FindFactors>);
FRINGE_FOR_EACH(SumBaselines);
FRINGE_FOR_EACH(AverageBaselines);
FRINGE_FOR_EACH(WriteFlags);
FRINGE_RUNNING_SUM(ReadCounts);

FRINGE_FOR_EACH(InvertAutos);
FRINGE_FOR_EACH(SumCoherences);
FRINGE_FOR_EACH(CollectSums);

}  // namespace fringe
