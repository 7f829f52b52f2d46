// A stream's description as a Message carries it: all but its scale and its frames' times.
#pragma once

#include "core/ranks/message.h"
#include "fringe/spec.h"

namespace fringe {

inline void carry(detail::Message& message, Axis& axis) {
  message(axis.name, axis.size, axis.coordinates, axis.unit, axis.offset);
}
inline void carry(detail::Message& message, Band& band) {
  message(band.frequencies_hz, band.channel_width_hz, band.sideband);
}
inline void carry(detail::Message& message, Motion& motion) {
  message(motion.kind, motion.body, motion.rows);
}
inline void carry(detail::Message& message, SkyPosition& position) {
  std::optional<Motion> motion;
  if (position.motion) motion = *position.motion;
  message(position.ra_rad, position.dec_rad, position.name, motion);
  if (motion) position.motion = std::make_shared<const Motion>(std::move(*motion));
}
inline void carry(detail::Message& message, Antenna& antenna) {
  message(antenna.name, antenna.number, antenna.enu_m);
}
inline void carry(detail::Message& message, Validity& validity) {
  message(validity.axes, validity.run);
}
inline void carry(detail::Message& message, Records::Column& column) {
  message(column.name, column.unit, column.is_integer, column.words);
}
inline void carry(detail::Message& message, Records& records) {
  message(records.columns, records.start, records.duration_s);
}
inline void carry(detail::Message& message, Spec& spec) {
  Telescope table = spec.telescope ? *spec.telescope : Telescope{};
  message(spec.dtype, spec.axes, spec.band, spec.baselines, spec.products, spec.phase_center,
          spec.cables_corrected, spec.validity, spec.attributes, spec.records, table.antennas,
          table.feeds, table.x_orientation);
  if (!table.antennas.empty()) spec.telescope = std::make_shared<Telescope>(std::move(table));
}

}  // namespace fringe
