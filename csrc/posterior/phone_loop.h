#pragma once

#include "base/buffer.h"

namespace kp {

// Forward-backward on a phone loop, in which any phone may follow any other. A phone is a
// left-to-right HMM of `states_per_phone` states that share its likelihood, each with
// `self_loop_probability` in (0, 1). Paths may start and end in any state. Both matrices are
// (frame_count, phone_count); `posteriors` is overwritten. Hand-written because the recursion over
// frames is serial. Reentrant.
void compute_phone_loop_posteriors(MatrixView<const float> log_likelihoods, int states_per_phone,
                                   double self_loop_probability, MatrixView<float> posteriors);

}  // namespace kp
