// Scoring of mean-adapted GMMs with Gaussian selection: only each frame's top UBM Gaussians count.
//
// Shifting a mean adds a linear function of the frame to that Gaussian's log-likelihood. A model is
// therefore a matrix `score_weights` (gaussian_count, width) whose rows multiply [x, 1], where
// `width` is dim + 1, padded.
#pragma once

#include <cstdint>

#include "base/buffer.h"
#include "base/isa.h"

namespace kp {

// Borrowed frames with their `top_count` selected Gaussians.
struct GaussianSelection {
  MatrixView<const float> frames;          // (frame_count, width): [x, 1], padded with zeros
  MatrixView<const int32_t> ids;           // (frame_count, top_count) Gaussian indices
  MatrixView<const float> log_posteriors;  // same shape; under the UBM, normalized per frame
};

// Recomputes the posteriors γ under one model, and returns its log-likelihood ratio to the UBM,
// summed over frames. Reentrant.
// posteriors: γ, (frame_count, padded top_count), overwritten.
// moments: (gaussian_count, width); Σγ[x, 1] is added to it.
double accumulate_adapted_stats(const GaussianSelection& selection,
                                MatrixView<const float> score_weights, MatrixView<float> posteriors,
                                MatrixView<float> moments);

// Returns that ratio for each of `models`, which point to `score_weights` matrices. A model's
// rounding does not depend on the other models. Reentrant.
std::vector<double> score_models(const GaussianSelection& selection, int32_t gaussian_count,
                                 const std::vector<const float*>& models);

}  // namespace kp
