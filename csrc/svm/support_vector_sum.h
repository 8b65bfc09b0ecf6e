#pragma once

#include "base/buffer.h"

namespace kp {

// Computes the primal weight vectors of linear SVMs, sums = weights · vectors. Hand-written to skip
// the zero weights, which are the majority, and to accumulate float vectors in double without a
// converted copy. T is float or double. Reentrant.
// weights: (model_count, vector_count) signed dual coefficients.
// vectors: (vector_count, dim).
// sums: (model_count, dim), overwritten.
template <class T>
void sum_support_vectors(MatrixView<const double> weights, MatrixView<const T> vectors,
                         MatrixView<double> sums);

}  // namespace kp
