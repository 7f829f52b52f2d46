#include "pipelines/watch/subjects.h"

#include <algorithm>
#include <numeric>

#include "core/stream/delay_spectrum.h"
#include "core/stream/gain_table.h"
#include "core/stream/provenance.h"

namespace fringe::detail {
namespace {

constexpr std::int64_t most_channels = 512;
constexpr std::int64_t most_channels_of_map = 64;
constexpr std::int64_t most_channels_of_transform = 4096;
constexpr std::int64_t most_antennas = 512;
constexpr std::int64_t most_pixels = 256;

/// Up to `most` indices, evenly spread below `size`.
std::vector<std::int64_t> spread(std::int64_t size, std::int64_t most) {
  std::vector<std::int64_t> indices(std::min(size, most));
  for (std::int64_t i = 0; i < std::ssize(indices); ++i)
    indices[i] = i * size / std::ssize(indices);
  return indices;
}

FramePlace place_on(const Spec& spec, const char* axis, std::int64_t index, FramePlace from = {}) {
  return {from.element + (index * spec.stride(axis)), from.cell + (index * spec.cell_stride(axis))};
}

std::string antenna_name(const Spec& spec, std::int64_t antenna) {
  const bool listed = spec.telescope && antenna < std::ssize(spec.telescope->antennas);
  return listed ? spec.telescope->antennas[antenna].name : concat(antenna);
}

bool is_visibilities(const Spec& spec) {
  return spec.find("baseline") != nullptr && !spec.baselines.empty();
}

/// The antennas of the matrix's rows: those whose autocorrelation is there.
std::vector<int> matrix_antennas(const Spec& spec) {
  std::vector<int> all;
  for (const auto [first, second] : spec.baselines) {
    if (first == second) all.push_back(first);
  }
  std::vector<int> shown;
  for (const std::int64_t n : spread(std::ssize(all), most_antennas)) shown.push_back(all[n]);
  return shown;
}

std::vector<FramePlace> matrix_points(const Spec& spec) {
  std::map<std::pair<int, int>, std::int64_t> baseline_of;
  for (std::int64_t index = 0; const auto [first, second] : spec.baselines)
    baseline_of[std::minmax(first, second)] = index++;
  const std::vector<int> antennas = matrix_antennas(spec);
  std::vector<FramePlace> points;
  for (const int row : antennas) {
    for (const int column : antennas) {
      const auto found = baseline_of.find(std::minmax(row, column));
      points.push_back(found != baseline_of.end() ? place_on(spec, "baseline", found->second)
                                                  : FramePlace{-1});
    }
  }
  return points;
}

std::vector<FramePlace> image_points(const Spec& spec) {
  const std::vector<std::int64_t> columns = spread(spec.size("l"), most_pixels);
  const std::vector<std::int64_t> rows = spread(spec.size("m"), most_pixels);
  std::vector<FramePlace> points;
  for (auto m = rows.rbegin(); m != rows.rend(); ++m) {
    for (auto l = columns.rbegin(); l != columns.rend(); ++l)
      points.push_back(place_on(spec, "m", *m, place_on(spec, "l", *l)));
  }
  return points;
}

/// A choice, as places in one stream.
class Aimer {
 public:
  Aimer(const Spec& spec, const PlotChoice& choice) : spec_(spec) {
    const std::vector<std::string> antennas = antenna_names(spec);
    for (const std::string& name : {choice.antenna, choice.with}) {
      if (name.empty() || antennas.empty()) continue;
      chosen_.push_back(std::ranges::find(antennas, name) - antennas.begin());
      if (chosen_.back() == std::ssize(antennas)) sight_.note = concat("it has no antenna ", name);
    }
    // A stream of polarisations takes a product's first; one that lacks the product shows its own
    // first, and says which that is.
    const std::vector<std::string> products = product_names(spec);
    const auto found = std::ranges::find_if(products, [&](const std::string& name) {
      return spec.products.empty() ? choice.product.starts_with(name) : choice.product == name;
    });
    const std::int64_t product = found == products.end() ? 0 : found - products.begin();
    if (!products.empty()) sight_.product = products[product];
    base_ = place_on(spec, spec.products.empty() ? "pol" : "product", product);
  }

