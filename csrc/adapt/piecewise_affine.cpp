#include "adapt/piecewise_affine.h"

#include <algorithm>

#include "base/gemm.h"
#include "base/inverted_index.h"

namespace kp {
namespace {

constexpr int kBlockFrames = 96;

void add_vector(const float* __restrict src, int size, float* __restrict dst) {
  for (int i = 0; i < size; ++i) dst[i] += src[i];
}

// Calls `visit(t, gaussian, weight)` for every entry, frame by frame.
template <class Visit>
void for_each_entry(const WeightedFrames& input, Visit visit) {
  for (int32_t t = 0; t < input.frames.rows; ++t)
    for (int k = 0; k < input.gaussians.cols; ++k)
      if (input.weights[t][k] != 0) visit(t, input.gaussians[t][k], input.weights[t][k]);
}

// Calls `visit(gaussian, frames, rows)` with rows of p_j·[x, 1]. Grouping by Gaussian turns the
// work into a matrix product, and loads each full matrix once.
template <class Visit>
void for_each_block(const WeightedFrames& input, int32_t gaussian_count, Visit visit) {
  const auto [starts, frames, weights] =
      InvertedIndex(gaussian_count, [&](auto add_entry) { for_each_entry(input, add_entry); });
  const int dim = input.frames.cols;
  Buffer<float> rows(kBlockFrames * (dim + 1));
  for (int32_t j = 0; j < gaussian_count; ++j)
    for (int32_t first = starts[j]; first < starts[j + 1]; first += kBlockFrames) {
      const MatrixView<float> block{rows.data(), std::min(kBlockFrames, starts[j + 1] - first),
                                    dim + 1};
      for (int r = 0; r < block.rows; ++r) {
        const float* x = input.frames[frames[first + r]];
        const float weight = block[r][dim] = weights[first + r];
        std::transform(x, x + dim, block[r], [weight](float value) { return weight * value; });
      }
      visit(j, &frames[first], block);
    }
}

}  // namespace

void apply_affine_map(const WeightedFrames& input, AffineTable<const float> table,
                      MatrixView<float> out) {
  const int dim = input.frames.cols, width = table.width;
  if (table.is_diagonal)
    return for_each_entry(input, [&](int32_t t, int32_t j, float weight) {
      const float *x = input.frames[t], *a = table[j], *b = a + width;
      float* __restrict y = out[t];
      for (int d = 0; d < dim; ++d) y[d] += weight * (a[d] * x[d] + b[d]);
    });
  Buffer<float> mapped(kBlockFrames * width);
  for_each_block(input, table.gaussian_count, [&](int32_t j, const int32_t* frames, auto block) {
    const int frame_count = block.rows;
    KP_SIMD(multiply)({frame_count, width, dim + 1, block.data, dim + 1, 1, table[j], width,
                       mapped.data(), width});
    for (int r = 0; r < frame_count; ++r) add_vector(&mapped[r * width], dim, out[frames[r]]);
  });
}

void accumulate_map_gradient(const WeightedFrames& input, MatrixView<const float> frame_gradients,
                             AffineTable<float> out) {
  const int dim = input.frames.cols, width = out.width;
  if (out.is_diagonal)
    return for_each_entry(input, [&](int32_t t, int32_t j, float weight) {
      const float *x = input.frames[t], *gradient = frame_gradients[t];
      float* __restrict a = out[j], * __restrict b = out[j] + width;
      for (int d = 0; d < dim; ++d) {
        a[d] += weight * gradient[d] * x[d];
        b[d] += weight * gradient[d];
      }
    });
  Buffer<float> gathered_gradients(kBlockFrames * width, 0);
  for_each_block(input, out.gaussian_count, [&](int32_t j, const int32_t* frames, auto block) {
    const int frame_count = block.rows;
    for (int r = 0; r < frame_count; ++r)
      std::copy_n(frame_gradients[frames[r]], dim, &gathered_gradients[r * width]);
    KP_SIMD(multiply)({dim + 1, width, frame_count, block.data, 1, dim + 1,
                       gathered_gradients.data(), width, out[j], width, true});
  });
}

}  // namespace kp
