// Nearest-neighbor search among the frames of a recording.
#pragma once

#include "base/buffer.h"
#include "base/isa.h"

namespace kp {

// For each row (frame, begin, end) of `queries` (query_count, 3), writes to `distances` the RMS
// difference between that column of `levels` (band_count, frame_count) and the nearest column in
// [begin, end) for which `is_reference` (frame_count) is true; infinity if there is none.
// Reentrant.
template <Isa>
void compute_nearest_distances(ConstMatrixView levels, const bool* is_reference,
                               MatrixView<const int64_t> queries, float* distances);

}  // namespace kp
