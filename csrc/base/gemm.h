// Single-precision matrix multiplication (GEMM) for the frame loops. Hand-written because BLAS is
// slow on their small, thin shapes, and its rounding depends on its thread count.
#pragma once

#include <cstddef>

#include "base/isa.h"

namespace kp {

// Borrowed operands of C (m, n) = A (m, k) · B (k, n), or C += A · B if `accumulate`. `n` is a
// multiple of kPadding, and strides are in floats. A has two strides, so it may be transposed or a
// sliding window over frames.
struct GemmArguments {
  int m, n, k;
  const float* a;
  ptrdiff_t a_row_stride, a_col_stride;
  const float* b;
  ptrdiff_t b_stride;
  float* c;
  ptrdiff_t c_stride;
  bool accumulate = false;
};

// Computes C, which must not overlap A or B. Single-threaded and reentrant.
template <Isa>
void multiply(const GemmArguments& arguments);

}  // namespace kp
