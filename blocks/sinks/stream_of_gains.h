// What the sinks of gains ask of their input.
#pragma once

#include "blocks/kit/gain_labels.h"
#include "fringe/labels.h"
#include "fringe/port.h"

namespace fringe {

/// For plan(): returns only once the input is gains [channel, antenna, pol] of a telescope.
inline cal::GainLabels require_gains(const InputPort& in,
                                     const std::function<void(const std::string&)>& warn) {
  const Spec& spec = in.spec();
  if (!spec.attributes.contains(solved::feeds) || spec.axes.size() != 3) {
    throw ConfigError("the input is ", spec.shape_text(), ", not the gains that 'solve' gives");
  }
  in.require_order({"channel", "antenna", "pol"});
  static_cast<void>(spec.require_telescope());
  if (const std::string loops = attribute(spec, calibrating_loops); !loops.empty()) {
    warn(concat("these gains are only what ", loops,
                " has left in its loop; for the whole gains, solve from uncalibrated data"));
  }
  return inputs_of(spec);
}

}  // namespace fringe
