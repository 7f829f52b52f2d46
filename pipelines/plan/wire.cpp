// The first stage of planning: makes the described blocks into the nodes of a graph.
//
// Each block is added after those that it reads. It gets a device, and its plan() runs on its
// inputs' specs. Where an input lies on another device, or plan() asks for another type, layout or
// order of axes, a step that provides it is inserted, and plan() runs again. core/block/duties.h
// says which block does which of those jobs.
#include <algorithm>
#include <map>
#include <set>

#include "core/block/duties.h"
#include "core/stream/feeds.h"
#include "pipelines/plan/block_plan.h"
#include "pipelines/plan/element_types.h"
#include "pipelines/plan/graph.h"
#include "pipelines/plan/live_params.h"
#include "pipelines/plan/placement.h"
#include "pipelines/plan/ranks.h"
#include "pipelines/plan/scans.h"
#include "pipelines/run/copy.h"
#include "pipelines/run/screen.h"

namespace fringe::detail {
namespace {

/// Whether the stream comes from a receiver: a source that is live, dated, and can lose data.
bool is_received(const Edge& edge) {
  const Node& source = edge.writer->serves != nullptr ? *edge.writer->serves : *edge.writer;
  return source.inputs.empty() && edge.spec.live && is_timed(edge.spec) && edge.spec.validity;
}

/// Refuses records to a port that takes only frames, and held inputs that have no times.
void check_kinds(const Node& node) {
  for (const Connection* input : node.connections()) {
    const Spec& spec = input->edge->spec;
    const Accepts& accepts = input->port->accepts;
    if (spec.records && (!accepts.records || (!accepts.held && node.inputs.size() > 1))) {
      throw ConfigError("'", input->edge->name(),
                        "' gives records, and this block takes only frames");
    }
    if (!accepts.held) continue;
    if (node.inputs.empty() || !node.inputs.front().edge->spec.clock ||
        (!spec.clock && !spec.records)) {
      throw ConfigError("its input '", input->port->name,
                        "' is matched by time, so it and the main input ",
                        "both need a clock; give their sources a 'sample_rate'");
    }
  }
}

class Wiring {
 public:
  Wiring(Graph& graph, const Description& description, const PipelineOptions& options)
      : graph_(graph),
        schedule_(description.schedule),
        names_(description.block_names()),
        visiting_(names_.size()),
        gathered_(names_.size()) {
    const std::string text = description.yaml();
    for (std::size_t i = 0; i < names_.size(); ++i) {
      Node& node = *waiting_.emplace_back(std::make_unique<Node>(description.blocks[i], names_[i]));
      node.state().telescope = description.telescope;
      node.state().pipeline_text = text;
      node.state().rank = rank();
      node.state().quiet = graph.team.first != nullptr;
      resolve_outputs(node, options);
      described_.push_back(&node);
    }
  }

  void run() {
    std::map<std::size_t, std::size_t> targets;
    for (std::size_t index = 0; index < names_.size(); ++index) {
      if (dynamic_cast<Steerer*>(described_[index]->block.get()) != nullptr)
        targets[index] = aim(index);
    }
    for (std::size_t index = 0; index < names_.size(); ++index) add(index);
    auto steer = graph_.steers.begin();
    for (const auto& [index, target] : targets) place_steer(*steer++, index, target);
  }

 private:
  struct Reference {
    InputState* port;
    Value text;
    std::size_t block = 0;
  };

  /// Tells a steer's target of it, before either is planned. Returns the target's index.
  std::size_t aim(std::size_t index) {
    Node& node = *described_[index];
    Steer& steer = graph_.steers.emplace_back(Steer{.node = &node, .name = names_[index]});
    std::size_t target = 0;
    node.explain([&] {
      const auto [block, param] = split_target(steer.block().target(), names_);
      target = std::ranges::find(names_, block) - names_.begin();
      steer.target = described_[target];
      steer.param = param;
      check_live(*steer.target, param, steer.target->description.settings);
    });
    std::set<std::size_t> earlier;
    find_earlier(index, earlier);
    steer.how = earlier.contains(target) ? Steered::in_loop : Steered::ahead;
    steer.has_latency = steer.block().has_latency();
    if (ParamBase* param = find_param(*steer.target->block, steer.param)) {
      param->set_steered(std::max(param->steered(), steer.how));
      steer.block().sends_findings = param->info().takes_findings;
    }
    return target;
  }

  void find_earlier(std::size_t index, std::set<std::size_t>& earlier) {
    std::vector<Reference> references;
    described_[index]->explain([&] { references = inputs_of(index); });
    for (const Reference& reference : references) {
      if (earlier.insert(reference.block).second) find_earlier(reference.block, earlier);
    }
  }

