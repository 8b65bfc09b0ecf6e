// Per-utterance Baum-Welch statistics and their backpropagation to the frames. Hand-written because
// each frame indexes different Gaussians.
#pragma once

#include "adapt/piecewise_affine.h"

namespace kp {

// Borrowed frames y with their posteriors γ under a UBM.
struct AlignedUtterances {
  WeightedFrames aligned;
  const int32_t* starts;  // (utterance_count + 1); u has frames [starts[u], starts[u + 1])
  int32_t utterance_count;
  MatrixView<const float> means, inverse_stddevs;  // (gaussian_count, dim)
};

// Adds γ to `counts` (utterance_count, gaussian_count) and γ·z to `sums` (utterance_count ·
// gaussian_count, dim), where z = (y - μ) / σ. Reentrant.
void accumulate_utterance_stats(const AlignedUtterances& input, float* counts,
                                MatrixView<float> sums);

// Adds ∂Q/∂y to `out` (frame_count, dim), given the gradients of Q with respect to `counts` and
// `sums`, in their shapes. Includes the dependence of γ on y, which is zero if top_count is 1.
// Reentrant.
void accumulate_frame_gradients(const AlignedUtterances& input, const float* count_gradients,
                                MatrixView<const float> sum_gradients, MatrixView<float> out);

}  // namespace kp
