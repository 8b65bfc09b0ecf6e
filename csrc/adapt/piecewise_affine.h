// The piecewise affine feature map y = Σ_j p_j (A_j x + b_j), over the selected Gaussians j of each
// frame x, and its gradient. Hand-written because each frame indexes different transforms.
#pragma once

#include <cstdint>

#include "base/buffer.h"
#include "base/isa.h"

namespace kp {

// Borrowed frames, with `top_count` weighted Gaussians each.
struct WeightedFrames {
  MatrixView<const float> frames;       // x, (frame_count, dim)
  MatrixView<const int32_t> gaussians;  // j, (frame_count, top_count)
  MatrixView<const float> weights;      // p_j, (frame_count, top_count)
};

// Non-owning (gaussian_count, rows, width) array, where `width` is the padded dim. Each Gaussian
// has the dim rows of Aᵀ, or A's diagonal if `is_diagonal`, followed by b.
template <class T>
struct AffineTable {
  T* data;
  int32_t gaussian_count;
  int rows, width;
  bool is_diagonal;

  [[gnu::always_inline]] T* operator[](int32_t gaussian) const {
    return data + ptrdiff_t{gaussian} * rows * width;
  }
};

// Adds y to `out` (frame_count, dim). Reentrant.
void apply_affine_map(const WeightedFrames& input, AffineTable<const float> table,
                      MatrixView<float> out);
// Adds the gradient of an objective Q with respect to the table to `out`, given ∂Q/∂y in
// `frame_gradients` (frame_count, dim). Reentrant.
void accumulate_map_gradient(const WeightedFrames& input, MatrixView<const float> frame_gradients,
                             AffineTable<float> out);

}  // namespace kp
