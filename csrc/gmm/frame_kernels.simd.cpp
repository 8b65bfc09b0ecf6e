#include "gmm/frame_kernels.h"

#include "base/simd.h"

namespace kp {

template <>
void expand_frames<kIsa>(MatrixView<const float> features, const int32_t* frames,
                         MatrixView<float> out) {
  const int dim = features.cols;
  for (int row = 0; row < out.rows; ++row) {
    const float* x = features[frames[row]];
    float* dst = out[row];
    for_each_vector(dim, [&](int d, auto load_at) {
      store(dst + d, load_at(x));
      store(dst + dim + 1 + d, load_at(x) * load_at(x));
    });
    dst[dim] = 1;
  }
}

template <>
void softmax_rows<kIsa>(MatrixView<float> rows, int width, const float* weights,
                        float* frame_log_likelihoods) {
  for (int r = 0; r < rows.rows; ++r) {
    float* row = rows[r];
    const float row_max = find_row_max(row, width);
    SimdFloat sums = {};
    for (int i = 0; i < width; i += kFloatLanes) {
      const SimdFloat likelihoods = exp_nonpositive(load(row + i) - row_max);
      store(row + i, likelihoods);
      sums += likelihoods;
    }
    const float sum = sum_lanes(sums), scale = weights[r] / sum;
    for (int i = 0; i < width; i += kFloatLanes) store(row + i, load(row + i) * scale);
    frame_log_likelihoods[r] = row_max + __builtin_logf(sum);
  }
}

template <>
void extract_top_k<kIsa>(MatrixView<float> rows, int width, MatrixView<int32_t> out_ids,
                         float* out_values) {
  SimdFloat lane_indices;
  for (int lane = 0; lane < kFloatLanes; ++lane) lane_indices[lane] = lane;
  for (int r = 0; r < rows.rows; ++r) {
    float* row = rows[r];
    for (int rank = 0; rank < out_ids.cols; ++rank) {
      const SimdFloat row_max = splat(*out_values++ = find_row_max(row, width));
      SimdFloat match_indices = {};
      for (int i = 0; i < width; i += kFloatLanes)
        match_indices =
            load(row + i) == row_max ? lane_indices + static_cast<float>(i) : match_indices;
      const int id = out_ids[r][rank] = static_cast<int>(max_lanes(match_indices));
      row[id] = -__builtin_inff();
    }
  }
}

template <>
float sum_floats<kIsa>(const float* values, int size) {
  SimdFloat sums = {};
  int i = 0;
  for (; i + kFloatLanes <= size; i += kFloatLanes) sums += load(values + i);
  float sum = sum_lanes(sums);
  for (; i < size; ++i) sum += values[i];
  return sum;
}

}  // namespace kp
