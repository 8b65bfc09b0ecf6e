#pragma once

#include "base/buffer.h"
#include "base/isa.h"

namespace kp {

// Feature warping: replaces each value with table[2 · rank], its rank being taken within its column
// over the `window` surrounding frames. Ranks start at 0, and ties get their mean rank. The window
// is clamped at both ends. Hand-written because counting comparisons across a vector of columns is
// faster than a sorted window per column. Reentrant.
// features, out: (frame_count, dim), where frame_count >= window.
// table: (2 · window - 1).
template <Isa>
void warp_by_rank(MatrixView<const float> features, int window, const float* table, float* out);

}  // namespace kp
