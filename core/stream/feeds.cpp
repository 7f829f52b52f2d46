#include "core/stream/feeds.h"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "core/stream/gain_table.h"
#include "fringe/labels.h"

namespace fringe {
namespace {

constexpr double least_rotation_rad = 1e-9;

struct Undone {
  bool swap = false;
  double rotation_rad = 0;
};

std::map<std::string, Undone> undone_in(const Spec& spec) {
  std::map<std::string, Undone> undone;
  std::istringstream lines(attribute(spec, feeds_undone));
  for (std::string name, what;
       std::getline(lines >> std::ws, name, '\t') && std::getline(lines, what, ';');) {
    if (what == "swapped") {
      undone[name].swap = true;
    } else {
      undone[name].rotation_rad = std::strtod(what.c_str(), nullptr);
    }
  }
  return undone;
}

}  // namespace

FeedFaults FeedFaults::of(const Spec& spec) {
  const bool of_antennas = spec.find("antenna") != nullptr || !spec.baselines.empty();
  // Gains are solved, and stored, for the feeds by their names.
  if (!spec.telescope || !of_antennas || spec.records || spec.attributes.contains(solved::feeds))
    return {};
  const auto is_plain = [](const Antenna& each) { return !each.swapped && each.rotation_rad == 0; };
  if (std::ranges::all_of(spec.telescope->antennas, is_plain)) return {};
  FeedFaults faults;
  std::map<std::string, Undone> undone = undone_in(spec);
  for (const Antenna& antenna : spec.telescope->antennas) {
    faults.swapped.push_back(antenna.swapped && !undone[antenna.name].swap);
    const bool rotated = antenna.rotation_rad != 0 && is_complex(spec.dtype);
    const double left = rotated ? antenna.rotation_rad - undone[antenna.name].rotation_rad : 0;
    faults.rotation_rad.push_back(std::abs(left) < least_rotation_rad ? 0 : left);
  }
  return faults;
}

bool FeedFaults::any_swapped() const { return std::ranges::count(swapped, true) > 0; }

bool FeedFaults::any_rotated() const {
  return std::ranges::count(rotation_rad, 0.0) < std::ssize(rotation_rad);
}

void FeedFaults::mark_undone(Spec& spec) const {
  std::ostringstream lines;
  lines.precision(17);
  for (std::size_t n = 0; n < swapped.size(); ++n) {
    const Antenna& antenna = spec.telescope->antennas[n];
    if (swapped[n]) lines << antenna.name << "\tswapped;\n";
    if (rotation_rad[n] != 0) lines << antenna.name << '\t' << antenna.rotation_rad << ";\n";
  }
  if (!lines.str().empty()) spec.attributes[feeds_undone] += lines.str();
}

}  // namespace fringe
