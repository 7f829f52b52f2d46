// `simulate` on a GPU. The scene (scene.h) and a range of frames come in, and the samples go out,
// in the stream's type. Each is a lane's noise, plus every source and tone as it arrives there.
//
// Where a delay is only a phase, a thread makes up to 8 frames of one lane. Where sources must pass
// the delay filter, a thread block makes one segment of one lane: it draws each source's signal
// into shared memory, and its threads filter that.
#include "blocks/sources/simulate/encode.h"
#include "blocks/sources/simulate/scene.h"
#include "fringe/cuda.cuh"
#include "fringe/rational.h"

namespace fringe::simulate {
namespace {

constexpr int threads = 256;
constexpr int run_frames = 8;  // That a thread of render_phased sums at once.

struct Target {
  std::int64_t first;
  std::int64_t end;
  void* output;
};

__device__ void add(Sample& sum, Sample value) { sum = {sum.re + value.re, sum.im + value.im}; }

__device__ void store(const Scene& scene, const Target& target, std::int64_t frame,
                      std::int64_t lane, Sample value) {
  if (frame < target.first || frame >= target.end) return;
  with_encoder(scene.dtype, [&](auto encode) {
    auto* output = static_cast<decltype(encode({}))*>(target.output);
    output[((frame - target.first) * scene.lanes) + lane] =
        encode({value.re, scene.imaginary_sign * value.im});
  });
}

// Where delays are only phases: a thread takes `run` frames of one lane.
__global__ void render_phased(Scene scene, Target target, int run) {
  const std::int64_t item = (blockIdx.x * std::int64_t{threads}) + threadIdx.x;
  const std::int64_t lane = item % scene.lanes;
  const std::int64_t first = ((target.first / run) + (item / scene.lanes)) * run;
  if (first >= target.end) return;
  const auto offset = static_cast<int>(first % scene.segment_frames);

  Sample sums[run_frames];
  const std::uint64_t key = scene.lane_key(lane);
  const float rms = scene.noise_of(lane);
#pragma unroll
  for (int n = 0; n < run_frames; ++n) sums[n] = scene.noise_at(key, rms, first + n);
  for (int index = 0; index < scene.arrivals; ++index) {
    const Arrival arrival = scene.arrival(index, lane, first - offset);
    if (arrival.amplitude == 0) continue;
    const bool is_tone = scene.emitters[index % scene.emitter_count].is_tone;
#pragma unroll
    for (int n = 0; n < run_frames; ++n) {
      const Sample signal =
          is_tone ? Sample{1, 0} : gaussian(arrival.key, arrival.place + offset + n);
      add(sums[n], arrival.turned(signal, offset + n));
    }
  }
#pragma unroll
  for (int n = 0; n < run_frames; ++n) {
    if (n < run) store(scene, target, first + n, lane, sums[n]);
  }
}

// Where sources pass the delay filter: a thread block takes one segment of one lane.
__global__ void render_filtered(Scene scene, Target target) {
  constexpr int each = longest_segment / threads;
  __shared__ Sample signal[longest_segment + filter_taps];
  __shared__ float weights[filter_taps];
  const std::int64_t lane = blockIdx.x % scene.lanes;
  const int length = scene.segment_frames;
  const std::int64_t start = ((target.first / length) + (blockIdx.x / scene.lanes)) * length;
  const auto offset = [](int n) { return (n * threads) + static_cast<int>(threadIdx.x); };

  Sample sums[each];
  const std::uint64_t key = scene.lane_key(lane);
  const float rms = scene.noise_of(lane);
#pragma unroll
  for (int n = 0; n < each; ++n) sums[n] = scene.noise_at(key, rms, start + offset(n));
  for (int index = 0; index < scene.arrivals; ++index) {
    const Arrival arrival = scene.arrival(index, lane, start);
    if (arrival.amplitude == 0) continue;
    const bool is_tone = scene.emitters[index % scene.emitter_count].is_tone;
    Sample delayed[each] = {};
    if (!is_tone) {
      __syncthreads();
      for (int n = threadIdx.x; n < longest_segment + filter_taps; n += threads) {
        signal[n] = gaussian(arrival.key, arrival.place + n);
      }
      if (threadIdx.x < filter_taps)
        weights[threadIdx.x] = scene.tap_weight(arrival.fraction, threadIdx.x);
      __syncthreads();
#pragma unroll 8
      for (int tap = 0; tap < filter_taps; ++tap) {
#pragma unroll
        for (int n = 0; n < each; ++n) {
          const Sample value = signal[offset(n) + tap];
          add(delayed[n], {weights[tap] * value.re, weights[tap] * value.im});
        }
      }
    }
#pragma unroll
    for (int n = 0; n < each; ++n) {
      add(sums[n], arrival.turned(is_tone ? Sample{1, 0} : delayed[n], offset(n)));
    }
  }
#pragma unroll
  for (int n = 0; n < each; ++n) {
    if (offset(n) < length) store(scene, target, start + offset(n), lane, sums[n]);
  }
}

}  // namespace

void render_on_gpu(Stream stream, const Scene& scene, std::int64_t first, std::int64_t frames,
                   void* output) {
  const Target target{first, first + frames, output};
  const auto items = [&](int length) {
    return (ceil_div(target.end, length) - (first / length)) * scene.lanes;
  };
  if (scene.bandwidth > 0) {
    render_filtered<<<items(scene.segment_frames), threads, 0, stream>>>(scene, target);
  } else {
    const int run = std::min(run_frames, scene.segment_frames);
    render_phased<<<ceil_div(items(run), threads), threads, 0, stream>>>(scene, target, run);
  }
  check_launch("simulate");
}

}  // namespace fringe::simulate
