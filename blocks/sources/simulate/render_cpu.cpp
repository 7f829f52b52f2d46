// `simulate` on the CPU. The scene (scene.h) and a range of frames come in, and the samples go out,
// in the stream's type.
//
// A task makes one segment of 16 lanes, here called a tile. It works out one lane after another,
// with time along the vector registers, and then transposes them into frames.
#include <array>

#include "blocks/kit/simd.h"
#include "blocks/sources/simulate/encode.h"
#include "blocks/sources/simulate/scene.h"
#include "fringe/rational.h"

namespace fringe::simulate {
namespace {

constexpr int tile_lanes = 16;
constexpr int filter_block = 64;  // Frames whose sums stay in registers.

struct Series {
  static constexpr int capacity = longest_segment + filter_taps + filter_block + 16;
  alignas(64) std::array<float, capacity> re;
  alignas(64) std::array<float, capacity> im;

  [[nodiscard]] Sample at(int n) const { return {re[n], im[n]}; }
  void set(int n, Sample value) {
    re[n] = value.re;
    im[n] = value.im;
  }
  void add(int n, Sample value) { set(n, {re[n] + value.re, im[n] + value.im}); }
};

// The frames of one segment that a step wants.
struct Piece {
  std::int64_t start;  // Of the segment.
  int offset;
  int frames;
};

// In place: each output needs only inputs from its own place on.
void filter(const std::array<float, filter_taps>& weights, int frames, float* values) {
  for (int first = 0; first < frames; first += filter_block) {
    std::array<float, filter_block> sums{};
    for (int tap = 0; tap < filter_taps; ++tap) {
      for (int n = 0; n < filter_block; ++n) sums[n] += weights[tap] * values[first + tap + n];
    }
    std::copy(sums.begin(), sums.end(), values + first);
  }
}

void render_lane(const Scene& scene, std::int64_t lane, Piece piece, Series& sum) {
  const std::uint64_t key = scene.lane_key(lane);
  const float rms = scene.noise_of(lane);
  const std::int64_t first = piece.start + piece.offset;
  for (int n = 0; n < piece.frames; ++n) sum.set(n, scene.noise_at(key, rms, first + n));

  for (int index = 0; index < scene.arrivals; ++index) {
    const Arrival arrival = scene.arrival(index, lane, piece.start);
    if (arrival.amplitude == 0) continue;
    if (scene.emitters[index % scene.emitter_count].is_tone) {
      for (int n = 0; n < piece.frames; ++n) sum.add(n, arrival.turned({1, 0}, piece.offset + n));
      continue;
    }
    Series signal;
    const bool filtered = scene.bandwidth > 0;
    const auto needed =
        filtered ? round_up(piece.frames, filter_block) + filter_taps : piece.frames;
    const std::uint64_t place = arrival.place + piece.offset;
    for (int n = 0; n < static_cast<int>(needed); ++n)
      signal.set(n, gaussian(arrival.key, place + n));
    if (filtered) {
      std::array<float, filter_taps> weights{};
      for (int tap = 0; tap < filter_taps; ++tap)
        weights[tap] = scene.tap_weight(arrival.fraction, tap);
      filter(weights, piece.frames, signal.re.data());
      filter(weights, piece.frames, signal.im.data());
    }
    for (int n = 0; n < piece.frames; ++n)
      sum.add(n, arrival.turned(signal.at(n), piece.offset + n));
  }
}

// `output` is the piece's first frame.
FRINGE_VECTORISED void render_tile(Scene scene, std::int64_t first_lane, Piece piece,
                                   void* output) {
  const auto lanes = static_cast<int>(std::min<std::int64_t>(tile_lanes, scene.lanes - first_lane));
  std::array<Series, tile_lanes> sums;
  for (int lane = 0; lane < lanes; ++lane) render_lane(scene, first_lane + lane, piece, sums[lane]);
  with_encoder(scene.dtype, [&](auto encode) {
    using Element = decltype(encode({}));
    std::array<std::array<Element, Series::capacity>, tile_lanes> tile;
    for (int lane = 0; lane < lanes; ++lane) {
      for (int n = 0; n < piece.frames; ++n) {
        tile[lane][n] = encode({sums[lane].re[n], scene.imaginary_sign * sums[lane].im[n]});
      }
    }
    auto* row = static_cast<Element*>(output) + first_lane;
    for (int n = 0; n < piece.frames; ++n, row += scene.lanes) {
      for (int lane = 0; lane < lanes; ++lane) row[lane] = tile[lane][n];
    }
  });
}

}  // namespace

void render_on_cpu(Executor& executor, const Scene& scene, std::int64_t first, std::int64_t frames,
                   void* output) {
  const std::int64_t length = scene.segment_frames;
  const std::int64_t segments = ceil_div(first + frames, length) - (first / length);
  const std::int64_t tiles = ceil_div(scene.lanes, tile_lanes);
  const std::int64_t frame_bytes = scene.lanes * size_of(scene.dtype);
  executor.parallel_for(segments * tiles, [&](std::int64_t index, int /*thread*/) {
    const std::int64_t start = ((first / length) + (index / tiles)) * length;
    const std::int64_t begin = std::max(start, first);
    const std::int64_t end = std::min(start + length, first + frames);
    render_tile(scene, index % tiles * tile_lanes,
                {start, static_cast<int>(begin - start), static_cast<int>(end - begin)},
                static_cast<std::byte*>(output) + ((begin - first) * frame_bytes));
  });
}

}  // namespace fringe::simulate
