// The signal model that the CPU and GPU code share. A lane is the time series of one channel of
// one input. Time is cut into segments, within which a delay is constant and its phase linear.
#pragma once

#include <algorithm>

#include "blocks/sources/simulate/random.h"
#include "fringe/device.h"
#include "fringe/sky.h"

namespace fringe::simulate {

inline constexpr int longest_segment = 1024;
/// Of the filter that delays a source's noise by a fraction of a sample.
inline constexpr int filter_taps = 64;

/// A point source, or a tone.
struct Emitter {
  float amplitude = 0;
  bool is_tone = false;
  std::int64_t channel = 0;  ///< A tone's.
  double frequency_hz = 0;   ///< A tone's, on the sky.
  /// Frequency in the stream, of a tone or the middle of a source's band, in 2^-64 turns a frame.
  std::uint64_t carrier = 0;
  float half_index = 0;  ///< Of a source's amplitude, against frequency over `reference_hz`.
  float reference_hz = 1;
  /// A pulse lasts so many frames, if that is above 0. At frequency f it begins at the frame
  /// `pulse_start` + `pulse_sweep` / f^2.
  std::int64_t pulse_frames = 0;
  double pulse_start = 0;
  double pulse_sweep = 0;
};

/// One polarisation of one antenna.
struct Receiver {
  Vector3 position_s{};  ///< East, north and up, over the speed of light.
  double delay_s = 0;
  double delay_per_frame_s = 0;
  int feed = 0;  ///< Which polarisation of the sky it sees.
  /// How much of that one it sees, if it is a rotated dipole, and how much of the other.
  float direct = 1;
  float crossed = 0;
  float gain = 1;  ///< Of what it sees.
  float noise_gain = 1;
  double turns = 0;  ///< The phase of that gain, at frame 0.
  double turns_per_frame = 0;
};

/// How one emitter reaches one lane during one segment.
struct Arrival {
  float amplitude = 0;  ///< 0 if it does not.
  Turns phase = 0;      ///< At the segment's first frame.
  Turns phase_step = 0;
  std::uint64_t key = 0;    ///< Of a source's noise.
  std::uint64_t place = 0;  ///< In that noise, of the first tap for the segment's first frame.
  float fraction = 0;       ///< The advance, in samples, that `place` leaves over.
  int from = 0;             ///< The frames of the segment in which it shines.
  int to = longest_segment;

  /// `signal` as it arrives `offset` frames into the segment.
  [[nodiscard]] FRINGE_HOST_DEVICE Sample turned(Sample signal, int offset) const {
    const float size = offset >= from && offset < to ? amplitude : 0;
    const Sample turn = phasor(phase + (phase_step * static_cast<Turns>(offset)));
    return {size * ((signal.re * turn.re) - (signal.im * turn.im)),
            size * ((signal.re * turn.im) + (signal.im * turn.re))};
  }
};

/// The arrays lie on the device that renders.
struct Scene {
  const Emitter* emitters = nullptr;
  const Receiver* receivers = nullptr;
  const double* frequencies_hz = nullptr;
  const Vector3* directions = nullptr;  ///< [knot - first_knot][emitter]; zero for no direction.
  int emitter_count = 0;
  int arrivals = 0;  ///< One of each emitter; or if a dipole is rotated, one in each polarisation.
  int inputs = 1;
  int pols = 1;
  std::int64_t lanes = 1;  ///< That this rank renders.
  int own_inputs = 1;
  std::int64_t first_lane = 0;  ///< Among those of all ranks.
  int segment_frames = longest_segment;
  std::int64_t knot_frames = longest_segment;  ///< A whole number of segments.
  std::int64_t first_knot = 0;
  double rate_hz = 1;
  std::uint64_t key = 0;
  std::uint64_t epoch = 0;  ///< Frame 0's place in the noise.
  float noise = 0;
  /// A source's bandwidth over the sample rate; 0 in channels, where a delay is only a phase.
  float bandwidth = 0;
  float imaginary_sign = 1;
  DType dtype = DType::cf32;

  [[nodiscard]] FRINGE_HOST_DEVICE Sample noise_at(std::uint64_t lane_key, float rms,
                                                   std::int64_t frame) const {
    const Sample unit = gaussian(lane_key, epoch + frame);
    return {rms * unit.re, rms * unit.im};
  }
  [[nodiscard]] FRINGE_HOST_DEVICE float noise_of(std::int64_t lane) const {
    return receivers != nullptr ? noise * receivers[global_lane(lane) % inputs].noise_gain : noise;
  }
  /// A lane's number among those of all ranks.
  [[nodiscard]] FRINGE_HOST_DEVICE std::int64_t global_lane(std::int64_t lane) const {
    if (own_inputs == inputs) return first_lane + lane;
    return first_lane + (lane / own_inputs * inputs) + (lane % own_inputs);
  }
  [[nodiscard]] FRINGE_HOST_DEVICE std::uint64_t lane_key(std::int64_t lane) const {
    return random_bits(key, global_lane(lane));
  }

