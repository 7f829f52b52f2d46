// The GPU half of teams.h. Each problem gets a thread block. A .cu file compiles a kernel for each
// kind of work that it names:
//
//     FRINGE_FOR_TEAMS(calibrate::SolveGains);
#pragma once

#include "blocks/kit/gpu/teams.h"
#include "fringe/cuda.cuh"

namespace fringe {

struct ThreadBlockTeam {
  static constexpr int size = 512;
  static constexpr int crew_size = 32;
  static constexpr int crews = size / crew_size;

  __device__ static int member() { return threadIdx.x; }
  __device__ static int crew() { return threadIdx.x / crew_size; }
  __device__ static int lane() { return threadIdx.x % crew_size; }
  __device__ static float crew_sum(float value) {
    return over_crew(value, [](float a, float b) { return a + b; });
  }
  __device__ static double sum(double value) {
    return over_team(value, [](double a, double b) { return a + b; });
  }
  __device__ static double largest(double value) {
    return over_team(value, [](double a, double b) { return fmax(a, b); });
  }
  __device__ static void sync() { __syncthreads(); }

 private:
  template <class T, class Join>
  __device__ static T over_crew(T value, Join join) {
    for (int apart = crew_size / 2; apart > 0; apart /= 2) {
      value = join(value, __shfl_xor_sync(~0U, value, apart));
    }
    return value;
  }
  template <class Join>
  __device__ static double over_team(double value, Join join) {
    __shared__ double parts[crews];
    value = over_crew(value, join);
    if (lane() == 0) parts[crew()] = value;
    __syncthreads();
    value = parts[0];
    for (int other = 1; other < crews; ++other) value = join(value, parts[other]);
    __syncthreads();
    return value;
  }
};

template <class Work>
__global__ void __launch_bounds__(ThreadBlockTeam::size)
    run_teams(const __grid_constant__ Work work) {
  work(std::int64_t{blockIdx.x}, ThreadBlockTeam{});
}

template <class Work>
void launch_teams(Stream stream, std::int64_t problems, const Work& work) {
  run_teams<<<problems, ThreadBlockTeam::size, 0, stream>>>(work);
  check_launch("a kernel of teams");
}

}  // namespace fringe

/// Stands directly in namespace `fringe`.
#define FRINGE_FOR_TEAMS(...) template void launch_teams(Stream, std::int64_t, const __VA_ARGS__&)