  void place_steer(Steer& steer, std::size_t index, std::size_t target) {
    if (gathered_[target] && rank().index > 0) steer.target = nullptr;
    if (gathered_[index] && !gathered_[target] && graph_.team.link != nullptr) {
      steer.relay =
          std::make_unique<Link>(*graph_.team.world, static_cast<int>((3 * names_.size()) + index));
    }
    if (gathered_[index] && rank().index > 0) {
      steer.node = nullptr;
      return;
    }
    steer.node->explain([&] {
      steer.latency_s = steer.block().latency_s();
      if (gathered_[target] && !gathered_[index]) {
        throw ConfigError("only rank 0 has its target; put '", on_duty(Duty::gathers).kind,
                          "' before it too");
      }
      check_shares(steer);
    });
  }

  /// Adds a described block to the graph, after all that it reads.
  void add(std::size_t index) {
    if (!waiting_[index]) return;
    Node& node = *waiting_[index];
    std::vector<Reference> references;
    node.explain([&] {
      if (visiting_[index]) throw ConfigError("it reads its own output, through a loop of inputs");
      references = inputs_of(index);
    });
    visiting_[index] = true;
    for (const Reference& reference : references) add(reference.block);
    gathered_[index] = std::ranges::any_of(
        references, [&](const Reference& reference) { return gathered_[reference.block]; });
    if (gathered_[index] && rank().index > 0)
      return left_out_.push_back(std::move(waiting_[index]));
    if (!gathered_[index] && rank().count > 1) name_outputs_by_rank(node);
    node.explain([&] {
      for (const auto& [port, text, block] : references) {
        port->connected = true;
        Edge* edge = &named_output(*described_[block], text);
        (port->accepts.held ? node.held : node.inputs)
            .push_back({port, stand_ins_.contains(edge) ? stand_ins_[edge] : edge});
      }
      check_kinds(node);
      check_shares(node);
      node.state().device = place(graph_, node);
    });
    for (Edge& edge : node.outputs) {
      edge.memory = edge.port->makes_records ? Device::cpu() : node.state().device;
    }
    for (Connection& input : node.inputs) {
      if (!gathered_[index] && !node.outputs.empty()) pace(node, input);
    }
    if (const auto* collective = dynamic_cast<Collective*>(node.block.get())) {
      return add_collective(index, collective->gathers());
    }
    for (Connection& input : node.inputs) bring(node, input);
    for (Connection& input : node.held) bring(node, input);
    if (rank().count > 1 && *node.settings.split != "none")
      node.state().split = *node.settings.split;
    settle(node);
    align_feeds(node);
    graph_.nodes.push_back(std::move(waiting_[index]));
    if (*node.settings.split != "none") keep_shares(node);
  }

  [[nodiscard]] Rank rank() const { return graph_.team.rank; }

  void add_collective(std::size_t index, bool gathers) {
    Node& node = *waiting_[index];
    if (rank().count == 1) {
      settle(node);
      stand_ins_[&node.outputs.front()] = node.inputs.front().edge;
      return left_out_.push_back(std::move(waiting_[index]));
    }
    if (gathered_[index]) {
      node.explain(
          [] { throw ConfigError("its input is gathered already; leave this block out"); });
    }
    gathered_[index] = gathers;
    bring(node, node.inputs.front());
    introduce(graph_, node, static_cast<int>(index) + 1);
    if (gathers && rank().index > 0) {
      node.outputs.clear();
      node.state().outputs.clear();
    }
    settle(node);
    graph_.nodes.push_back(std::move(waiting_[index]));
  }

  /// Where ranks exchange data, a receiver's readers share one step that keeps the ranks' time.
  void pace(Node& reader, Connection& input) {
    const auto exchanges = [](const Node* node) {
      return dynamic_cast<const Collective*>(node->block.get()) != nullptr;
    };
    if (rank().count == 1 || !is_received(*input.edge)) return;
    if (std::ranges::none_of(described_, exchanges)) return;
    Edge*& paced = paced_[input.edge];
    if (paced == nullptr) {
      insert(reader, input, Node::Role::pace, "pace", reader.state().device);
      paced = input.edge;
      introduce(graph_, *paced->writer, static_cast<int>(names_.size() + paced_.size()));
    }
    input.edge = paced;
  }

