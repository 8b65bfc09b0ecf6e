#pragma once

#include "base/buffer.h"

namespace kp {

// Borrowed Gram matrix of one SVM, including the bias term. Vectors are ordered targets first, then
// impostors. T is float or double.
template <class T>
struct SvmKernel {
  MatrixView<const double> targets;  // (target_count, target_count + impostor_count)
  MatrixView<const T> impostors;     // (impostor_count, impostor_count); shared by all models
};

// Minimizes ½ αᵀQα - Σα over 0 <= α <= cost, the dual of liblinear's L1-loss SVM, by an active-set
// method. `alphas` (target_count + impostor_count) holds the initial point and receives the
// solution. Reentrant.
//
// Returns the rounding error: an estimate of how far rounding to T may have changed a margin. Stops
// when no margin violates the KKT conditions by more than `tolerance` plus that error, or early
// when the error exceeds `max_rounding_error`. Without convergence, returns infinity for float and
// throws InputError for double.
template <class T>
double solve_dual(SvmKernel<T> kernel, double cost, double tolerance, double max_rounding_error,
                  double* alphas);

}  // namespace kp
