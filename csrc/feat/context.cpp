#include "feat/context.h"

#include <algorithm>
#include <functional>

#include "base/gemm.h"

namespace kp {

void filter_context(MatrixView<const float> features, int left, int right,
                    MatrixView<const float> weights, MatrixView<float> out) {
  constexpr ptrdiff_t kBlockFrames = 128;
  const int dim = features.cols, spliced_dim = weights.rows - 1;
  Buffer<float> frames((kBlockFrames + left + right) * dim), products(kBlockFrames * weights.cols);
  for (ptrdiff_t first_frame = 0; first_frame < features.rows; first_frame += kBlockFrames) {
    const int frame_count = std::min(kBlockFrames, features.rows - first_frame);
    for (int n = 0; n < frame_count + left + right; ++n)
      std::copy_n(features[std::clamp<ptrdiff_t>(first_frame + n - left, 0, features.rows - 1)],
                  dim, &frames[n * dim]);
    KP_SIMD(multiply)({frame_count, weights.cols, spliced_dim, frames.data(), dim, 1, weights.data,
                       weights.cols, products.data(), weights.cols});
    for (int n = 0; n < frame_count; ++n)
      std::transform(weights[spliced_dim], weights[spliced_dim] + out.cols,
                     &products[n * weights.cols], out[first_frame + n], std::plus());
  }
}

}  // namespace kp
