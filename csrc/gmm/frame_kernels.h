// Per-frame GMM kernels. Hand-written to process each block while it is cached, with a vectorized
// exp. All are reentrant.
#pragma once

#include <cstdint>

#include "base/buffer.h"
#include "base/isa.h"

namespace kp {

// Finite substitute for log(0): the log-likelihood of padding columns.
constexpr float kLogZero = -1e30f;

// Writes [x, 1, x²] to out[r] for x = features[frames[r]]. Log-likelihoods and moments are both
// linear in it. `features` is (frame_count, dim), `frames` is (out.rows), and `out` has at least 2
// · dim + 1 columns.
template <Isa>
void expand_frames(MatrixView<const float> features, const int32_t* frames, MatrixView<float> out);

// Converts the first `width` (padded) log-likelihoods of row r, in place, into posteriors that sum
// to weights[r], and writes the row's log-sum-exp to frame_log_likelihoods[r].
template <Isa>
void softmax_rows(MatrixView<float> rows, int width, const float* weights,
                  float* frame_log_likelihoods);

// Writes the indices and values of the k largest of each row's first `width` (padded) values, in
// descending order, and overwrites them in `rows` with -infinity. Both outputs are (rows.rows, k).
template <Isa>
void extract_top_k(MatrixView<float> rows, int width, MatrixView<int32_t> out_ids,
                   float* out_values);

// Returns the sum of values[0, size), which needs no padding.
template <Isa>
float sum_floats(const float* values, int size);

}  // namespace kp
