#include "pipelines/run/run.h"

#include <pthread.h>

#include <algorithm>

namespace fringe::detail {
namespace {

void adopt_thread(const Node& node) {
  pthread_setname_np(pthread_self(), node.state().name.substr(0, 15).c_str());
  const std::vector<int>& cores = *(node.serves != nullptr ? *node.serves : node).settings.cores;
  if (cores.empty()) return;
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int core : cores) CPU_SET(core, &set);
  pthread_setaffinity_np(pthread_self(), sizeof set, &set);
}

}  // namespace

Run::Run(Graph& graph, const PipelineOptions& options)
    : graph_(graph), steering_(graph, options, [this] { return wait_for({}); }) {
  for (const auto& node : graph.nodes) {
    runners_[node.get()] = std::make_unique<Runner>(*node->block, flags_, node->role);
  }
  for (const Steer& steer : graph.steers) {
    if (steer.target == nullptr) continue;
    lines_.emplace_back(steer, steering_, flags_,
                        steer.node != nullptr ? runners_.at(steer.node).get() : nullptr,
                        *runners_.at(steer.target));
  }
}

Run::~Run() {
  abort();
  threads_.clear();
}

void Run::connect(const Node& node) {
  Runner& runner = *runners_.at(&node);
  for (const Connection* connection : node.connections()) {
    const Connection& input = *connection;
    Ring& ring = *rings_.at(input.edge);
    runner.read(*input.port, ring);
    const Device own = node.state().device;
    if (!own.is_gpu() || !input.edge->memory.is_gpu() || input.edge->memory == own) continue;
    if (!ring.open_to(own))
      node.state().warn("the two GPUs have no peer access, so the data goes through the host");
  }
  for (const Edge& edge : node.outputs) {
    if (edge.size.space != Space::host) {
      const Device own = edge.memory.is_gpu() ? edge.memory : node.state().device;
      gpu::use(own.is_gpu() ? own : graph_.device.is_gpu() ? graph_.device : Device::gpu());
    }
    Loan loan;
    if (edge.lender != nullptr) {
      loan = {rings_.at(edge.lender).get(), edge.port->plan.input_frames,
              edge.port->plan.output_frames};
    }
    rings_[&edge] = std::make_unique<Ring>(edge.spec, edge.size, loan);
    runner.write(*edge.port, *rings_[&edge], edge.tells_time);
  }
}

void Run::start(std::chrono::duration<double> stall_after) {
  std::unique_lock lock(mutex_);
  if (stage_ != Stage::planned) throw Error("a pipeline runs only once");
  stage_ = Stage::preparing;
  lock.unlock();
  for (const auto& node : graph_.nodes) {
    if (!flags_.aborted) guard(*node, [&] { connect(*node); });
  }
  start_threads(stall_after);
}

// No block has its turn until it is known how many have a thread.
void Run::start_threads(std::chrono::duration<double> stall_after) {
  std::size_t started = 0;
  for (const auto& node : graph_.nodes) {
    if (flags_.aborted) break;
    guard(*node, [&] {
      if (started == 0) threads_.emplace_back([this, stall_after] { keep_watch(stall_after); });
      threads_.emplace_back([this, index = started] { serve(index); });
      ++started;
    });
  }
  for (SteerLine& line : lines_) {
    if (const Node* target = line.receiving_for(); target != nullptr && !flags_.aborted) {
      guard(*target, [&] {
        threads_.emplace_back([&, target] { guard(*target, [&] { line.receive(); }); });
      });
    }
  }
  std::unique_lock lock(mutex_);
  serving_ = running_ = started;
  if (started == 0) end();
  changed_.notify_all();
  changed_.wait(lock, [this] { return stage_ != Stage::preparing; });
}

void Run::serve(std::size_t index) {
  const Node& node = *graph_.nodes[index];
  Runner& runner = *runners_.at(&node);
  adopt_thread(node);

  bool started = false;
  in_turn(index, node, [&] { runner.prepare(); });
  in_turn(serving_ + index, node, [&] {
    take_outputs(graph_, node);
    node.block->start();
    started = true;
  });
  in_turn(2 * serving_, node, nullptr);
  if (!flags_.aborted) guard(node, [&] { runner.run(); });
  guard(node, [&] { runner.finish(); });
  if (started) guard(node, [&] { node.block->close(); });
  graph_.claims->release_all(node.state().name);

  const std::scoped_lock lock(mutex_);
  if (--running_ == 0) end();
}

