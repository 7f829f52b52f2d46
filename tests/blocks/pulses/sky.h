// Noise with dispersed pulses in it, and what a search makes of it.
#pragma once

#include "tests/harness/transform_reference.h"

namespace fringe::transforms_test {

inline double delay_frames(double dm, double hz, double reference_hz, double rate) {
  return rate * dm / 2.41e-4 * (std::pow(hz / 1e6, -2) - std::pow(reference_hz / 1e6, -2));
}

struct Burst {
  double start;  ///< In frames, in the highest channel.
  double dm;
  int width;
  double snr;
  int beam = 0;
  double first = 0, end = 1;  ///< The part of the band that it fills, from the top.

  [[nodiscard]] double middle() const { return start + (width / 2.0); }
};

struct Candidate {
  double middle, dm, width, snr;
  int beam, members;

  friend bool operator==(const Candidate&, const Candidate&) = default;
};

struct Search {
  std::vector<Candidate> candidates;
  std::map<std::string, std::int64_t> counters;
};

/// Frames of 1 ms, in channels from 1500 down to 1200 MHz: a DM of 1 is about a frame of delay.
struct Sky {
  int frames, channels, beams;
  std::vector<float> sigmas;        ///< [frame][channel][beam], before the bandpass.
  std::vector<float> weights = {};  ///< Likewise, if any are not 1.

  Sky(int frame_count, int channel_count, int beam_count = 1, unsigned seed = 1)
      : frames(frame_count),
        channels(channel_count),
        beams(beam_count),
        sigmas(std::size_t{1} * frames * channels * beams) {
    std::mt19937 random(seed);
    std::normal_distribution<float> normal;
    for (float& value : sigmas) value = normal(random);
  }

  [[nodiscard]] double hz(int channel) const { return 1500e6 - (300e6 * channel / (channels - 1)); }
  [[nodiscard]] std::size_t place(std::int64_t frame, int channel, int beam = 0) const {
    return (((frame * channels) + channel) * beams) + beam;
  }

  template <class Visit>
  void along(const Burst& burst, const Visit& visit) const {
    for (int c = 0; c < channels; ++c) {
      const auto first = std::llround(burst.start + delay_frames(burst.dm, hz(c), hz(0), 1000));
      for (int i = 0; i < burst.width; ++i) visit(place(first + i, c, burst.beam));
    }
  }
  void add(const Burst& burst) {
    const double height = burst.snr / std::sqrt(burst.width * channels) / (burst.end - burst.first);
    along(burst, [&](std::size_t at) {
      const std::size_t channel = at / beams % channels;
      const double part = static_cast<double>(channel) / channels;
      if (part >= burst.first && part < burst.end) sigmas.at(at) += height;
    });
  }
  /// Of a boxcar at the true DM, time and width.
  [[nodiscard]] double ideal(const Burst& burst) const {
    double sum = 0;
    double count = 0;
    along(burst, [&](std::size_t at) {
      if (!weights.empty() && weights[at] <= 0) return;
      sum += sigmas[at];
      count += 1;
    });
    return sum / std::sqrt(count);
  }

  [[nodiscard]] Recording powers() const {
    Spec spec{.axes = {{"channel", channels}, {"beam", beams}},
              .clock = Clock{Time::parse("2025-03-01T00:00:00Z"), 1000},
              .band = Band{{}, 300e6 / (channels - 1)}};
    std::vector<float> gains;
    for (int c = 0; c < channels; ++c) {
      spec.band->frequencies_hz.push_back(hz(c));
      gains.insert(gains.end(), beams, std::exp(2 * std::sin(c / 5.0)));
    }
    std::vector<float> values(sigmas.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      const bool is_missing = !weights.empty() && weights[i] == 0;
      values[i] = is_missing ? 0 : (sigmas[i] + 20) * gains[i % gains.size()];
    }
    if (!weights.empty()) spec.validity = Validity{spec.axis_names()};
    Recording recording = Recording::of(spec, values);
    recording.weights = weights;
    return recording;
  }
};

inline Search search(const std::vector<Recording>& input, const std::string& settings,
                     Device device, std::int64_t gulp = 0) {
  const auto result = run(concat("{block: find_pulses, ", settings, "}"), input, {device, gulp});
  Search found{{}, result.report.block("find_pulses").counters};
  for (const Recording& sequence : result.sequences) {
    const std::vector<double> values = sequence.as<double>();
    for (std::int64_t record = 0; record < sequence.frames; ++record) {
      const auto at = [&](const char* name) {
        return values[(record * sequence.spec.elements()) + sequence.spec.records->column(name)];
      };
      found.candidates.push_back({1000 * at("offset_s"), at("dm"), 1000 * at("width_s"), at("snr"),
                                  static_cast<int>(at("beam")), static_cast<int>(at("members"))});
    }
  }
  return found;
}

inline std::ostream& operator<<(std::ostream& stream, const Candidate& each) {
  return stream << "frame " << each.middle << ", DM " << each.dm << ", width " << each.width
                << ", S/N " << each.snr << ", beam " << each.beam << ", " << each.members
                << " members";
}

/// Returns each burst's share of its ideal strength.
inline std::vector<double> expect_once_each(const Sky& sky, const std::vector<Burst>& bursts,
                                            const Search& found) {
  EXPECT_EQ(found.candidates.size(), bursts.size()) << ::testing::PrintToString(found.candidates);
  std::vector<double> shares;
  for (std::size_t i = 0; i < std::min(bursts.size(), found.candidates.size()); ++i) {
    const Burst& burst = bursts[i];
    const Candidate& candidate = found.candidates[i];
    SCOPED_TRACE(concat(candidate, ", for width ", burst.width, " at DM ", burst.dm));
    EXPECT_NEAR(candidate.middle, burst.middle(), 1 + (burst.width / 3.0));
    EXPECT_NEAR(candidate.dm, burst.dm, 1.5 + (burst.width / 2.0));
    EXPECT_NEAR(candidate.width, burst.width, 0.4 * burst.width);
    EXPECT_EQ(candidate.beam, burst.beam);
    shares.push_back(candidate.snr / sky.ideal(burst));
    EXPECT_NEAR(shares.back(), 0.97, 0.15);
  }
  return shares;
}

}  // namespace fringe::transforms_test
