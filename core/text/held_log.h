// Keeps one thread's log back, for a plan that may yet be replaced by another.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "fringe/log.h"

namespace fringe::detail {

/// While this lives, what its thread logs goes `into` a list.
class HeldLog {
 public:
  using Lines = std::vector<std::pair<LogLevel, std::string>>;

  explicit HeldLog(Lines& into);
  HeldLog(const HeldLog&) = delete;
  HeldLog& operator=(const HeldLog&) = delete;
  ~HeldLog();

 private:
  Lines* before_;
};

}  // namespace fringe::detail
