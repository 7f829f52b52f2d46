#include "pipelines/watch/previews.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "core/stream/delay_spectrum.h"
#include "core/stream/feeds.h"
#include "fringe/labels.h"

namespace fringe::detail {
namespace {

using PlotJson = nlohmann::ordered_json;

/// A stream with swapped or rotated feeds is shown as its readers get it: behind the steps that the
/// planner has inserted.
const Edge* aligned_edge(const Graph& graph, const Edge* edge) {
  const FeedFaults faults = FeedFaults::of(edge->spec);
  if (!faults.any_swapped() && !faults.any_rotated()) return edge;
  for (const auto& [reader, input] : graph.readers(*edge)) {
    if (reader->serves == nullptr) continue;
    const Edge* next = aligned_edge(graph, &reader->outputs.front());
    if (attribute(next->spec, feeds_undone) != attribute(edge->spec, feeds_undone)) return next;
  }
  return edge;
}

template <class Function>
std::vector<double> mapped(const std::vector<cf64>& values, const Function& function) {
  std::vector<double> result(values.size());
  std::ranges::transform(values, result.begin(), function);
  return result;
}

/// Four digits are enough for a colour, and take a third of the text.
double shortened(double value) {
  if (!std::isnormal(value)) return value;
  const double power = 3 - std::floor(std::log10(std::abs(value)));
  const double scale = std::pow(10, std::abs(power));
  return power > 0 ? std::round(value * scale) / scale : std::round(value / scale) * scale;
}

/// The plots of what one probe has caught.
class Plotter {
 public:
  Plotter(PlotJson& list, const std::string& stream, const Spec& spec, const Sight& sight,
          const FrameProbe::Sample& sample)
      : list_(list), stream_(stream), spec_(spec), sight_(sight), sample_(sample) {}

  void plot(Subject subject) {
    const auto size = [](cf64 value) { return std::abs(value); };
    const auto angle = [](cf64 value) { return std::arg(value); };
    const auto short_size = [](cf64 value) { return shortened(std::abs(value)); };
    const std::vector<cf64>& values = sample_.values;
    const std::vector<std::int64_t> channels = channels_shown(subject, spec_);
    switch (subject) {
      case Subject::powers:
      case Subject::autos:
        return add_lines("spectrum", channels, mapped(values, size));
      case Subject::crosses:
        add_lines("phase", channels, mapped(values, angle));
        return add_lines("amplitude", channels, mapped(values, size));
      case Subject::delays:
        return add_delays(channels);
      case Subject::matrix:
        return add_matrix(mapped(values, short_size));
      case Subject::image:
        add("image", image_width(spec_), mapped(values, [](cf64 value) { return value.real(); }));
        return;
      case Subject::gains:
        set_channels(add("gain_amplitudes", std::ssize(sight_.labels), mapped(values, short_size)),
                     channels);
        return set_channels(add("gain_phases", std::ssize(sight_.labels),
                                mapped(values, [](cf64 x) { return shortened(std::arg(x)); })),
                            channels);
      case Subject::antenna_gains:
        add_lines("gain_amplitude", channels, mapped(values, size));
        return add_lines("gain_phase", channels, mapped(values, angle));
    }
  }

 private:
  PlotJson& add(const char* kind, std::int64_t width, const std::vector<double>& values) {
    list_.push_back({{"kind", kind},
                     {"stream", stream_},
                     {"time", sample_.time ? sample_.time->iso(3) : ""},
                     {"labels", sight_.labels},
                     {"x", PlotJson::array()},
                     {"unit", ""},
                     {"width", width},
                     {"values", values},
                     {"product", sight_.product},
                     {"note", sight_.note}});
    return list_.back();
  }

  void set_channels(PlotJson& plot, const std::vector<std::int64_t>& channels) const {
    plot["unit"] = spec_.band ? "MHz" : "channel";
    for (const std::int64_t channel : channels) {
      plot["x"].push_back(spec_.band ? spec_.band->frequencies_hz[channel] / 1e6
                                     : static_cast<double>(channel));
    }
  }

  void add_lines(const char* kind, const std::vector<std::int64_t>& channels,
                 const std::vector<double>& values) {
    set_channels(add(kind, std::ssize(channels), values), channels);
  }

  // `autos` has the powers of the product's first feed, and those of its second.
  void add_matrix(std::vector<double> values) {
    const std::size_t size = sight_.labels.size();
    std::array<std::vector<double>, 2> autos;
    for (std::size_t n = 0; !values.empty() && n < 2 * size; ++n) {
      const std::size_t line = sight_.starts.size() == 1 ? 0 : 1 + (n / size);
      autos[n / size].push_back(values[(line * size * size) + (n % size * (size + 1))]);
    }
    values.resize(std::min(values.size(), size * size));
    add("matrix", std::ssize(sight_.labels), values)["autos"] = autos;
  }

  // Where several delays share a point, it shows the highest.
  void add_delays(const std::vector<std::int64_t>& channels) {
    constexpr std::int64_t most_points = 512;
    Band band = spec_.band.value_or(Band{});
    if (spec_.band) {
      band.frequencies_hz.assign(&spec_.band->frequencies_hz[channels.front()],
                                 &spec_.band->frequencies_hz[channels.back()] + 1);
    }
    if (!DelaySpectrum::suits(band)) return;
    const DelaySpectrum transform(band);
    const std::vector<double>& delays_ns = transform.delays_ns();
    const std::int64_t merged = ceil_div(std::ssize(delays_ns), most_points);
    std::vector<double> values;
    std::vector<double> peaks_ns;
    for (std::size_t first = 0; first < sample_.values.size(); first += channels.size()) {
      const std::vector<double> line =
          transform.amplitudes(std::span(sample_.values).subspan(first, channels.size()));
      const auto peak = std::ranges::max_element(line);
      peaks_ns.push_back(*peak > 0 ? delays_ns[peak - line.begin()] : NAN);
      for (auto point = line.begin(); point < line.end(); point += merged)
        values.push_back(*std::max_element(point, point + merged));
    }
    PlotJson& plot = add("delays", std::ssize(delays_ns) / merged, values);
    plot["unit"] = "ns";
    plot["peaks_ns"] = peaks_ns;
    for (std::int64_t n = 0; n < std::ssize(delays_ns); n += merged)
      plot["x"].push_back((delays_ns[n] + delays_ns[n + merged - 1]) / 2);
  }

