// `fringe run` and `fringe check`.
#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <iostream>

#include "core/block/scripts.h"
#include "core/ranks/ranks.h"
#include "fringe/log.h"
#include "io/plain_file.h"
#include "pipelines/commands.h"
#include "tools/cli/commands.h"
#include "tools/cli/exit_status.h"

namespace fringe::cli {
namespace {

std::atomic<int> signals_received = 0;

// The third signal is for a block that is stuck and cannot be aborted.
void on_signal(int /*number*/) {
  if (++signals_received > 2) _exit(1);
}

// A terminal that closes may send this twice, which is no request to abort.
void on_hangup(int /*number*/) {
  int none = 0;
  signals_received.compare_exchange_strong(none, 1);
}

std::string clock_text(double seconds) {
  const long whole = std::lround(std::min(seconds, 1e9));
  return concat(whole / 3600, ":", std::setfill('0'), std::setw(2), whole / 60 % 60, ":",
                std::setw(2), whole % 60);
}

/// Shows progress and passes signals on, until the run ends.
void watch(Pipeline& pipeline, bool shows_progress) {
  const bool terminal = isatty(STDERR_FILENO) != 0;
  constexpr auto tick = std::chrono::milliseconds(100);
  constexpr int ticks_per_log_line = 50;
  int signals_seen = 0;
  for (int ticks = 1; !pipeline.wait_for(tick); ++ticks) {
    if (const int signals = signals_received; signals > std::exchange(signals_seen, signals)) {
      log(LogLevel::info, signals == 1 ? "draining; a second signal aborts" : "aborting");
      signals == 1 ? pipeline.drain() : pipeline.abort();
    }
    if (!shows_progress) continue;
    if (terminal) {
      set_status_line(progress_text(pipeline.report(), true));
    } else if (ticks % ticks_per_log_line == 0) {
      log(LogLevel::info, progress_text(pipeline.report(), false));
    }
  }
  set_status_line("");
}

/// The file of --report. It is claimed before the run, so that a bad name shows then, and not after
/// the night.
class ReportFile {
 public:
  ReportFile(const Pipeline& pipeline, std::string path, bool force)
      : path_(std::move(path)), force_(force), writer_{&pipeline.claims(), "--report", true} {
    writer_.stopping = [] { return true; };
    if (!may_replace()) {
      throw ConfigError("--report: ", path_, " exists and is no report; choose another name");
    }
    std::error_code ignored;
    std::filesystem::create_directories(std::filesystem::path(path_).parent_path(), ignored);
    if (const detail::Objection objection = writer_.claims->take(path_, writer_)) {
      throw ConfigError("--report: cannot write ", path_, ", which ", *objection);
    }
    if (!detail::open_descriptor(path_, O_WRONLY | O_CREAT | O_NONBLOCK)) {
      throw ConfigError("--report: cannot write ", path_, ": ",
                        std::generic_category().message(errno));
    }
  }

  void write(const Report& report) {
    if (!may_replace() || writer_.claims->reads(path_)) {
      const std::string wanted = std::exchange(path_, writer_.claims->take_another(path_, writer_));
      log(LogLevel::warning, concat("the report goes to ", path_, " in place of ", wanted,
                                    ", which now exists as another file"));
    }
    const std::string text = report.json();
    try {
      PlainFile file(path_, writer_);
      file.write(std::as_bytes(std::span(text)));
      file.close();
    } catch (const Error& error) {
      if (!report.error.empty()) log(LogLevel::error, report.error);
      throw Error("cannot write the report: ", error.what());
    }
  }

 private:
  /// An earlier report may be replaced unasked, and another JSON file with --force.
  [[nodiscard]] bool may_replace() const {
    if (!std::filesystem::is_regular_file(path_)) return true;
    std::string opening;
    std::string first_key = "\"format_version\":";
    std::ifstream(path_) >> opening >> first_key;
    return ((opening.empty() || opening == "{") && first_key == "\"format_version\":") ||
           (force_ && path_.ends_with(".json"));
  }

