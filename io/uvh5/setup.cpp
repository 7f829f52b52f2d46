#include "io/uvh5/setup.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>
#include <sstream>

#include "core/stream/feeds.h"
#include "core/stream/provenance.h"
#include "core/text/text.h"
#include "fringe/error.h"
#include "io/uvh5/catalogue.h"
#include "io/uvh5/header.h"

namespace fringe::uvh5 {
namespace {

using Words = std::vector<std::string>;

// The attributes that have no dataset in the standard, and their names among its extra keywords.
const std::map<std::string, std::string>& extra_keywords() {
  static const std::map<std::string, std::string> names{{stated::observer, "OBSERVER"},
                                                        {stated::project, "PROJECT"},
                                                        {stated::receiver, "RECEIVER"},
                                                        {label::source, "SOURCE"},
                                                        {feeds_undone, "FEEDFIX"}};
  return names;
}

std::string exact(double number) { return hdf5::Data(number).words()[0]; }

// An attribute with a line for each antenna, "NAME<tab>TEXT".
void state_by_antenna(Spec& spec, const char* key, const Telescope& telescope, const Words& texts) {
  for (std::size_t n = 0; n < texts.size(); ++n) {
    spec.attributes[key] += concat(telescope.antennas[n].name, "\t", texts[n], "\n");
  }
}

// The text for each of the stream's antennas; none unless all have one.
Words by_antenna(const Spec& spec, const char* key) {
  std::map<std::string, std::string> stated;
  std::istringstream lines(attribute(spec, key));
  for (std::string name, text; std::getline(lines, name, '\t') && std::getline(lines, text);) {
    if (stated.emplace(name, text).first->second != text) return {};
  }
  Words texts;
  for (const Antenna& antenna : spec.telescope->antennas) {
    if (!stated.contains(antenna.name)) return {};
    texts.push_back(stated[antenna.name]);
  }
  return texts;
}

Words read_words(const hdf5::Group& header, const std::string& name, std::size_t count) {
  const hdf5::Data data = header.read(name);
  Words words = data.words();
  if (words.size() == 1) words.resize(count, words[0]);
  if (words.size() != count) {
    throw Error(data.label, " has ", words.size(), " values where ", count, " are needed");
  }
  return words;
}

// Each feed of each antenna: its letter, and its angle east of north.
struct FeedTable {
  Words letters;
  std::vector<double> angles_rad;

