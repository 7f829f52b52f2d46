// What the programs `fringe` and `fringe-bench` need beyond the installed headers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fringe/param.h"
#include "fringe/pipeline.h"
#include "fringe/value_types.h"

namespace fringe::detail {

/// What every block takes, besides its own parameters.
struct CommonSettings : ParamSet {
  Param<std::optional<std::string>> name{this, "name", "What other blocks call it"};
  Param<std::optional<Value>> input{this, "input", "The blocks that it reads"};
  Param<std::optional<Value>> device{this, "device", "Where it runs"};
  Param<std::optional<Duration>> buffer{this, "buffer", "How much its rings hold"};
  Param<std::optional<std::int64_t>> gulp{this, "gulp", "Frames per step"};
  Param<bool> lossy{this, "lossy", "Skip data rather than hold the writer back", false};
  Param<std::vector<int>> cores{this, "cores", "The cores that it runs on", {}};
  Choice split{this, "split", "What a source shares between ranks", {"none", "antenna", "channel"}};
  Param<bool> per_rank{this, "per_rank", "It may treat each rank's share alone", false};
};

struct DeviceChoice {
  Device device;
  std::string note;  ///< Why `auto` chose it; else empty.
};

/// For auto, cpu, gpu or gpu:N. Where no GPU is named, the ranks of a machine take them in turn.
DeviceChoice choose_device(const Value& asked, int turn = 0);

/// Plans every one of `ranks` ranks, without them: rank 0's plan, then a row for each.
std::string plan_ranks_text(const Description& description, const PipelineOptions& options,
                            int ranks, bool dot);

/// The plan for scripts. With `ranks` above 0 it is rank 0's, and lists those of all ranks too.
std::string plan_json(const Description& description, const PipelineOptions& options, int ranks);

/// "[HOST:]PORT", with an IPv6 host in brackets. The host is loopback unless it is given.
struct HttpAddress {
  std::string host;
  int port = 0;

  /// Throws ConfigError.
  static HttpAddress parse(const std::string& text);
  [[nodiscard]] std::string text() const;
};

/// Asks the server at `address` for a change, and throws what it refuses with.
void request_change(const HttpAddress& address, const std::string& setting, const std::string& at,
                    const std::string& token);
/// The same for a table of the changes that are waiting, and to drop one.
std::string request_list(const HttpAddress& address, const std::string& token);
void request_cancel(const HttpAddress& address, std::int64_t id, const std::string& token);

}  // namespace fringe::detail