  std::string path_;
  bool force_;
  detail::FileWriter writer_;
};

void catch_signals() {
  // A log that nobody reads any more, as after Ctrl-C on `fringe run | tee`, must not end the run.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  for (const int number : {SIGINT, SIGTERM}) static_cast<void>(std::signal(number, on_signal));
  const bool under_nohup = std::signal(SIGHUP, SIG_IGN) == SIG_IGN;
  if (!under_nohup) static_cast<void>(std::signal(SIGHUP, on_hangup));
}

/// Planning knows no other ranks' failures, so this rank must name itself.
std::unique_ptr<Pipeline> plan(const PipelineArguments& arguments, detail::Rank rank) {
  PipelineOptions options = arguments.options;
  options.across_ranks = true;
  const std::string whose = rank.count > 1 ? concat("rank ", rank.index, ": ") : "";
  try {
    return std::make_unique<Pipeline>(Description::load(arguments.file, arguments.overrides),
                                      options);
  } catch (const ConfigError& error) {
    throw ConfigError(whose, describe(error));
  } catch (const Error& error) {
    throw Error(whose, error.what());
  }
}

/// A plugin in Python starts the program anew, which must come before it joins the other ranks.
void load_scripts(const PipelineArguments& arguments) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(arguments.file, ignored)) return;
  try {
    for (const std::string& plugin :
         Description::load(arguments.file, arguments.overrides).plugins) {
      if (detail::is_script(plugin)) load_plugin(plugin);
    }
  } catch (const Error&) {
    return;  // plan() meets it again, and names the rank.
  }
}

}  // namespace

std::string progress_text(const Report& report, bool with_bar) {
  const double rate = static_cast<double>(report.blocks.front().bytes) / report.elapsed_s;
  std::string text = concat(si(rate, "B/s"), ", ", clock_text(report.elapsed_s), " gone");
  if (report.progress.value_or(0) <= 0) return text;
  constexpr int width = 24;
  const double share = *report.progress;
  const auto filled = static_cast<std::size_t>(share * width);
  const std::string bar =
      concat("[", std::string(filled, '#'), std::string(width - filled, '-'), "] ");
  return concat(with_bar ? bar : "", static_cast<int>(100 * share), "%, ", text, ", ",
                clock_text(report.elapsed_s * (1 - share) / share), " left");
}

void run(const PipelineArguments& arguments, const std::string& report_path) {
  if (detail::is_launched()) load_scripts(arguments);
  detail::World* world = detail::join_world();
  const detail::Rank rank = world != nullptr ? world->rank : detail::Rank{};
  if (world != nullptr) world->in_step = false;
  const std::unique_ptr<Pipeline> planned = plan(arguments, rank);
  Pipeline& pipeline = *planned;
  std::optional<ReportFile> report_file;
  if (rank.index == 0 && !report_path.empty()) {
    report_file.emplace(pipeline, report_path, arguments.options.force);
  }
  // mpirun passes this one on, and unlike the others, does not follow it with a kill.
  if (detail::is_launched()) static_cast<void>(std::signal(SIGUSR1, on_signal));
  catch_signals();
  pipeline.start();
  watch(pipeline, rank.index == 0);
  const Report report = pipeline.report();
  if (rank.index > 0) {
    if (report.status == Status::aborted || report.status == Status::failed) throw ToldByRankZero{};
    return;
  }
  std::cerr << report.summary();
  if (report_file) report_file->write(report);
  if (pipeline.wait().status == Status::aborted) throw Error("the run was aborted");
}

void check(const PipelineArguments& arguments, bool dot, bool json, int ranks) {
  // Nothing is written, so an output that exists is no fault yet.
  PipelineOptions options = arguments.options;
  options.force = true;
  const Description description = Description::load(arguments.file, arguments.overrides);
  if (json) {
    std::cout << detail::plan_json(description, options, ranks);
    return;
  }
  if (ranks > 0) {
    std::cout << detail::plan_ranks_text(description, options, ranks, dot);
    return;
  }
  const Pipeline pipeline(description, options);
  std::cout << (dot ? pipeline.plan_dot() : pipeline.plan_text());
}

}  // namespace fringe::cli
