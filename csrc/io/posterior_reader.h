// Readers of alignments and posteriors, in binary or text. They throw InputError for malformed
// input and are reentrant for distinct readers.
#pragma once

#include "io/kaldi_reader.h"
#include "posterior/posteriors.h"

namespace kp {

// Returns one id per frame, (frame_count).
Buffer<int32_t> read_alignment(KaldiReader& reader);
// Returns the entries as stored; merge_posteriors validates their ids and weights.
Posteriors read_posteriors(KaldiReader& reader);

}  // namespace kp
