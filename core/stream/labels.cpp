// The half of fringe/labels.h that selects and joins labels.
#include "fringe/labels.h"

#include "core/stream/feeds.h"
#include "core/stream/label_lists.h"
#include "core/stream/provenance.h"

namespace fringe {
namespace {

using label::beams_of;
using label::feeds_of;
using label::Names;
using label::same_antenna;

template <class T>
std::vector<T> pick(const std::vector<T>& values, const std::vector<std::int64_t>& places,
                    std::int64_t first = 0) {
  std::vector<T> picked;
  if (values.empty()) return picked;
  for (const std::int64_t place : places) picked.push_back(values.at(first + place));
  return picked;
}

template <class T>
void append(std::vector<T>& list, const std::vector<T>& more) {
  list.insert(list.end(), more.begin(), more.end());
}

void set_beams(Spec& spec, const Names& beams) {
  spec.attributes.erase(label::beams);
  if (!beams.empty()) spec.attributes[label::beams] = join(beams, "\n");
}

void set_feeds(Spec& spec, const Names& feeds) {
  bool in_order = true;
  for (std::size_t place = 0; place < feeds.size(); ++place) {
    in_order = in_order && feeds[place] == concat(place);
  }
  spec.attributes.erase(label::pols);
  if (!in_order) spec.attributes[label::pols] = join(feeds, " ");
}

void select_feeds(Spec& spec, const std::vector<std::int64_t>& places) {
  const bool pair = spec.size("pol") == 2;
  set_feeds(spec, pick(feeds_of(spec), places));
  if (!pair || !spec.telescope) return;
  auto telescope = std::make_shared<Telescope>(*spec.telescope);
  // The first polarisation is always called X, so X now lies where Y did.
  if (places.front() == 1 && telescope->feeds == Feeds::xy) {
    const bool east = telescope->x_orientation == XOrientation::east;
    telescope->x_orientation = east ? XOrientation::north : XOrientation::east;
  }
  for (Antenna& antenna : telescope->antennas) {
    antenna.delay_s = {antenna.delay_s[places.front()], antenna.delay_s[places.back()]};
    antenna.flagged = {antenna.flagged[places.front()], antenna.flagged[places.back()]};
  }
  spec.telescope = std::move(telescope);
}

void take_feed(Telescope& to, int feed, const Telescope& from, int its_feed) {
  for (std::size_t i = 0; i < std::min(to.antennas.size(), from.antennas.size()); ++i) {
    to.antennas[i].delay_s[feed] = from.antennas[i].delay_s[its_feed];
    to.antennas[i].flagged[feed] = from.antennas[i].flagged[its_feed];
  }
}

/// A single feed that was selected is the first of its table, and here becomes the second.
void join_feeds(Spec& spec, const Spec& more) {
  Names feeds = feeds_of(spec);
  append(feeds, feeds_of(more));
  // Streams of one feed each, that nobody has told apart, are taken in order.
  if (!spec.attributes.contains(label::pols) && !more.attributes.contains(label::pols)) return;
  set_feeds(spec, feeds);
  if (feeds.size() != 2 || !spec.telescope || !more.telescope) return;
  auto telescope = std::make_shared<Telescope>(*spec.telescope);
  take_feed(*telescope, 1, *more.telescope, 0);
  spec.telescope = std::move(telescope);
}

/// The first linear feed is always called X, so where `more` has it turned, its X is our Y.
void join_products(Spec& spec, const Spec& more) {
  if (!spec.telescope || !more.telescope) return append(spec.products, more.products);
  const bool turned = spec.telescope->feeds == Feeds::xy &&
                      spec.telescope->x_orientation != more.telescope->x_orientation;
  if (turned && attribute(spec, label::pols).size() < 2) {
    set_feeds(spec, attribute(spec, label::pols) == "1" ? Names{"1", "0"} : Names{"0", "1"});
  }
  std::string letters;
  for (std::string product : more.products) {
    for (char& feed : product) {
      if (turned && (feed == 'X' || feed == 'Y')) feed = feed == 'X' ? 'Y' : 'X';
    }
    letters += spec.products.emplace_back(product);
  }
  auto telescope = std::make_shared<Telescope>(*spec.telescope);
  for (const int feed : {0, 1}) {
    if (letters.find_first_of(feed == 0 ? "XR" : "YL") == std::string::npos) continue;
    take_feed(*telescope, feed, *more.telescope, turned ? 1 - feed : feed);
  }
  spec.telescope = std::move(telescope);
}

/// Antennas' positions count from their telescope's location.
void require_one_site(const Telescope& first, const Telescope& second) {
  constexpr double tolerance_rad = 1e-9;
  if (std::hypot(first.latitude_rad - second.latitude_rad,
                 first.longitude_rad - second.longitude_rad) > tolerance_rad) {
    throw ConfigError("differ in their telescopes' locations");
  }
}

void join_antennas(Spec& spec, const Spec& more) {
  if (!spec.telescope || !more.telescope) return;
  const auto whole = [](const Spec& each) {
    return std::ssize(each.telescope->antennas) == each.size("antenna");
  };
  // Otherwise the axis is new, and the table is already that of all the parts together.
  if (!whole(spec) || !whole(more)) return;
  require_one_site(*spec.telescope, *more.telescope);
  auto telescope = std::make_shared<Telescope>(*spec.telescope);
  append(telescope->antennas, more.telescope->antennas);
  spec.telescope = std::move(telescope);
}

/// The antenna table gains those of `more` that it lacks.
void join_baselines(Spec& spec, const Spec& more) {
  if (!spec.telescope || !more.telescope) return append(spec.baselines, more.baselines);
  require_one_site(*spec.telescope, *more.telescope);
  auto telescope = std::make_shared<Telescope>(*spec.telescope);
  std::vector<Antenna>& table = telescope->antennas;
  std::vector<int> places;
  for (const Antenna& antenna : more.telescope->antennas) {
    const auto found = std::ranges::find(table, antenna.number, &Antenna::number);
    if (found != table.end() && !same_antenna(*found, antenna)) {
      throw ConfigError("differ in the antenna that has the number ", antenna.number, ": '",
                        found->name, "' and '", antenna.name, "'");
    }
    places.push_back(static_cast<int>(found - table.begin()));
    if (found == table.end()) table.push_back(antenna);
  }
  for (const auto [a, b] : more.baselines) spec.baselines.push_back({places.at(a), places.at(b)});
  spec.telescope = std::move(telescope);
}

}  // namespace

void select_labels(Spec& spec, const std::string& name, const std::vector<std::int64_t>& places) {
  Axis& axis = spec.axis(name);
  if (name == "channel" && spec.band) {
    spec.band->frequencies_hz = pick(spec.band->frequencies_hz, places);
  }
  if (name == "baseline") spec.baselines = pick(spec.baselines, places);
  if (name == "product") spec.products = pick(spec.products, places);
  if (name == "pol") select_feeds(spec, places);
  if (name == "beam") set_beams(spec, pick(beams_of(spec), places));
  if (name == "antenna" && spec.telescope) {
    auto telescope = std::make_shared<Telescope>(*spec.telescope);
    telescope->antennas = pick(telescope->antennas, places, axis.offset);
    spec.telescope = std::move(telescope);
  }
  axis = {name, std::ssize(places), pick(axis.coordinates, places), axis.unit};
}

void join_labels(Spec& spec, const Spec& more, const std::string& name) {
  // Beams say where each points, so they need no centre in common.
  if (name == "beam" && spec.phase_center != more.phase_center && !beams_of(spec).empty() &&
      !beams_of(more).empty()) {
    Spec uncentred = more;
    uncentred.phase_center = spec.phase_center = std::nullopt;
    return join_labels(spec, uncentred, name);
  }
  // Single antennas or feeds may be stacked along a free axis, which then tells them apart.
  Names ignored{name};
  const bool is_free = name != "channel" && name != "antenna" && name != "baseline" &&
                       name != "pol" && name != "product";
  for (const char* single : {"antenna", "pol"}) {
    if (is_free && spec.size(single) == 1) ignored.emplace_back(single);
  }
  std::optional<std::string> difference = label_difference(spec, more, ignored);
  if (!difference && spec.band.has_value() != more.band.has_value()) {
    difference = "whether they have frequencies";
  }
  if (!difference && spec.band) {
    const double first_hz = spec.band->channel_width_hz;
    const double second_hz = more.band->channel_width_hz;
    if (std::abs(first_hz - second_hz) > 1e-12 * first_hz) {
      difference = concat("channel width: ", si(first_hz, "Hz"), " and ", si(second_hz, "Hz"));
    }
  }
  if (!difference && name != "channel") difference = axis_difference(spec, more, "channel");
  // Parts of a single antenna or feed may have no axis for it, but must still be of the same one.
  const bool of_antennas = name == "antenna" || name == "baseline";
  const bool of_feeds = name == "pol" || name == "product";
  if (!difference && (of_feeds || name == "channel")) {
    difference = axis_difference(spec, more, "antenna");
  }
  for (const char* single : {"pol", "product"}) {
    if (!difference && (of_antennas || name == "channel")) {
      difference = axis_difference(spec, more, single);
    }
  }
  if (difference) throw ConfigError("differ in ", *difference);

  if (name == "channel" && spec.band) append(spec.band->frequencies_hz, more.band->frequencies_hz);
  if (name == "product") join_products(spec, more);
  if (name == "baseline") join_baselines(spec, more);
  if (name == "antenna") join_antennas(spec, more);
  if (name == "pol") join_feeds(spec, more);
  if (name == "beam") {
    Names beams = beams_of(spec);
    append(beams, beams_of(more));
    set_beams(spec, std::ssize(beams) == spec.size(name) + more.size(name) ? beams : Names{});
  }
  // What only some of the parts state is not known of the whole.
  for (const char* key : {label::units, label::pol_convention, label::source, stated::ra_deg,
                          stated::dec_deg, stated::beam}) {
    if (attribute(spec, key) != attribute(more, key)) spec.attributes.erase(key);
  }
  const std::string gains = attribute(more, label::gains);
  if (attribute(spec, label::gains).find(gains) == std::string::npos) {
    std::string& applied = spec.attributes[label::gains];
    applied += (applied.empty() ? "" : ", ") + gains;
  }
  // These list antennas or windows by name, so the whole has the lines of all the parts.
  for (const char* key : {stated::antenna_diameters, stated::mount_type, stated::feed_angles,
                          stated::spectral_windows, stated::x_orientation, feeds_undone}) {
    const std::string lines = attribute(more, key);
    if (attribute(spec, key).find(lines) == std::string::npos) spec.attributes[key] += lines;
  }
  Axis& axis = spec.axis(name);
  axis.size += more.size(name);
  if (const Axis* own = more.find(name); own != nullptr && own->unit == axis.unit) {
    append(axis.coordinates, own->coordinates);
  }
  if (std::ssize(axis.coordinates) != axis.size) axis.coordinates.clear();
}

}  // namespace fringe
