// Each of the GPU's fast paths is taken where it should be, and gives what the CPU's plain one
// does.
#include <cstdlib>

#include "tests/blocks/alike.h"

namespace fringe::testing::alike {
namespace {

FRINGE_GPU_SUITE(Paths);

void expect_path(const std::string& path, const std::string& blocks, const Stream& stream,
                 double tolerance = 1e-4, std::int64_t gulp = 0) {
  const std::string paths = expect_alike(blocks, voltages(stream), Device::gpu(), tolerance, gulp);
  EXPECT_NE(paths.find(path), std::string::npos) << blocks << " took\n" << paths;
}

std::string f_engine(int channels, int taps, const char* quantize = ", quantize: {}") {
  return concat("{block: channelize, channels: ", channels, ", taps: ", taps,
                ", delay: {phase_center: {ra: 3h, dec: 40 deg}}, gain: {gains: 0.6+0.8j}", quantize,
                "}");
}

// The correlator makes the filter bank write tiles.
void expect_bank(const char* path, DType dtype, int channels, int taps, Sideband sideband) {
  const std::int64_t frames = (is_complex(dtype) ? 1 : 2) * channels * (taps + 75);
  const Stream stream{dtype, frames, 0, channels > 1024 ? 1 : 3, {}, sideband};
  expect_path(path, f_engine(channels, taps), stream);
  expect_path(path, concat("[", f_engine(channels, taps), ", {block: correlate}]"), stream, 2e-2);
  expect_path("channelize: ", f_engine(channels, taps, ""), stream);
}

void expect_fused(DType dtype, int channels, int taps, Sideband sideband = Sideband::upper) {
  expect_bank("channelize: fused", dtype, channels, taps, sideband);
}

TEST_P(Paths, FilterBankOfFewChannels) {
  expect_fused(DType::i8, 64, 16);
  expect_fused(DType::i8, 512, 14, Sideband::lower);
  expect_fused(DType::ci8, 120, 3);
  expect_fused(DType::f32, 189, 21);
  expect_fused(DType::ci16, 8, 8, Sideband::lower);
}

TEST_P(Paths, FilterBankOfManyChannels) {
  expect_fused(DType::i8, 1000, 5);
  expect_fused(DType::ci8, 2048, 3, Sideband::lower);
  expect_fused(DType::cf32, 1125, 8);
}

TEST_P(Paths, FilterBankOfVeryManyChannels) {
  expect_fused(DType::ci8, 6400, 1);
  expect_path("channelize: fused", f_engine(32768, 2), {DType::i16, 65536 * 40, 0, 1});
  expect_path("channelize: fused", f_engine(16384, 3), {DType::i16, 32768 * 40, 0, 1});
}

TEST_P(Paths, FilterBankOfVeryManyChannelsThatAreNoPowerOfTwo) {
  expect_path("channelize: fused", f_engine(24576, 5), {DType::i8, 49152 * 40, 0, 1});
  expect_path("channelize: fused", concat("[", f_engine(24576, 2), ", {block: correlate}]"),
              {DType::i8, 49152 * 70, 0, 2}, 2e-2);
  expect_path("channelize: fused", f_engine(40000, 2), {DType::ci8, 40000 * 40, 0, 1});
  expect_path("channelize: fused", f_engine(60000, 1), {DType::i16, 120000 * 35, 0, 1});
}

// Other cards have too little shared memory for it.
void expect_larger_form(DType dtype, int channels, int taps, Sideband sideband = Sideband::upper) {
  const bool fits = gpu_info(Device::gpu()).shared_bytes >= 214 << 10;
  expect_bank(fits ? "in the larger form" : "in the smaller form", dtype, channels, taps, sideband);
}

TEST_P(Paths, FilterBankOfComplexSamples) {
  expect_larger_form(DType::ci8, 4096, 4);
  expect_larger_form(DType::ci8, 1024, 10, Sideband::lower);
}

TEST_P(Paths, FilterBankOfComplexSamplesWithOtherTaps) {
  expect_larger_form(DType::ci8, 4096, 6, Sideband::lower);
  expect_larger_form(DType::ci8, 2048, 2);
  expect_larger_form(DType::ci8, 2048, 16);
  expect_larger_form(DType::ci8, 1024, 4);
}

TEST_P(Paths, FilterBankOfSixteenBits) {
  expect_larger_form(DType::i16, 1024, 16);
  expect_larger_form(DType::i16, 1024, 4, Sideband::lower);
  expect_larger_form(DType::i16, 4096, 14);
}

TEST_P(Paths, FilterBankOf65536Channels) {
  const bool fits = gpu_info(Device::gpu()).shared_bytes >= 214 << 10;
  for (const auto& [dtype, taps] : {std::pair{DType::i8, 16}, {DType::i16, 2}}) {
    expect_path(fits ? "in the larger form" : "channelize: ", f_engine(65536, taps),
                {dtype, 131072 * (taps + 35), 0, 1});
  }
}

TEST_P(Paths, FilterBankOfASpectrometer) {
  for (const DType dtype : {DType::ci8, DType::i8}) {
    expect_path("channels fit no fused kernel; joined with detect",
                "[{block: channelize, channels: 65536, taps: 2}, {block: detect}, "
                "{block: reduce, integration: 3 samples}]",
                {dtype, 10 << 16, is_complex(dtype) ? 3 : 0, 1});
    const std::string spectra = f_engine(65536, 2, "");
    expect_path("a spectrum at a time", spectra, {dtype, 8 << 16, 0, 1});
    expect_path("detect: joined", concat("[", spectra, ", {block: detect}]"),
                {dtype, 8 << 16, 0, 1});
  }
}

TEST_P(Paths, FilterBankWithin99KiB) {
  setenv("FRINGE_GPU_SHARED_KIB", "99", 1);
  expect_fused(DType::i8, 1024, 16);
  expect_path("in the smaller form", f_engine(4096, 16), {DType::i8, 8192 * 90, 0, 1});
  expect_path("too little shared memory", "{block: correlate}", {DType::ci4, 300, 2, 40});
  expect_path("beamform", "{block: beamform, directions: [{l: 0.1, m: 0}]}",
              {DType::ci8, 300, 2, 70}, 5e-3);
  unsetenv("FRINGE_GPU_SHARED_KIB");
}

TEST_P(Paths, FilterBankSaysWhyItIsNotFused) {
  const char* path = "no prime factor above 7";
  expect_bank(path, DType::i8, 110, 4, Sideband::upper);
  expect_bank(path, DType::i16, 1009, 19, Sideband::lower);
  expect_bank(path, DType::ci8, 33, 1, Sideband::lower);
  expect_bank(path, DType::f32, 3, 6, Sideband::upper);
  expect_bank("double precision", DType::cf64, 16, 8, Sideband::upper);
}

TEST_P(Paths, PackedSamplesReachTheFilterBank) {
  for (const char* codes :
       {"bits: 10", "bits: 2, encoding: symmetric", "bits: 12, bit_order: lsb_first", "bits: 1",
        "bits: 4, complex: true", "bits: 3, encoding: offset",
        "bits: 2, levels: [-3.3, -1, 1, 3.3]", "bits: 2, levels: [-3.316505, -1, 1, 3.316505]",
        "bits: 2, complex: true, levels: [-1.5, -0.5, 0.5, 1.5]",
        "bits: 2, levels: [-2.7182818, -0.5772157, 1.4142135, 3.1415927]"}) {
    for (const int channels : {96, 1024}) {
      expect_path("unpack: joined with channelize",
                  concat("[{block: unpack, ", codes, "}, ", f_engine(channels, 4), "]"),
                  {DType::i8, channels * 120, 0, 2});
    }
  }
}

TEST_P(Paths, FilterBankReadsVdifsLevelsAsIntegers) {
  const bool fits = gpu_info(Device::gpu()).shared_bytes >= 214 << 10;
  expect_path(fits ? "in the larger form" : "in the smaller form",
              concat("[{block: unpack, bits: 2, levels: [-3.316505, -1, 1, 3.316505]}, ",
                     f_engine(1024, 4, ""), "]"),
              {DType::i8, 1024 * 40, 0, 2}, 1e-5);
}

// PTX has no wgmma.
TEST_P(Paths, CorrelatorReadsFourBitsAsTheyAre) {
  const bool has_wgmma =
      gpu_info(Device::gpu()).capability == 90 && std::getenv("CUDA_FORCE_PTX_JIT") == nullptr;
  const char* path = has_wgmma ? "on the 4-bit samples as they are" : "mma.sync";
  for (const int antennas : {8, 24, 88, 136, 200}) {
    for (const std::optional<Validity>& validity : {std::optional<Validity>{},
                                                    {Validity{{"channel", "antenna", "pol"}, 64}},
                                                    {Validity{{"antenna"}, 7}}}) {
      expect_path(path, "{block: correlate, integration: 300 samples}",
                  {DType::ci4, 700, 3 + (antennas % 3) - (antennas / 100), antennas, validity}, 0,
                  antennas % 3 * 192);
    }
  }
}

TEST_P(Paths, DelayWritesTheCorrelatorsTiles) {
  const std::string blocks =
      "[{block: delay, phase_center: {ra: 3h, dec: 40 deg}}, {block: correlate, integration: 200 "
      "samples}]";
  expect_path("delay: joined with correlate", blocks, {DType::ci4, 901, 3, 11}, 2e-3, 256);
  expect_path("delay: joined with correlate", blocks,
              {DType::ci8, 500, 0, 5, Validity{{"antenna"}, 7}, Sideband::lower}, 2e-3);
}

TEST_P(Paths, FlagsCostNoCopy) {
  for (const DType dtype : {DType::ci4, DType::ci8, DType::cf32}) {
    const double tolerance = dtype == DType::cf32 ? 5e-3 : 1e-6;
    const std::string flags = "{block: flag_rfi, integration: 128 samples, threshold: 1.5}";
    expect_path("flag_rfi: joined with correlate",
                concat("[", flags, ", {block: correlate, integration: 500 samples}]"),
                {dtype, 1500, 3, 40}, tolerance, 256);
    expect_path("flag_rfi: joined with beamform",
                concat("[", flags, ", {block: beamform, directions: [{l: 0.1, m: 0}]}]"),
                {dtype, 700, 3, 40, Validity{{"antenna"}, 32}}, 5e-3);
  }
}

TEST_P(Paths, BeamformerMakesPowers) {
  int turn = 0;
  for (const char* mode : {"intensity", "power", "stokes"}) {
    for (const int integration : {32, 12, 7}) {
      const DType dtype =
          std::array{DType::ci4, DType::ci8, DType::cf32, DType::ci4}.at(++turn % 4);
      const auto validity = turn % 2 == 0 ? std::optional(Validity{{"antenna"}, 32}) : std::nullopt;
      expect_path(
          "; joined with detect",
          concat("[{block: beamform, directions: {l: {from: -0.5, to: 0.5, count: ", 11 * turn,
                 "}, m: 0}}, {block: detect, mode: ", mode, "}, {block: reduce, operation: ",
                 turn % 3 == 0 ? "sum" : "mean", ", integration: ", integration, " samples}]"),
          {dtype, 901, 3, 31 * turn, validity}, 5e-3);
    }
  }
}

// The last shape has jobs of several tiles, in which the warpgroups go their own ways.
TEST_P(Paths, BeamformerReadsIntegersAsTheyAre) {
  const auto beams = [](int count) {
    return concat("{block: beamform, directions: {l: {from: -0.5, to: 0.5, count: ", count,
                  "}, m: 0}}");
  };
  const std::string powers =
      concat("[", beams(200),
             ", {block: detect, mode: stokes}, {block: reduce, integration: 32 samples}]");
  for (const auto& [dtype, fewest] : {std::pair{DType::ci4, 8}, {DType::ci8, 4}}) {
    const std::string path = concat("the ", 32 / fewest, "-bit samples as they are");
    expect_path(path, beams(3), {dtype, 301, 3, fewest}, 5e-3);
    expect_path(path, beams(70), {dtype, 700, 2, 13 * fewest, Validity{{"antenna"}, 128}}, 5e-3,
                128);
    expect_path(path, powers, {dtype, 2001, 32, 72}, 5e-3);
  }
  expect_path("a pass that makes tiles", powers, {DType::ci8, 2001, 32, 71}, 5e-3);
}

// With so many antennas, only some of a job's weights stay in shared memory from tile to tile.
TEST_P(Paths, BeamformerOfManyAntennas) {
  for (const auto& [dtype, antennas, pols] : {std::tuple{DType::ci4, 504, 2},
                                              {DType::ci8, 504, 2},
                                              {DType::ci8, 503, 2},
                                              {DType::ci8, 1008, 1},
                                              {DType::ci4, 1024, 2}}) {
    expect_path(
        "beamform: ", "{block: beamform, directions: {l: {from: -0.5, to: 0.5, count: 130}, m: 0}}",
        {dtype, 1100, 16, antennas, {}, Sideband::upper, pols}, 5e-3, 1280);
  }
}

TEST_P(Paths, LargeFramesAreIntegratedInPlace) {
  for (const char* operation : {"mean", "max"}) {
    const std::string blocks =
        concat("{block: reduce, operation: ", operation, ", integration: 3 samples}");
    expect_alike(blocks, voltages({DType::f32, 59, 16384, 2, Validity{{"antenna"}, 2}}), device(),
                 1e-6, 56);
    expect_alike(blocks, voltages({DType::f32, 50, 16384, 2}), device(), 1e-6);
    expect_alike(blocks, voltages({DType::f32, 11, 32769, 1}), device(), 1e-6, 4);
  }
}

TEST_P(Paths, DedispersionIsFused) {
  for (const auto& [dtype, length] :
       {std::pair{DType::ci8, 1024}, {DType::ci16, 6000}, {DType::cf32, 32768}}) {
    expect_path("dedisperse: fused",
                concat("{block: dedisperse, dm: 0.5, fft_length: ", length, "}"),
                {dtype, 3 * length, 5, 2, {}, length == 6000 ? Sideband::lower : Sideband::upper});
  }
}

TEST_P(Paths, FirReadsIntegers) {
  for (const DType dtype : {DType::i8, DType::ci8, DType::i16, DType::ci16}) {
    for (const char* filter : {"decimation: 8", "decimation: 3", "coefficients: [1, -2, 3]"}) {
      const std::string paths = expect_alike(concat("{block: fir, ", filter, "}"),
                                             voltages({dtype, 3001, 0, 3}), device(), 1e-5);
      EXPECT_EQ(paths.find("convert"), std::string::npos) << paths;
    }
  }
}

}  // namespace
}  // namespace fringe::testing::alike
