#include "blocks/sources/simulate/simulator.h"

#include <bit>

namespace fringe::simulate {
namespace {

// Between knots, directions are linear: that is off by 0.4 mm on a baseline of 10,000 km.
constexpr double knot_spacing_s = 0.25;
constexpr double dispersion_s_hz2 = 1e12 / 2.41e-4;

std::uint64_t fine_turns(double turns) {
  return static_cast<std::uint64_t>(std::llround(std::remainder(turns, 1.0) * 0x1p63)) << 1;
}

// Real samples are the real part of a complex signal whose band lies on one side of zero.
Emitter emitter_for(const Signal& signal, const Spec& spec, double gain) {
  const Band& band = spec.require_band();
  Emitter emitter{.amplitude = static_cast<float>(gain * std::sqrt(signal.flux))};
  double turns = is_complex(spec.dtype) ? 0 : band.sideband == Sideband::upper ? 0.25 : -0.25;
  if (signal.tone_hz) {
    emitter.is_tone = true;
    emitter.frequency_hz = *signal.tone_hz;
    emitter.channel = channel_of(band, *signal.tone_hz).value();
    turns += (*signal.tone_hz - band.frequencies_hz[emitter.channel]) / spec.clock->rate.value();
  }
  emitter.carrier = fine_turns(turns);
  emitter.half_index = static_cast<float>(signal.spectral_index / 2);
  emitter.reference_hz = static_cast<float>(signal.reference_hz);
  if (const std::optional<Pulse>& pulse = signal.pulse) {
    const double rate_hz = spec.clock->rate.value();
    const double highest_hz = std::ranges::max(band.frequencies_hz);
    emitter.pulse_frames = std::max<std::int64_t>(1, std::llround(pulse->width_s * rate_hz));
    emitter.pulse_sweep = dispersion_s_hz2 * pulse->dm * rate_hz;
    emitter.pulse_start = (pulse->at_s * rate_hz) -
                          (static_cast<double>(emitter.pulse_frames) / 2) -
                          (emitter.pulse_sweep / (highest_hz * highest_hz));
  }
  return emitter;
}

}  // namespace

std::optional<std::int64_t> channel_of(const Band& band, double frequency_hz) {
  const auto distance = [&](double centre) { return std::abs(centre - frequency_hz); };
  const auto nearest = std::ranges::min_element(band.frequencies_hz, {}, distance);
  if (distance(*nearest) > band.channel_width_hz / 2) return std::nullopt;
  return nearest - band.frequencies_hz.begin();
}

Simulator::Simulator(Executor& executor, Spec spec, const Spec& share, Sky sky,
                     std::int64_t most_frames)
    : executor_(executor), spec_(std::move(spec)), sky_(std::move(sky)) {
  const bool complex = is_complex(spec_.dtype);
  const double gain = sky_.gain * (complex ? 1 : std::sqrt(2.0));
  const double rate_hz = spec_.clock->rate.value();
  const auto between_knots = std::max<std::int64_t>(1, std::llround(rate_hz * knot_spacing_s));
  const auto segment = static_cast<int>(
      std::bit_floor<std::uint64_t>(std::min<std::int64_t>(between_knots, longest_segment)));
  scene_ = {
      .emitter_count = static_cast<int>(sky_.signals.size()),
      .arrivals = static_cast<int>(sky_.signals.size()) * (sky_.instrument.mixes_feeds() ? 2 : 1),
      .inputs = static_cast<int>(spec_.size("antenna") * spec_.size("pol")),
      .pols = static_cast<int>(spec_.size("pol")),
      .lanes = share.elements(),
      .own_inputs = static_cast<int>(share.size("antenna") * share.size("pol")),
      .segment_frames = segment,
      .knot_frames = round_up(between_knots, segment),
      .rate_hz = rate_hz,
      .key = random_bits(sky_.seed, 1),
      .epoch = spec_.clock->absolute_frame(),
      .noise = static_cast<float>(gain * sky_.noise_rms),
      .dtype = spec_.dtype};
  for (const Axis& axis : share.axes) scene_.first_lane += axis.offset * spec_.stride(axis.name);
  if (!sky_.signals.empty() || !sky_.instrument.is_plain()) {
    receivers_ = {executor, scene_.inputs};
    scene_.receivers = receivers_.data();
    follow_faults(0);
  }
  if (sky_.signals.empty()) return;

  std::vector<Emitter> emitters;
  for (const Signal& signal : sky_.signals) {
    emitters.push_back(emitter_for(signal, spec_, gain));
    if (!signal.tone_hz && spec_.find("channel") == nullptr) scene_.bandwidth = complex ? 1 : 0.5F;
  }
  emitters_ = {executor, std::span<const Emitter>(emitters)};
  frequencies_hz_ = {executor, std::span<const double>(spec_.band->frequencies_hz)};
  directions_ = {executor, ((most_frames / scene_.knot_frames) + 3) * ssize(emitters)};
  scene_.emitters = emitters_.data();
  scene_.frequencies_hz = frequencies_hz_.data();
  scene_.directions = directions_.data();
  if (spec_.band->sideband == Sideband::lower) scene_.imaginary_sign = -1;
}

void Simulator::aim(std::int64_t first, std::int64_t frames) {
  const std::int64_t begin = first / scene_.knot_frames;
  const std::int64_t end = ((first + frames - 1) / scene_.knot_frames) + 2;
  if (begin >= scene_.first_knot && end <= scene_.first_knot + knots_) return;
  std::vector<Vector3> directions;
  for (std::int64_t knot = begin; knot < end; ++knot) {
    const Time time = spec_.clock->middle_of(knot * scene_.knot_frames);
    for (const Signal& signal : sky_.signals) {
      directions.push_back(signal.direction.position ? signal.direction.at(*spec_.telescope, time)
                                                     : signal.direction.enu);
    }
  }
  directions_.upload(executor_, directions);
  scene_.first_knot = begin;
  knots_ = end - begin;
}

void Simulator::follow_faults(std::int64_t frame) {
  const std::int64_t until = sky_.instrument.next_change(frame);
  if (receivers_.size() == 0 || std::exchange(faults_until_, until) == until) return;
  double power = sky_.noise_rms * sky_.noise_rms;
  for (const Signal& signal : sky_.signals) power += signal.pulse ? 0 : signal.flux;
  const auto louder =
      static_cast<float>(sky_.noise_rms > 0 ? std::sqrt(power) / sky_.noise_rms : 1);
  receivers_.upload(executor_, sky_.instrument.receivers(frame, louder));
}

void Simulator::render(std::int64_t first, std::int64_t frames, void* output) {
  if (frames > 0 && !sky_.signals.empty()) aim(first, frames);
  for (std::int64_t done = 0; done < frames;) {
    follow_faults(first + done);
    const std::int64_t count =
        std::min(frames - done, sky_.instrument.next_change(first + done) - first - done);
    void* to = static_cast<std::byte*>(output) + (done * scene_.lanes * size_of(scene_.dtype));
    if (!executor_.device().is_gpu()) {
      render_on_cpu(executor_, scene_, first + done, count, to);
    } else if constexpr (with_cuda) {
      render_on_gpu(executor_.stream(), scene_, first + done, count, to);
    }
    done += count;
  }
}

}  // namespace fringe::simulate
