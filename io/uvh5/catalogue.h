// The phase centre catalogue of a UVH5 file, read and written.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "fringe/spec.h"
#include "io/hdf5/hdf5.h"

namespace fringe::uvh5 {

/// An entry of the catalogue.
struct Field {
  std::optional<SkyPosition> center;  ///< None for unprojected data.
  std::string name;                   ///< Empty if it has none.
  std::string phased_by;              ///< See label::phased_by.

  static Field of(const Spec& spec);
  /// Gives the spec its phase centre and the labels that go with it.
  void describe(Spec& spec) const;

  friend bool operator==(const Field&, const Field&) = default;
};

/// The entry `id`, or the one phase centre of an old file. Any proper motion is applied up to
/// `julian_date`.
Field read_field(const hdf5::Group& header, std::int64_t id, double julian_date);
void write_field(const hdf5::Group& header, std::int64_t id, const Field& field);
/// For each integration about a centre that moves: adds where that stands to the entry's table.
void extend_field(const hdf5::Group& header, std::int64_t id, const Telescope& telescope,
                  const SkyPosition& center, Time time);

}  // namespace fringe::uvh5
