#include "pipelines/run/live.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "fringe/finding.h"
#include "fringe/labels.h"
#include "pipelines/describe/variables.h"
#include "pipelines/plan/block_plan.h"
#include "pipelines/plan/live_params.h"

namespace fringe::detail {
namespace {

/// A running block keeps those parameters of a sub-map that a change leaves out, and so does this.
void amend(Value& settings, const Block& block, const std::string& name, const Value& value) {
  const ParamBase* param = find_param(block, name);
  if (param == nullptr || param->members() == nullptr) return set_nested(settings, name, value);
  if (!value.is_map() || value.keys().empty()) {
    value.fail(block.state().label(), ": '", name, "' takes a map of the parameters to change");
  }
  for (const std::string& key : value.keys()) {
    amend(settings, block, concat(name, ".", key), value.at(key));
  }
}

const Value& nested(const Value& map, const std::string& name) {
  const std::size_t dot = name.find('.');
  const Value& inner = map.at(name.substr(0, dot));
  return dot == std::string::npos ? inner : nested(inner, name.substr(dot + 1));
}

/// The keys of a map, and of the maps within it.
std::string outline(const Value& value) {
  std::string text;
  for (std::size_t i = 0; value.is_map() && i < value.keys().size(); ++i) {
    text += concat("{", value.keys()[i], outline(value.items()[i]), "}");
  }
  return text;
}

std::int64_t memory_of(const Value& value) {
  std::int64_t bytes = sizeof value;
  if (value.finding()) bytes += std::ssize(value.finding()->bytes);
  if (value.is_text() || value.is_none())
    return bytes + (value.is_text() ? std::ssize(value.text()) : 0);
  for (const Value& item : value.items()) bytes += memory_of(item);
  return bytes;
}

/// Refuses a pipe or a device, on which the block's thread might wait for ever.
void check_files(const Value& value, bool is_path) {
  if (value.is_map() || value.is_list()) {
    for (std::size_t i = 0; i < value.items().size(); ++i) {
      check_files(value.items()[i], value.is_map() ? value.keys()[i] == "path" : is_path);
    }
  } else if (std::error_code ignored; is_path && value.is_text() &&
                                      std::filesystem::is_other(parse<Path>(value).text, ignored)) {
    value.fail(value.text(), " is a pipe or a device; a change can name only an ordinary file");
  }
}

void check_files(const Node& node, const ChangeRequest& request) {
  const ParamBase* param = find_param(*node.block, request.param);
  check_files(request.value, request.param.ends_with(".path") ||
                                 (param != nullptr && param->info().type.ends_with("path")));
}

void check_clock(const Node& node, const ChangeRequest& request) {
  const Spec& stream = node.inputs.empty() ? node.outputs[0].spec : node.inputs[0].spec;
  if (stream.clock || (!request.at && node.state().rank.count == 1)) return;
  throw ConfigError(
      node.state().label(), ": its stream has no clock, so ",
      request.at ? "a change cannot have a time" : "the ranks cannot change at the same frame");
}

void copy_steering(const ParamSet& from, const ParamSet& to) {
  for (std::size_t i = 0; i < from.params().size(); ++i) {
    const ParamBase& param = *from.params()[i];
    to.params()[i]->set_steered(param.steered());
    if (param.members() != nullptr) copy_steering(*param.members(), *to.params()[i]->members());
  }
}

std::unique_ptr<Node> copy_of(const Node& node, const Value& settings) {
  BlockDescription description = node.description;
  description.settings = settings;
  auto copy = std::make_unique<Node>(description, node.state().name);
  copy_steering(*node.block, *copy->block);
  return copy;
}

[[noreturn]] void refuse_shape(const Node& node, const std::string& param) {
  throw ConfigError(node.state().label(), ": that value of '", param,
                    "' would change the shape of its streams");
}

}  // namespace

Steering::Pending::Pending(const ChangeRequest& request)
    : ChangeRequest(request),
      target(param + outline(value)),
      bytes(memory_of(value) + std::ssize(target)) {}

Steering::Steering(const Graph& graph, const PipelineOptions& options,
                   std::function<bool()> has_ended)
    : graph_(graph), options_(options), has_ended_(std::move(has_ended)) {
  for (const auto& node : graph.nodes) {
    shapes_.emplace(node.get(), node->state());
    settings_[node.get()].in_force = std::make_shared<const Value>(node->description.settings);
  }
}

Steering::Schedule::iterator Steering::schedule(Schedule& pending, const ChangeRequest& request) {
  const auto time = [](const auto& each) { return each->at; };
  return pending.insert(std::ranges::upper_bound(pending, request.at, {}, time),
                        std::make_shared<const Pending>(request));
}

Value Steering::amended(Value settings, const Block& block,
                        std::span<const std::shared_ptr<const Pending>> changes) {
  std::vector<const Pending*> lasting;  // The latest first.
  for (auto each = changes.rbegin(); each != changes.rend(); ++each) {
    if (std::ranges::count(lasting, (*each)->target, &Pending::target) > 0) continue;
    lasting.push_back(each->get());
  }
  for (auto each = lasting.rbegin(); each != lasting.rend(); ++each) {
    amend(settings, block, (*each)->param, (*each)->value);
  }
  return settings;
}

Steering::Settings Steering::settings_of(const Node& node) const {
  const std::scoped_lock lock(mutex_);
  return settings_.at(&node);
}

// A change without a time has room beyond the limits, so that a full schedule locks nobody out.
void Steering::check_room(const Pending& request) const {
  constexpr std::int64_t most_changes = 10'000;
  constexpr std::int64_t most_bytes = std::int64_t{512} << 20;
  const std::int64_t tenths = request.at ? 10 : 11;
  const std::scoped_lock lock(mutex_);
  if (pending_count_ >= most_changes * tenths / 10 ||
      pending_bytes_ + request.bytes > most_bytes * tenths / 10) {
    throw ConfigError("already ", pending_count_, " changes of ",
                      si(static_cast<double>(pending_bytes_), "B"),
                      " are waiting, and the limit is ", most_changes, " or ", most_bytes >> 20,
                      " MiB; send this one nearer to its time");
  }
}

void Steering::check(const Node& node, const ChangeRequest& request) {
  auto [in_force, pending] = settings_of(node);
  check_live(node, request.param, *in_force);
  check_clock(node, request);
  node.explain([&] { check_files(node, request); });
  const auto own = schedule(pending, request);
  check_room(**own);
  const auto undone = std::find_if(std::next(own), pending.end(), [&](const auto& each) {
    return each->target == (*own)->target;
  });
  checked_ = accepted_;
  Value settings = amended(*in_force, *node.block, {pending.begin(), own});
  for (auto each = own; each != undone; ++each) {
    if (each != own && has_ended_()) throw Error("the run has ended");
    amend(settings, *node.block, (*each)->param, (*each)->value);
    const std::unique_ptr<Node> trial = copy_of(node, settings);
    trial->state().scan = (*each)->scan;
    if (!rehearse(node, *trial, checked_)) refuse_shape(node, request.param);
  }
  const bool lasts = undone == pending.end();
  check_readers(node, lasts ? std::nullopt : (*undone)->at, checked_);
  if (!lasts) checked_ = accepted_;
}

void Steering::check_form(const Node& node, const ChangeRequest& request) const {
  Value settings = *settings_of(node).in_force;
  amend(settings, *node.block, request.param, request.value);
  copy_of(node, settings);
}

// A loop waits for this, so the blocks further on are tried only if their labels would change.
void Steering::check_steered(const Node& node, const ChangeRequest& request) const {
  check_room(Pending(request));
  node.explain([&] { check_files(node, request); });
  Value settings = *settings_of(node).in_force;
  amend(settings, *node.block, request.param, request.value);
  std::unique_lock lock(mutex_);
  Specs specs = accepted_;
  lock.unlock();
  if (!rehearse(node, *copy_of(node, settings), specs)) refuse_shape(node, request.param);
  const auto is_relabelled = [&](const Edge& edge) {
    return label_difference(edge.spec, specs.at(&edge)).has_value();
  };
  if (std::ranges::any_of(node.outputs, is_relabelled)) check_readers(node, std::nullopt, specs);
}

void Steering::check_readers(const Node& changed, std::optional<Time> until, Specs& specs) const {
  std::set<const Node*> reached{&changed};
  const auto is_reached = [&](const Connection& in) { return reached.contains(in.edge->writer); };
  for (const auto& node : graph_.nodes) {
    // A collective cannot be planned without the other ranks.
    const bool is_collective = dynamic_cast<const Collective*>(node->block.get()) != nullptr;
    if (std::ranges::none_of(node->inputs, is_reached) || is_collective) continue;
    auto [in_force, pending] = settings_of(*node);
    if (until) std::erase_if(pending, [&](const auto& each) { return each->at >= until; });
    const Value settings = amended(*in_force, *node->block, pending);
    std::unique_ptr<Node> trial;
    try {
      trial = copy_of(*node, settings);
    } catch (const ConfigError&) {
      continue;  // A file that it has read is gone, which is no fault of this change.
    }
    if (!rehearse(*node, *trial, specs)) {
      throw ConfigError(node->state().label(), ": that would change the shape of its streams");
    }
    reached.insert(node.get());
  }
}

bool Steering::rehearse(const Node& node, Node& trial, Specs& specs) const {
  BlockState& block = trial.state();
  block.quiet = true;
  block.device = node.state().device;
  block.rank = node.state().rank;
  block.split = node.state().split;
  block.telescope = node.state().telescope;
  trial.block->stand_in_for(*node.block);
  resolve_outputs(trial, options_);
  for (const Connection* connection : node.connections()) {
    const Connection& input = *connection;
    const std::string& name = input.port->name;
    if (std::ranges::count(block.inputs, name, &InputState::name) == 0)
      block.named_inputs->add(name);
    InputState& port = **std::ranges::find(block.inputs, name, &InputState::name);
    port.connected = true;
    port.spec = specs.contains(input.edge) ? specs[input.edge] : input.spec;
    // A join may start after its inputs do.
    port.spec.clock = input.spec.clock;
    port.spec.frames = input.spec.frames;
  }
  for (std::size_t i = 0; i < block.outputs.size(); ++i) {
    block.outputs[i]->connected = node.outputs[i].port->connected;
    block.outputs[i]->tiled = node.outputs[i].port->tiled;
  }
  try {
    trial.explain([&] { plan_block(*trial.block); });
  } catch (const InputRequest&) {
    return false;
  }
  for (std::size_t i = 0; i < block.outputs.size(); ++i) {
    specs[&node.outputs[i]] = block.outputs[i]->spec;
  }
  block.gulp = node.state().gulp;
  return shapes_.at(&node).text_of(block) == shapes_.at(&node).text;
}

Change Steering::accept(const Node& node, const ChangeRequest& request) {
  const std::scoped_lock lock(mutex_);
  if (request.id != 0) accepted_ = std::exchange(checked_, {});
  const auto pending = *schedule(settings_.at(&node).pending, request);
  pending_count_ += 1;
  pending_bytes_ += pending->bytes;
  return {[this, &node, pending] { return apply(node, pending); },
          {.block = request.block, .param = request.param, .time = request.at},
          request.id,
          request.since};
}

std::vector<ChangeRequest> Steering::waiting() const {
  const std::scoped_lock lock(mutex_);
  std::vector<ChangeRequest> all;
  for (const auto& [node, book] : settings_) {
    for (const auto& each : book.pending) {
      if (each->id != 0) all.push_back(*each);
    }
  }
  std::ranges::sort(all, {}, [](const ChangeRequest& each) { return std::pair(each.at, each.id); });
  return all;
}

void Steering::forget(const Node& node, std::int64_t id) {
  const std::scoped_lock lock(mutex_);
  Schedule& pending = settings_.at(&node).pending;
  const auto found = std::ranges::find(pending, id, &Pending::id);
  pending_count_ -= 1;
  pending_bytes_ -= (*found)->bytes;
  pending.erase(found);
}

// Only this thread changes what is in force, so it need not hold the lock meanwhile.
std::string Steering::apply(const Node& node, const std::shared_ptr<const Pending>& request) {
  Settings& book = settings_.at(&node);
  const std::shared_ptr<const Value> before = book.in_force;
  const auto after = std::make_shared<const Value>(amended(*before, *node.block, {&request, 1}));
  const Value& settings = *after;
  std::unique_lock lock(mutex_);
  book.pending.erase(std::ranges::find(book.pending, request));
  book.in_force = after;
  pending_count_ -= 1;
  pending_bytes_ -= request->bytes;
  lock.unlock();

  const std::string key = request->param.substr(0, request->param.find('.'));
  ParamBase& param = *find_param(*node.block, key);
  try {
    check_files(node, *request);
    // A file that was there at the check may be gone, and a sub-map must not change by halves.
    if (param.members() != nullptr) {
      const BlockDescription& kind = node.description;
      const auto spare = kind.make ? kind.make() : find_block_kind(kind.kind).make();
      find_param(*spare, key)->assign(settings.at(key));
    }
    param.assign(settings.at(key));
  } catch (const ConfigError&) {
    lock.lock();
    book.in_force = before;
    throw;
  }
  return nested(settings, request->param).yaml();
}

}  // namespace fringe::detail
