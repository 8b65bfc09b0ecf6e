// Vector kernels of the SVM solver. Hand-written because the rows are scattered in memory and may
// be float while the sum is double. All are reentrant.
#pragma once

#include "base/isa.h"

namespace kp {

// Returns the dot product of two arrays of shape (size).
template <Isa>
double compute_dot_product(const double* a, const double* b, int size);

// sum += Σ_r weights[r] · rows[r]. `rows` and `weights` have `row_count` elements; each row and
// `sum` have `size`. `sum` must not overlap a row.
template <Isa>
void add_double_rows(const double* const* rows, const double* weights, int row_count, int size,
                     double* sum);
template <Isa>
void add_float_rows(const float* const* rows, const double* weights, int row_count, int size,
                    double* sum);

// Dispatches to one of the two kernels above by T and by the active ISA.
template <class T>
void add_weighted_rows(const T* const* rows, const double* weights, int row_count, int size,
                       double* sum) {
  if constexpr (sizeof(T) == sizeof(float))
    KP_SIMD(add_float_rows)(rows, weights, row_count, size, sum);
  else
    KP_SIMD(add_double_rows)(rows, weights, row_count, size, sum);
}

}  // namespace kp
