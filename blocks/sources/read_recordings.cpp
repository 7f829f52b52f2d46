// The sources for formats that describe themselves.
#include "blocks/kit/packing_params.h"
#include "blocks/sources/file_source.h"
#include "fringe/labels.h"
#include "io/dada/dada.h"
#include "io/digital_rf/digital_rf.h"
#include "io/guppi/guppi.h"
#include "io/lwa/lwa.h"
#include "io/psrfits/psrfits.h"
#include "io/sigproc/sigproc.h"
#include "io/vdif/vdif.h"

namespace fringe {
namespace {

class ReadVdif : public FileSource {
  Param<std::vector<Axis>> axes_{
      this,
      "axes",
      "What the threads are, such as [antenna] or {channel: 4, pol: 2}; default: [thread]",
      {}};
  Param<std::vector<int>> threads_{
      this, "threads", "The threads to read, in order; default: all, ascending", {}};
  mutable std::optional<Rational> first_rate_;  // For later files that are too short to show it.

  [[nodiscard]] Recordings open(const std::string& path) const override {
    std::vector<Axis> axes = *axes_;
    if (!axes.empty() && axes[0].name == "time") axes.erase(axes.begin());
    Recordings recordings =
        vdif::open(InputFile(path), {stated().sample_rate, *threads_, axes, first_rate_});
    if (!first_rate_) first_rate_ = recordings[0]->observation.sample_rate;
    return recordings;
  }
};

// A source for a format whose headers are keys and values in text.
class TextHeaderSource : public FileSource {
  Param<Value> header_{
      this,
      "header",
      "Values in place of the header's own, as {KEY: value}; 'unset' removes a key",
      {}};

 protected:
  [[nodiscard]] TextHeader::Values corrections() const {
    TextHeader::Values values;
    if (!header_.given()) return values;
    for (const std::string& key : header_->keys()) values[key] = header_->at(key).text();
    return values;
  }
};

class ReadDada : public TextHeaderSource {
  Param<std::optional<std::string>> order_{
      this, "order",
      "Time, antenna, pol and channel as the letters T, A, P and F, outermost first; default: the "
      "header's ORDER, else TPF"};
  Param<std::optional<std::int64_t>> heap_samples_{
      this, "heap_samples",
      "If time is not outermost: for how many samples it runs; default: from RESOLUTION"};
  Param<std::optional<bool>> picoseconds_{this, "picoseconds",
                                          "Whether to add the header's PICOSECONDS to the start"};
  PackingParams codes_{this};

  [[nodiscard]] Recordings open(const std::string& path) const override {
    const std::int64_t heap = heap_samples_->value_or(1);
    heap_samples_.require(heap >= 1 && heap <= 1 << 16, "must be from 1 to 65536");
    dada::Options options{.sample_rate = stated().sample_rate,
                          .order = *order_,
                          .heap_samples = *heap_samples_,
                          .picoseconds = *picoseconds_,
                          .corrections = corrections()};
    if (codes_.given()) options.packing = codes_.packing();
    Recordings recordings = dada::open(InputFile(path), options);
    if (codes_.given() && is_complex(codes_.dtype()) && !is_complex(recordings[0]->spec.dtype))
      throw ConfigError("'complex' is true, but the header's NDIM says that the samples are real");
    return recordings;
  }
};

class ReadGuppi : public TextHeaderSource {
  Param<std::optional<int>> pols_{this, "pols",
                                  "The number of polarisations, where NPOL is ambiguous"};
  mutable std::optional<double> frames_per_packet_;

  [[nodiscard]] Recordings open(const std::string& path) const override {
    pols_.require(pols_->value_or(1) == 1 || *pols_ == 2, "must be 1 or 2");
    Recordings recordings = guppi::open(
        InputFile(path), {stated().sample_rate, *pols_, corrections(), &frames_per_packet_});
    for (const auto& recording : recordings) check_antennas(recording->spec, path);
    return recordings;
  }

  // The table may have names of its own. But one that it shares with the header must be at the same
  // place. The ATA adds a capital to each name, for the tuning.
  void check_antennas(const Spec& spec, const std::string& path) const {
    if (!telescope()) return;
    const std::vector<Antenna>& table = telescope()->antennas;
    const std::string recorded = attribute(spec, guppi::antennas_attribute);
    std::istringstream names(recorded);
    std::string name;
    for (std::size_t place = 0; std::getline(names, name, ','); ++place) {
      auto row = std::ranges::find(table, name, &Antenna::name);
      if (row == table.end() && !name.empty() && name.back() >= 'A' && name.back() <= 'D')
        row = std::ranges::find(table, name.substr(0, name.size() - 1), &Antenna::name);
      if (row == table.end() ||
          row == table.begin() + static_cast<std::ptrdiff_t>(std::min(place, table.size())))
        continue;
      throw ConfigError("'", path, "' has the antennas ", recorded, ", but the telescope lists ",
                        row->name, " at another place; list them in the file's order");
    }
  }
};

class ReadLwa : public FileSource {
  [[nodiscard]] Recordings open(const std::string& path) const override {
    return lwa::open(InputFile(path), stated().sample_rate);
  }
};

class ReadDigitalRf : public FileSource {
  Param<std::vector<std::string>> axes_{
      this, "axes", "What the subchannels are, such as [antenna]", {}};

  [[nodiscard]] Recordings open(const std::string& path) const override {
    std::vector<std::string> names = *axes_;
    std::erase(names, "time");
    axes_.require(names.size() <= 1, "takes one name, for the subchannels");
    return digital_rf::open(path, names.empty() ? "" : names[0]);
  }
};

class ReadSigproc : public FileSource {
  Param<std::optional<bool>> signed_{
      this, "signed", "Whether integer samples are signed, in place of what the header says"};

  [[nodiscard]] Recordings open(const std::string& path) const override {
    return sigproc::open(InputFile(path), *signed_);
  }
};

class ReadPsrfits : public TextHeaderSource {
  [[nodiscard]] Recordings open(const std::string& path) const override {
    return psrfits::open(InputFile(path), corrections());
  }
};

}  // namespace

FRINGE_BLOCK(ReadVdif, "read_vdif", "Plays VDIF files");
FRINGE_BLOCK(ReadDada, "read_dada", "Plays PSRDADA files");
FRINGE_BLOCK(ReadGuppi, "read_guppi", "Plays GUPPI raw files");
FRINGE_BLOCK(ReadLwa, "read_lwa",
             "Plays the Long Wavelength Array's TBX, TBF, TBN, DRX and DRX8 files");
FRINGE_BLOCK(ReadDigitalRf, "read_digital_rf", "Plays a Digital RF channel, given its folder");
FRINGE_BLOCK(ReadPsrfits, "read_psrfits", "Plays PSRFITS files in search mode");
FRINGE_BLOCK(ReadSigproc, "read_sigproc", "Plays SIGPROC filterbank and time-series files");

}  // namespace fringe