  // None unless all the linear feeds lie along the meridian or across it, and agree.
  [[nodiscard]] std::optional<XOrientation> x_orientation() const {
    std::set<XOrientation> found;
    for (std::size_t n = 0; n < letters.size(); ++n) {
      if (std::abs(std::sin(2 * angles_rad[n])) > 1e-3) return std::nullopt;
      if (letters[n] != "x" && letters[n] != "y") return std::nullopt;
      found.insert(nearest_orientation(n));
    }
    return found.size() == 1 ? std::optional(*found.begin()) : std::nullopt;
  }
  [[nodiscard]] XOrientation nearest_orientation(std::size_t n) const {
    const bool points_north = std::abs(std::cos(angles_rad[n])) > 0.71;
    return points_north != (letters[n] == "y") ? XOrientation::north : XOrientation::east;
  }
};

// Returns whether the file says that X points east or north.
bool read_feeds(const hdf5::Group& header, Telescope& telescope, Spec& spec) {
  if (!header.has_dataset("feed_angle") || !header.has_dataset("feed_array")) {
    const std::string word = detail::lower(text_or(header, "x_orientation", ""));
    const bool north = word == "north" || word == "n" || word == "ns";
    if (north) telescope.x_orientation = XOrientation::north;
    return north || word == "east" || word == "e" || word == "ew";
  }
  const std::size_t antennas = telescope.antennas.size();
  const std::size_t each =
      std::cmp_greater(hdf5::count_of(header.dataset("feed_array").shape()), antennas) ? 2 : 1;
  FeedTable feeds{read_words(header, "feed_array", each * antennas)};
  feeds.angles_rad = read_numbers(header, "feed_angle", ssize(feeds.letters));
  Words texts(antennas);
  for (std::size_t n = 0; n < feeds.letters.size(); ++n) {
    const std::string& letter = feeds.letters[n] = detail::lower(feeds.letters[n]);
    if (letter.size() != 1 || letter.find_first_of("xyrl") != 0) {
      throw Error(header.label(), " has the feed '", letter, "' in feed_array, not x, y, r or l");
    }
    if (letter == "r" || letter == "l") telescope.feeds = Feeds::rl;
    texts[n / each] += concat(n % each > 0 ? " " : "", letter, " ", exact(feeds.angles_rad[n]));
  }
  state_by_antenna(spec, stated::feed_angles, telescope, texts);
  if (antennas > 0) telescope.x_orientation = feeds.nearest_orientation(0);
  return feeds.x_orientation().has_value();
}

void add_feeds(const Spec& spec, Setup& setup) {
  const Telescope& telescope = *spec.telescope;
  FeedTable feeds;
  std::istringstream words(join(by_antenna(spec, stated::feed_angles), " "));
  std::string letter;
  for (double angle = 0; words >> letter >> angle;) {
    feeds.letters.push_back(letter);
    feeds.angles_rad.push_back(angle);
  }
  const hdf5::Shape shape{ssize(telescope.antennas),
                          ssize(feeds.letters) / ssize(telescope.antennas)};
  // A 'telescope' section may have turned the feeds since they were read.
  if (shape[1] > 0 && hdf5::count_of(shape) == ssize(feeds.letters) &&
      feeds.x_orientation().value_or(telescope.x_orientation) == telescope.x_orientation) {
    setup["Nfeeds"] = shape[1];
    setup["feed_angle"] = {feeds.angles_rad, shape};
    (setup["feed_array"] = feeds.letters).shape = shape;
  } else if (!spec.attributes.contains(stated::x_orientation) && !has_circular_feeds(spec)) {
    setup["x_orientation"] = telescope.x_orientation == XOrientation::east ? "east" : "north";
  }
}

void read_windows(const hdf5::Group& header, Spec& spec) {
  if (!header.has_dataset("spw_array")) return;
  const std::vector<double>& frequencies = spec.band->frequencies_hz;
  const std::vector<std::int64_t> listed = header.read("spw_array").integers();
  if (listed.empty() || listed == std::vector<std::int64_t>{0}) return;
  std::vector<double> ids;
  if (header.has_dataset("flex_spw_id_array")) {
    ids = read_numbers(header, "flex_spw_id_array", ssize(frequencies));
  }
  // In old files the windows are equally long, and an axis of the data.
  while (ids.size() < frequencies.size()) {
    ids.push_back(static_cast<double>(listed[ids.size() * listed.size() / frequencies.size()]));
  }
  for (std::size_t first = 0, end = 0; first < ids.size(); first = end) {
    while (end < ids.size() && ids[end] == ids[first]) ++end;
    const auto [low, high] =
        std::ranges::minmax(std::span(frequencies).subspan(first, end - first));
    spec.attributes[stated::spectral_windows] +=
        concat(ids[first], " ", exact(low), " ", exact(high), "\n");
  }
}

// Channels may have been selected, averaged or joined, and windows may overlap. So each stretch of
// channels that runs one way goes to the window that holds most of it, and by preference to a new.
void add_windows(const Spec& spec, Setup& setup) {
  struct Window {
    std::int64_t id;
    double low_hz, high_hz;
  };
  std::vector<Window> windows;
  std::int64_t unlisted = 0;  // For channels that lie in none.
  std::istringstream lines(attribute(spec, stated::spectral_windows));
  for (Window next{}; lines >> next.id >> next.low_hz >> next.high_hz;) {
    windows.push_back(next);
    unlisted = std::max(unlisted, next.id + 1);
  }
  const std::vector<double>& hz = spec.band->frequencies_hz;
  const auto stretch = [&](const Window& window, std::size_t first) {
    std::size_t end = first;
    while (end < hz.size() && hz[end] >= window.low_hz && hz[end] <= window.high_hz &&
           (end == first || (hz[end] - hz[end - 1]) * (hz[first + 1] - hz[first]) > 0)) {
      ++end;
    }
    return end - first;
  };
  std::vector<std::int64_t> ids;
  std::vector<std::int64_t> used;
  while (ids.size() < hz.size()) {
    const auto best = std::ranges::max_element(windows, {}, [&](const Window& window) {
      return std::pair(stretch(window, ids.size()), std::ranges::count(used, window.id) == 0);
    });
    const std::size_t length = windows.empty() ? 0 : stretch(*best, ids.size());
    ids.insert(ids.end(), std::max<std::size_t>(length, 1), length > 0 ? best->id : unlisted);
    if (std::ranges::count(used, ids.back()) == 0) used.push_back(ids.back());
  }
  setup["Nspws"] = std::int64_t{ssize(used)};
  setup["spw_array"] = used;
  setup["flex_spw_id_array"] = ids;
}

void read_extra_keywords(const hdf5::Group& extra, Spec& spec) {
  for (const auto& [key, name] : extra_keywords()) {
    state(spec, key, text_or(extra, name, text_or(extra, detail::lower(name), "")));
  }
  const auto degrees = [&](const char* name) {
    const bool is_number = extra.has_dataset(name) && extra.dataset(name).shape().empty() &&
                           extra.dataset(name).dtype() == DType::f64;
    return is_number ? extra.read(name).real() : NAN;
  };
  state_pointing(spec, degrees("OBSRA"), degrees("OBSDEC"));
}

}  // namespace

bool knows_units(const std::string& units) {
  return units == "Jy" || units == "K str" || units == "uncalib";
}

void read_setup(const hdf5::Group& header, Telescope& telescope, Spec& spec) {
  const std::string units = text_or(header, "vis_units", "");
  state(spec, label::units, detail::lower(units) == "uncalib" ? "uncalib" : units);
  state(spec, label::pol_convention, text_or(header, "pol_convention", ""));
  const std::string convention = attribute(spec, label::pol_convention);
  if (!convention.empty() && convention != "sum" && convention != "avg") {
    throw Error(header.label(), " has the pol_convention '", convention, "', not sum or avg");
  }
  state(spec, stated::telescope, text_or(header, "telescope_name", ""));
  state(spec, stated::instrument, text_or(header, "instrument", ""));
  if (!read_feeds(header, telescope, spec)) spec.attributes[stated::x_orientation] = "unknown";
  for (const char* key : {stated::antenna_diameters, stated::mount_type}) {
    if (!header.has_dataset(key) || hdf5::count_of(header.dataset(key).shape()) == 0) continue;
    state_by_antenna(spec, key, telescope, read_words(header, key, telescope.antennas.size()));
  }
  read_windows(header, spec);
  if (header.has("extra_keywords") && !header.has_dataset("extra_keywords")) {
    read_extra_keywords(header.group("extra_keywords"), spec);
  }
}

Setup setup_of(const Spec& spec) {
  Setup setup;
  const std::string name = telescope_name(spec);
  const std::string instrument = attribute(spec, stated::instrument);
  setup["telescope_name"] = name;
  setup["instrument"] = instrument.empty() ? name : instrument;  // The standard requires one.
  const std::string units = attribute(spec, label::units);
  const bool calibrated = knows_units(units) && units != "uncalib";
  setup["vis_units"] = calibrated ? units : "uncalib";
  if (calibrated && spec.attributes.contains(label::pol_convention)) {
    setup["pol_convention"] = attribute(spec, label::pol_convention);
  }
  add_feeds(spec, setup);
  if (const Words mounts = by_antenna(spec, stated::mount_type); !mounts.empty()) {
    setup[stated::mount_type] = mounts;
  }
  std::vector<double> diameters;
  for (const std::string& text : by_antenna(spec, stated::antenna_diameters)) {
    diameters.push_back(std::strtod(text.c_str(), nullptr));
  }
  if (!diameters.empty()) setup[stated::antenna_diameters] = diameters;
  add_windows(spec, setup);
  for (const auto& [key, keyword] : extra_keywords()) {
    const std::string text = attribute(spec, key);
    const bool in_catalogue = key == label::source && text == Field::of(spec).name;
    if (!text.empty() && !in_catalogue) setup["extra_keywords/" + keyword] = text;
  }
  if (const std::optional<SkyPosition> pointed = pointing(spec)) {
    setup["extra_keywords/OBSRA"] = pointed->ra_rad * 180 / std::numbers::pi;
    setup["extra_keywords/OBSDEC"] = pointed->dec_rad * 180 / std::numbers::pi;
  }
  return setup;
}

void write_telescope(const hdf5::Group& header, const Telescope& telescope) {
  constexpr double rad_per_deg = std::numbers::pi / 180;
  std::vector<std::string> names;
  std::vector<std::int64_t> numbers;
  std::vector<double> positions;
  for (const Antenna& antenna : telescope.antennas) {
    names.push_back(antenna.name);
    numbers.push_back(antenna.number);
    std::ranges::copy(telescope.to_ecef(antenna.enu_m), std::back_inserter(positions));
  }
  header.write("latitude", telescope.latitude_rad / rad_per_deg);
  header.write("longitude", telescope.longitude_rad / rad_per_deg);
  header.write("altitude", telescope.height_m);
  if (telescope.dut1_s != 0) header.write("dut1", telescope.dut1_s);
  header.write("Nants_telescope", std::int64_t{ssize(names)});
  header.write("antenna_names", names);
  header.write("antenna_numbers", numbers);
  header.write("antenna_positions", {positions, {ssize(names), 3}});
}

bool same_setup(const Setup& a, const Setup& b) {
  return std::ranges::equal(a, b, [](const auto& x, const auto& y) {
    const bool drifts = x.first.ends_with("/OBSRA") || x.first.ends_with("/OBSDEC");
    return x.first == y.first &&
           (drifts || (x.second.texts == y.second.texts && x.second.bytes == y.second.bytes));
  });
}

}  // namespace fringe::uvh5
