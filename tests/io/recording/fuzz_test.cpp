// Damaged files and descriptions must be read or refused with an Error: no crash, hang or other
// exception. FRINGE_FUZZ_TRIALS lengthens the run, as `tools/dev fuzz` does under the sanitizers.
#include <array>
#include <cstdlib>
#include <filesystem>
#include <random>

#include "fringe/description.h"
#include "fringe/log.h"
#include "fringe/value_types.h"
#include "io/dada/dada.h"
#include "io/digital_rf/digital_rf.h"
#include "io/guppi/guppi.h"
#include "io/hdf5/stream_file.h"
#include "io/lwa/lwa.h"
#include "io/psrfits/psrfits.h"
#include "io/recording/playlist.h"
#include "io/sigproc/sigproc.h"
#include "io/vdif/vdif.h"
#include "tests/harness/harness.h"
#include "tests/harness/psrfits_bytes.h"
#include "tools/bench/synthetic_files.h"
#include "tools/cli/other_formats.h"

namespace fringe::testing {
namespace {

using Random = std::mt19937_64;

template <class T>
T any_of(Random& random, std::initializer_list<T> choices) {
  return choices.begin()[random() % choices.size()];
}

// Runs `trial(random)` for each seed, and checks that both outcomes occur.
template <class Trial>
void fuzz(const Trial& trial) {
  set_log_level(LogLevel::error);
  const char* setting = std::getenv("FRINGE_FUZZ_TRIALS");
  const std::int64_t trials = setting != nullptr ? std::stoll(setting) : 120;
  std::int64_t refused = 0;
  for (std::int64_t seed = 0; seed < trials; ++seed) {
    Random random(seed);
    try {
      trial(random);
    } catch (const Error&) {
      ++refused;
    } catch (const std::exception& error) {
      FAIL() << "seed " << seed << ": " << error.what();
    }
  }
  EXPECT_GT(refused, 0);
  EXPECT_LT(refused, trials);
}

// Aims at the first `header` bytes of the file, or of one of its units.
std::string mutated(std::string bytes, std::size_t header, std::size_t unit, Random& random) {
  for (auto edits = 1 + (random() % 4); edits > 0 && !bytes.empty(); --edits) {
    const std::size_t within = random() % header;
    const std::size_t at = ((random() % 2 * (random() % 40) * unit) + within) % bytes.size();
    const auto byte = static_cast<char>(
        any_of<std::uint64_t>(random, {0, 1, 0x7F, 0x80, 0xFF, random(), random()}));
    const std::string word =
        any_of(random, {"0", "-1", "9e18", "1e-17", "99999999999", "4294967296", "nan", "3", "'",
                        "\n", "[", "{", "*a", "&a ", ",", "${", "\t"});
    const std::size_t digit = std::min(bytes.find_first_of("0123456789", at), bytes.size() - 1);
    switch (random() % 8) {
      case 0:
        bytes.resize(random() % 2 == 0 ? at : random() % bytes.size());
        break;
      case 1:
        bytes.erase(at, 1 + (random() % 9));
        break;
      case 2:
        bytes.insert(at, random() % 2 == 0 ? word : bytes.substr(random() % bytes.size(), unit));
        break;
      case 3:
      case 4:
        bytes.replace(digit, word.size(), word);
        break;
      case 5:
        for (std::size_t each = within; each < bytes.size(); each += unit) bytes[each] = byte;
        break;
      default:
        bytes[at] = byte;
    }
  }
  return bytes;
}

// Plays the start of each sequence into memory of exactly the promised size.
void play(const std::string& path, const Playlist::Opener& open, Random& random) {
  Playlist::Options options{.passes = 1 + (random() % 2)};
  if (random() % 2 == 0) options.start = Duration{static_cast<std::int64_t>(random() % 3000), true};
  Playlist playlist(std::vector(1 + (random() % 2), path), open, options);
  static Executor executor(Device::cpu(), 2);
  int sequences = 0;
  do {
    const Spec spec = playlist.spec();
    if (has_date(spec)) static_cast<void>(spec.clock->time_of(spec.frames.value_or(0)).iso());
    const std::int64_t run = spec.validity ? spec.validity->run : 1;
    const std::int64_t gulp =
        round_up(1 + static_cast<std::int64_t>(random() % 2000), spec.quantum());
    if (static_cast<double>(gulp) * static_cast<double>(spec.elements()) > 1e7) return;
    std::vector<std::byte> samples(spec.bytes(gulp));
    std::vector<float> weights(ceil_div(gulp, run) * spec.cells());
    for (int step = 0; step < 20 && !playlist.sequence_ended(); ++step) {
      playlist.read(executor, samples.data(), gulp, [&] { return weights.data(); });
    }
  } while (++sequences < 4 && playlist.next_sequence());
}

struct Format {
  const char* name;
  std::size_t header;
  std::size_t unit;
  Recordings (*open)(const InputFile&);
};

constexpr auto as_vdif = [](const InputFile& file) { return vdif::open(file); };
constexpr auto as_dada = [](const InputFile& file) { return dada::open(file); };
constexpr auto as_guppi = [](const InputFile& file) { return guppi::open(file); };
constexpr auto as_lwa = [](const InputFile& file) { return lwa::open(file); };
constexpr auto as_sigproc = [](const InputFile& file) { return sigproc::open(file); };

// The undamaged bytes must open, or the branches that they stand for are never reached.
void fuzz_file(const Format& format, const std::string& bytes) {
  SCOPED_TRACE(format.name);
  const TempFolder folder;
  const auto open = [&](const std::string& path) { return format.open(InputFile(path)); };
  EXPECT_NO_THROW(open(folder.write("sound", bytes)));
  fuzz([&](Random& random) {
    std::filesystem::remove(folder.file("damaged"));
    play(folder.write("damaged", mutated(bytes, format.header, format.unit, random)), open, random);
  });
}

TEST(Fuzz, RecordingsAreReadOrRefused) {
  const TempFolder folder;
  for (const Format& format : {Format{"VDIF 8 threads", 20, 8032, as_vdif},
                               {"DADA", 150, 4096, as_dada},
                               {"DADA in heaps", 150, 4096, as_dada},
                               {"GUPPI", 1200, 1536 + 16384, as_guppi},
                               {"LWA TBX", 28, 1564, as_lwa},
                               {"LWA TBN", 24, 1048, as_lwa},
                               {"LWA DRX", 28, 4128, as_lwa},
                               {"SIGPROC", 170, 1024, as_sigproc}}) {
    const InputFile seed(bench::write_synthetic_file(format.name, folder.path(), 1 << 17).path);
    fuzz_file(format, seed.text(0, seed.size()));
  }
}

TEST(Fuzz, PsrfitsIsReadOrRefused) {
  const auto open = [](const InputFile& file) { return psrfits::open(file); };
  fuzz_file({"PSRFITS", 5900, 644, open}, psrfits_bytes());
}

TEST(Fuzz, EveryKindOfDadaIsReadOrRefused) {
  const auto file_of = [](const std::string& keys) {
    return "HDR_SIZE 4096\nUTC_START 2022-01-17-06:17:50.998315\nMJD_START 59596.262395813837\n"
           "TSAMP 1\nRA 18:23:40.48\nDEC -30:21:39.9\nBASIS Circular\n" +
           keys + std::string(1 << 16, '\0');
  };
  for (const char* keys :
       {"INSTRUMENT MKBFRo\nNBIT 8\nNDIM 2\nNPOL 2\nNCHAN 3\nOBS_OFFSET 7\nSTATE Analytic\nDSB 1\n",
        "INSTRUMENT CASPSR\nNBIT 8\nNPOL 2\nOBS_OFFSET 2\nOBS_OVERLAP 16\nFILE_SIZE 4000\n",
        "INSTRUMENT UWB\nNBIT 16\nNDIM 2\nNPOL 2\nNBEAM 2\nBYTES_PER_SECOND 8000000\n",
        "STATE Stokes\nNBIT 32\nNPOL 4\nNCHAN 3\nORDER TFP\nENDIAN BIG\nFREQ 1400\nBW -3\n"}) {
    fuzz_file({keys, 240, 4096, as_dada}, file_of(keys));
  }
  const auto with_codes = [](const InputFile& file) {
    return dada::open(file, {.packing = Packing{.bits = 2}});
  };
  fuzz_file(
      {"antennas and codes", 240, 4096, with_codes},
      file_of("NBIT 2\nNANT 3\nNCHAN 5\nNPOL 2\nORDER AFTP\nRESOLUTION 120\nOBS_OFFSET 240\n"));
}

TEST(Fuzz, EveryKindOfGuppiIsReadOrRefused) {
  using Cards = std::vector<std::string>;
  for (const Cards& own :
       {Cards{"OBSNCHAN= 4", "NBITS   = 2", "NANTS   = 2", "ANTNMS00= 'a,b'", "PKTFMT  = '1SFA'",
              "PKTSTART= 2", "NDROP   = 1"},
        {"OBSNCHAN= 4", "NBITS   = 16", "DATATYPE= 'FLOAT'", "NBEAMS  = 2", "OVERLAP = 8"},
        {"OBSNCHAN= 1", "PKTFMT  = 'VDIF'", "CHAN_BW = -0.5", "ACC_LEN = 1", "FD_POLN = 'CIRC'"}}) {
    std::string bytes;
    for (int block = 0; block < 6; ++block) {
      Cards cards = own;
      cards.insert(cards.end(), {"BLOCSIZE= 2048", "NPOL    = 4", "TBIN    = 1e-6",
                                 "STT_IMJD= 60000", "PKTSIZE = 512", "RA_STR  = '05:34:31.7'",
                                 "DEC_STR = 22.01", concat("PKTIDX  = ", 7 * block), "END"});
      for (std::string& card : cards) bytes += card.append(80 - card.size(), ' ');
      bytes.append(2048, '\1');
    }
    fuzz_file({own[1].c_str(), std::size_t{16} * 80, bytes.size() / 6, as_guppi}, bytes);
  }
}

template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

TEST(Fuzz, ExtendedFrameHeadersAreReadOrRefused) {
  using Words = std::array<std::uint32_t, 4>;
  for (const Words& extended : {Words{(3 << 24) | 1, 0xACABFEED, 50 << 24, 0x1583},
                                Words{(4 << 24) | (4 << 16), 0xACABFEED, 0b1011, 0}}) {
    std::string bytes;
    for (std::uint32_t frame = 0; frame < 60; ++frame) {  // Two threads of 4 channels at 2 kHz.
      bytes += bytes_of(Words{frame / 10, (42 << 24) | (frame / 2 % 5), (2 << 24) | (432 / 8),
                              (1 << 26) | (frame % 2 << 16)});
      bytes += bytes_of(extended) + std::string(400, '\x5A');
    }
    fuzz_file({"VDIF", 32, 432, as_vdif}, bytes);
  }
  std::string bytes;
  for (std::uint64_t frame = 0; frame < 16; ++frame) {
    bytes += bytes_of(Words{0x5CDEC0DE, frame % 2 == 0 ? 0x49U : 0xC9U, 0, 10 << 8});
    bytes +=
        bytes_of(__builtin_bswap64((1ULL << 58) + (frame / 2 * 40960))) + std::string(8200, '\1');
  }
  fuzz_file({"DRX8", 28, 8224, as_lwa}, bytes);
}

TEST(Fuzz, FilterbanksWithEveryKeyAreReadOrRefused) {
  const auto word = [](const std::string& text) {
    return bytes_of(static_cast<std::int32_t>(text.size())) + text;
  };
  for (const std::int32_t bits : {4, 8, 16}) {
    std::string header = word("HEADER_START") + word("signed") + (bits == 4 ? '\xFF' : '\1') +
                         word("nbits") + bytes_of(bits);
    for (const char* key : {"nchans", "telescope_id", "barycentric", "nsamples"})
      header += word(key) + bytes_of(6);
    for (const char* key : {"src_raj", "src_dej", "refdm", "tstart", "tsamp"})
      header += word(key) + bytes_of(53431.97);
    header += word("HEADER_END");
    fuzz_file({"SIGPROC", header.size(), 1024, as_sigproc}, header + std::string(4096, '\x80'));
  }
}

TEST(Fuzz, OtherFormatsAreNamedOrNot) {
  const TempFolder folder;
  const auto thrice = [](std::string frame, std::size_t bytes) {
    frame.resize(bytes, ' ');
    return frame + frame + frame;
  };
  for (const std::string& bytes :
       {thrice("SIMPLE  = T / FITS", 80), thrice("\xED\xDE\xAD\xAB", 10016),
        thrice(std::string(32, '\xFF'), 20000), thrice("\xDE\xC0\xDE\x5C\2", 32)}) {
    fuzz([&](Random& random) {
      const std::string path =
          folder.write("damaged", mutated(bytes, 40, bytes.size() / 3, random));
      if (!cli::other_format(path) && !cli::other_headerless_format(InputFile(path)))
        throw Error("unknown");
    });
  }
}

// The container stays sound, because libhdf5's own parser is not under test.
void copy_mutated(const hdf5::Group& from, const std::string& path, int odds, Random& random) {
  const auto changed = [&](hdf5::Data data) -> hdf5::Data {
    if (random() % odds != 0 || data.size() == 0) return data;
    const auto extreme =
        any_of<std::int64_t>(random, {0, -1, 1, 3, 1LL << 31, 1LL << 62, INT64_MAX, INT64_MIN});
    const auto kind = random() % 4;
    if (kind == 0) return extreme;
    if (kind == 1)
      return std::vector<double>(random() % 4, any_of(random, {std::nan(""), 1e300, -1.0}));
    if (data.is_text) {
      data.texts[0] = mutated(data.texts[0], 40, 40, random);
    } else {
      data.bytes[random() % data.bytes.size()] = static_cast<std::byte>(random());
    }
    return data;
  };
  std::filesystem::remove(path);  // It may be `from` itself, which stays open.
  hdf5::NewFile to(path);
  std::vector<std::string> names = from.descendants();
  names.insert(names.begin(), "/");
  for (const std::string& name : names) {
    if (from.has_dataset(name)) to.write(name, changed(from.read(name)));
    const hdf5::Object copy = to.has(name) ? to.object(name) : to.create_group(name);
    const hdf5::Object original = from.object(name);
    for (const std::string& key : original.attribute_names())
      copy.set_attribute(key, changed(original.attribute(key)));
  }
  to.close();
}

TEST(Fuzz, StoredStreamsAreReadOrRefused) {
  const TempFolder folder;
  const Spec spec{.dtype = DType::ci4,
                  .axes = {{"channel", 2, {1, 2}}, {"baseline", 1}, {"product", 1}},
                  .clock = Clock{Time::from_unix(1'700'000'000), 1000},
                  .band = Band{{1e6, 2e6}, 1e6},
                  .telescope = std::make_shared<Telescope>(Telescope{.antennas = {{"a"}}}),
                  .baselines = all_baselines(1),
                  .products = {"XX"},
                  .phase_center = SkyPosition{},
                  .scale = std::make_shared<std::vector<float>>(2, 1.0F),
                  .validity = Validity{{"channel"}, 500}};
  {
    hdf5::StreamWriter writer(folder.file("seed"), spec, "", hdf5::Compression::none);
    for (int sequence = 0; sequence < 2; ++sequence) {
      writer.begin_sequence(spec);
      writer.write(std::vector<std::byte>(4000).data(), 2000, std::vector<float>(8, 0.5F).data());
    }
    writer.close(true);
  }
  const hdf5::Group seed = hdf5::open(folder.file("seed"));
  fuzz([&](Random& random) {
    copy_mutated(seed, folder.file("damaged"), 40, random);
    play(
        folder.file("damaged"),
        [](const std::string& path) { return hdf5::open_stream_file(hdf5::open(path)); }, random);
  });
}

TEST(Fuzz, CompressedChunksAreDecodedOrRefused) {
  using hdf5::Filter;
  const TempFolder folder;
  std::vector<std::pair<std::vector<Filter>, std::string>> seeds;
  for (const char* format : {"HDF5 with gzip", "HDF5 with LZF", "HDF5 with bitshuffle"}) {
    const hdf5::Dataset data =
        hdf5::open(bench::write_synthetic_file(format, folder.path(), 8 * 20480).path)
            .dataset("data");
    const std::vector<std::byte> chunk = data.stored_chunk({0, 0, 0});
    seeds.emplace_back(data.filters(),
                       std::string(reinterpret_cast<const char*>(chunk.data()), chunk.size()));
  }
  seeds.push_back({{{Filter::shuffle, {3}}, {Filter::bitshuffle, {0, 4, 5}}, {Filter::fletcher32}},
                   std::string(20480 + 4, '\0')});
  // Bitshuffle's header, and one block as a frame of zstd that holds a run of zeros.
  seeds.push_back({{{Filter::bitshuffle, {0, 4, 2, 0, 3}}},
                   std::string("\0\0\0\0\0\0\x50\0\0\0\x50\0\0\0\0\x0B"
                               "\x28\xB5\x2F\xFD\x60\0\x4F\x03\x80\x02\0",
                               27)});
  for (const auto& seed : seeds) {
    const auto decode = [](const std::vector<Filter>& filters, const std::string& text) {
      const auto bytes = std::as_bytes(std::span(text));
      std::vector<std::byte> to(20480);
      hdf5::decode_chunk(filters, 0, std::vector(bytes.begin(), bytes.end()), to);
    };
    EXPECT_NO_THROW(decode(seed.first, seed.second));
    fuzz([&](Random& random) {
      auto [filters, bytes] = seed;
      std::vector<unsigned>& settings = filters[0].parameters;
      const auto aim = random() % 4;
      if (aim == 0 && !settings.empty())
        settings[random() % settings.size()] = any_of(random, {0U, 1U, 3U, 8U, 1U << 30, ~0U});
      if (aim > 0) bytes = mutated(bytes, aim == 1 ? 24 : bytes.size(), 500, random);
      decode(filters, bytes);
    });
  }
}

TEST(Fuzz, DigitalRfIsReadOrRefused) {
  const TempFolder folder;
  const std::string channel =
      bench::write_synthetic_file("Digital RF", folder.path(), 1 << 14).path;
  std::filesystem::create_directories(channel + "/metadata/day");
  for (const char* name : {"/metadata/dmd_properties.h5", "/metadata/day/metadata@1700000000.h5"}) {
    hdf5::NewFile file(channel + name);
    file.set_attribute("sample_rate_numerator", std::int64_t{1});
    file.set_attribute("sample_rate_denominator", std::int64_t{1});
    file.write("1700000000/center_frequencies", std::vector<double>{1e6});
    file.write("1700000001/center_frequencies", std::vector<double>{2e6});
    file.write("1700000001/receiver/description", std::string("a receiver"));
    file.close();
  }
  std::vector<std::pair<std::string, hdf5::Group>> seeds;  // They outlive their names.
  for (const char* name :
       {"/drf_properties.h5", "/metadata/dmd_properties.h5", "/metadata/day/metadata@1700000000.h5",
        "/2023-11-14T22-00-00/rf@1700000000.000.h5", "/2023-11-14T22-00-00/rf@1700000003.000.h5"}) {
    seeds.emplace_back(channel + name, hdf5::open(channel + name));
  }
  EXPECT_NO_THROW(digital_rf::open(channel));
  fuzz([&](Random& random) {
    for (const auto& [path, seed] : seeds) copy_mutated(seed, path, 12, random);
    play(channel, [](const std::string& path) { return digital_rf::open(path); }, random);
  });
}

TEST(Fuzz, PipelineFilesAndAntennaTablesAreReadOrRefused) {
  const TempFolder folder;
  const std::string table =
      "# Site\nname,number,east,north,up,delay_ns,flagged\n\"a "
      "1\",7,0.5,1e2,-3,12,0\nb,8,10,20,0,13,1\n";
  const std::string pipeline = R"(vars: {file: night.h5, n: 16}
telescope:
  location: {latitude: -30d43m17s, longitude: 21.4 deg, height: 1051 m}
  antennas: table.csv
  dut1: 0.1 s
blocks:
  - &a {block: x, path: "${file}", rate: 200/3 MHz, start: 2024-06-27T17:32:27.5Z, span: 1.5 ms}
  - [*a, *a]
)";
  fuzz([&](Random& random) {
    const bool in_table = random() % 2 == 0;
    folder.write("table.csv", in_table ? mutated(table, table.size(), 30, random) : table);
    const std::string sound = pipeline.substr(0, pipeline.rfind("  - ["));
    const std::string text =
        in_table ? sound : mutated(random() % 2 == 0 ? sound : pipeline, sound.size(), 30, random);
    for (const BlockDescription& block :
         Description::parse(text, {}, {"p.yaml", 0, folder.path()}).blocks) {
      parse<Frequency>(block.settings.at("rate"));
      parse<Time>(block.settings.at("start"));
      parse<Duration>(block.settings.at("span"));
    }
  });
}

}  // namespace
}  // namespace fringe::testing
