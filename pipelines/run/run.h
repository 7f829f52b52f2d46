// Runs a planned graph: it allocates a ring for each stream, and starts a thread for each block.
//
// The threads take turns to prepare their blocks, and then to open their outputs. After that each
// runs its Runner, and they meet only through the rings. The first error stops them all. One more
// thread watches for stalls (watch/watchdog.cpp), and watch/measure.cpp makes the report.
#pragma once

#include <chrono>
#include <condition_variable>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "pipelines/run/live.h"
#include "pipelines/run/runner.h"
#include "pipelines/run/steer_line.h"

namespace fringe::detail {

class Run {
 public:
  Run(Graph& graph, const PipelineOptions& options);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run();

  /// Returns once data flows, or the run has been stopped or has failed.
  void start(std::chrono::duration<double> stall_after);
  bool wait_for(std::chrono::nanoseconds timeout);
  /// Throws the first failure.
  void wait();
  void drain() { stop(flags_.draining); }
  void abort() { stop(flags_.aborted); }
  /// For a drain with other ranks: pauses the sources, and returns the frames that each has given.
  std::vector<std::int64_t> hold();
  /// Drains once each source has given this many frames.
  void drain_to(const std::vector<std::int64_t>& frames);
  // One thread at a time may call these. On ranks but the first they pass over a block that
  // is not there, since it follows a gather.
  /// Throws ConfigError if the block would refuse the change.
  void check(const ChangeRequest& request);
  /// For a change with other ranks: pauses the block until change(), and returns how far it is.
  std::optional<Time> hold(const ChangeRequest& request);
  void change(ChangeRequest request);
  [[nodiscard]] std::vector<ChangeRequest> waiting() const { return steering_.waiting(); }
  /// Drops a change, or with `keep` only ends the hold on its block. Returns whether it was
  /// waiting.
  bool cancel(const ChangeRequest& request, bool keep = false);
  [[nodiscard]] Report report() const;

 private:
  enum class Stage : std::uint8_t { planned, preparing, flowing, ended };

  [[nodiscard]] const Node* addressee(const ChangeRequest& request) const;
  void start_threads(std::chrono::duration<double> stall_after);
  void connect(const Node& node);
  void serve(std::size_t index);
  /// Runs `action` once it is this block's turn: one block at a time is prepared or started.
  void in_turn(std::size_t turn, const Node& node, const std::function<void()>& action);
  /// Runs `action`, and fails the run if it throws.
  void guard(const Node& node, const std::function<void()>& action);
  /// With the lock held, once no block's thread is left.
  void end();
  void stop(std::atomic<bool>& flag);
  [[nodiscard]] BlockReport report(const Node& node, bool measured) const;
  [[nodiscard]] double missing_fraction(const Edge& edge) const;
  [[nodiscard]] double fill(const Edge& edge) const;
  void keep_watch(std::chrono::duration<double> stall_after);
  [[nodiscard]] std::string describe_stall() const;

  Graph& graph_;
  Steering steering_;
  RunFlags flags_;
  std::map<const Edge*, std::unique_ptr<Ring>> rings_;
  std::map<const Node*, std::unique_ptr<Runner>> runners_;
  std::deque<SteerLine> lines_;
  std::int64_t changes_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Stage stage_ = Stage::planned;
  std::size_t turn_ = 0;
  std::size_t serving_ = 0;  // The blocks that have a thread: all, unless the system refused one.
  std::size_t running_ = 0;
  Status outcome_ = Status::running;
  std::exception_ptr failure_;
  std::string failure_text_;
  std::string stall_;
  std::string bottleneck_;
  std::chrono::steady_clock::time_point began_;
  std::chrono::steady_clock::time_point ended_;
  std::vector<std::jthread> threads_;
};

}  // namespace fringe::detail
