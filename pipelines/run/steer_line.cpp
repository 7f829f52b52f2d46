#include "pipelines/run/steer_line.h"

#include "core/ranks/spec_message.h"
#include "fringe/finding.h"

namespace fringe::detail {

/// A value and when it is due; or without a value, up to when all have been sent.
struct SteerLine::Notice {
  std::optional<Value> value;
  std::optional<Moment> moment;

  friend void carry(Message& message, Notice& notice) {
    std::optional<std::string> yaml;
    std::optional<Spec> spec;
    Finding finding;
    if (notice.value) yaml = notice.value->yaml();
    if (notice.value && notice.value->finding()) spec = *(finding = *notice.value->finding()).spec;
    message(notice.moment, yaml, spec, finding.frames, finding.start, finding.end, finding.bytes,
            finding.weights);
    if (!yaml || notice.value) return;
    notice.value = parse_yaml(*yaml, {"a steer"});
    if (!spec) return;
    finding.spec = std::make_shared<const Spec>(std::move(*spec));
    notice.value =
        Value(notice.value->text(), {}, std::make_shared<const Finding>(std::move(finding)));
  }
};

SteerLine::SteerLine(const Steer& plan, Steering& steering, const RunFlags& flags, Runner* own,
                     Runner& target)
    : plan_(plan),
      steering_(steering),
      target_(target),
      line_(target.changes().add_line(plan.has_latency, [own] {
        if (own != nullptr) own->wake();
      })) {
  if (plan.relay) {
    plan.relay->on_wait = [&flags](int /*awaited*/) {
      if (flags.aborted) throw Aborted{};
    };
  }
  if (own == nullptr) return;
  own->steer_through(*this);
  plan.block().send = std::bind_front(&SteerLine::send, this);
  plan.node->explain([&] {
    const ChangeRequest example = request_for(plan.block().example());
    // A made-up number may be out of a parameter's range, but the form of a finding must fit.
    example.value.finding() ? steering.check_steered(*plan.target, example)
                            : steering.check_form(*plan.target, example);
  });
}

ChangeRequest SteerLine::request_for(const Value& value) const {
  return {plan_.target->state().name, plan_.param, value};
}

// A little early, so that a time which is meant to be a frame's start is not rounded beyond it.
Moment SteerLine::due_after(const Origin& origin, Time time) const {
  const Rational latency = plan_.latency_s;
  return {origin, time.after(latency.numerator(), latency.denominator()).plus(-2e-11)};
}

void SteerLine::send(const Value& value, std::optional<Time> found_until) {
  if (!target_.changes().is_over()) steering_.check_steered(*plan_.target, request_for(value));
  pass_on({value, found_until ? std::optional(due_after(origin_, *found_until)) : std::nullopt});
}

void SteerLine::reach(const std::optional<Moment>& moment) {
  plan_.block().reach(moment ? std::optional(moment->time) : std::nullopt);
  if (moment && !plan_.has_latency) return;
  pass_on({{}, moment ? std::optional(due_after(moment->origin, moment->time)) : std::nullopt});
}

void SteerLine::pass_on(const Notice& notice) {
  deliver(notice);
  if (plan_.relay) plan_.relay->tell_all(Message::pack(notice));
}

void SteerLine::deliver(const Notice& notice) {
  Changes& changes = target_.changes();
  if (!notice.value) {
    changes.promise(line_, notice.moment);
  } else if (!changes.is_over()) {
    ChangeRequest request = request_for(*notice.value);
    if (notice.moment) request.at = notice.moment->time;
    Change change = steering_.accept(*plan_.target, request);
    notice.moment ? changes.add(line_, *notice.moment, std::move(change))
                  : changes.add(std::move(change));
  }
  target_.wake();
}

void SteerLine::receive() {
  for (bool open = true; open;) {
    const auto notice = Message::unpack<Notice>(plan_.relay->tell_all("").front());
    open = notice.value || notice.moment;
    try {
      if (notice.value) steering_.check_steered(*plan_.target, request_for(*notice.value));
      deliver(notice);
    } catch (const ConfigError& error) {
      plan_.target->state().warn(
          concat("a value from '", plan_.name, "' was refused: ", error.what()));
    }
  }
}

}  // namespace fringe::detail
