// Takes the values of one steer to its target.
//
// On the steer's thread, each value is checked like any live change, and left in the target's
// Changes with the time at which it is due. As the steer's input moves on, the target is told up to
// which time it has everything. If only rank 0 has the steer, both go to every other rank too,
// where a thread of the line's own receives them.
#pragma once

#include "pipelines/run/live.h"

namespace fringe::detail {

class SteerLine {
 public:
  /// `own` is null on a rank without the steer. Throws ConfigError if the target could not take
  /// values of the steer's form.
  SteerLine(const Steer& plan, Steering& steering, const RunFlags& flags, Runner* own,
            Runner& target);

  // On the steer's thread.
  void begin_sequence(const Origin& origin) { origin_ = origin; }
  /// No later frame or record starts before `moment`; without one, none will come.
  void reach(const std::optional<Moment>& moment);
  [[nodiscard]] bool has_room() const { return !target_.changes().is_full(line_, plan_.lead_s); }

  /// The target, on a rank without the steer; else null.
  [[nodiscard]] const Node* receiving_for() const {
    return plan_.node == nullptr ? plan_.target : nullptr;
  }
  /// On such a rank: returns once that has ended, and throws Aborted.
  void receive();

 private:
  struct Notice;

  [[nodiscard]] Moment due_after(const Origin& origin, Time time) const;
  [[nodiscard]] ChangeRequest request_for(const Value& value) const;
  void send(const Value& value, std::optional<Time> found_until);
  void pass_on(const Notice& notice);
  void deliver(const Notice& notice);

  const Steer& plan_;
  Steering& steering_;
  Runner& target_;
  Changes::Line& line_;
  Origin origin_;
};

}  // namespace fringe::detail
