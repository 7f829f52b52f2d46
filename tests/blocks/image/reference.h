// Random visibilities, and their images by the direct sum in float64.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numbers>
#include <random>

#include "fringe/sky.h"
#include "fringe/testing.h"
#include "tests/harness/harness.h"

namespace fringe::testing {

struct Array {
  int antennas = 9;
  double width_m = 12;
  double height_m = 1;
  std::vector<std::string> products = {"XX", "XY", "YX", "YY"};
  std::optional<SkyPosition> phase_center = {};
  int frames = 2;
  int seconds = 3600;  ///< Of each.
};

/// Of three channels.
inline Recording random_visibilities(const Array& array) {
  std::mt19937 random(array.antennas);
  std::uniform_real_distribution<float> uniform(-0.5, 0.5);
  Telescope telescope{.latitude_rad = 0.7};
  for (int n = 0; n < array.antennas; ++n) {
    telescope.antennas.push_back({concat(n),
                                  n,
                                  {array.width_m * uniform(random), array.width_m * uniform(random),
                                   array.height_m * uniform(random)}});
  }
  Spec spec{.clock = Clock{Time::parse("2025-01-01T00:00:00Z"), {1, array.seconds}},
            .band = Band{{140e6, 150e6, 165e6}, 1e6},
            .telescope = std::make_shared<Telescope>(telescope),
            .baselines = all_baselines(array.antennas),
            .products = array.products,
            .phase_center = array.phase_center};
  spec.axes = {
      {"channel", 3}, {"baseline", ssize(spec.baselines)}, {"product", ssize(spec.products)}};
  std::vector<cf32> values(array.frames * spec.elements());
  for (cf32& value : values) value = {uniform(random), uniform(random)};
  return Recording::of(spec, values);
}

struct Definition {
  int size = 24;
  double field_of_view_deg = 180;
  int channel = -1;                                ///< All of them if negative.
  std::map<int, cf64> sum = {{0, 0.5}, {3, 0.5}};  ///< Of the products at these places.
  /// The weight, from the natural one, the sum of those in its cell, and their weighted mean.
  std::function<double(double, double, double)> reweigh = nullptr;
  int frames = 1;  ///< That make one image.
};

struct Term {
  Vector3 uvw;
  cf64 value;
  double weight;
};

inline std::vector<Term> terms_of(const Recording& input, int frame, const Definition& image,
                                  const Pointing& at) {
  const Spec& spec = input.spec;
  const auto* values = reinterpret_cast<const cf32*>(input.bytes.data());
  std::vector<Term> terms;
  for (int channel = 0; channel < spec.size("channel"); ++channel) {
    for (int baseline = 0; baseline < spec.size("baseline"); ++baseline) {
      const Antenna& a = spec.telescope->antennas[spec.baselines[baseline].first];
      const Antenna& b = spec.telescope->antennas[spec.baselines[baseline].second];
      if (&a == &b || (image.channel >= 0 && channel != image.channel)) continue;
      const auto waves = [&](const Vector3& axis) {
        return (dot(b.enu_m, axis) - dot(a.enu_m, axis)) * spec.band->frequencies_hz[channel] /
               299792458;
      };
      Term term{{waves(at.u), waves(at.v), waves(at.w)}, 0, 1e9};
      Term alone{term.uvw, 0, 0};
      for (const auto& [product, factor] : image.sum) {
        const std::int64_t element =
            (channel * spec.stride("channel")) + (baseline * spec.stride("baseline")) + product;
        const bool flagged = a.flagged.at(product / 2) || b.flagged.at(product % 2);
        const double weight = flagged ? 0 : input.weight(frame, element);
        const cf64 value = values[(frame * spec.elements()) + element];
        term.value += factor * value;
        term.weight = std::min(term.weight, weight);
        if (weight > 0) alone = {term.uvw, value, weight / 2};
      }
      if (term.weight <= 0 && image.sum == Definition{}.sum) term = alone;
      if (term.weight > 0) terms.push_back(term);
    }
  }
  return terms;
}

inline void reweigh(std::vector<Term>& terms, const Definition& image, double field) {
  const auto cell = [&](const Term& term) {
    const std::pair place(std::lround(term.uvw[0] * field), std::lround(term.uvw[1] * field));
    return std::max(place, {-place.first, -place.second});
  };
  std::map<std::pair<long, long>, double> density;
  for (const Term& term : terms) density[cell(term)] += term.weight;
  double sum = 0;
  double squares = 0;
  for (const auto& [place, crowd] : density) {
    sum += crowd;
    squares += crowd * crowd;
  }
  for (Term& term : terms)
    term.weight = image.reweigh(term.weight, density[cell(term)], squares / sum);
}

/// [m][l].
inline std::vector<double> direct_image(const Recording& input, int frame,
                                        const Definition& image) {
  constexpr double pi = std::numbers::pi;
  const Spec& spec = input.spec;
  std::vector<Term> terms;
  std::vector<Vector3> zeniths;
  for (int n = frame * image.frames; n < (frame + 1) * image.frames && n < input.frames; ++n) {
    const Pointing at =
        spec.phase_center ? point_at(*spec.telescope, *spec.phase_center, spec.clock->middle_of(n))
                          : Pointing{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
    std::ranges::copy(terms_of(input, n, image, at), std::back_inserter(terms));
    zeniths.push_back({at.u[2], at.v[2], at.w[2]});
  }
  const double field = 2 * std::sin(image.field_of_view_deg * pi / 360);
  if (image.reweigh) reweigh(terms, image, field);
  std::vector<double> pixels;
  for (int row = -(image.size / 2); row < (image.size + 1) / 2; ++row) {
    for (int column = -(image.size / 2); column < (image.size + 1) / 2; ++column) {
      const double l = column * (field / image.size);
      const double m = row * (field / image.size);
      const double n = std::sqrt(1 - ((l * l) + (m * m)));
      double sum = 0;
      double weights = 0;
      for (const Term& term : terms) {
        const double phase = -2 * pi * dot(term.uvw, {l, m, spec.phase_center ? n - 1 : n});
        sum += term.weight * (term.value * cf64(std::cos(phase), std::sin(phase))).real();
        weights += term.weight;
      }
      const auto is_up = [&](const Vector3& zenith) { return dot({l, m, n}, zenith) >= 0; };
      pixels.push_back(std::ranges::any_of(zeniths, is_up) ? sum / weights : NAN);
    }
  }
  return pixels;
}

// Frame 0 has fractions, gaps and flagged NaNs; the others are whole. Antenna 2 has a flagged feed.
inline Recording with_weights(Recording input) {
  Telescope telescope = *input.spec.telescope;
  telescope.antennas[2].flagged[1] = true;
  input.spec.telescope = std::make_shared<Telescope>(telescope);
  input.spec.validity = {{"channel", "baseline", "product"}};
  input.weights.assign(input.frames * input.spec.elements(), 1);
  std::vector<cf32> values = input.as<cf32>();
  for (std::int64_t n = 0; n < input.spec.elements(); ++n) {
    input.weights[n] = n % 11 == 0 ? 0 : n % 13 == 0 ? -1 : static_cast<float>(1 + (n % 5)) / 5;
    if (input.weights[n] < 0) values[n] = NAN;
  }
  input.bytes = Recording::of(input.spec, values).bytes;
  return input;
}

class ImageTest : public DeviceTest {
 protected:
  static Recording image(const std::string& params, const Recording& input, int gulp = 0) {
    return run("{block: image, " + params + "}", {input}, {.device = device(), .gulp = gulp})
        .only();
  }

  // Checks every frame of the image at place `index` among the channels and products.
  static void expect_direct_sum(const Recording& made, const Recording& input,
                                const Definition& definition, int index = 0,
                                double tolerance = 1e-3) {
    const std::vector<float> pixels = made.as<float>();
    ASSERT_EQ(made.frames, ceil_div(input.frames, definition.frames));
    for (int frame = 0; frame < made.frames; ++frame) {
      const std::vector<double> expected = direct_image(input, frame, definition);
      const float* found = &pixels.at((frame * made.spec.elements()) + (index * expected.size()));
      double peak = 0;
      double error = 0;
      for (std::size_t n = 0; n < expected.size(); ++n) {
        ASSERT_EQ(std::isnan(found[n]), std::isnan(expected[n])) << "pixel " << n;
        peak = std::fmax(peak, expected[n]);
        error = std::fmax(error, std::abs(found[n] - expected[n]));
      }
      EXPECT_LT(error, tolerance * peak) << "frame " << frame << ", image " << index;
    }
  }
};

}  // namespace fringe::testing