  /// A windowed sinc, centred `fraction` after the middle tap.
  [[nodiscard]] FRINGE_HOST_DEVICE float tap_weight(float fraction, int tap) const {
    constexpr int half = filter_taps / 2;
    const float x = fraction + static_cast<float>(half - 1 - tap);
    const float window = 1 - (x * x * (1.0F / (half * half)));
    const float lobes = bandwidth * x;
    const auto angle = static_cast<Turns>(static_cast<std::int64_t>(lobes * 0x1p31F));
    const float sinc = fabsf(lobes) < 1e-3F ? 1 : phasor(angle).im / (3.14159265F * lobes);
    return sqrtf(bandwidth) * sinc * window * window * window;
  }

  /// `index` is below `arrivals`, and `start` is the first frame of a segment.
  [[nodiscard]] FRINGE_HOST_DEVICE Arrival arrival(int index, std::int64_t lane,
                                                   std::int64_t start) const {
    const bool is_crossed = index >= emitter_count;
    index -= is_crossed ? emitter_count : 0;
    const Emitter& emitter = emitters[index];
    lane = global_lane(lane);
    const std::int64_t channel = lane / inputs;
    const Receiver& receiver = receivers[lane % inputs];
    const std::int64_t knot = start / knot_frames;
    const Vector3& from = directions[((knot - first_knot) * emitter_count) + index];
    const Vector3& to = directions[((knot + 1 - first_knot) * emitter_count) + index];
    if (from[2] < 0 || (emitter.is_tone && emitter.channel != channel)) return {};

    const double early_s = dot(receiver.position_s, from);
    const double earlier_s = (dot(receiver.position_s, to) - early_s) / knot_frames;
    const double delay_s = receiver.delay_s + (receiver.delay_per_frame_s * (start + 0.5)) -
                           early_s - (earlier_s * (start - (knot * knot_frames)));
    const double slope_s = receiver.delay_per_frame_s - earlier_s;
    const double hz = emitter.is_tone ? emitter.frequency_hz : frequencies_hz[channel];
    const auto top = [](std::uint64_t fine) { return static_cast<Turns>(fine >> 32); };

    Arrival arrival;
    arrival.amplitude =
        emitter.amplitude * receiver.gain * (is_crossed ? receiver.crossed : receiver.direct);
    if (emitter.half_index != 0)
      arrival.amplitude *=
          powf(fabsf(static_cast<float>(hz)) / emitter.reference_hz, emitter.half_index);
    if (emitter.pulse_frames > 0) {
      const double begin = rint(emitter.pulse_start + (emitter.pulse_sweep / (hz * hz))) -
                           static_cast<double>(start);
      const double end = begin + static_cast<double>(emitter.pulse_frames);
      if (begin >= segment_frames || end <= 0) return {};
      arrival.from = static_cast<int>(fmax(begin, 0.0));
      arrival.to = static_cast<int>(fmin(end, double{longest_segment}));
    }
    arrival.phase = to_turns(receiver.turns + (receiver.turns_per_frame * start)) +
                    to_turns(-hz * delay_s) + top(emitter.carrier * start);
    arrival.phase_step =
        to_turns(receiver.turns_per_frame) + to_turns(-hz * slope_s) + top(emitter.carrier);
    arrival.key = random_bits(random_bits(~key, index),
                              (channel * pols) + (is_crossed ? 1 - receiver.feed : receiver.feed));
    arrival.place = epoch + start;
    if (bandwidth > 0) {
      const double advance = -(delay_s + (slope_s * segment_frames / 2)) * rate_hz;
      arrival.place += static_cast<std::int64_t>(floor(advance)) - (filter_taps / 2 - 1);
      arrival.fraction = static_cast<float>(advance - floor(advance));
    }
    return arrival;
  }
};

/// Each writes `frames` frames, from the frame `first` on.
void render_on_cpu(Executor& executor, const Scene& scene, std::int64_t first, std::int64_t frames,
                   void* output);
void render_on_gpu(Stream stream, const Scene& scene, std::int64_t first, std::int64_t frames,
                   void* output);

}  // namespace fringe::simulate
