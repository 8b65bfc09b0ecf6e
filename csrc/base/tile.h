// The register-tiled microkernel of every matrix product. For *.simd.cpp files only. Reentrant.
#pragma once

#include "base/simd.h"
#include "base/simd_int16.h"

namespace kp {
namespace {

// Lane-wise sum += a · b; base/simd_int16.h has the int16 overload.
inline void multiply_add(SimdFloat& sum, SimdFloat a, SimdFloat b) { sum += a * b; }
inline void multiply_add(SimdDouble& sum, SimdDouble a, SimdDouble b) { sum += a * b; }

// Calls `store_result(row, v, Σ_k left(k, row) · right(k, v))` for each element of a (Rows,
// Vectors) tile of vectors, with k in [0, depth). The accumulators stay in registers.
template <int Rows, int Vectors, class Left, class Right, class StoreResult>
[[gnu::always_inline]] inline void multiply_tile(ptrdiff_t depth, Left left, Right right,
                                                 StoreResult store_result) {
  using Vector = decltype(right(0, 0));
  Vector sums[Rows][Vectors] = {};
  for (ptrdiff_t k = 0; k < depth; ++k) {
    Vector right_vectors[Vectors];
#pragma GCC unroll 8
    for (int v = 0; v < Vectors; ++v) right_vectors[v] = right(k, v);
#pragma GCC unroll 8
    for (int row = 0; row < Rows; ++row) {
      const Vector factor = left(k, row);
#pragma GCC unroll 8
      for (int v = 0; v < Vectors; ++v) multiply_add(sums[row][v], factor, right_vectors[v]);
    }
  }
#pragma GCC unroll 8
  for (int row = 0; row < Rows; ++row)
#pragma GCC unroll 8
    for (int v = 0; v < Vectors; ++v) store_result(row, v, sums[row][v]);
}

}  // namespace
}  // namespace kp