void Run::end() {
  stage_ = Stage::ended;
  ended_ = std::chrono::steady_clock::now();
  if (serving_ == 0) began_ = ended_;
  outcome_ = flags_.draining ? Status::drained : Status::completed;
  if (flags_.aborted) outcome_ = failure_ ? Status::failed : Status::aborted;
  changed_.notify_all();
}

void Run::in_turn(std::size_t turn, const Node& node, const std::function<void()>& action) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return serving_ > 0 && turn_ == turn; });
  if (!action) return;
  lock.unlock();
  if (!flags_.aborted) guard(node, action);
  lock.lock();
  if (++turn_ == 2 * serving_) {
    stage_ = Stage::flowing;
    began_ = std::chrono::steady_clock::now();
  }
  changed_.notify_all();
}

void Run::guard(const Node& node, const std::function<void()>& action) {
  try {
    node.explain([&] {
      try {
        action();
      } catch (const Aborted&) {
        return;
      } catch (const std::exception&) {
        throw;
      } catch (...) {
        throw Error("it threw something that is not a std::exception");
      }
    });
  } catch (const std::exception& error) {
    std::unique_lock lock(mutex_);
    if (!failure_) {
      failure_text_ = describe(error);
      // Once data flows it is no longer the description that is at fault.
      failure_ = stage_ == Stage::preparing ? std::current_exception()
                                            : std::make_exception_ptr(Error(failure_text_));
    }
    lock.unlock();
    abort();
  }
}

void Run::stop(std::atomic<bool>& flag) {
  flag = true;
  for (const auto& [node, runner] : runners_) runner->wake();
}

std::vector<std::int64_t> Run::hold() {
  std::vector<std::int64_t> frames;
  for (const auto& node : graph_.nodes) {
    if (node->inputs.empty()) frames.push_back(runners_.at(node.get())->hold());
  }
  return frames;
}

void Run::drain_to(const std::vector<std::int64_t>& frames) {
  auto goal = frames.begin();
  for (const auto& node : graph_.nodes) {
    if (node->inputs.empty()) runners_.at(node.get())->set_goal(*goal++);
  }
  drain();
}

const Node* Run::addressee(const ChangeRequest& request) const {
  const auto named = [&](const auto& node) { return node->state().name == request.block; };
  if (graph_.team.rank.index > 0 && std::ranges::none_of(graph_.nodes, named)) return nullptr;
  return &graph_.node(request.block);
}

void Run::check(const ChangeRequest& request) {
  if (const Node* node = addressee(request)) steering_.check(*node, request);
}

std::optional<Time> Run::hold(const ChangeRequest& request) {
  const Node* node = addressee(request);
  return node != nullptr ? runners_.at(node)->changes().hold() : std::nullopt;
}

bool Run::cancel(const ChangeRequest& request, bool keep) {
  const Node* node = addressee(request);
  if (node == nullptr) return true;
  Runner& runner = *runners_.at(node);
  const bool dropped = !keep && runner.changes().cancel(request.id);
  if (dropped) steering_.forget(*node, request.id);
  runner.changes().release();
  runner.wake();
  return dropped;
}

void Run::change(ChangeRequest request) {
  request.id = ++changes_;
  const Node* node = addressee(request);
  if (node == nullptr) return;
  Runner& runner = *runners_.at(node);
  runner.changes().add(steering_.accept(*node, request));
  runner.changes().release();
  runner.wake();
}

bool Run::wait_for(std::chrono::nanoseconds timeout) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, timeout, [this] { return stage_ == Stage::ended; });
}

void Run::wait() {
  std::unique_lock lock(mutex_);
  if (stage_ == Stage::planned) throw Error("the pipeline has not been started");
  changed_.wait(lock, [this] { return stage_ == Stage::ended; });
  if (failure_) std::rethrow_exception(failure_);
}

}  // namespace fringe::detail
