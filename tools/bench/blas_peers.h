// What the correlator and the beamformer are measured against: BLAS libraries, loaded only if they
// are installed.
#pragma once

#include <cstdint>
#include <optional>

#include "fringe/device.h"
#include "fringe/dtype.h"
#include "tools/bench/bench.h"

namespace fringe::bench {

/// The time that cuBLAS takes for `batch` full products X times its transpose, where X is `rows`
/// by `samples` int8 or fp16 numbers at `data`.
std::optional<double> cublas_seconds(Executor& executor, const void* data, bool integers,
                                     std::int64_t rows, std::int64_t samples, std::int64_t batch);

struct Beams {
  DType dtype;
  std::int64_t channels;
  std::int64_t antennas;
  std::int64_t beams;
  std::int64_t samples;  ///< Of all polarisations together.
  double lasting_s;      ///< For how long the row kept the card busy.
};

/// Gives a row in ms its baseline: one pass that widens random samples to fp16, and one real
/// product for each channel that gives the beams' voltages. The samples need no reordering there.
/// A card slows under a lasting load, so it runs for as long as the row did.
void compare_with_cublas(Row& row, Device device, const Beams& beams);

/// The time that OpenBLAS takes on one thread for `batch` triangles of complex floats.
std::optional<double> cherk_seconds(Executor& executor, std::int64_t inputs, std::int64_t samples,
                                    std::int64_t batch);

}  // namespace fringe::bench
