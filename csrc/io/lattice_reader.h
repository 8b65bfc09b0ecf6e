#pragma once

#include "io/kaldi_reader.h"
#include "posterior/lattice.h"

namespace kp {

// Reads a Lattice or CompactLattice, in binary or text, dropping arcs of infinite cost. Throws
// InputError for malformed input. Reentrant for distinct readers.
Lattice read_lattice(KaldiReader& reader);

}  // namespace kp
