#pragma once

#include <functional>

#include "gmm/frame_block.h"
#include "posterior/posteriors.h"

namespace kp {

// Owning sums of γ·[x, 1] or γ·[x, 1, x²], for the Gaussians of the pdfs that have frames.
struct Moments {
  Buffer<int32_t> gaussians;  // (row_count) ascending Gaussian indices
  Buffer<float> sums;         // (row_count, width)
  int width;                  // dim + 1 or 2 * dim + 1, padded
  double log_likelihood;      // weighted sum over frames
};

// The diagonal-covariance GMMs of all pdfs, stored so that scoring frames is a matrix product. Owns
// copies of its parameters. Immutable, so threads may share it. Every `features` argument has shape
// (frame_count, dim).
class DiagGmmSet {
 public:
  // Pdf p has Gaussians [offsets[p], offsets[p + 1]). `weights` is (gaussian_count); `means` and
  // `variances` are (gaussian_count, dim).
  DiagGmmSet(Buffer<int32_t> offsets, const float* weights, ConstMatrixView means,
             ConstMatrixView variances);

  int dim() const { return dim_; }
  int32_t pdf_count() const { return static_cast<int32_t>(offsets_.size()) - 1; }
  int32_t gaussian_count() const { return offsets_.back(); }
  // Returns a view of shape (dim), valid for the lifetime of this object.
  const float* get_mean(int32_t gaussian) const { return &means_[size_t(gaussian) * dim_]; }
  // Returns a view of [1/σ², μ/σ²], (gaussian_count, padded 2 · dim), with the same lifetime.
  ConstMatrixView precisions() const {
    return {precisions_.data(), gaussian_count(), get_padded_size(2 * dim_)};
  }

  // Visits the frames grouped by pdf, so that each pdf is loaded once, and returns their weighted
  // log-likelihood. A block is valid only during `visit`. `posteriors` are multiplied by
  // `pdf_weights` (pdf_count); a weight of 0 skips a pdf. Throws InputError for an unknown pdf or a
  // non-finite log-likelihood.
  double for_each_block(ConstMatrixView features, PosteriorsView posteriors,
                        const float* pdf_weights,
                        const std::function<void(const FrameBlock&)>& visit) const;

  // Computes Gaussian posteriors from `features`, as for_each_block does, and accumulates moments
  // of `stats_features` (frame_count, any dimension).
  Moments accumulate_moments(ConstMatrixView features, PosteriorsView posteriors,
                             const float* pdf_weights, ConstMatrixView stats_features,
                             bool second_order) const;

  // Gaussian selection: writes each frame's top Gaussians of pdf 0, in descending order of
  // log(weight · density), and those values. Both outputs are (frame_count, top_count).
  void select_gaussians(ConstMatrixView features, MatrixView<int32_t> ids,
                        float* log_likelihoods) const;
  // Writes the log-likelihood of each frame under each pdf to `out` (pdf_count, frame_count).
  void compute_log_likelihoods(ConstMatrixView features, MatrixView<float> out) const;

 private:
  int32_t get_pdf_size(int32_t pdf) const { return offsets_[pdf + 1] - offsets_[pdf]; }
  GaussianTable get_table(int32_t pdf) const;
  void prefetch_next_pdf(int32_t pdf, const std::vector<int32_t>& starts) const;
  void for_each_expanded_block(ConstMatrixView features,
                               const std::function<void(int32_t, ConstMatrixView)>& visit) const;

  int dim_, max_pdf_size_ = 0;
  Buffer<int32_t> offsets_;
  std::vector<size_t> table_starts_;
  Buffer<float> tables_;
  Buffer<float> means_, precisions_;
};

}  // namespace kp
