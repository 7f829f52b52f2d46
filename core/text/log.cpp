#include "fringe/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <array>
#include <cstdio>
#include <mutex>
#include <string>
#include <utility>

#include "core/ranks/ranks.h"
#include "core/text/held_log.h"

namespace fringe {
namespace {

class Console {
 public:
  Console() { set_prefix(""); }

  void set_prefix(const std::string& prefix) {
    const std::scoped_lock lock(mutex_);
    logger_.set_pattern("%Y-%m-%d %T %^%l%$: " + prefix + "%v");
  }

  void log(LogLevel level, std::string_view message) {
    const std::scoped_lock lock(mutex_);
    draw("");
    logger_.log(convert(level), message);
    draw(status_);
  }
  void set_level(LogLevel level) { logger_.set_level(convert(level)); }
  void set_status(std::string_view line) {
    const std::scoped_lock lock(mutex_);
    draw(line);
    status_ = line;
  }

 private:
  static spdlog::level::level_enum convert(LogLevel level) {
    using namespace spdlog::level;
    return std::array{debug, info, warn, err}.at(static_cast<std::size_t>(level));
  }
  void draw(std::string_view line) const {
    if (line.empty() && status_.empty()) return;
    static_cast<void>(std::fputs(("\r\033[K" + std::string(line)).c_str(), stderr));
  }

  std::mutex mutex_;
  spdlog::logger logger_{"fringe", std::make_shared<spdlog::sinks::stderr_color_sink_st>()};
  std::string status_;
};

thread_local detail::HeldLog::Lines* held_lines = nullptr;

Console& console() {
  static Console instance;
  return instance;
}

}  // namespace

void log(LogLevel level, std::string_view message) {
  if (held_lines != nullptr) return held_lines->push_back({level, std::string(message)});
  console().log(level, message);
}
detail::HeldLog::HeldLog(Lines& into) : before_(std::exchange(held_lines, &into)) {}
detail::HeldLog::~HeldLog() { held_lines = before_; }
void detail::set_log_prefix(const std::string& prefix) { console().set_prefix(prefix); }
void set_log_level(LogLevel level) { console().set_level(level); }
void set_status_line(std::string_view line) { console().set_status(line); }

}  // namespace fringe
