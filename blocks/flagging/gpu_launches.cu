// Compiles this family's element-wise steps for the GPU (see for_each.cuh).
#include "blocks/flagging/coherence.h"
#include "blocks/flagging/kurtosis.h"
#include "blocks/flagging/listed_cells.h"
#include "blocks/flagging/outliers.h"
#include "blocks/kit/gpu/running_sum.cuh"

namespace fringe {

using namespace flagging;

namespace {

constexpr int judging_threads = 128;

// Means of boxes come in and marks go out, with a thread for each box. It is for_each's kernel, but
// with fewer registers. Nearly every box needs only a few loads, whose latency takes many threads
// to hide; the rare one that is compared in full can afford to spill.
__global__ void __launch_bounds__(judging_threads, 6)
    judge_boxes(Grid grid, const __grid_constant__ JudgeBoxes work) {
  const std::int64_t index = (std::int64_t{blockIdx.x} * judging_threads) + threadIdx.x;
  const Division column = divide(index, grid.columns);
  const Division row = divide(column.quotient, grid.rows);
  if (row.quotient < grid.sheets) work(row.quotient, row.rest, column.rest);
}

}  // namespace

template <>
void launch_for_each(Stream stream, const Grid& grid, const JudgeBoxes& work) {
  const std::int64_t boxes = grid.sheets * grid.rows * grid.columns;
  judge_boxes<<<ceil_div(boxes, judging_threads), judging_threads, 0, stream>>>(grid, work);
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
FRINGE_FOR_EACH(FindLevels);
FRINGE_FOR_EACH(FindNoise);
FRINGE_FOR_EACH(FindFactors);
FRINGE_FOR_EACH(SumBaselines);
FRINGE_FOR_EACH(AverageBaselines);
FRINGE_FOR_EACH(AverageBoxes);
FRINGE_FOR_EACH(Remember);
FRINGE_FOR_EACH(FindRoughness);
FRINGE_RUNNING_SUM(WriteFlags);

FRINGE_FOR_EACH(InvertAutos);
FRINGE_FOR_EACH(SumCoherences);
FRINGE_FOR_EACH(CollectSums);

}  // namespace fringe