  Sight aim(Subject subject) && {
    switch (subject) {
      case Subject::powers:
        aim_at_powers();
        break;
      case Subject::autos:
      case Subject::crosses:
      case Subject::delays:
        aim_at_baselines(subject);
        break;
      case Subject::matrix:
        aim_at_matrix();
        break;
      case Subject::image:
        sight_ = {{base_}, {}, sight_.product};
        break;
      case Subject::gains:
        sight_ = {{base_}, antenna_names(spec_), sight_.product};
        break;
      case Subject::antenna_gains:
        aim_at_gains();
    }
    if (!sight_.note.empty()) sight_ = {.note = sight_.note};
    return std::move(sight_);
  }

 private:
  void add(FramePlace start, std::string label) {
    sight_.starts.push_back(start);
    sight_.labels.push_back(std::move(label));
  }

  [[nodiscard]] std::string name_on_axis(std::int64_t place) const {
    return antenna_name(spec_, spec_.axis("antenna").offset + place);
  }

  void aim_at_powers() {
    if (spec_.find("antenna") == nullptr) return add(base_, "");
    if (chosen_.empty()) chosen_ = {0};
    for (const std::int64_t place : chosen_)
      add(place_on(spec_, "antenna", place, base_), name_on_axis(place));
  }

  // A crossed hand is followed by the two parallel ones, whose diagonals have the powers.
  void aim_at_matrix() {
    const FramePlace middle = place_on(spec_, "channel", spec_.size("channel") / 2);
    sight_ = {{{middle.element + base_.element, middle.cell + base_.cell}}, {}, sight_.product};
    const std::string& product = sight_.product;
    for (const char feed : product.size() == 2 && product[0] != product[1] ? product : "") {
      const auto own = std::ranges::find(spec_.products, std::string(2, feed));
      if (own == spec_.products.end()) sight_.note = "it lacks the powers of the feeds";
      sight_.starts.push_back(place_on(spec_, "product", own - spec_.products.begin(), middle));
    }
    for (const int antenna : matrix_antennas(spec_))
      sight_.labels.push_back(antenna_name(spec_, antenna));
  }

  void aim_at_gains() {
    const std::int64_t place =
        chosen_.empty() ? std::min<std::int64_t>(1, spec_.size("antenna") - 1) : chosen_[0];
    sight_.product.clear();
    for (std::int64_t pol = 0; pol < std::min<std::int64_t>(2, spec_.size("pol")); ++pol) {
      const std::vector<std::string> feeds = product_names(spec_);
      add(place_on(spec_, "antenna", place, place_on(spec_, "pol", pol)),
          name_on_axis(place) + (feeds.empty() ? "" : " " + feeds[pol]));
    }
  }

  void aim_at_baselines(Subject subject) {
    const bool autos = subject == Subject::autos;
    const auto is_wanted = [&](int first, int second) {
      const auto has = [&](std::int64_t antenna) { return first == antenna || second == antenna; };
      if (autos) return first == second && (chosen_.empty() || std::ranges::any_of(chosen_, has));
      return first != second && std::ranges::all_of(chosen_, has);
    };
    for (std::int64_t index = 0; const auto [first, second] : spec_.baselines) {
      if (std::ssize(sight_.starts) < lines_of(subject) && is_wanted(first, second)) {
        add(place_on(spec_, "baseline", index, base_),
            antenna_name(spec_, first) + (autos ? "" : " × " + antenna_name(spec_, second)));
      }
      ++index;
    }
    if (sight_.starts.empty() && sight_.note.empty()) sight_.note = "it has no such baseline";
  }

