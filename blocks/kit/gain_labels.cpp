#include "blocks/kit/gain_labels.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "core/stream/provenance.h"
#include "fringe/error.h"
#include "fringe/labels.h"

namespace fringe {
namespace {

using Warn = std::function<void(const std::string&)>;

std::string feeds_of_products(const Spec& stream) {
  std::string feeds;
  for (const std::string& product : stream.products) {
    if (product.size() != 2) {
      throw ConfigError("gains are for single feeds, and the product ", product,
                        " mixes them; use XX and YY, or RR and LL");
    }
    for (const char feed : product) {
      if (feeds.find(feed) == std::string::npos) feeds += feed;
    }
  }
  return feeds;
}

/// As they were solved, after any `select`. That calls the first of linear feeds X.
std::string feeds_of_gains(const Spec& stream) {
  std::string feeds = attribute(stream, solved::feeds);
  const std::string order = attribute(stream, label::pols);
  if (feeds.size() != 2 || (!order.empty() && order != "1" && order != "1 0"))
    return order.empty() ? feeds : "";
  if (!order.empty() && has_circular_feeds(stream)) std::swap(feeds[0], feeds[1]);
  return feeds.substr(0, stream.size("pol"));
}

/// The nearest channel, if it covers the frequency. One on an edge belongs to the channel above, of
/// which a filter bank makes it the first.
std::vector<std::int32_t> match_channels(const cal::GainLabels& stream,
                                         const cal::GainLabels& set) {
  const std::vector<double>& centres = set.frequencies_hz;
  std::vector<std::int32_t> order(centres.size());
  std::iota(order.begin(), order.end(), 0);
  if (stream.frequencies_hz == centres) return order;
  const auto centre = [&](std::int32_t channel) { return centres[channel]; };
  std::ranges::stable_sort(order, {}, centre);
  std::vector<std::int32_t> places;
  for (const double hz : stream.frequencies_hz) {
    const auto above = std::ranges::lower_bound(order, hz, {}, centre) - order.begin();
    std::int32_t best = -1;
    for (std::int64_t i = std::max<std::int64_t>(above - 1, 0); i <= above && i < std::ssize(order);
         ++i) {
      const double off = std::abs(centre(order[i]) - hz);
      if (off <= set.widths_hz[order[i]] * 0.500001 &&
          (best < 0 || off < std::abs(centre(best) - hz) * 1.000001))
        best = order[i];
    }
    places.push_back(best);
  }
  return places;
}

template <class Key>
std::vector<std::int32_t> match_keys(const std::vector<Key>& wanted,
                                     const std::vector<Key>& offered) {
  std::map<Key, std::int32_t> known;
  for (std::int32_t place = 0; place < std::ssize(offered); ++place)
    known.emplace(offered[place], place);
  std::vector<std::int32_t> places;
  places.reserve(wanted.size());
  for (const Key& key : wanted) places.push_back(known.contains(key) ? known[key] : -1);
  return places;
}

bool has_any(const std::vector<std::int32_t>& places) {
  return std::ranges::any_of(places, [](std::int32_t place) { return place >= 0; });
}

std::string some_of(std::vector<std::string> names) {
  constexpr std::size_t shown = 6;
  if (names.size() <= shown) return join(names);
  const std::size_t more = names.size() - shown;
  names.resize(shown);
  return concat(join(names), " and ", more, " more");
}

std::string band_text(const std::vector<double>& frequencies_hz) {
  const auto [low, high] = std::ranges::minmax(frequencies_hz);
  return concat(low / 1e6, " to ", high / 1e6, " MHz");
}

std::vector<std::int32_t> match_antennas(const Spec& spec, const cal::GainLabels& stream,
                                         const cal::GainLabels& set, const std::string& what,
                                         const Warn& warn) {
  std::vector<std::int32_t> places = match_keys(stream.names, set.names);
  if (!has_any(places)) {
    places = match_keys(stream.numbers, set.numbers);
    // One rank's share may well be of other antennas.
    const bool is_share = spec.find("antenna") != nullptr && spec.axis("antenna").global_size > 0;
    if (!has_any(places) && !is_share) {
      throw ConfigError(what, " has none of the data's antennas, by name or by number: it has ",
                        some_of(set.names), ", and the data ", some_of(stream.names));
    }
    if (!stream.names.empty() || !set.names.empty())
      warn(
          concat(what, " has none of the data's antenna names, so antennas are matched by number"));
  }
  std::vector<bool> used(places.size(), spec.baselines.empty());
  for (const auto [first, second] : spec.baselines) used.at(first) = used.at(second) = true;
  std::vector<std::string> lacking;
  for (std::size_t i = 0; i < places.size(); ++i) {
    if (used[i] && places[i] < 0)
      lacking.push_back(stream.names.empty() ? concat(stream.numbers[i]) : stream.names[i]);
  }
  if (!lacking.empty())
    warn(concat(what, " does not cover the antennas ", some_of(lacking), ", which are flagged"));
  return places;
}

std::vector<std::int32_t> match_feeds(const Spec& spec, const cal::GainLabels& stream,
                                      const cal::GainLabels& set, const std::string& what,
                                      const Warn& warn) {
  std::string offered = set.feeds;
  if (stream.x_orientation && set.x_orientation && stream.x_orientation != set.x_orientation &&
      offered.find_first_of("XY") != std::string::npos) {
    for (char& feed : offered) feed = feed == 'X' ? 'Y' : 'X';
    if (!spec.attributes.contains(label::pols))
      warn(concat("the X feeds of ", what,
                  " point the other way than the data's, so its X is taken for Y; ",
                  "check the telescope's 'x_orientation'"));
  }
  const std::vector<std::int32_t> places = match_keys<char>(
      {stream.feeds.begin(), stream.feeds.end()}, {offered.begin(), offered.end()});
  const std::string lack =
      concat(what, " has gains for the feeds ", offered, ", and the data has ", stream.feeds);
  if (!has_any(places)) throw ConfigError(lack);
  if (std::ranges::count(places, -1) > 0) warn(lack + "; what it does not cover is flagged");
  return places;
}

}  // namespace

cal::GainLabels inputs_of(const Spec& stream) {
  const Band& band = stream.require_band();
  cal::GainLabels labels{band.frequencies_hz,
                         std::vector(band.frequencies_hz.size(), band.channel_width_hz)};
  const bool has_baselines = stream.find("baseline") != nullptr;
  const std::int64_t first = has_baselines ? 0 : stream.axis("antenna").offset;
  const std::int64_t count =
      has_baselines ? std::ssize(stream.require_telescope().antennas) : stream.size("antenna");
  for (std::int64_t place = first; place < first + count; ++place) {
    if (stream.telescope) labels.names.push_back(stream.telescope->antennas.at(place).name);
    labels.numbers.push_back(stream.telescope ? stream.telescope->antennas[place].number
                                              : static_cast<int>(place));
  }
  labels.feeds = has_baselines                               ? feeds_of_products(stream)
                 : stream.attributes.contains(solved::feeds) ? feeds_of_gains(stream)
                                                             : feed_letters(stream);
  if (!has_baselines && std::ssize(labels.feeds) != stream.size("pol")) {
    throw ConfigError("the feeds of ", stream.shape_text(),
                      " are not known; keep the polarisations as they were solved");
  }
  if (stream.telescope && !stream.attributes.contains(stated::x_orientation))
    labels.x_orientation = stream.telescope->x_orientation;
  return labels;
}

GainMatch GainMatch::of(const Spec& stream, const cal::GainLabels& set, const std::string& what,
                        const Warn& warn) {
  const cal::GainLabels own = inputs_of(stream);
  GainMatch match{match_channels(own, set), match_antennas(stream, own, set, what, warn),
                  match_feeds(stream, own, set, what, warn), std::ssize(set.numbers),
                  std::ssize(set.feeds)};
  const std::int64_t lacking = std::ranges::count(match.channels, -1);
  if (lacking == 0) return match;
  const std::string lack =
      concat(what, " does not cover ", lacking, " of the data's ", match.channels.size(),
             " frequencies: its channels go from ", band_text(set.frequencies_hz),
             ", and the data's from ", band_text(own.frequencies_hz));
  const bool is_share = stream.find("channel") != nullptr && stream.axis("channel").global_size > 0;
  if (!has_any(match.channels) && !is_share) throw ConfigError(lack);
  warn(lack + ". Those are flagged");
  return match;
}

}  // namespace fringe
