// Sufficient statistics for MLLR and CMLLR (fMLLR) transforms.
#pragma once

#include "base/packed.h"
#include "gmm/diag_gmm_set.h"

namespace kp {

// For each regression class and each row i of its transform, G_i = Σ w_i ξξᵀ and k_i = Σ r_i ξ,
// where ξ = [x, 1]. The row i is the last axis, so that vector lanes solve several rows at once.
// Owns its arrays, which start at zero. Safe for concurrent reads.
struct RegressionStats {
  Buffer<double> quadratic;  // G: (class_count, get_packed_size(dim + 1), dim)
  Buffer<double> linear;     // k: (class_count, dim + 1, dim)
  Buffer<double> counts;     // (class_count) occupancies, in frames

  RegressionStats(int class_count, int dim)
      : quadratic(size_t(class_count) * get_packed_size(dim + 1) * dim, 0),
        linear(size_t(class_count) * (dim + 1) * dim, 0),
        counts(class_count, 0) {}
};

// Borrowed map from Gaussians to regression classes.
struct RegressionClasses {
  const int32_t* gaussian_to_class;  // (gaussian_count), in [0, count), or -1 for no class
  int count;
};

// Returns MLLR statistics, where x is a Gaussian's mean. k_i is relative to the identity transform,
// so G_i⁻¹ k_i is the difference from it. Reentrant.
// gaussians: (moments.rows), the Gaussian index of each row of `moments`.
// moments: at least dim + 1 columns; each row starts with the first-order statistics and the
// occupancy.
// use_int16: allows int16 accumulation; see ScatterAccumulator.
RegressionStats accumulate_mllr_stats(const DiagGmmSet& model, RegressionClasses classes,
                                      const int32_t* gaussians, ConstMatrixView moments,
                                      bool use_int16);

// Returns CMLLR statistics, where x is a row of `features` (frame_count, dim). `posteriors` are
// over pdfs, and are scaled by `pdf_weights` (pdf_count). Throws InputError as
// DiagGmmSet::for_each_block does. Reentrant.
RegressionStats accumulate_cmllr_stats(const DiagGmmSet& model, RegressionClasses classes,
                                       ConstMatrixView features, PosteriorsView posteriors,
                                       const float* pdf_weights, bool use_int16);

}  // namespace kp
