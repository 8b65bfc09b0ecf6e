// SIMD kernels of factor/gaussian_selection.h, which defines the shapes. Hand-written because each
// frame indexes different Gaussians, which a dense GEMM cannot exploit. All are reentrant.
#pragma once

#include "factor/gaussian_selection.h"

namespace kp {

// Models per tile; each occupies one vector lane.
constexpr int kTileModels = 2 * kPadding;

// The frames that selected one Gaussian, as borrowed arrays of shape (count).
struct GaussianEntries {
  const int32_t* frames;
  const float* log_posteriors;
  int count;
};

// A running log-sum-exp, maxima[m] + log(sums[m]), for one frame under each model m of a tile.
struct LogSumExpTile {
  float maxima[kTileModels], sums[kTileModels];
};

// Writes out[t][rank] = log_posteriors[t][rank] + frames[t] · score_weights[ids[t][rank]]. `out`
// has shape (frame_count, at least top_count).
template <Isa>
void score_selected_gaussians(const GaussianSelection& selection,
                              MatrixView<const float> score_weights, MatrixView<float> out);

// Adds posteriors[t][rank] · frames[t] to moments[ids[t][rank]]; `moments` is (gaussian_count,
// width).
template <Isa>
void accumulate_selected_moments(const GaussianSelection& selection, MatrixView<float> posteriors,
                                 MatrixView<float> moments);

// Adds one Gaussian's likelihoods to `frame_sums` (frame_count). `tile` (width, kTileModels) holds
// its score weights in the first `model_count` columns.
template <Isa>
void accumulate_gaussian_scores(MatrixView<const float> frames, GaussianEntries entries,
                                const float* tile, int model_count, LogSumExpTile* frame_sums);

// Adds the log-sum-exp of each of `frame_sums` (frame_count) to `totals` (model_count).
template <Isa>
void add_log_likelihood_ratios(const LogSumExpTile* frame_sums, int frame_count, int model_count,
                               double* totals);

}  // namespace kp
