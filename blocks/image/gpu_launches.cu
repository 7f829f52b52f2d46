// Compiles this family's element-wise steps for the GPU (see for_each.cuh).
#include "blocks/image/beam_sampling.h"
#include "blocks/image/rephasing.h"
#include "blocks/image/track_kernels.h"
#include "blocks/kit/gpu/for_each.cuh"

namespace fringe {

using namespace image;

FRINGE_FOR_EACH(MeasureSpacings);
FRINGE_FOR_EACH(PlacePoints);
FRINGE_FOR_EACH(Weigh);
FRINGE_FOR_EACH(SumShares);
FRINGE_FOR_EACH(SumParts);
FRINGE_FOR_EACH(Reweigh);
FRINGE_FOR_EACH(WeighImages);
FRINGE_FOR_EACH(Load);
FRINGE_FOR_EACH(PlaneFactors);

FRINGE_FOR_EACH(SampleBeam);
FRINGE_FOR_EACH(Hold);
FRINGE_FOR_EACH(CountHeld);
FRINGE_FOR_EACH(ReweighHeld);
FRINGE_FOR_EACH(LimitFactors);
FRINGE_FOR_EACH(PixelFactors);
FRINGE_FOR_EACH(TakePlane);
FRINGE_FOR_EACH(StackPlane);
FRINGE_FOR_EACH(FinishTrack);
FRINGE_FOR_EACH(Rephasing);

}  // namespace fringe
