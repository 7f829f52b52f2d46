// What a benchmark is given, and what it reports.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "fringe/device.h"

namespace fringe::bench {

/// One measurement. A benchmark checks its output before it reports, and throws if that is wrong.
struct Row {
  std::string name;  ///< The case, such as "576 x 240 x 2048 int8".
  double value = 0;
  std::string unit;  ///< For "ms" and "us" less is better; for any other unit, more.
  std::string baseline_name = {};
  std::optional<double> baseline = {};  ///< Measured in this run, in the same unit.
  std::string ceiling_name = {};
  std::optional<double> ceiling = {};  ///< The best that the hardware allows, in the same unit.
  std::map<std::string, double> extra = {};  ///< Further figures; put the unit in the key.
};

class Context {
 public:
  Device device;
  bool quick = false;         ///< Tiny sizes, to see that the benchmark runs and its checks hold.
  std::string filter;         ///< --only
  std::vector<int> antennas;  ///< --antennas
  std::vector<Row> rows;
  std::string benchmark;  ///< The one that is running.

  /// Whether --only selects this case.
  [[nodiscard]] bool wants(const std::string& name) const;
  /// Prints the row at once, and keeps it for --json and --csv.
  void report(Row row);
  /// Measured once per run: a copy on `device`, counting bytes read plus bytes written.
  double copy_bytes_per_s();

 private:
  std::optional<double> copy_bytes_per_s_;
};

/// The upper one of an even number, and 0 of none.
double median(std::vector<double> values);

/// The median time of `work`, after one warm-up. On a GPU it is taken with events on the
/// executor's stream.
double median_seconds(Executor& executor, int repeats, const std::function<void()>& work);

bool register_benchmark(const char* name, const char* doc, void (*run)(Context&)) noexcept;

}  // namespace fringe::bench

/// Makes `function(Context&)` the benchmark `name` of `fringe bench`.
#define FRINGE_BENCHMARK(function, name, doc)                \
  [[maybe_unused]] static const bool registered_##function = \
      ::fringe::bench::register_benchmark(name, doc, function)
