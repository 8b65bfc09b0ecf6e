// Viterbi decoding of a two-state speech/non-speech HMM.
#pragma once

#include <cstddef>

namespace kp {

// Writes to `is_speech` (frame_count) the segments that maximize the sum of their `evidence`
// (frame_count), less `segment_cost` for each segment. Reentrant.
void decode_segments(const double* evidence, ptrdiff_t frame_count, double segment_cost,
                     bool* is_speech);

}  // namespace kp