  /// Cuts this rank's share from the outputs of a source that gives them whole.
  void keep_shares(Node& source) {
    const Choice& axis = source.settings.split;
    for (Edge& edge : source.outputs) {
      source.explain([&] {
        axis.require(edge.spec.find(*axis) != nullptr, "is ", *axis, ", but the data is ",
                     edge.spec.shape_text());
      });
      if (rank().count == 1 || split_axis(edge.spec) != nullptr) continue;
      Connection rest{nullptr, &edge};
      if (edge.spec.layout == Layout::packed) insert(source, rest, Duty::unpacks);
      insert(source, rest, Duty::shares, *axis);
      stand_ins_[&edge] = rest.edge;
    }
  }

  /// Port to "BLOCK" or "BLOCK.PORT", as the `input` setting has it.
  Value input_map(std::size_t index) const {
    const Node& node = *described_[index];
    const BlockState& block = node.state();
    const Location& where = node.description.settings.where();
    if (block.inputs.empty() && block.named_inputs == nullptr) {
      node.settings.input.require(!node.settings.input.given(), "is not for a source");
      node.settings.lossy.require(!*node.settings.lossy, "is not for a source");
      if (block.outputs.empty()) throw ConfigError("it has neither inputs nor outputs");
      return {};
    }
    if (node.settings.split.given()) {
      node.settings.split.fail("is only for a source; use a '", on_duty(Duty::shares).kind,
                               "' or '", on_duty(Duty::turns).kind, "' block");
    }
    if (!*node.settings.input && index == 0) {
      throw ConfigError("it needs an input, and no block is above it; start with a source");
    }
    Value given = *node.settings.input ? **node.settings.input : Value(names_[index - 1], where);
    if (given.is_map()) return given;
    const std::vector<Value> list = given.is_list() ? given.items() : std::vector{given};
    Value map(Value::Kind::map, given.where());
    for (std::size_t i = 0; i < list.size(); ++i) {
      if (i >= block.inputs.size() && block.named_inputs == nullptr) {
        given.fail("'input' lists ", list.size(), " blocks, but it has ", block.inputs.size(),
                   " input");
      }
      const std::string free_name = list.size() == 1 ? "x" : concat("x", i);
      map.set(i < block.inputs.size() ? block.inputs[i]->name : free_name, list[i]);
    }
    return map;
  }

  std::vector<Reference> inputs_of(std::size_t index) {
    BlockState& block = described_[index]->state();
    const Value map = input_map(index);
    std::vector<std::string> ports(block.inputs.size());
    std::ranges::transform(block.inputs, ports.begin(), &InputState::name);
    if (block.named_inputs == nullptr) map.allow_keys(ports);
    for (const std::string& port : map.keys()) {
      if (std::ranges::count(ports, port) == 0) block.named_inputs->add(port);
    }
    if (map.is_map() && map.keys().empty()) map.fail("'input' is empty");
    std::vector<Reference> references;
    for (InputState* port : block.inputs) {
      const Value* text = map.find(port->name);
      if (text == nullptr && port->accepts.absent) continue;
      if (text == nullptr) {
        map.fail("its input '", port->name, "' is not connected; write input: {",
                 join(ports, ": BLOCK, "), ": BLOCK}");
      }
      const std::string name = text->text().substr(0, text->text().find('.'));
      const auto found = std::ranges::find(names_, name);
      if (found == names_.end())
        text->fail("there is no block '", name, "'; ", suggest(name, names_));
      references.push_back({port, *text, static_cast<std::size_t>(found - names_.begin())});
    }
    return references;
  }

  /// Gets an input onto the block's device, in a form that it accepts.
  void bring(Node& node, Connection& input) {
    const Accepts& accepts = input.port->accepts;
    const bool on_host = accepts.held && (accepts.on_host || input.edge->spec.records);
    const Device device = on_host ? Device::cpu() : node.state().device;
    if (*node.settings.lossy) insert(node, input, Node::Role::tap, "tap", input.edge->memory);
    if (input.edge->memory != device) insert(node, input, Node::Role::copy, "copy", device);
    if (input.edge->spec.layout == Layout::packed && !input.port->accepts.packed) {
      insert(node, input, Duty::unpacks);
    }
    if (input.edge->spec.scale && !input.port->accepts.scaled) {
      convert(node, input, float_type(input.edge->spec.dtype));
    }
  }

  /// Has the antenna table's swaps and rotations undone, if a planned block needs that.
  void align_feeds(Node& node) {
    if (node.state().kind == on_duty(Duty::aligns_feeds).kind) return;
    std::vector<FeedNeed> needs;
    needs.reserve(node.inputs.size());
    for (const Connection& input : node.inputs)
      needs.push_back(feed_need(node.state(), input.spec));
    if (std::ranges::count(needs, FeedNeed::nothing) == std::ssize(needs)) return;
    for (std::size_t i = 0; i < needs.size(); ++i) {
      if (needs[i] == FeedNeed::nothing) continue;
      insert(node, node.inputs[i], Duty::aligns_feeds,
             needs[i] == FeedNeed::everything ? "true" : "false");
    }
    settle(node);
  }

