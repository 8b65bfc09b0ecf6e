// Solvers for MLLR and CMLLR transforms. Each row of a transform has its own small linear system.
// Hand-written so that each vector lane factorizes one of them, which LAPACK would do one at a
// time.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/isa.h"
#include "base/packed.h"

namespace kp {

// Borrowed statistics of one class of RegressionStats, with solver options. Concurrent calls need
// separate `scratch` buffers.
struct RegressionProblem {
  int dim;
  const double *quadratic, *linear;  // (get_packed_size(dim + 1), dim) and (dim + 1, dim)
  double occupancy;                  // in frames
  const int32_t* block_ids;          // (dim); A[i][j] is 0 unless block_ids[i] == block_ids[j]
  double min_relative_pivot;         // a smaller ratio of pivot to diagonal means singular
  int iteration_count;               // passes over the rows; CMLLR only
  double* scratch;                   // get_scratch_size(dim) doubles, 64-byte aligned

  static constexpr size_t get_scratch_size(int dim) {
    const size_t width = get_padded_size(dim + 1);
    return 16 * (get_packed_size(dim + 1) + width) + dim * (dim + 4) * width + 3 * width;
  }
};

// Each writes [A b] to `transform` (dim, dim + 1), or returns false if the statistics are singular.
// Reentrant.
template <Isa>
bool solve_mllr(const RegressionProblem& problem, float* transform);
template <Isa>
bool solve_cmllr(const RegressionProblem& problem, float* transform);

// Whether every G_i is positive definite after margins[a][i] is subtracted from its diagonal
// element a. `margins` has shape (dim + 1, dim). Reentrant.
template <Isa>
bool is_positive_definite(const RegressionProblem& problem, const double* margins);

}  // namespace kp
