// For a block that may combine frames across gaps in time, at which the runtime would otherwise end
// its sequence. The result's weight must then say how much of its time it holds.
#pragma once

#include <optional>

#include "fringe/value_types.h"

namespace fringe::detail {

class BridgesGaps {
 public:
  virtual ~BridgesGaps() = default;

  /// A sequence goes on for at least this long, whatever gaps lie in that time.
  [[nodiscard]] virtual std::optional<Duration> bridged() const = 0;
};

}  // namespace fringe::detail
