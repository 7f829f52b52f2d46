// What lies behind Block, its ports and Step. The installed classes only pass values in and out of
// these plain structs: a block's plan() fills in the declarations, and the planner and the runner
// in pipelines/ read them and fill in the specs and each step's spans.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/ranks/ranks.h"
#include "fringe/block.h"

namespace fringe::detail {

/// A port's share of the current step.
struct Span {
  std::byte* data = nullptr;
  std::int64_t bytes = 0;
  std::int64_t frames = 0;
  std::int64_t first_frame = 0;
};

struct InputState {
  std::string name;
  std::string doc;
  Accepts accepts;
  std::optional<DType> type;

  bool connected = false;
  Spec spec = {};
  Span span = {};
  Weights weights = {};
  bool fresh = false;
  std::vector<double> fresh_records = {};  ///< Of a held input, while it is fresh.
  bool shows_weights_on_host = false;
  std::function<Weights()> fetch_weights = {};  ///< Those of the step, from a GPU.

  void require_finite() const;
};

/// Thrown through plan() to ask the planner for a conversion. It is no std::exception, so that a
/// block's own handlers let it pass.
struct InputRequest {
  const InputState* input = nullptr;
  std::vector<DType> types = {};       ///< Any of these,
  std::vector<std::string> axes = {};  ///< or these axes in this order,
  bool finite = false;                 ///< or flags on what is not finite.
};

/// What plan() declares about an output.
struct OutputPlan {
  std::int64_t output_frames = 1;
  std::int64_t input_frames = 1;
  bool accumulates = false;
  Rational time_offset = 0;
  bool own_clock = false;
  std::vector<std::string> mixed_axes;
  std::vector<std::string> split_axes;
  bool own_validity = false;
  std::optional<Validity> validity;
  bool may_be_non_finite = false;
  bool flags_non_finite = false;
  bool follows_phase_center = false;
  bool compares_labels = false;
  bool forwards = false;
  bool passes_samples = false;
  bool has_zeros = false;
  bool offers_tiles = false;
  std::int64_t open_frames = 0;
  std::int64_t period = 0;
  std::vector<Records::Column> columns;
  std::int64_t record_lag = 0;
  std::int64_t record_duration = 0;

  /// Whether the runtime works out the weights of a block that has inputs.
  [[nodiscard]] bool derives_weights() const { return !own_validity && !accumulates && !forwards; }
  /// The frames that come of `frames` of input, at most.
  [[nodiscard]] std::int64_t frames_from(std::int64_t frames) const {
    return input_frames == 1 ? frames * output_frames
                             : ceil_div(frames * output_frames, input_frames);
  }
};

class Probe;

struct OutputState {
  std::string name;
  std::string doc;
  std::optional<DType> type;

  Spec spec = {};
  OutputPlan plan = {};
  bool connected = false;
  bool tiled = false;
  bool borrows = false;  ///< Its samples lie in the ring of the block's input.
  std::int64_t ring_period = 0;
  std::vector<std::shared_ptr<Probe>> probes = {};

  Span span = {};
  std::span<float> weights = {};
  bool weighted = false;  ///< Whether this step has written weights.
  std::int64_t produced = 0;

  // Of a RecordOutput.
  bool makes_records = false;
  std::optional<Time> records_start = {};  ///< Settled by the first sequence.
  std::vector<double> added = {};          ///< The records that are not yet in the ring.
  std::optional<Time> reached = {};        ///< As a source has said.
};

/// What plan() declares about a block.
struct BlockPlan {
  std::int64_t overlap = 0;
  Tail tail = Tail::drop;
  std::int64_t gulp_multiple = 1;
  std::int64_t preferred_gulp = 0;
  std::int64_t scratch_bytes = 0;
  std::int64_t scratch_bytes_per_frame = 0;
  std::int64_t most_scratch_frames = std::numeric_limits<std::int64_t>::max();
  std::function<std::int64_t(std::int64_t)> scratch_at = {};  ///< In place of those three.
  double operations = 0;
  std::string path = {};
  std::function<std::optional<Time>(Time)> next_cut = {};
  double held_shift_s = 0;

  [[nodiscard]] double scratch_for(std::int64_t gulp) const {
    if (scratch_at) return static_cast<double>(scratch_at(gulp));
    return static_cast<double>(scratch_bytes) +
           (static_cast<double>(scratch_bytes_per_frame) *
            static_cast<double>(std::min(gulp, most_scratch_frames)));
  }
};

/// What a step asks of the runtime.
struct StepRequests {
  bool revise = false;
  bool end_sequence = false;
  bool finish = false;
};

/// For how long a schedule leaves a block's phase centre as it is now.
struct Scan {
  std::optional<Time> from = {};  ///< None for the first.
  std::optional<Time> until = {};
};

struct BlockState {
  std::vector<InputState*> inputs;
  Inputs* named_inputs = nullptr;
  std::vector<OutputState*> outputs;
  std::vector<const Counter*> counters;

  std::string name;
  std::string kind;
  Device device;
  std::shared_ptr<const Telescope> telescope;
  std::string pipeline_text;
  Rank rank;
  std::string split;           ///< The axis that a source shares with other ranks, if any.
  std::unique_ptr<Link> link;  ///< Of a Collective, to the same block on the other ranks.
  Scan scan;
  BlockPlan plan;
  std::int64_t gulp = 0;
  std::unique_ptr<Executor> executor;

  StepRequests requests;
  std::vector<std::function<void()>> deferred;  ///< By the current step.
  bool completed = false;
  std::function<bool(std::chrono::steady_clock::time_point)> sleep_until;

  bool quiet = false;  ///< Keeps warnings out of the log.
  mutable std::mutex warnings_mutex;
  std::vector<std::string> warnings;

  /// The block's kind, followed by its name in quotes if that is another.
  [[nodiscard]] std::string label() const {
    return name == kind ? kind : concat(kind, " '", name, "'");
  }
  /// Without the held ones.
  [[nodiscard]] std::vector<InputState*> connected_inputs() const;
  void warn(const std::string& message);
};

}  // namespace fringe::detail
