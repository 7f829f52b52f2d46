#include "blocks/kit/stored_stream.h"

#include <algorithm>
#include <cmath>
#include <iomanip>

#include "core/files/claims.h"
#include "core/stream/label_lists.h"
#include "core/stream/observation.h"

namespace fringe {

Weights weights_from(Weights weights, std::int64_t first) {
  if (!weights.complete()) weights.data += (weights.phase + first) / weights.run * weights.cells;
  weights.phase = (weights.phase + first) % weights.run;
  return weights;
}

std::string time_stamp(const Spec& spec, std::int64_t frame, std::int64_t count) {
  if (!has_date(spec)) return concat(std::setfill('0'), std::setw(15), count);
  std::string text = spec.clock->time_of(frame).iso(3);
  std::erase_if(text, [](char c) { return c == '-' || c == ':'; });
  return text;
}

std::string numbered_path(const std::string& path, std::int64_t number) {
  return number == 1 ? path : detail::tagged_path(path, concat("-", number));
}

bool same_labels(const Spec& a, const Spec& b) {
  const auto same_antenna = [](const Antenna& x, const Antenna& y) {
    constexpr double tolerance_m = 1e-3;  // Files hold positions on other axes, and round them.
    return label::same_but_for_place(x, y) &&
           std::hypot(x.enu_m[0] - y.enu_m[0], x.enu_m[1] - y.enu_m[1], x.enu_m[2] - y.enu_m[2]) <
               tolerance_m;
  };
  const auto same_telescope = [&](const Telescope& x, const Telescope& y) {
    constexpr double tolerance_rad = 1e-9;
    return x.name == y.name && x.feeds == y.feeds && x.x_orientation == y.x_orientation &&
           std::hypot(x.latitude_rad - y.latitude_rad, x.longitude_rad - y.longitude_rad) <
               tolerance_rad &&
           std::ranges::equal(x.antennas, y.antennas, same_antenna);
  };
  return (a.telescope == b.telescope ||
          (a.telescope && b.telescope && same_telescope(*a.telescope, *b.telescope))) &&
         a.baselines == b.baselines && a.products == b.products &&
         std::ranges::equal(a.axes, b.axes, {}, &Axis::coordinates, &Axis::coordinates);
}

Spec with_own_antennas(Spec spec) {
  const Axis* axis = spec.find("antenna");
  if (axis == nullptr || axis->global_size == 0 || !spec.telescope) return spec;
  auto telescope = std::make_shared<Telescope>(*spec.telescope);
  const auto first = spec.telescope->antennas.begin() + axis->offset;
  telescope->antennas.assign(first, first + axis->size);
  spec.telescope = std::move(telescope);
  return spec;
}

Event as_stored(Event event, const Spec& spec) {
  if (!has_date(spec) && !has_dated_records(spec)) event.time.reset();
  return event;
}

void supersede(std::vector<Event>& in_force, const Event& event) {
  std::erase_if(in_force, [&](const Event& earlier) {
    return earlier.block == event.block && earlier.param == event.param;
  });
  in_force.push_back(event);
}

}  // namespace fringe
