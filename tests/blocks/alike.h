// Runs a pipeline in each way that it can be run, and compares the results.
#pragma once

#include <random>

#include "fringe/log.h"
#include "fringe/testing.h"
#include "tests/harness/harness.h"

namespace fringe::testing::alike {

struct Stream {
  DType dtype;
  std::int64_t frames;
  std::int64_t channels;  ///< 0 for no such axis.
  std::int64_t antennas;
  std::optional<Validity> validity = {};
  Sideband sideband = Sideband::upper;
  std::int64_t pols = 2;
};

/// Noise from a line of antennas. With a validity, some of it is missing and some flagged.
inline Recording voltages(const Stream& stream, unsigned seed = 1) {
  auto telescope = std::make_shared<Telescope>(Telescope{.latitude_rad = 0.9});
  for (int n = 0; n < stream.antennas; ++n)
    telescope->antennas.push_back({concat("A", n), n, {3.0 * n, 20 * std::sin(n), 0}});
  Spec spec{.dtype = stream.dtype,
            .axes = {{"antenna", stream.antennas}, {"pol", stream.pols}},
            .clock = Clock{Time::parse("2025-01-01T00:00:00Z"), 1'000'000},
            .band = Band{{300e6}, is_complex(stream.dtype) ? 1e6 : 0.5e6, stream.sideband},
            .telescope = telescope,
            .validity = stream.validity};
  if (stream.channels > 0) spec.axes.insert(spec.axes.begin(), {"channel", stream.channels});
  for (int c = 1; c < stream.channels; ++c) spec.band->frequencies_hz.push_back(300e6 + (1e6 * c));

  std::mt19937 random(seed);
  Recording out{spec, stream.frames, std::vector<std::byte>(spec.bytes(stream.frames))};
  const auto noise = [&](int most) {
    const auto uniform = [&] { return static_cast<int>(random() % (most + 1)); };
    return (uniform() + uniform() + uniform() + uniform() - (2 * most)) / 2;
  };
  const auto fill = [&]<class Part>(Part, const auto& draw) {
    auto* parts = reinterpret_cast<Part*>(out.bytes.data());
    std::generate_n(parts, out.bytes.size() / sizeof(Part),
                    [&] { return static_cast<Part>(draw()); });
  };
  if (stream.dtype == DType::ci4) {
    fill(std::uint8_t{}, [&] { return (noise(8) * 16) | (noise(8) & 15); });
  } else if (stream.dtype == DType::i8 || stream.dtype == DType::ci8) {
    fill(std::int8_t{}, [&] { return noise(100); });
  } else if (stream.dtype == DType::i16 || stream.dtype == DType::ci16) {
    fill(std::int16_t{}, [&] { return noise(3000); });
  } else if (stream.dtype == DType::f64 || stream.dtype == DType::cf64) {
    fill(double{}, [&] { return noise(1000) / 64.0; });
  } else {
    fill(float{}, [&] { return noise(1000) / 64.0; });
  }
  if (!spec.validity) return out;
  out.weights.resize(ceil_div(stream.frames, spec.validity->run) * spec.cells(), 1);
  for (float& weight : out.weights) {
    if (random() % 16 == 0) weight = random() % 2 == 0 ? 0 : -1;
  }
  const std::int64_t size = size_of(spec.dtype);
  for (std::int64_t i = 0; i < stream.frames * spec.elements(); ++i) {
    if (out.weight(i / spec.elements(), i % spec.elements()) == 0)
      std::fill_n(&out.bytes[i * size], size, std::byte{});
  }
  return out;
}

/// Labels and weights must be equal, and samples to `tolerance` of their rms. Quantised ones may
/// also be a step apart, now and then.
inline void expect_equal(const Recording& found, const Recording& expected, double tolerance) {
  ASSERT_EQ(found.spec.axis_names(), expected.spec.axis_names());
  ASSERT_EQ(found.spec.elements(), expected.spec.elements());
  ASSERT_EQ(found.frames, expected.frames);
  ASSERT_EQ(found.spec.products, expected.spec.products);
  ASSERT_EQ(found.spec.clock->rate, expected.spec.clock->rate);
  ASSERT_NEAR(found.spec.clock->start.seconds_since(expected.spec.clock->start), 0, 1e-12);
  const std::vector<cf64> a = found.values();
  const std::vector<cf64> b = expected.values();
  const std::int64_t elements = expected.spec.elements();
  double power = 0;
  double largest = 0;
  for (const cf64 value : b) {
    power += std::norm(value) / static_cast<double>(b.size());
    largest = std::max(largest, std::abs(value));
  }
  const double rounding = (tolerance * std::sqrt(power)) + (1e-5 * largest);
  std::int64_t stepped = 0;
  for (std::int64_t i = 0; i < std::ssize(b); ++i) {
    const auto place = [&] { return concat("frame ", i / elements, ", element ", i % elements); };
    const float weight = expected.weight(i / elements, i % elements);
    ASSERT_NEAR(found.weight(i / elements, i % elements), weight, 1e-5) << place();
    if (weight < 0 || std::abs(a[i] - b[i]) <= rounding) continue;
    const double step = expected.spec.scale ? (*expected.spec.scale)[i % elements] : 0;
    ASSERT_LE(std::abs(a[i] - b[i]), 1.5 * step) << place() << ": " << a[i] << ", not " << b[i];
    ++stepped;
  }
  EXPECT_LE(stepped, 2 + (std::ssize(b) / 200));
}

/// Compares runs on `device`, joined and not, with the CPU's plainest. Returns the joined run's
/// paths, one to a line.
inline std::string expect_alike(const std::string& blocks, const Recording& input, Device device,
                                double tolerance, std::int64_t gulp = 0) {
  SCOPED_TRACE(concat(blocks, " on ", input.spec.shape_text(), " x ", input.frames, ", gulp ", gulp,
                      input.spec.validity ? concat(", runs of ", input.spec.validity->run) : ""));
  set_log_level(LogLevel::error);
  std::string paths;
  try {
    const Recording expected = run(blocks, {input}, {.join = false}).only();
    for (const bool joined : {true, false}) {
      SCOPED_TRACE(joined ? "joined" : "not joined");
      if (!joined && !device.is_gpu()) break;
      const Result result = run(blocks, {input}, {.device = device, .gulp = gulp, .join = joined});
      expect_equal(result.only(), expected, tolerance);
      for (const BlockReport& block : result.report.blocks) {
        if (joined) paths += concat(block.name, ": ", block.path, "\n");
      }
    }
  } catch (const std::exception& error) {
    ADD_FAILURE() << describe(error);
  }
  return paths;
}

}  // namespace fringe::testing::alike
