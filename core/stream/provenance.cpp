#include "core/stream/provenance.h"

#include <cmath>
#include <numbers>

#include "core/text/text.h"
#include "fringe/value_types.h"

namespace fringe {

std::string attribute(const Spec& spec, const std::string& key) {
  const auto found = spec.attributes.find(key);
  return found == spec.attributes.end() ? "" : found->second;
}

void state(Spec& spec, const std::string& key, const std::string& text) {
  const std::string_view value = detail::trim(text.c_str());  // Some writers pad with NULs.
  for (const char* placeholder : {"", "unknown", "unset", "none", "n/a"}) {
    if (detail::lower(value) == placeholder) return;
  }
  spec.attributes[key] = value;
}

void state_pointing(Spec& spec, double ra_deg, double dec_deg) {
  const bool on_sky = ra_deg >= 0 && ra_deg <= 360 && std::abs(dec_deg) <= 90;
  if (!on_sky || (ra_deg == 0 && dec_deg == 0)) return;
  spec.attributes[stated::ra_deg] = concat(ra_deg);
  spec.attributes[stated::dec_deg] = concat(dec_deg);
}

std::optional<SkyPosition> pointing(const Spec& spec) {
  const std::string ra = attribute(spec, stated::ra_deg);
  const std::string dec = attribute(spec, stated::dec_deg);
  if (ra.empty() || dec.empty()) return std::nullopt;
  constexpr double rad_per_deg = std::numbers::pi / 180;
  return SkyPosition{parse<double>(ra) * rad_per_deg, parse<double>(dec) * rad_per_deg,
                     attribute(spec, label::source)};
}

std::string telescope_name(const Spec& spec) {
  const std::string own = spec.telescope ? spec.telescope->name : "unnamed";
  const std::string recorded = attribute(spec, stated::telescope);
  return own == "unnamed" && !recorded.empty() ? recorded : own;
}

std::string feed_letters(const Spec& spec) {
  const bool circular = has_circular_feeds(spec);
  std::string order = attribute(spec, label::pols);
  std::erase(order, ' ');
  const bool reversed = (circular || !spec.telescope) && (order == "1" || order == "10") &&
                        std::ssize(order) == spec.size("pol");
  return std::string(circular ? (reversed ? "LR" : "RL") : (reversed ? "YX" : "XY"))
      .substr(0, spec.size("pol"));
}

bool has_circular_feeds(const Spec& spec) {
  return attribute(spec, stated::feeds) == "rl" ||
         (spec.telescope && spec.telescope->feeds == Feeds::rl);
}

}  // namespace fringe
