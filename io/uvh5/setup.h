// What a UVH5 header says of the observing setup beyond the axes: units, instrument, feeds, dishes,
// mounts and spectral windows. In a stream these are attributes (core/stream/provenance.h), so that
// they reach the next file, and what the input did not say is left out there too.
#pragma once

#include <map>
#include <string>

#include "fringe/spec.h"
#include "io/hdf5/hdf5.h"

namespace fringe::uvh5 {

/// Gives `spec`, which has its band, these attributes, and `telescope` its feeds.
void read_setup(const hdf5::Group& header, Telescope& telescope, Spec& spec);

/// The datasets that state them, by their names within /Header.
using Setup = std::map<std::string, hdf5::Data>;
Setup setup_of(const Spec& spec);
/// Writes the site and the antennas.
void write_telescope(const hdf5::Group& header, const Telescope& telescope);
/// Whether one header can serve both. The pointing may drift.
bool same_setup(const Setup& a, const Setup& b);

/// Whether UVH5 has a word for these units.
bool knows_units(const std::string& units);

}  // namespace fringe::uvh5
