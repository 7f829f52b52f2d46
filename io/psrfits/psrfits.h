// Reads PSRFITS files in search mode.
#pragma once

#include "io/recording/text_header.h"

namespace fringe::psrfits {

/// Whether it is PSRFITS in search mode.
bool recognises(const InputFile& file);
/// `corrections` take the place of cards in the primary header and in that of the SUBINT table.
Recordings open(const InputFile& file, const TextHeader::Values& corrections = {});

}  // namespace fringe::psrfits
