#include "svm/row_kernels.h"

#include "base/simd.h"

namespace kp {
namespace {

template <int Rows, class T>
void add_row_groups(const T* const* rows, const double* weights, int row_count, int size,
                    double* __restrict sum) {
  for (; row_count >= Rows; row_count -= Rows, rows += Rows, weights += Rows)
    for (int i = 0; i < size; ++i) {
      double total = sum[i];
      for (int r = 0; r < Rows; ++r) total += weights[r] * rows[r][i];
      sum[i] = total;
    }
  if constexpr (Rows > 1) add_row_groups<1>(rows, weights, row_count, size, sum);
}

}  // namespace

template <>
double compute_dot_product<kIsa>(const double* a, const double* b, int size) {
  return dot(a, b, size);
}

template <>
void add_double_rows<kIsa>(const double* const* rows, const double* weights, int row_count,
                           int size, double* sum) {
  add_row_groups<4>(rows, weights, row_count, size, sum);
}

template <>
void add_float_rows<kIsa>(const float* const* rows, const double* weights, int row_count, int size,
                          double* sum) {
  add_row_groups<8>(rows, weights, row_count, size, sum);
}

}  // namespace kp
