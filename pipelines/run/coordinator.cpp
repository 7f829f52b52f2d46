#include "pipelines/run/coordinator.h"

#include <algorithm>

#include "core/ranks/message.h"
#include "fringe/log.h"

namespace fringe {

// NOLINTBEGIN(misc-use-internal-linkage): Message finds these beside their types.
void carry(detail::Message& message, BlockReport& block) {
  message(block.name, block.kind, block.device, block.inserted, block.frames, block.bytes,
          block.frames_out, block.steps, block.sequences, block.busy_s, block.input_wait_s,
          block.output_wait_s, block.missing_fraction, block.skipped_frames, block.counters,
          block.warnings, block.activity, block.path, block.planned_bytes, block.allocated_bytes);
}

void carry(detail::Message& message, RingReport& ring) {
  message(ring.name, ring.writer, ring.readers, ring.bytes, ring.fill);
}

void carry(detail::Message& message, Report& report) {
  message(report.status, report.error, report.elapsed_s, report.progress, report.stream_s,
          report.blocks, report.rings, report.bottleneck, report.stall);
}
// NOLINTEND(misc-use-internal-linkage)

namespace detail {
namespace {

constexpr auto tick = std::chrono::milliseconds(50);
constexpr auto longest_silence = std::chrono::seconds(10);
// When a rank dies, mpirun waits a second, signals the others, and kills them a second later. So a
// signal that finds a rank silent for this long is the last chance to close the files.
constexpr auto silence_before_signal = std::chrono::milliseconds(500);

/// A ChangeRequest, with its value as YAML.
struct Order {
  std::string block;
  std::string param;
  std::string value;
  Location where;
  std::optional<Time> at;
  bool given = false;
  std::int64_t cancels = 0;

  friend void carry(Message& message, Order& order) {
    message(order.block, order.param, order.value, order.where.file, order.where.folder, order.at,
            order.given, order.cancels);
  }
};

struct Standing {
  bool drain = false;
  bool abort = false;
  std::vector<std::int64_t> held_at;  ///< Of each source, once a drain is known to all.
  Report report;                      ///< Without blocks and rings, but for rank 0.
  Order order = {};                   ///< Only rank 0 has one.

