#include "pipelines/run/schedule.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "core/stream/motion.h"
#include "fringe/sky.h"
#include "pipelines/plan/live_params.h"
#include "pipelines/plan/scans.h"

namespace fringe::detail {
namespace {

/// The directions that a value aims at. A source of a sky model aims nothing, and may set.
void find_directions(const Value& value, std::vector<std::pair<Location, SkyPosition>>& found) {
  if (!value.is_map() && !value.is_list()) return;
  const auto has = [&](const char* key) { return value.is_map() && value.find(key) != nullptr; };
  if (has("dec") || has("body") || has("ephemeris")) {
    found.emplace_back(value.where(), parse<SkyPosition>(value));
    return;
  }
  for (const Value& item : value.items()) find_directions(item, found);
}

void check_horizon(const Node& node, const Value& value, Time start, std::optional<Time> until) {
  const Spec& stream = node.pace();
  if (!stream.telescope) return;
  std::vector<std::pair<Location, SkyPosition>> directions;
  find_directions(value, directions);
  for (const auto& [where, position] : directions) {
    const std::string name =
        position.name.empty() ? ValueType<SkyPosition>::show(position) : position.name;
    const auto elevation_deg = [&, &position = position](Time time) {
      return std::asin(point_at(*stream.telescope, position, time).w[2]) * 180 / std::numbers::pi;
    };
    for (const Time time : {start, std::max(start, until.value_or(start))}) {
      if (const auto why = beyond_table(position, time)) throw ConfigError(where, *why);
    }
    if (elevation_deg(start) < 0) {
      throw ConfigError(where, "at ", start.iso(0), ", ", name, " is ",
                        -std::round(elevation_deg(start) * 10) / 10,
                        " deg below the horizon; schedule it for another time");
    }
    constexpr double step_s = 300;
    constexpr double day_s = 86400;
    const double length_s = until ? std::min(until->seconds_since(start), day_s) : 0;
    for (int step = 1; (step - 1) * step_s < length_s; ++step) {
      const Time time = start.plus(std::min(step * step_s, length_s));
      if (elevation_deg(time) >= 0) continue;
      node.state().warn(concat(name, " sets below the horizon during its scan, by ", time.iso(0)));
      break;
    }
  }
}

constexpr std::string_view part_of_center = "phase_center.";

/// Whether the later change ends what the earlier began.
bool follows(const ChangeRequest& later, const ChangeRequest& earlier) {
  return later.block == earlier.block &&
         (later.param == earlier.param ||
          (begins_scan(later.param, later.value) && begins_scan(earlier.param, earlier.value)));
}

/// Such as the ra and the dec of one centre, which may change together.
bool are_other_parts(const ChangeRequest& a, const ChangeRequest& b) {
  return a.param != b.param && a.param.starts_with(part_of_center) &&
         b.param.starts_with(part_of_center);
}

/// Checks a change's time against the stream's, and that of `next`, which follows it or is null.
/// Returns when it is in force, unless `next` leaves it no time.
std::optional<Scan> check_times(const Node& node, const ChangeRequest& request,
                                const ChangeRequest* next) {
  const Spec& source = source_of(node);
  const Time first = expected_start(source);
  const std::optional<Time> end =
      source.frames ? std::optional(source.clock->time_of(*source.frames)) : std::nullopt;
  if (next != nullptr && std::abs(next->at->seconds_since(*request.at)) < 1e-10 &&
      !are_other_parts(request, *next)) {
    next->value.fail("the schedule sets ", next->block, ".", next->param, " twice at ",
                     next->at->plus(1e-9).iso(3), "; give one of them another time");
  }
  if (end && end->seconds_since(*request.at) < 1e-10) {
    node.state().warn(concat("the stream ends at ", end->iso(3),
                             ", so some of the schedule will not be reached"));
  }
  if (!request.since && first.seconds_since(*request.at) > 1) {
    node.state().warn(concat("the stream begins at ", first.iso(3),
                             ", so what the schedule sets at ", request.at->iso(3),
                             " holds from the start; check its date"));
  }
  const Time start = std::max(*request.at, first).plus(1e-9);
  if (next == nullptr) return Scan{start, end};
  return next->at->seconds_since(start) > 0 ? std::optional(Scan{start, next->at}) : std::nullopt;
}

/// The change's value; or for a part of a phase centre, the whole. `centers` has each block's
/// latest.
const Value& aim_of(const Node& node, const ChangeRequest& request,
                    std::map<const Node*, Value>& centers) {
  if (request.param == "phase_center") centers[&node] = request.value;
  if (!request.param.starts_with(part_of_center)) return request.value;
  Value& center =
      centers.try_emplace(&node, node.description.settings.at("phase_center")).first->second;
  center.set(request.param.substr(part_of_center.size()), request.value);
  return center;
}

}  // namespace

void queue_schedule(const Description& description, const Graph& graph, Run& run) {
  if (description.schedule.is_none()) return;
  if (!description.schedule.is_list()) {
    description.schedule.fail("'schedule' is a list of {at: TIME, set: {BLOCK.PARAM: VALUE}}");
  }
  const auto node_of = [&](const std::string& block) -> const Node* {
    const auto found =
        std::ranges::find(graph.nodes, block, [](const auto& node) { return node->state().name; });
    return found != graph.nodes.end() ? found->get() : nullptr;
  };
  std::vector<ChangeRequest> requests;
  for (const Value& entry : description.schedule.items()) {
    entry.allow_keys({"at", "set"});
    const Value& changes = entry.at("set");
    if (!changes.is_map() || changes.keys().empty())
      changes.fail("'set' is a map of BLOCK.PARAM: VALUE");
    for (const std::string& key : changes.keys()) {
      const auto [block, param] = split_target({key, changes.where()}, description.block_names());
      const Node* node = node_of(block);
      const auto [time, since] = ScheduledTime::of(
          entry.at("at"), source_of(node != nullptr ? *node : *graph.nodes.front()), block);
      requests.push_back({block, param, changes.at(key), time, 0, since});
    }
  }
  std::ranges::stable_sort(requests, {}, &ChangeRequest::at);
  std::map<const Node*, Value> centers;
  for (auto request = requests.begin(); request != requests.end(); ++request) {
    const Node* node = node_of(request->block);
    const auto next = std::find_if(std::next(request), requests.end(),
                                   [&](const auto& later) { return follows(later, *request); });
    const std::optional<Scan> in_force =
        node != nullptr ? check_times(*node, *request, next != requests.end() ? &*next : nullptr)
                        : std::nullopt;
    if (in_force && begins_scan(request->param, request->value)) request->scan = *in_force;
    try {
      run.check(*request);
    } catch (const ConfigError& error) {
      throw ConfigError(request->value.where(), "in the schedule: ", error.what());
    }
    if (node != nullptr) {
      const Value& aim = aim_of(*node, *request, centers);
      if (in_force && !request->param.ends_with("sources"))
        check_horizon(*node, aim, *in_force->from, in_force->until);
    }
    run.change(*request);
  }
}

}  // namespace fringe::detail
