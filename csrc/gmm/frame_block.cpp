#include "gmm/frame_block.h"

#include <algorithm>

#include "base/gemm.h"
#include "gmm/frame_kernels.h"

namespace kp {

MatrixView<float> GaussianTable::compute_log_likelihoods(ConstMatrixView expanded,
                                                         Buffer<float>& scratch) const {
  const int frame_count = expanded.rows;
  scratch.resize(size_t(frame_count) * coefficients.cols);
  KP_SIMD(multiply)({frame_count, get_padded_size(gaussian_count),
                     static_cast<int>(coefficients.rows), expanded.data, expanded.cols, 1,
                     coefficients.data, coefficients.cols, scratch.data(), coefficients.cols});
  return {scratch.data(), frame_count, coefficients.cols};
}

void FrameBlock::compute_posteriors(GaussianTable table, const float* weights,
                                    float* frame_log_likelihoods) {
  gaussian_count = table.gaussian_count;
  if (!is_sparse()) {
    dense_ = table.compute_log_likelihoods(expanded, scores_);
    return KP_SIMD(softmax_rows)(dense_, get_padded_size(gaussian_count), weights,
                                 frame_log_likelihoods);
  }
  const int frame_count = expanded.rows, depth = table.coefficients.rows;
  columns_.resize(depth * kMaxFrames);
  scores_.resize(size_t(gaussian_count) * kMaxFrames, 0);
  frame_masks_.resize(gaussian_count);
  KP_SIMD(transpose_frames)(expanded, {columns_.data(), depth, kMaxFrames});
  KP_SIMD(multiply)({gaussian_count, get_padded_size(frame_count), depth, table.coefficients.data,
                     1, table.coefficients.cols, columns_.data(), kMaxFrames, scores_.data(),
                     kMaxFrames});
  sparse_ = {
      frame_count, {scores_.data(), gaussian_count, kMaxFrames}, scales_, frame_masks_.data()};
  KP_SIMD(compute_sparse_softmax)(sparse_, weights, frame_log_likelihoods);
}

void FrameBlock::sum_over_frames(ConstMatrixView frame_values, MatrixView<float> sums,
                                 bool accumulate) const {
  if (!is_sparse())
    return KP_SIMD(multiply)({gaussian_count, sums.cols, static_cast<int>(dense_.rows), dense_.data,
                              1, dense_.cols, frame_values.data, frame_values.cols, sums.data,
                              sums.cols, accumulate});
  if (!accumulate) std::fill(sums[0], sums[gaussian_count], 0);
  KP_SIMD(sum_sparse_over_frames)(sparse_, frame_values, sums);
}

void FrameBlock::sum_over_gaussians(ConstMatrixView gaussian_values,
                                    const int32_t* gaussian_to_class, int32_t class_index,
                                    MatrixView<float> sums, float* occupancies) const {
  const int frame_count = expanded.rows;
  if (is_sparse()) {
    SparsePosteriors class_posteriors = sparse_;
    if (gaussian_to_class) {
      class_frame_masks_.resize(gaussian_count);
      class_posteriors.frame_masks = class_frame_masks_.data();
      for (int g = 0; g < gaussian_count; ++g)
        class_posteriors.frame_masks[g] = gaussian_to_class[g] == class_index ? frame_masks_[g] : 0;
    }
    std::fill(sums[0], sums[frame_count], 0);
    return KP_SIMD(sum_sparse_over_gaussians)(class_posteriors, gaussian_values, sums, occupancies);
  }
  MatrixView<float> class_posteriors = dense_;
  if (gaussian_to_class) {
    masked_.resize(size_t(frame_count) * class_posteriors.cols);
    class_posteriors.data = masked_.data();
    for (int t = 0; t < frame_count; ++t)
      for (int g = 0; g < gaussian_count; ++g)
        class_posteriors[t][g] = dense_[t][g] * (gaussian_to_class[g] == class_index);
  }
  for (int t = 0; t < frame_count; ++t)
    occupancies[t] = KP_SIMD(sum_floats)(class_posteriors[t], gaussian_count);
  KP_SIMD(multiply)({frame_count, sums.cols, gaussian_count, class_posteriors.data,
                     class_posteriors.cols, 1, gaussian_values.data, gaussian_values.cols,
                     sums.data, sums.cols});
}

}  // namespace kp
