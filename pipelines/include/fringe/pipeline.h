// Plans and runs a description.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fringe/description.h"
#include "fringe/report.h"
#include "fringe/spec.h"

namespace fringe {

namespace detail {
class Claims;
}

struct PipelineOptions {
  std::string device = {};      ///< auto, cpu, gpu or gpu:N; empty leaves it to the description.
  std::string output_dir = {};  ///< Made if it is missing; empty for the working folder.
  bool force = false;           ///< Replace existing outputs.
  /// "[HOST:]PORT" to serve metrics, a page and changes on, from start() on. Port 0 is any.
  std::string monitor = {};
  std::string monitor_token = {};  ///< What a change from another machine must bring.
  double stall_s = 10;             ///< How long no data may flow before that counts as a stall.
  /// Under mpirun, be one rank of the job. Every rank must then make, start and destroy the same
  /// pipelines in the same order, one at a time.
  bool across_ranks = false;
  /// Let neighbouring blocks share work and memory. The results are the same, to rounding.
  bool join = true;
};

/// A change from set() or the schedule, whose time has not come.
struct WaitingChange {
  std::int64_t id = 0;
  std::string block;
  std::string param;
  Value value;
  std::optional<Time> at;
};

/// Any thread may call drain(), abort(), set(), waiting(), cancel() and report() while the pipeline
/// runs.
class Pipeline {
 public:
  /// Validates and plans the whole graph. Allocates no ring and touches no output. Throws
  /// ConfigError for a bad description or a plan beyond memory, and Error for a damaged input.
  explicit Pipeline(const Description& description, const PipelineOptions& options = {});
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  /// Aborts a run that has not ended.
  ~Pipeline();

  /// Shapes, rates, placement, inserted blocks and memory, as a table or for Graphviz.
  [[nodiscard]] std::string plan_text() const;
  [[nodiscard]] std::string plan_dot() const;
  /// The first sequence of an output, named "BLOCK" or "BLOCK.PORT".
  [[nodiscard]] const Spec& spec(const std::string& output) const;

  /// Allocates, prepares every block, opens the outputs and starts the threads. Once only.
  void start();
  /// Whether the run has ended, after waiting at most `timeout` for it.
  bool wait_for(std::chrono::nanoseconds timeout);
  /// Waits for the end. Throws an Error that names block and cause if the run failed.
  Report wait();
  /// start(), then wait().
  Report run();

  /// Stops the sources. Everything that they have given is still processed and written.
  void drain();
  /// Stops every block at its next step and closes the outputs.
  void abort();
  /// Changes a live parameter, from the first frame at or after `at`, or as soon as possible.
  /// Throws ConfigError, and changes nothing, if the block would refuse the value.
  void set(const std::string& block, const std::string& param, const Value& value,
           std::optional<Time> at = std::nullopt);
  /// In order of time.
  [[nodiscard]] std::vector<WaitingChange> waiting() const;
  /// Drops one of those. Throws ConfigError if it is not waiting.
  void cancel(std::int64_t id);

  [[nodiscard]] Report report() const;
  /// "HOST:PORT" once the monitor listens; else empty.
  [[nodiscard]] std::string monitor_address() const;

  [[nodiscard]] detail::Claims& claims() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace fringe
