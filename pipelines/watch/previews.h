// The plots of the monitor's page. It sets probes on the streams that have something to show, aims
// them at what each watcher has chosen, and gives what they caught as JSON.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "pipelines/plan/graph.h"
#include "pipelines/watch/subjects.h"

namespace fringe::detail {

class Previews {
 public:
  /// Before the run starts.
  explicit Previews(const Graph& graph);

  /// Any thread may ask.
  std::string json(const PlotChoice& choice);

 private:
  /// Watchers with this many different choices do not disturb each other.
  static constexpr int most_choices = 4;

  struct Source {
    std::string stream;
    std::shared_ptr<const Spec> planned;
    std::shared_ptr<RecordProbe> records;  ///< For a stream of records; else the next two.
    Subject subject = {};
    std::vector<std::shared_ptr<FrameProbe>> probes = {};  ///< One for each slot.
  };
  struct Slot {
    PlotChoice choice;
    int index;
  };

  void watch(const Edge& edge, const std::string& name);
  int slot_for(const PlotChoice& choice);

  std::mutex mutex_;
  std::vector<Source> sources_;
  std::list<Slot> slots_;  ///< The one that was used last is first.
};

}  // namespace fringe::detail
