// The stages of planning that follow wiring: for each stream a layout, for each block a gulp, and
// for each ring a size.
//
// A stream is tiled if its writer offers that and all its readers accept it. A gulp is about as
// many bytes as suit the device, and short in time if the stream is live. A ring is then made long
// enough that no arrangement of blocks can deadlock.
#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "pipelines/plan/block_plan.h"
#include "pipelines/plan/graph.h"

namespace fringe::detail {
namespace {

// A CPU gulp stays in the cache; a GPU gulp is long enough to hide a launch.
constexpr double cpu_gulp_bytes = 1 << 20;
constexpr double gpu_gulp_bytes = 32 << 20;
constexpr double longest_live_gulp_s = 0.25;
constexpr double largest_ring_bytes = 1e15;

double frame_bytes(const Spec& spec) {
  return static_cast<double>(spec.bytes(spec.quantum())) / static_cast<double>(spec.quantum());
}

double ratio_of(const OutputPlan& plan) {
  return static_cast<double>(plan.output_frames) / static_cast<double>(plan.input_frames);
}

void check_size(double frames, const Spec& spec, const char* what) {
  if (frames * frame_bytes(spec) <= largest_ring_bytes) return;
  throw ConfigError(what, " of ", frames, " frames would need ",
                    si(frames * frame_bytes(spec), "B"),
                    " of memory; make 'gulp' or 'buffer' smaller");
}

/// A block is `paced` if it or one that it feeds runs at the true rate.
double default_gulp(const Node& node, bool paced) {
  const BlockState& block = node.state();
  double bytes = 0;
  for (const Connection& input : node.inputs) bytes = std::max(bytes, frame_bytes(input.spec));
  for (const Edge& edge : node.outputs) {
    bytes = std::max(bytes, frame_bytes(edge.spec) * ratio_of(edge.port->plan));
  }
  if (bytes == 0) bytes = gpu_gulp_bytes;  // A source of records alone takes a step at a time.
  double frames = (block.device.is_gpu() ? gpu_gulp_bytes : cpu_gulp_bytes) / bytes;
  frames = std::max(frames, static_cast<double>(block.plan.overlap));
  if (block.plan.preferred_gulp > 0) frames = static_cast<double>(block.plan.preferred_gulp);

  frames = std::min(frames, static_cast<double>(node.most_gulp));
  const Spec& spec = node.pace();
  // Later sequences may be longer than the first, so a short one does not shrink it to nothing.
  if (spec.frames) {
    frames = std::min(frames, std::max(static_cast<double>(*spec.frames), cpu_gulp_bytes / bytes));
  }
  if (paced && spec.clock)
    frames = std::min(frames, longest_live_gulp_s * spec.clock->rate.value());
  return frames;
}

/// A block that copies no samples has only tiny kernels. Between two of its reader's, which fill
/// the card, it should need to launch them only once.
double borrowers_gulp(const Graph& graph, const Node& node) {
  double frames = 0;
  for (const Edge& edge : node.outputs) {
    if (edge.lender == nullptr) continue;
    for (const auto& [reader, connection] : graph.readers(edge)) {
      frames =
          std::max(frames, static_cast<double>(reader->state().gulp) / ratio_of(edge.port->plan));
    }
  }
  return std::min(frames, static_cast<double>(node.most_gulp));
}

/// The frames that a block's `buffer` asks for.
double buffer_frames(const Node& node, double frames_per_input_frame) {
  const auto& buffer = node.settings.buffer;
  if (!*buffer) return 0;
  double frames = 0;
  node.explain([&] { frames = static_cast<double>((*buffer)->frames(node.pace())); });
  return frames * frames_per_input_frame;
}

/// How far a stream's writer may have to run ahead, in its own frames, before a reader can finish
/// a step: every gulp, overlap and integration on the longest way from a source.
class Lags {
 public:
  double of_inputs(const Node& node) {
    double lag = 0;
    for (const Connection& input : node.inputs) lag = std::max(lag, lags_.at(input.edge));
    return lag + static_cast<double>(node.waiting_frames);
  }
  void add(const Node& node) {
    const BlockState& block = node.state();
    const double lag = of_inputs(node) + static_cast<double>(block.gulp + block.plan.overlap);
    for (const Edge& edge : node.outputs) {
      const OutputPlan& plan = edge.port->plan;
      lags_[&edge] = (lag * ratio_of(plan)) + static_cast<double>(plan.open_frames + 1);
    }
  }