  PlotJson& list_;
  const std::string& stream_;
  const Spec& spec_;
  const Sight& sight_;
  const FrameProbe::Sample& sample_;
};

/// The latest few records, and all that have the same time as the last.
PlotJson table_of(const std::string& stream, const Spec& planned,
                  const RecordProbe::Sample& sample) {
  constexpr std::int64_t fewest = 50;
  const Records& records = *(sample.spec ? *sample.spec : planned).records;
  const std::int64_t width = std::ssize(records.columns);
  const std::int64_t count = std::ssize(sample.values) / width;
  const auto offset_s = [&](std::int64_t record) { return sample.values[record * width]; };
  const auto time = [&](std::int64_t record) {
    return records.start.plus(offset_s(record)).iso(3);
  };
  std::int64_t latest = 0;
  while (latest < count && offset_s(count - 1 - latest) == offset_s(count - 1)) ++latest;

  std::vector<std::string> names{"time"};
  std::vector<std::string> units{""};
  for (const Records::Column& column : std::span(records.columns).subspan(1)) {
    names.push_back(column.name);
    units.push_back(column.unit);
  }
  std::vector<std::string> cells;
  for (std::int64_t record = count - std::min(count, std::max(latest, fewest)); record < count;
       ++record) {
    cells.push_back(time(record));
    for (std::int64_t column = 1; column < width; ++column) {
      const double value = sample.values[(record * width) + column];
      const Records::Column& kind = records.columns[column];
      const bool is_measure = !kind.is_integer && kind.words.empty() && std::isfinite(value);
      cells.push_back(is_measure ? ValueType<float>::show(static_cast<float>(value))
                                 : records.text(column, value));
    }
  }
  return {{"kind", "records"}, {"stream", stream},       {"time", count > 0 ? time(count - 1) : ""},
          {"labels", names},   {"x", PlotJson::array()}, {"unit", ""},
          {"width", width},    {"values", cells},        {"units", units},
          {"latest", latest},  {"total", sample.total}};
}

}  // namespace

Previews::Previews(const Graph& graph) {
  for (int index = 0; index < most_choices; ++index) slots_.push_back({{}, index});
  for (const auto& node : graph.nodes) {
    for (const Edge& edge : node->outputs) {
      if (node->serves == nullptr && !edge.forwards && edge.spec.layout == Layout::plain)
        watch(*aligned_edge(graph, &edge), edge.name());
    }
  }
}

void Previews::watch(const Edge& edge, const std::string& name) {
  const auto spec = std::make_shared<const Spec>(edge.spec);
  if (spec->records) {
    sources_.push_back({name, spec, std::make_shared<RecordProbe>()});
    edge.port->probes.push_back(sources_.back().records);
    return;
  }
  for (const Subject subject : subjects_of(*spec)) {
    Source& source = sources_.emplace_back(Source{name, spec, nullptr, subject});
    const std::vector<FramePlace> points = points_of(subject, *spec);
    for (int slot = 0; slot < most_choices; ++slot) {
      source.probes.push_back(std::make_shared<FrameProbe>(spec->dtype, points, lines_of(subject)));
      edge.port->probes.push_back(source.probes.back());
    }
    source.probes[0]->aim(sight_of(subject, *spec, {}).starts);
  }
}

int Previews::slot_for(const PlotChoice& choice) {
  auto slot = std::ranges::find(slots_, choice, &Slot::choice);
  if (slot == slots_.end()) (--slot)->choice = choice;
  slots_.splice(slots_.begin(), slots_, slot);
  return slot->index;
}

std::string Previews::json(const PlotChoice& choice) {
  const std::scoped_lock lock(mutex_);
  const int slot = slot_for(choice);
  PlotJson list = PlotJson::array();
  for (const Source& source : sources_) {
    const bool opens_stream = list.empty() || list.back()["stream"] != source.stream;
    const std::size_t first = list.size();
    if (source.records) {
      list.push_back(table_of(source.stream, *source.planned, source.records->look()));
      continue;
    }
    FrameProbe& probe = *source.probes[slot];
    const FrameProbe::Sample& sample = probe.look();
    // A live change may have given the places other labels than the plan had.
    const Spec& spec = sample.spec ? *sample.spec : *source.planned;
    Sight sight = sight_of(source.subject, spec, choice);
    if (source.subject == Subject::matrix && spec.baselines != source.planned->baselines)
      sight = {.note = "the baselines have changed"};
    // Only a new sample can show that the labels have changed again.
    probe.aim(sight.starts.empty() ? std::vector<FramePlace>(1) : sight.starts);
    const FrameProbe::Sample none;
    Plotter(list, source.stream, spec, sight, sample.starts == sight.starts ? sample : none)
        .plot(source.subject);
    if (!opens_stream || first == list.size()) continue;
    list[first]["antennas"] = antenna_names(spec);
    list[first]["products"] = product_names(spec);
  }
  return list.dump(-1, ' ', false, PlotJson::error_handler_t::replace);
}

}  // namespace fringe::detail
