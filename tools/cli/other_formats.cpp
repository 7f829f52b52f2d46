#include "tools/cli/other_formats.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include "io/lwa/lwa.h"

namespace fringe::cli {
namespace {

using namespace std::string_view_literals;

constexpr const char* by_pyuvdata =
    "pyuvdata converts it for read_uvh5: UVData.from_file(PATH).write_uvh5('out.uvh5')";
constexpr const char* by_baseband =
    "the Python package baseband reads it, and writes VDIF for read_vdif";
constexpr const char* by_difx = "DiFX's mark5access decodes it to bare samples for read_raw";
constexpr const char* by_zarr =
    "read it with zarr or xarray, and store the array with h5py, for read_hdf5";
constexpr const char* by_spead2 = "spead2 reads it, and can send it to receive_udp";
constexpr const char* by_importfitsidi =
    "CASA's importfitsidi makes a table that pyuvdata converts for read_uvh5";
constexpr const char* by_uvcal = "the block 'calibrate' applies it, and pyuvdata's UVCal reads it";
constexpr const char* by_katdal =
    "katdal's mvftoms.py makes a table that pyuvdata converts for read_uvh5";
constexpr const char* by_tcpreplay =
    "tcpreplay sends its packets again, for receive_udp; tshark extracts their payloads";

// One row of a table: what marks a format, and what to say of it.
struct Marked {
  std::string_view mark;
  const char* name;
  const char* remedy;
  std::size_t offset = 0;  // Of a file's mark.
};

template <std::size_t count, class Test>
std::optional<OtherFormat> first_marked(const std::array<Marked, count>& table, const Test& found) {
  const auto* row = std::ranges::find_if(table, found);
  return row == table.end() ? std::nullopt : std::optional(OtherFormat{row->name, row->remedy});
}

// By a file that the folder holds.
constexpr auto marked_folders = std::to_array<Marked>({
    {"SPECTRAL_WINDOW", "a Measurement Set", by_pyuvdata},
    {"table.dat", "a CASA table or image",
     "CASA's exportfits writes an image; python-casacore reads any table"},
    {"visdata", "a MIRIAD data set", by_pyuvdata},
    {"image", "a MIRIAD image", "MIRIAD's task fits exports it"},
    {"sch_read", "a MIR data set of the SMA", by_pyuvdata},
    {"ASDM.xml", "an ALMA or VLA science data model (ASDM)",
     "CASA's importasdm makes a table that pyuvdata converts for read_uvh5"},
    {".zgroup", "a Zarr store", by_zarr},
    {".zarray", "a Zarr store", by_zarr},
    {"zarr.json", "a Zarr store", by_zarr},
});

constexpr auto marked_files = std::to_array<Marked>({
    {"\x93NUMPY", "a NumPy array (npy)",
     "numpy.load reads it; store the array with h5py, for read_hdf5"},
    {"\xD4\xC3\xB2\xA1", "a packet capture (pcap)", by_tcpreplay},
    {"\xA1\xB2\xC3\xD4", "a packet capture (pcap)", by_tcpreplay},
    {"\x4D\x3C\xB2\xA1", "a packet capture (pcap)", by_tcpreplay},
    {"\xA1\xB2\x3C\x4D", "a packet capture (pcap)", by_tcpreplay},
    {"\x0A\x0D\x0D\x0A", "a packet capture (pcap, next generation)", by_tcpreplay},
    {"\x53\x04\x02\x06\0\0"sv, "a file of SPEAD packets", by_spead2},
    {"\x53\x04\x03\x05\0\0"sv, "a file of SPEAD packets", by_spead2},
    {"\x66\x66\xED\xFE", "one part of a Mark 6 scatter-gather recording",
     "the recorder's gather, or jive5ab's vbs_fs, joins the parts for read_vdif"},
    {"\xFE\xCA\xED\xFE", "a CODIF recording", by_difx, 40},
    {"\0\xFF\0\xFF\1\0\0\0"sv, "DiFX's output (SWIN)",
     "difx2fits and CASA's importfitsidi make a table that pyuvdata converts for read_uvh5"},
    {"\0\0\0\fHEADER_START"sv, "a SIGPROC file in big-endian byte order",
     "swap the bytes of its header's numbers, and of samples wider than 8 bits, for read_sigproc"},
    {" Data file name without suffix", "PRESTO's description of a time series",
     "read_raw plays the .dat file beside it, with 'dtype: f32' and the rate given here"},
    {"REDIS0", "a MeerKAT data set (RDB)", by_katdal},
    {"OSKARBIN", "an OSKAR binary file",
     "oskar_vis_to_ms makes a table that pyuvdata converts for read_uvh5"},
    {"WAVE", "a WAV file", "sox writes its bare samples, for read_raw", 8},
    {"MATLAB 5.0", "a MATLAB file",
     "scipy.io.loadmat reads it; store the array with h5py, for read_hdf5"},
    {"PK\3\4", "a zip archive, such as NumPy's npz",
     "unzip or numpy.load opens it; inspect what is inside"},
    {"ustar", "a tar archive", "unpack it with tar, and inspect what is inside", 257},
    {"\x1F\x8B\x08", "compressed with gzip", "unpack it with gunzip, and inspect that"},
    {"1AY&SY", "compressed with bzip2", "unpack it with bunzip2, and inspect that", 4},
    {"\xFD"
     "7zXZ",
     "compressed with xz", "unpack it with unxz, and inspect that"},
    {"\x28\xB5\x2F\xFD", "compressed with zstd", "unpack it with unzstd, and inspect that"},
});

// By a card's key, or by KEY=VALUE without spaces and quotes. The first that matches counts.
constexpr auto marked_fits = std::to_array<Marked>({
    {"SIMPLE=F", "an RPFITS file",
     "CASA's importatca makes a table that pyuvdata converts for read_uvh5"},
    {"FITSTYPE=PSRFITS", "a PSRFITS file of folded profiles",
     "PSRCHIVE reads it; store the array with h5py, for read_hdf5"},
    {"EXTNAME=ARRAY_GEOMETRY", "a FITS-IDI file", by_importfitsidi},
    {"EXTNAME=UV_DATA", "a FITS-IDI file", by_importfitsidi},
    {"GROUPS=T", "a UVFITS file", by_pyuvdata},
    {"CALTYPE", "a calfits file of gains or delays", by_uvcal},
    {"EXTNAME=SINGLEDISH", "an SDFITS file",
     "dysh or astropy reads its spectra; store them with h5py, for read_hdf5"},
    {"EXTNAME=TILEDATA", "an MWA metafits file",
     "given with the correlator's files, pyuvdata or Birli converts those"},
    {"MILLITIM", "a file of the MWA's correlator",
     "given with its metafits file, pyuvdata converts it for read_uvh5"},
    {"NORMSTD", "a beamfits file",
     "pyuvdata's UVBeam reads it; store the array with h5py, for read_hdf5"},
    {"SIMPLE", "a FITS image or table",
     "astropy.io.fits reads it; store the array with h5py, for read_hdf5"},
});

// By an object in the file.
constexpr auto marked_hdf5 = std::to_array<Marked>({
    {"Header/cal_type", "a calh5 file of gains or delays", by_uvcal},
    {"Header/component_type", "a skyh5 model of the sky", "pyradiosky reads it"},
    {"sol000", "an H5parm file of solutions", "LoSoTo reads it"},
    {"SUB_ARRAY_POINTING_000", "the description of LOFAR's beamformed data",
     "dspsr's digifil converts it for read_sigproc"},
    {"Data/correlator_data", "visibilities of MeerKAT or KAT-7", by_katdal},
});

// The cards of the headers within `start`. Whatever data lies between them matches no mark.
std::set<std::string> fits_cards(std::string_view start) {
  std::set<std::string> cards;
  for (; start.size() >= 80; start.remove_prefix(80)) {
    if (start[8] != '=') continue;
    std::string card(start.substr(0, std::min<std::size_t>(80, start.substr(0, 80).find('/'))));
    std::erase_if(card, [](char c) { return c == ' ' || c == '\''; });
    cards.insert(card.substr(0, card.find('=')));
    cards.insert(std::move(card));
  }
  return cards;
}

// Whether `mark` comes at the start of three frames in a row, or of all that there are, and not
// halfway through the first.
bool has_frames(std::string_view start, std::string_view mark, std::size_t frame_bytes) {
  const auto marked = [&](std::size_t at) {
    return start.substr(std::min(at, start.size())).starts_with(mark);
  };
  for (std::size_t at = start.find(mark); at < frame_bytes; at = start.find(mark, at + 1)) {
    const std::size_t third = at + (2 * frame_bytes);
    if (marked(at + frame_bytes) && !marked(at + (frame_bytes / 2)) &&
        (marked(third) || third + mark.size() > start.size())) {
      return true;
    }
  }
  return false;
}

}  // namespace

std::optional<OtherFormat> other_format(const std::string& path) {
  namespace fs = std::filesystem;
  if (fs::is_directory(path)) {
    return first_marked(marked_folders,
                        [&](const Marked& row) { return fs::exists(fs::path(path) / row.mark); });
  }
  const std::string start = InputFile(path).text(0, 1 << 20);
  if (start.starts_with("SIMPLE  =") && start.find("BLOCSIZE=") == std::string::npos) {
    const std::set<std::string> cards = fits_cards(start);
    return first_marked(marked_fits,
                        [&](const Marked& row) { return cards.contains(std::string(row.mark)); });
  }
  if (fs::path(path).extension().string().starts_with(".sigmf") ||
      (start.starts_with('{') && start.find("\"core:datatype\"") != std::string::npos)) {
    return OtherFormat{"a SigMF recording",
                       "read_raw plays its .sigmf-data file, given the type, rate, frequency and "
                       "time in its .sigmf-meta file (ci16_le is 'dtype: ci16')"};
  }
  // A VDIF frame that wraps one of these is longer.
  if (has_frames(start, "\xED\xDE\xAD\xAB", 10016))
    return OtherFormat{"a Mark 5B recording", by_baseband};
  return first_marked(marked_files, [&](const Marked& row) {
    return std::string_view(start).substr(std::min(row.offset, start.size())).starts_with(row.mark);
  });
}

std::optional<OtherFormat> other_headerless_format(const InputFile& file) {
  if (const std::string mode = lwa::unsupported_mode(file); !mode.empty())
    return OtherFormat{
        concat("a file of the LWA's ", mode, " frames"),
        "the LWA Software Library (lsl) reads it; store the array with h5py, for read_hdf5"};
  // Tape formats: each of the tracks has 32 set bits in a row, once a frame.
  const std::string start = file.text(0, 1 << 19);
  for (const std::size_t tracks : {64, 32, 16, 8}) {
    const std::string sync(4 * tracks, '\xFF');
    if (has_frames(start, sync, 2500 * tracks))
      return OtherFormat{"a Mark 4 recording", by_baseband};
    if (has_frames(start, sync, 2520 * tracks))
      return OtherFormat{"a recording in the VLBA's tape format", by_difx};
  }
  if (start.starts_with("\xED\xDE\xAD\xAB")) return OtherFormat{"a Mark 5B recording", by_baseband};
  // It starts with its header's declaration in C, comments and all, which a zero byte ends.
  if (const std::size_t end = start.find('\0');
      end < start.size() && start.find("struct WAPP_HEADER") < end)
    return OtherFormat{"a WAPP recording",
                       "SIGPROC's program filterbank converts it for read_sigproc"};
  if (start.starts_with("TIME ") && start.find("\nHEADERSIZE ") < 4096)
    return OtherFormat{"a recording of Australia's LBA",
                       "read_raw plays it, with its HEADERSIZE as 'header_bytes', its NUMBITS as "
                       "'bits' and the 'levels' of its ENCODING"};
  if (std::filesystem::path path = file.path();
      path.extension() == ".dat" && std::filesystem::exists(path.replace_extension(".inf")))
    return OtherFormat{
        "a PRESTO time series",
        "read_raw plays it, with 'dtype: f32' and the rate in the .inf file beside it"};
  return std::nullopt;
}

std::optional<OtherFormat> other_hdf5_format(const hdf5::Group& file) {
  if (file.has_dataset("data") && file.object("data").has_attribute("fch1"))
    return OtherFormat{"a filterbank of Breakthrough Listen (FBH5)",
                       "blimpy's h52fil converts it for read_sigproc"};
  return first_marked(marked_hdf5,
                      [&](const Marked& row) { return file.has(std::string(row.mark)); });
}

}  // namespace fringe::cli