 private:
  std::map<const Edge*, double> lags_;
};

/// The frames of a held input that may come before the block's other inputs have caught up.
double held_frames(const Node& reader, const Spec& held, Lags& lags) {
  if (held.records) return 1 << 15;
  const double behind = lags.of_inputs(reader) - static_cast<double>(reader.waiting_frames) +
                        static_cast<double>(reader.state().gulp + reader.state().plan.overlap);
  return 2 + (behind * held.clock->rate.value() / reader.pace().clock->rate.value());
}

// A writer's and a reader's span together are enough never to deadlock, and twice that lets both
// work at once. Before a join, a ring must also hold what the slowest branch keeps back: twice,
// since the end of one sequence can wait there with the beginning of the next.
void size_ring(const Graph& graph, Edge& edge, Lags& lags) {
  constexpr double huge_bytes = 1 << 30;
  const Node& writer = *edge.writer;
  const auto written = static_cast<double>(longest_span(writer.state(), *edge.port));
  double frames = std::max(written, buffer_frames(writer, ratio_of(edge.port->plan)));
  bool pinned = writer.state().device.is_gpu();
  for (const auto& [reader, connection] : graph.readers(edge)) {
    const BlockState& block = reader->state();
    const bool held = connection->port->accepts.held;
    const auto read = held ? held_frames(*reader, edge.spec, lags)
                           : static_cast<double>(block.gulp + block.plan.overlap);
    double needed = 2 * (written + read);
    if (needed * frame_bytes(edge.spec) > huge_bytes) needed -= std::min(written, read);
    if (!held && (reader->inputs.size() > 1 || reader->waiting_frames > 0))
      needed += 2 * lags.of_inputs(*reader);
    if (reader->role == Node::Role::pace) {
      // What comes in while the ranks wait for one that has fallen silent must not be lost.
      const double bytes = frame_bytes(edge.spec);
      needed += std::clamp(4 * edge.spec.clock->rate.value() * bytes, 16e6, huge_bytes) / bytes;
    }
    if (!held && reader->outputs.empty()) needed = std::max(needed, buffer_frames(*reader, 1));
    // The readers of a borrowing stream hold this ring's frames too.
    for (const Edge& borrower : reader->outputs) {
      if (borrower.lender != &edge) continue;
      const double lent = static_cast<double>(borrower.size.frames) / ratio_of(borrower.port->plan);
      needed = std::max(needed, (2 * written) + lent);
      pinned |= borrower.size.space == Space::pinned;
    }
    frames = std::max(frames, needed);
    pinned |= block.device.is_gpu();
  }
  const std::int64_t alignment = alignment_of(edge.spec);
  writer.explain([&] { check_size(frames, edge.spec, "a ring"); });
  const Space host = pinned ? Space::pinned : Space::host;
  const std::int64_t padded = round_up(static_cast<std::int64_t>(std::ceil(frames)), alignment) +
                              (alignment > 1 ? 2 * alignment : 0);
  edge.size = RingSize::of(edge.spec, edge.memory.is_gpu() ? Space::gpu : host, padded,
                           edge.port->plan.period);
  if (edge.lender == nullptr) return;
  edge.size.frames = padded;
  edge.size.sample_bytes = 0;
}

// No ring is long enough for a join that waits out a gap on one input, and meanwhile holds back,
// through another, the block that would end the gap.
void check_lossy_joins(const Graph& graph) {
  struct Reach {
    std::set<const Node*> holds;    // The sources and taps that a reader can hold back,
    std::set<const Node*> follows;  // and those whose frames reach it with gaps.
  };
  std::map<const Node*, Reach> reach;
  for (const auto& node : graph.nodes) {
    Reach& own = reach[node.get()];
    for (const Connection* input : node->connections()) {
      const Reach& other = reach.at(input->edge->writer);
      const auto in = [](const std::set<const Node*>& set) {
        return [&set](const Node* root) { return set.contains(root); };
      };
      if (std::ranges::any_of(other.holds, in(own.follows)) ||
          std::ranges::any_of(other.follows, in(own.holds))) {
        node->explain([] {
          throw ConfigError(
              "it joins a lossy branch with a lossless one from the same block, so it "
              "would hang at the first gap; give this block 'lossy: true' too");
        });
      }
      own.holds.insert(other.holds.begin(), other.holds.end());
      own.follows.insert(other.follows.begin(), other.follows.end());
    }
    if (node->inputs.empty() || node->role == Node::Role::tap) {
      own.follows.merge(own.holds);
      own.holds = {node.get()};
    }
  }
}

}  // namespace

void choose_layouts(Graph& graph) {
  const auto takes_tiles = [](const std::pair<Node*, Connection*>& reader) {
    return reader.second->port->accepts.tiled && !reader.second->port->accepts.held &&
           reader.first->inputs.size() == 1 &&
           std::ranges::none_of(reader.first->outputs, &Edge::forwards);
  };
  for (const auto& node : graph.nodes) {
    bool changed = std::ranges::any_of(
        node->inputs, [](const Connection& in) { return in.edge->spec.layout == Layout::tiled; });
    for (const Edge& edge : node->outputs) {
      const auto readers = graph.readers(edge);
      OutputState& port = *edge.port;
      port.connected = !readers.empty();
      port.tiled =
          port.plan.offers_tiles && port.connected && std::ranges::all_of(readers, takes_tiles);
      changed |= port.tiled;
    }
    try {
      if (changed) node->explain([&] { plan_node(*node); });
    } catch (const InputRequest&) {
      node->explain([] { throw Error("plan() accepts tiles, but then asks for a conversion"); });
    }
    const auto read = [](const Edge& edge) { return edge.port->connected; };
    if (!node->outputs.empty() && std::ranges::none_of(node->outputs, read)) {
      node->state().warn("no block reads its output");
    }
  }
}

void choose_gulps(Graph& graph) {
  std::set<const Node*> paced;
  // Last first: a tap drops no more at a time than its block takes, and no inserted block keeps a
  // live stream waiting for more than that.
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    BlockState& block = (*node)->state();
    const std::optional<std::int64_t> asked = *(*node)->settings.gulp;
    const bool is_paced =
        paced.contains(node->get()) || (*node)->pace().live ||
        std::ranges::any_of((*node)->outputs, [](const Edge& edge) { return edge.spec.live; });
    for (const Connection* input : (*node)->connections()) {
      if (is_paced) paced.insert(input->edge->writer);
    }
    double frames = asked ? static_cast<double>(*asked) : default_gulp(**node, is_paced);
    if (!asked && block.device.is_gpu()) frames = std::max(frames, borrowers_gulp(graph, **node));
    if ((*node)->role == Node::Role::tap || ((*node)->serves != nullptr && (*node)->pace().live)) {
      frames = std::min(frames, static_cast<double>((*node)->serves->state().gulp));
    }
    frames = std::min(frames, static_cast<double>((*node)->loop_gulp));
    (*node)->explain([&] {
      check_size(frames, (*node)->pace(), "a gulp");
      for (const Edge& edge : (*node)->outputs) {
        check_size(frames * ratio_of(edge.port->plan), edge.spec, "a gulp");
      }
    });
    block.gulp =
        round_up(std::max<std::int64_t>(1, static_cast<std::int64_t>(frames)), step_unit(block));
  }
}

void size_rings(Graph& graph) {
  check_lossy_joins(graph);
  Lags lags;
  for (const auto& node : graph.nodes) lags.add(*node);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    for (Edge& edge : (*node)->outputs) size_ring(graph, edge, lags);
  }
}

}  // namespace fringe::detail
