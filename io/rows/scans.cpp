#include "io/rows/scans.h"

#include <erfa.h>
#include <erfam.h>

#include <algorithm>

#include "core/stream/provenance.h"
#include "fringe/error.h"
#include "io/uvh5/setup.h"

namespace fringe {
namespace {

void add_feeds(const Spec& spec, const uvh5::Setup& setup, ArrayFacts& facts) {
  facts.knows_feeds = setup.contains("feed_angle") || setup.contains("x_orientation");
  if (setup.contains("feed_angle")) {
    facts.feeds = setup.at("Nfeeds").integer();
    facts.feed_angles_rad = setup.at("feed_angle").reals();
    facts.feed_letters = setup.at("feed_array").texts;
    for (std::string& letter : facts.feed_letters) {
      letter[0] = static_cast<char>(std::toupper(letter[0]));
    }
    return;
  }
  const bool circular = has_circular_feeds(spec) || spec.products[0].find_first_of("RL") == 0;
  const bool x_is_east = spec.telescope->x_orientation == XOrientation::east;
  for (std::size_t n = 0; n < spec.telescope->antennas.size(); ++n) {
    for (const bool first : {true, false}) {
      facts.feed_letters.emplace_back(1, (circular ? "RL" : "XY")[first ? 0 : 1]);
      facts.feed_angles_rad.push_back(facts.knows_feeds && first == x_is_east ? ERFA_DPI / 2 : 0);
    }
  }
}

std::int64_t window_channels_of(const uvh5::Setup& setup) {
  const std::vector<std::int64_t> ids = setup.at("flex_spw_id_array").integers();
  const std::int64_t windows = setup.at("Nspws").integer();
  const std::int64_t each = ssize(ids) / windows;
  bool equal = ssize(ids) % windows == 0;
  for (std::int64_t n = 0; equal && n < ssize(ids); ++n) equal = ids[n] == ids[n / each * each];
  return equal ? each : ssize(ids);
}

}  // namespace

Vector3 Snapshot::uvw(const Telescope& telescope, Baseline baseline) const {
  Vector3 enu = telescope.antennas[baseline.first].enu_m;
  for (int i = 0; i < 3; ++i) enu[i] -= telescope.antennas[baseline.second].enu_m[i];
  return {dot(enu, at.u), dot(enu, at.v), dot(enu, at.w)};
}

int Scans::field_of(const Spec& sequence, Time time) {
  const SkyPosition& center = *sequence.phase_center;
  auto known = std::ranges::find(centers_, center, &std::pair<SkyPosition, int>::first);
  if (known != centers_.end() && !center.motion) return known->second;
  if (known == centers_.end()) known = centers_.emplace(known, center, 0);
  const SkyPosition now = position_at(*sequence.telescope, center, time);
  fields_.push_back(
      {eraAnp(now.ra_rad), now.dec_rad,
       center.name.empty() ? concat("field ", known - centers_.begin()) : center.name});
  return known->second = static_cast<int>(ssize(fields_) - 1);
}

Snapshot Scans::add(const Spec& sequence, std::int64_t frame) {
  const Time time = sequence.clock->middle_of(frame);
  const double length_s = 1 / sequence.clock->rate.value();
  const double step_s = time.seconds_since(std::exchange(last_time_, time));
  const bool same_center = scan_ > 0 && last_center_ == *sequence.phase_center;
  // Some correlators rest between their integrations, so a gap is what exceeds the usual step.
  const double usual_s = last_step_s_ > 0 ? last_step_s_ : 10 * length_s;
  const bool goes_on = same_center && step_s > 0 && step_s < 1.5 * std::max(usual_s, length_s);
  last_step_s_ = goes_on ? step_s : 0;
  last_center_ = *sequence.phase_center;
  if (!goes_on) ++scan_;
  return {time.utc_julian_date(), length_s, field_of(sequence, time), scan_,
          point_at(*sequence.telescope, *sequence.phase_center, time)};
}

ArrayFacts ArrayFacts::of(const Spec& spec) {
  const uvh5::Setup setup = uvh5::setup_of(spec);
  const Telescope& site = *spec.telescope;
  ArrayFacts facts{.telescope = setup.at("telescope_name").text(),
                   .instrument = setup.at("instrument").text(),
                   .units = setup.at("vis_units").text(),
                   .window_channels = window_channels_of(setup)};
  eraGd2gc(ERFA_WGS84, site.longitude_rad, site.latitude_rad, site.height_m, facts.site_m.data());
  if (setup.contains("pol_convention")) facts.pol_convention = setup.at("pol_convention").text();
  if (setup.contains(stated::mount_type)) facts.mounts = setup.at(stated::mount_type).texts;
  if (setup.contains(stated::antenna_diameters)) {
    facts.diameters_m = setup.at(stated::antenna_diameters).reals();
  }
  add_feeds(spec, setup, facts);
  return facts;
}

}  // namespace fringe
