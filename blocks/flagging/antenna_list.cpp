#include "blocks/flagging/antenna_list.h"

#include <algorithm>

#include "fringe/finding.h"
#include "fringe/labels.h"

namespace fringe {

std::vector<Antenna> flagging::antennas_of(const Spec& spec) {
  if (spec.telescope && !spec.telescope->antennas.empty()) return spec.telescope->antennas;
  const Axis* axis = spec.find("antenna");
  std::int64_t count = axis == nullptr ? 0 : std::max(axis->size, axis->global_size);
  for (const auto [first, second] : spec.baselines)
    count = std::max<std::int64_t>({count, first + 1, second + 1});
  std::vector<Antenna> antennas(count);
  for (int place = 0; place < count; ++place) antennas[place] = {concat(place), place};
  return antennas;
}

int flagging::feed_at(const Spec& spec, int place) {
  const std::string order = attribute(spec, label::pols);
  if (order.empty()) return place;
  return (place == 0 ? order.front() : order.back()) == '1' ? 1 : 0;
}

flagging::AntennaList ValueType<flagging::AntennaList>::parse(const Value& value) {
  const Finding* finding = value.finding().get();
  if (finding == nullptr) return {fringe::parse<std::vector<std::string>>(value)};
  const std::optional<Records>& records = finding->spec->records;
  if (!records) {
    value.fail("antennas can be steered only by records, such as those of 'check_antennas', but ",
               "the steer's input is ", finding->spec->shape_text());
  }
  // Records without a state all name antennas to flag, and those without a pol name both.
  const auto text = [&](std::int64_t record, const std::string& name) {
    const bool given = std::ranges::count(records->columns, name, &Records::Column::name) > 0;
    return given ? finding->text(record, records->column(name)) : "";
  };
  const std::int64_t antenna = records->column("antenna");
  flagging::AntennaList list{.found = true};
  for (std::int64_t record = 0; record < finding->frames; ++record) {
    if (text(record, "state") == "good") continue;
    std::string pol = text(record, "pol");
    if (pol == "0" || pol == "1") pol = pol == "0" ? "x" : "y";
    list.entries.push_back(finding->text(record, antenna) + (pol.empty() ? "" : "/" + pol));
  }
  return list;
}

}  // namespace fringe
