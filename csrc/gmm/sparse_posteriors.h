// Sparse Gaussian posteriors. Under a UBM, about 90% of a frame's posteriors are negligible; these
// kernels skip them, which a dense GEMM cannot. All are reentrant.
#pragma once

#include <cstdint>

#include "base/buffer.h"
#include "base/isa.h"

namespace kp {

// Non-owning view of γ[g][t] = likelihoods[g][t] · scales[t], with one frame per lane.
struct SparsePosteriors {
  static constexpr int kMaxFrames = 64;

  int frame_count;                // in [1, kMaxFrames]
  MatrixView<float> likelihoods;  // (gaussian_count, kMaxFrames)
  float* scales;                  // (frame_count)
  uint64_t* frame_masks;          // (gaussian_count); bit t is set unless γ[g][t] is 0
};

// Writes columns[i][t] = rows[t][i], repeating the last row for t >= rows.rows. columns.cols is
// padded, and columns.rows <= rows.cols.
template <Isa>
void transpose_frames(MatrixView<const float> rows, MatrixView<float> columns);

// As softmax_rows, but prunes Gaussians that are 1e5 times less likely than their frame's best.
// posteriors.likelihoods holds log-likelihoods on entry. `weights` and `frame_log_likelihoods` have
// shape (frame_count).
template <Isa>
void compute_sparse_softmax(SparsePosteriors posteriors, const float* weights,
                            float* frame_log_likelihoods);

// sums[g] += Σ_t γ · frame_values[t]. `sums` is (gaussian_count, width) and `frame_values` is
// (frame_count, at least width), for a padded width.
template <Isa>
void sum_sparse_over_frames(SparsePosteriors posteriors, MatrixView<const float> frame_values,
                            MatrixView<float> sums);

// sums[t] += Σ_g γ · gaussian_values[g] and occupancies[t] = Σ_g γ, over the Gaussians with a
// nonzero mask. `gaussian_values` is (gaussian_count, width) and `sums` is (frame_count, width),
// for a padded width.
template <Isa>
void sum_sparse_over_gaussians(SparsePosteriors posteriors, MatrixView<const float> gaussian_values,
                               MatrixView<float> sums, float* occupancies);

}  // namespace kp