  friend void carry(Message& message, Standing& standing) {
    message(standing.drain, standing.abort, standing.held_at, standing.report, standing.order);
  }
};

/// Ranks step through the same frames, so those are the least of any, and bytes add up. Times are
/// the busiest rank's.
void add(BlockReport& all, const BlockReport& one) {
  const auto bytes = static_cast<double>(all.bytes + one.bytes);
  const double weight = bytes > 0 ? static_cast<double>(one.bytes) / bytes : 0;
  all.missing_fraction += weight * (one.missing_fraction - all.missing_fraction);
  all.bytes += one.bytes;
  all.frames = std::min(all.frames, one.frames);
  all.sequences = std::max(all.sequences, one.sequences);
  all.skipped_frames = std::max(all.skipped_frames, one.skipped_frames);
  if (one.busy_s > all.busy_s) {
    all.busy_s = one.busy_s;
    all.input_wait_s = one.input_wait_s;
    all.output_wait_s = one.output_wait_s;
  }
  for (const auto& [name, count] : one.counters) all.counters[name] += count;
  for (const std::string& warning : one.warnings) {
    if (std::ranges::count(all.warnings, warning) == 0) all.warnings.push_back(warning);
  }
}

Report merged(std::vector<Report> ranks) {
  Report all = ranks.front();
  for (std::size_t rank = 1; rank < ranks.size(); ++rank) {
    const Report& one = ranks[rank];
    all.elapsed_s = std::max(all.elapsed_s, one.elapsed_s);
    all.stream_s = std::max(all.stream_s, one.stream_s);
    all.progress = std::min(all.progress, one.progress);
    if (all.stall.empty() && !one.stall.empty()) all.stall = concat("rank ", rank, ": ", one.stall);
    for (const BlockReport& block : one.blocks) {
      const auto found = std::ranges::find(all.blocks, block.name, &BlockReport::name);
      found != all.blocks.end() ? add(*found, block) : all.blocks.push_back(block);
    }
  }
  all.ranks = std::move(ranks);
  return all;
}

}  // namespace

Coordinator::Coordinator(World& world, Link& link, Run& run)
    : world_(world), link_(link), run_(run) {
  link_.collect(1);
}

Coordinator::~Coordinator() {
  if (!thread_.joinable()) return;
  if (!wait_for({})) abort();
  thread_.join();
  try {
    if (!lost_) link_.collect(1);
    world_.in_step = status_ == Status::completed || status_ == Status::drained;
  } catch (const Error& error) {
    log(LogLevel::error, error.what());
  }
}

void Coordinator::start() {
  if (thread_.joinable()) return;
  link_.collect(1);
  link_.on_wait = [this](int awaited) { on_wait(awaited); };
  thread_ = std::thread([this] { coordinate(); });
  const std::scoped_lock lock(mutex_);
  started_ = true;
}

void Coordinator::change(const ChangeRequest& request) {
  std::unique_lock lock(mutex_);
  if (world_.rank.index > 0 || !started_) {
    throw ConfigError("with several ranks, changes are made on rank 0, once it has started");
  }
  asked_ = request;
  changed_.wait(lock, [this] { return !asked_ || status_ != Status::running; });
  if (std::exchange(asked_, std::nullopt)) throw Error("the run has ended");
  if (!refusal_.empty()) throw ConfigError(refusal_);
}

std::string Coordinator::agree_on(ChangeRequest request) {
  if (request.id != 0) {
    const bool passed = std::ranges::max(link_.collect(run_.hold(request))) >= request.at;
    return run_.cancel(request, passed) ? "" : "that change is already being made";
  }
  std::string refusal;
  try {
    run_.check(request);
  } catch (const std::exception& error) {
    refusal = concat("rank ", world_.rank.index, ": ", error.what());
  }
  for (const std::string& each : link_.tell_all(refusal)) {
    if (!each.empty()) return each;
  }
  // The ranks leave that exchange together, so the block pauses for no longer than this one takes.
  request.at = std::ranges::max(link_.collect(std::max(request.at, run_.hold(request))));
  run_.change(request);
  return "";
}

void Coordinator::abort() {
  abort_asked_ = true;
  run_.abort();
}

void Coordinator::coordinate() {
  pthread_setname_np(pthread_self(), "coordinator");
  try {
    while (!round()) std::this_thread::sleep_for(tick);
  } catch (const std::exception& error) {
    lost_ = true;
    log(LogLevel::error, error.what());
    run_.abort();
    while (!run_.wait_for(tick)) {
    }
    {
      const std::scoped_lock lock(mutex_);
      if (error_.empty()) error_ = error.what();
    }
    end(Status::failed);
  }
}

void Coordinator::on_wait(int awaited) {
  const auto now = std::chrono::steady_clock::now();
  // Time for which the whole job was suspended is no silence.
  silence_ += std::min<std::chrono::nanoseconds>(now - std::exchange(last_poll_, now), tick);
  if (awaited < 0) silence_ = {};
  const bool signalled = drain_asked_ && !std::exchange(drain_seen_, true);
  if (silence_ > (signalled ? silence_before_signal : longest_silence)) {
    throw Error("rank ", awaited, " no longer answers");
  }
  if (awaited >= 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

bool Coordinator::round() {
  Standing own{drain_asked_, abort_asked_, held_at_, run_.report()};
  if (const std::scoped_lock lock(mutex_); asked_) {
    own.order = {
        asked_->block, asked_->param, asked_->value.yaml(), asked_->value.where(), asked_->at,
        true,          asked_->id};
  }
  const std::string detailed = Message::pack(own);
  own.report.blocks.clear();
  own.report.rings.clear();
  std::vector<std::string> messages(world_.rank.count, Message::pack(own));
  messages.front() = detailed;
  std::vector<Standing> all;
  for (const std::string& message : link_.exchange(std::move(messages))) {
    all.push_back(Message::unpack<Standing>(message));
  }

  // Every rank sees the same standings, so all take these steps in the same round.
  if (const Order& order = all.front().order; order.given) {
    const std::string refusal = agree_on(
        {order.block, order.param, parse_yaml(order.value, order.where), order.at, order.cancels});
    const std::scoped_lock lock(mutex_);
    asked_.reset();
    refusal_ = refusal;
    changed_.notify_all();
  }
  if (!held_at_.empty() && !std::exchange(draining_, true)) {
    std::vector<std::int64_t> goals = held_at_;
    for (const Standing& rank : all) {
      for (std::size_t i = 0; i < goals.size(); ++i)
        goals[i] = std::max(goals[i], rank.held_at.at(i));
    }
    run_.drain_to(goals);
  }
  if (held_at_.empty() && std::ranges::any_of(all, &Standing::drain)) held_at_ = run_.hold();

  Status outcome = Status::completed;
  bool running = false;
  std::unique_lock lock(mutex_);
  reports_.clear();
  for (std::size_t rank = 0; rank < all.size(); ++rank) {
    const Report& report = reports_.emplace_back(std::move(all[rank].report));
    if (error_.empty() && !report.error.empty()) error_ = concat("rank ", rank, ": ", report.error);
    running |= report.status == Status::running;
    outcome = std::max(outcome, report.status);
  }
  if (!error_.empty() || std::ranges::any_of(all, &Standing::abort)) run_.abort();
  lock.unlock();
  if (!running) end(outcome);
  return !running;
}

void Coordinator::end(Status status) {
  const std::scoped_lock lock(mutex_);
  status_ = status;
  changed_.notify_all();
}

bool Coordinator::wait_for(std::chrono::nanoseconds timeout) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, timeout, [this] { return status_ != Status::running; });
}

void Coordinator::wait() {
  if (!thread_.joinable()) throw Error("the pipeline has not been started");
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return status_ != Status::running; });
  if (!error_.empty()) throw Error(error_);
}

Report Coordinator::report() const {
  Report report = run_.report();
  const std::scoped_lock lock(mutex_);
  if (world_.rank.index == 0 && !reports_.empty()) report = merged(reports_);
  report.status = status_;
  report.error = error_;
  return report;
}

}  // namespace detail
}  // namespace fringe
