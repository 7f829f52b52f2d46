// A planned pipeline: its blocks, with those that the planner added, and the streams between them.
//
// A Node is a block, an Edge is an output with the ring behind it, and a Connection is an input.
// Making a Graph from a description runs the stages at the end of this file, which check and size
// everything. No ring is allocated and no output is touched, so `fringe check` stops here.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/block/state.h"
#include "core/block/steerer.h"
#include "core/files/claims.h"
#include "core/rings/ring.h"
#include "pipelines/commands.h"

namespace fringe::detail {

struct Node;

/// An output, and the ring behind it.
struct Edge {
  Node* writer = nullptr;
  OutputState* port = nullptr;
  Device memory;
  Spec spec = {};  ///< As planned; the port's own changes while data flows.
  bool forwards = false;
  RingSize size = {};
  Edge* lender = nullptr;   ///< The stream in whose ring this one's samples lie, if not in its own.
  bool tells_time = false;  ///< A block further on needs to know how far its time has come.

  [[nodiscard]] std::string name() const;
};

struct Connection {
  InputState* port = nullptr;
  Edge* edge = nullptr;
  Spec spec = {};  ///< As planned.
};

struct Node {
  enum class Role : std::uint8_t { described, conversion, screen, copy, tap, pace };

  BlockDescription description;
  Role role = Role::described;
  Node* serves = nullptr;  ///< The described block that an inserted one was added for.
  CommonSettings settings;
  std::unique_ptr<Block> block;
  std::vector<Connection> inputs;  ///< In the order of the block's ports, without the held ones.
  std::vector<Connection> held;
  std::deque<Edge> outputs;
  // As planned.
  std::vector<std::string> join_notes;  ///< What it is joined with, or why it is not.
  std::string path;                     ///< The block's own, and those notes.
  std::int64_t scratch_bytes = 0;
  std::int64_t most_gulp = Ring::gone;  ///< For a default gulp, where memory is short.
  std::int64_t loop_gulp = Ring::gone;  ///< The longest that a loop's latency allows.
  /// How long it may stand still for a held input or a steer, in frames of its input.
  std::int64_t waiting_frames = 0;

  /// Makes and configures the block.
  Node(BlockDescription described, const std::string& name);

  [[nodiscard]] BlockState& state() const { return block->state(); }
  /// The stream whose frames its gulp counts.
  [[nodiscard]] const Spec& pace() const {
    return inputs.empty() ? outputs.front().spec : inputs.front().spec;
  }
  /// Both kinds of input.
  [[nodiscard]] std::vector<const Connection*> connections() const;
  /// Calls `action`, and gives what it throws this block's name and line.
  void explain(const std::function<void()>& action) const;
};

/// A block that sets a parameter of another. On a rank that lacks either, its node is null.
struct Steer {
  Node* node = nullptr;
  Node* target = nullptr;
  std::string name;
  std::string param;  ///< With dots, for one in a sub-map.
  Steered how = Steered::ahead;
  bool has_latency = false;
  Rational latency_s = 0;
  /// If only rank 0 has the steer, and every rank the target: the way to the other ranks.
  std::unique_ptr<Link> relay = nullptr;
  double lead_s = 0;  ///< How far it must be able to run ahead of its target.

  [[nodiscard]] Steerer& block() const { return dynamic_cast<Steerer&>(*node->block); }
};

struct Graph;

/// The ranks that a graph is planned among.
struct Team {
  Rank rank = {};
  World* world = nullptr;
  Link* link = nullptr;
  /// The plan is only shown: there are no other ranks to ask, and it is not for this machine.
  bool is_sketch = false;
  const Graph* first = nullptr;  ///< For a sketch, rank 0's.
};

struct Graph {
  Team team;
  std::unique_ptr<Claims> claims = std::make_unique<Claims>();
  /// Each block comes after those that it reads.
  std::vector<std::unique_ptr<Node>> nodes;
  std::deque<Steer> steers;
  Device device;
  std::string device_note;  ///< Why `auto` chose that device; else empty.

  /// Validates and plans everything.
  Graph(const Description& description, const PipelineOptions& options, const Team& ranks = {});

  /// Throws a ConfigError that suggests the nearest name.
  [[nodiscard]] Node& node(const std::string& name) const;
  /// Each reader of a stream, with its connection.
  [[nodiscard]] std::vector<std::pair<Node*, Connection*>> readers(const Edge& edge) const;
};

/// The output of `node` that "BLOCK" or "BLOCK.PORT" names.
Edge& named_output(Node& node, const Value& reference);

/// Gives a block its streams' specs, and plans it. Throws InputRequest if one needs converting.
void plan_node(Node& node);

// The stages of planning, in order.
/// Connects and places the blocks, and inserts what their inputs ask for.
void wire(Graph& graph, const Description& description, const PipelineOptions& options);
/// Lets blocks share work with their readers, and pass samples on without a copy.
void join_blocks(Graph& graph, bool allowed);
void choose_layouts(Graph& graph);
void choose_gulps(Graph& graph);
/// Shortens the gulps in each loop to fit its latency. Refuses a latency that no gulp would fit.
void fit_loops(Graph& graph);
/// Finds how long blocks may wait for held inputs and steers, and which streams tell the time.
void plan_waits(Graph& graph);
void size_rings(Graph& graph);
/// Shortens default gulps until the plan fits the free memory, if that can be done.
void fit_memory(Graph& graph);
void check_memory(const Graph& graph);

/// The rings and scratch that a graph needs on a device.
double memory_bytes(const Graph& graph, Device device);
/// What the program takes there besides: its code and libraries, and CUDA.
double program_bytes(Device device);

/// Resolves a block's output paths, before it is planned.
void resolve_outputs(const Node& node, const PipelineOptions& options);
/// Refuses outputs that exist, are inputs, or are written twice. Adds the list of inputs to the
/// pipeline text of each block that writes files.
void reserve_outputs(const Graph& graph, const Description& description);
/// Before a block starts: makes its folders, and keeps other runs from its files.
void take_outputs(const Graph& graph, const Node& node);

std::string plan_text(const Graph& graph);
std::string plan_dot(const Graph& graph);

}  // namespace fringe::detail
