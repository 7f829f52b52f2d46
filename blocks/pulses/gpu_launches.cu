// Compiles this family's steps for the GPU (see for_each.cuh and teams.cuh).
#include "blocks/kit/gpu/for_each.cuh"
#include "blocks/kit/gpu/teams.cuh"
#include "blocks/pulses/opening_kernels.h"
#include "blocks/pulses/pulse_kernels.h"
#include "blocks/pulses/refinement.h"

namespace fringe {

using namespace pulses;

FRINGE_FOR_EACH_IN_BOTH_PRECISIONS(MultiplyByChirp);
FRINGE_FOR_EACH(MeanWeights);
FRINGE_FOR_EACH(ShiftChannels);
FRINGE_FOR_EACH(ShiftWeights);
FRINGE_FOR_EACH(FoldFrames);
FRINGE_FOR_EACH(MeasureRounds);
FRINGE_FOR_EACH(LevelSamples);
FRINGE_FOR_EACH(SumPieces);
FRINGE_FOR_EACH(HalveRate);
FRINGE_FOR_EACH(KeepPieces);
FRINGE_FOR_EACH(LevelPieces);
FRINGE_FOR_EACH(PickSummits);
FRINGE_FOR_EACH(FollowChannels);
FRINGE_FOR_EACH(KeepHistory);
FRINGE_FOR_TEAMS(MeasureJumps);
FRINGE_FOR_TEAMS(SumBand);
FRINGE_FOR_TEAMS(ApplyBaseline);
FRINGE_FOR_TEAMS(RefinePeaks);

}  // namespace fringe
