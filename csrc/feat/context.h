#pragma once

#include "base/buffer.h"

namespace kp {

// Computes out[t] = [x[t - left], ..., x[t + right], 1] · weights, repeating the first and last
// frames at the edges. Splicing, deltas and LDA all have this form; the spliced matrix is never
// materialized. Reentrant.
// features: x, (frame_count, dim).
// left, right: context in frames.
// weights: ((left + right + 1) · dim + 1, padded out_dim).
// out: (frame_count, out_dim), overwritten.
void filter_context(MatrixView<const float> features, int left, int right,
                    MatrixView<const float> weights, MatrixView<float> out);

}  // namespace kp
