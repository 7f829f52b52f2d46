// Equations::row() of every antenna at once, for the CPU.
//
// Looking each baseline up in every iteration is slow there. So a thread first lays its problem out
// as whole matrices, which it then goes through with vector instructions.
#pragma once

#include "blocks/calibrate/equations.h"

namespace fringe::calibrate {

/// Makes it the calling thread's problem.
void lay_out(const Equations& equations, std::int64_t problem);

/// Of the calling thread's problem. The arguments are as for Equations::row().
void find_dense_rows(bool whole, const Cf* gains, const float* scales, Equations::Row* rows);

}  // namespace fringe::calibrate