  /// Plans a block, and meets the requests that it makes of its inputs.
  void settle(Node& node) {
    constexpr std::size_t requests_per_input = 5;
    for (std::size_t attempt = 0; attempt <= requests_per_input * node.connections().size();
         ++attempt) {
      try {
        end_first_scan(node, schedule_);
        return node.explain([&] { plan_node(node); });
      } catch (const InputRequest& request) {
        Connection& input =
            *std::ranges::find(request.input->accepts.held ? node.held : node.inputs, request.input,
                               &Connection::port);
        if (input.edge->spec.layout == Layout::packed) {
          insert(node, input, Duty::unpacks);
        } else if (request.finite) {
          insert(node, input, Node::Role::screen, "screen", input.edge->memory);
        } else if (request.types.empty()) {
          Value axes;
          for (const std::string& axis : request.axes) axes.push_back(axis);
          insert(node, input, Duty::transposes, axes);
        } else {
          DType type{};
          node.explain([&] { type = choose_type(node.state(), input.edge->spec, request.types); });
          convert(node, input, type);
        }
      }
    }
    node.explain([] { throw Error("plan() asks for types or orders that exclude each other"); });
  }

  void convert(Node& node, Connection& input, DType type) {
    insert(node, input, Duty::converts, std::string(name_of(type)));
  }

  void insert(Node& reader, Connection& input, Duty duty, const Value& value = {}) {
    const OnDuty block = on_duty(duty);
    insert(reader, input, Node::Role::conversion, block.kind, input.edge->memory, block.key, value);
  }

  /// Puts a block in front of `input`, whose output lies on `device`. Readers that need the same
  /// one share it.
  void insert(Node& reader, Connection& input, Node::Role role, const std::string& kind,
              Device device, const std::string& key = "", const Value& value = {}) {
    Edge* from = input.edge;
    Edge*& made = inserted_[{from, concat(kind, device.text(), value.yaml())}];
    if (made == nullptr || role == Node::Role::tap) {
      BlockDescription description{kind,
                                   Value(Value::Kind::map, reader.description.settings.where())};
      if (!key.empty()) description.settings.set(key, value);
      if (role != Node::Role::conversion) {
        description.make = [role]() -> std::unique_ptr<Block> {
          return role == Node::Role::screen ? make_screen() : std::make_unique<Copy>();
        };
      }
      Node* serves = reader.serves != nullptr ? reader.serves : &reader;
      auto node =
          std::make_unique<Node>(description, unused_name(serves->state().name + ":" + kind));
      node->role = role;
      node->serves = serves;
      node->state().rank = rank();
      node->state().device = device.is_gpu() ? device : from->memory;
      node->state().inputs.front()->connected = true;
      node->inputs.push_back({node->state().inputs.front(), from});
      made = &node->outputs.front();
      made->memory = device;
      settle(*node);
      graph_.nodes.push_back(std::move(node));
    }
    input.edge = made;
  }

  [[nodiscard]] std::string unused_name(const std::string& stem) const {
    std::string name = stem;
    const auto taken = [&](const auto& node) { return node->state().name == name; };
    for (int count = 2; std::ranges::any_of(graph_.nodes, taken); ++count) {
      name = concat(stem, "_", count);
    }
    return name;
  }

  Graph& graph_;
  const Value& schedule_;
  std::vector<std::string> names_;
  std::vector<bool> visiting_;
  std::vector<bool> gathered_;  ///< Whether a block's outputs exist only on rank 0.
  std::vector<Node*> described_;
  std::vector<std::unique_ptr<Node>> left_out_;
  std::map<const Edge*, Edge*> stand_ins_;  ///< What the readers of an output read in its place.
  std::map<const Edge*, Edge*> paced_;
  std::vector<std::unique_ptr<Node>> waiting_;
  std::map<std::pair<const Edge*, std::string>, Edge*> inserted_;
};

}  // namespace

void wire(Graph& graph, const Description& description, const PipelineOptions& options) {
  if (description.blocks.empty()) throw ConfigError("the pipeline has no blocks");
  const DeviceChoice choice = choose_device(
      options.device.empty() ? description.device : Value(options.device, {"--device"}),
      graph.team.rank.on_node);
  graph.device = choice.device;
  graph.device_note = choice.note;
  Wiring(graph, description, options).run();
}

}  // namespace fringe::detail