  const Spec& spec_;
  std::vector<std::int64_t> chosen_;  // Places among antenna_names().
  FramePlace base_;                   // Of the product.
  Sight sight_;
};

}  // namespace

std::vector<Subject> subjects_of(const Spec& spec) {
  if (is_visibilities(spec)) {
    const auto autos = std::ranges::count_if(
        spec.baselines, [](const Baseline& each) { return each.first == each.second; });
    std::vector<Subject> subjects;
    if (autos > 0) subjects.push_back(Subject::autos);
    if (autos < std::ssize(spec.baselines)) {
      subjects.push_back(Subject::crosses);
      if (spec.band && DelaySpectrum::suits(*spec.band)) subjects.push_back(Subject::delays);
      if (autos > 0) subjects.push_back(Subject::matrix);
    }
    return subjects;
  }
  if (spec.find("l") != nullptr && spec.find("m") != nullptr) return {Subject::image};
  if (spec.attributes.contains(solved::feeds) && spec.find("antenna") != nullptr &&
      is_complex(spec.dtype)) {
    if (spec.size("channel") == 1) return {Subject::gains};
    return {Subject::gains, Subject::antenna_gains};
  }
  if (spec.size("channel") > 1 && !is_complex(spec.dtype)) return {Subject::powers};
  return {};
}

std::vector<std::int64_t> channels_shown(Subject subject, const Spec& spec) {
  const std::int64_t size = spec.size("channel");
  if (subject != Subject::delays)
    return spread(size, subject == Subject::gains ? most_channels_of_map : most_channels);
  // Thinning would fold long delays onto short ones.
  std::vector<std::int64_t> channels(std::min(size, most_channels_of_transform));
  std::iota(channels.begin(), channels.end(), (size - std::ssize(channels)) / 2);
  return channels;
}

std::int64_t image_width(const Spec& spec) { return std::min(spec.size("l"), most_pixels); }

std::vector<FramePlace> points_of(Subject subject, const Spec& spec) {
  if (subject == Subject::matrix) return matrix_points(spec);
  if (subject == Subject::image) return image_points(spec);
  const std::int64_t antennas = subject == Subject::gains ? spec.size("antenna") : 1;
  std::vector<FramePlace> points;
  for (const std::int64_t channel : channels_shown(subject, spec)) {
    for (std::int64_t antenna = 0; antenna < antennas; ++antenna)
      points.push_back(place_on(spec, "channel", channel, place_on(spec, "antenna", antenna)));
  }
  return points;
}

int lines_of(Subject subject) {
  if (subject == Subject::autos) return FrameProbe::most_lines;
  if (subject == Subject::crosses || subject == Subject::delays) return FrameProbe::most_lines / 2;
  if (subject == Subject::matrix) return 3;
  return subject == Subject::powers || subject == Subject::antenna_gains ? 2 : 1;
}

Sight sight_of(Subject subject, const Spec& spec, const PlotChoice& choice) {
  return Aimer(spec, choice).aim(subject);
}

std::vector<std::string> antenna_names(const Spec& spec) {
  const Axis* axis = spec.find("antenna");
  std::int64_t count = axis != nullptr ? axis->size : 0;
  for (const auto [first, second] : spec.baselines)
    count = std::max<std::int64_t>({count, first + 1, second + 1});
  std::vector<std::string> names(count);
  for (std::int64_t n = 0; n < count; ++n)
    names[n] = antenna_name(spec, (axis != nullptr ? axis->offset : 0) + n);
  return names;
}

std::vector<std::string> product_names(const Spec& spec) {
  if (!spec.products.empty() || spec.size("pol") != 2) return spec.products;
  const std::string stated = attribute(spec, solved::feeds);
  const std::string feeds = stated.size() == 2 ? stated : feed_letters(spec);
  return {feeds.substr(0, 1), feeds.substr(1)};
}

}  // namespace fringe::detail
