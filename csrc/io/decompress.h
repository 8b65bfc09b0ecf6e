#pragma once

#include <cstdint>

#include "base/buffer.h"
#include "base/isa.h"

namespace kp {

// Decompresses Kaldi's `CM` matrix format into `out` (rows, cols). `codes` is column-major, (cols,
// rows). Codes 0, 64, 192 and 255 map to each column's `quantiles` (cols, 4), and the others are
// interpolated linearly. Hand-written to vectorize the interpolation and transpose within the L1
// cache. Reentrant.
template <Isa>
void decompress_columns(const float* quantiles, const uint8_t* codes, MatrixView<float> out);

}  // namespace kp
