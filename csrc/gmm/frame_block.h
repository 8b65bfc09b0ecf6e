#pragma once

#include "gmm/sparse_posteriors.h"

namespace kp {

// Non-owning view of one pdf's Gaussians. Safe for concurrent use with separate `scratch` buffers.
struct GaussianTable {
  // (2 · dim + 1, at least the padded gaussian_count): a column [μ/σ², constant, -1/2σ²] per
  // Gaussian.
  ConstMatrixView coefficients;
  int32_t gaussian_count;

  // Returns log(weight · density), of shape (expanded.rows, coefficients.cols), for frames from
  // expand_frames. The result points into `scratch`.
  MatrixView<float> compute_log_likelihoods(ConstMatrixView expanded, Buffer<float>& scratch) const;
};

// Up to kMaxFrames frames of one pdf, with their posteriors γ over its Gaussians: sparse for a
// large pdf, dense for a small one. Owns the posteriors and borrows the frames. Not thread-safe,
// even through const methods.
class FrameBlock {
 public:
  static constexpr int kMaxFrames = SparsePosteriors::kMaxFrames;

  int32_t first_gaussian, gaussian_count;  // the pdf's range of Gaussian indices
  const int32_t* frames;                   // (frame_count) indices into the features
  ConstMatrixView expanded;                // (frame_count, padded 2 * dim + 1): [x, 1, x²]

  // Computes posteriors that sum to weights[t], and writes `frame_log_likelihoods`; both have shape
  // (frame_count). Must precede the sums below.
  void compute_posteriors(GaussianTable table, const float* weights, float* frame_log_likelihoods);

  // sums[g] = Σ_t γ · frame_values[t], or += if `accumulate`. `sums` is (gaussian_count, width) and
  // `frame_values` is (frame_count, at least width), for a padded width.
  void sum_over_frames(ConstMatrixView frame_values, MatrixView<float> sums, bool accumulate) const;
  // sums[t] = Σ_g γ · gaussian_values[g] and occupancies[t] = Σ_g γ, over the Gaussians with
  // gaussian_to_class[g] == class_index, or over all if `gaussian_to_class` is null.
  // `gaussian_values` is (gaussian_count, width) and `sums` is (frame_count, width), for a padded
  // width.
  void sum_over_gaussians(ConstMatrixView gaussian_values, const int32_t* gaussian_to_class,
                          int32_t class_index, MatrixView<float> sums, float* occupancies) const;

 private:
  bool is_sparse() const { return gaussian_count >= 128; }

  MatrixView<float> dense_;
  SparsePosteriors sparse_;
  Buffer<float> scores_, columns_;
  Buffer<uint64_t> frame_masks_;
  float scales_[kMaxFrames];
  mutable Buffer<float> masked_;
  mutable Buffer<uint64_t> class_frame_masks_;
};

}  // namespace kp
