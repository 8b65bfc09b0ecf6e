#include "adapt/solve.h"

#include "base/buffer.h"
#include "base/tile.h"

namespace kp {
namespace {

inline SimdDouble dot(const SimdDouble* a, const SimdDouble* b, int size) {
  SimdDouble even = {}, odd = {};
  int i = 0;
  for (; i + 1 < size; i += 2) {
    even += a[i] * b[i];
    odd += a[i + 1] * b[i + 1];
  }
  return i < size ? even + odd + a[i] * b[i] : even + odd;
}

// The normal equations of several rows of a transform, one per lane, and their Cholesky factors.
// The bias is eliminated first, so the pivot test applies to centered statistics.
class RowEquations {
 public:
  explicit RowEquations(const RegressionProblem& problem)
      : problem_(problem),
        size_(problem.dim + 1),
        factor_(reinterpret_cast<SimdDouble*>(problem.scratch)),
        inverse_(factor_ + get_packed_size(size_)),
        free_mask_(inverse_ + get_packed_size(size_)),
        solution_(free_mask_ + size_) {}

  double* scratch_end() const {
    return problem_.scratch + 16 * (get_packed_size(size_) + get_padded_size(size_));
  }
  int lane_count() const { return min(kDoubleLanes, problem_.dim - first_row_); }
  int get_column(int position) const { return position == 0 ? problem_.dim : position - 1; }
  const SimdDouble* solution() const { return solution_; }

  // Factorizes G_i for the rows from `first_row`, after subtracting `margins`, if given, from the
  // diagonals. The factors' diagonals are stored as reciprocals.
  bool factorize(int first_row, const double* margins = nullptr) {
    first_row_ = first_row;
    for (int a = 0; a < size_; ++a) {
      for (int lane = 0; lane < kDoubleLanes; ++lane)
        free_mask_[a][lane] =
            lane < lane_count() &&
            (a == 0 || problem_.block_ids[a - 1] == problem_.block_ids[first_row + lane]);
      SimdDouble* row = factor_ + get_packed_index(a);
      for (int b = 0; b <= a; ++b) {
        const int element =
            b == 0 ? get_packed_index(problem_.dim, get_column(a)) : get_packed_index(a - 1, b - 1);
        row[b] = load_element(problem_.quadratic, element) * free_mask_[a] * free_mask_[b];
      }
      row[a] += 1 - free_mask_[a];
      if (margins) row[a] -= load_element(margins, get_column(a));
    }
    for (int a = 0, first_column = 0; a < size_; ++a) {
      // A row's updates are serially dependent, so the leading columns of several rows are
      // interleaved.
      if (a % kRowBlockSize == size_ % kRowBlockSize)
        eliminate_columns<kRowBlockSize>(a, 0, first_column = a);
      eliminate_columns<1>(a, first_column, a);
      SimdDouble* row = factor_ + get_packed_index(a);
      const SimdDouble pivot = row[a] - dot(row, row, a);
      const SimdDouble min_pivot =
          problem_.min_relative_pivot * (row[a] - dot(row, row, min(a, 1))) + 1e-14 * row[a];
      for (int lane = 0; lane < kDoubleLanes; ++lane)
        if (!(pivot[lane] > min_pivot[lane])) return false;
      row[a] = 1 / sqrt_lanes(pivot);
    }
    return true;
  }

  // Solves G_i x = k_i for the rows from `first_row`.
  bool solve_rows(int first_row) {
    if (!factorize(first_row)) return false;
    for (int a = 0; a < size_; ++a) {
      const SimdDouble* row = factor_ + get_packed_index(a);
      solution_[a] =
          (load_element(problem_.linear, get_column(a)) * free_mask_[a] - dot(row, solution_, a)) *
          row[a];
    }
    for (int a = size_ - 1; a >= 0; --a) {
      const SimdDouble* row = factor_ + get_packed_index(a);
      solution_[a] *= row[a];
      for (int b = 0; b < a; ++b) solution_[b] -= row[b] * solution_[a];
    }
    return true;
  }

  // Calls `visit(a, b, value)` for each element of G_i⁻¹ with b <= a.
  template <class Visit>
  void compute_inverse(Visit visit) {
    // Column b of L⁻¹, from its diagonal down.
    auto get_inverse_column = [&](int b) {
      return inverse_ + get_packed_size(size_) - get_packed_size(size_ - b);
    };
    for (int b = 0; b < size_; ++b) {
      SimdDouble* out = get_inverse_column(b);
      out[0] = factor_[get_packed_index(b, b)];
      for (int a = b + 1; a < size_; ++a)
        out[a - b] =
            -dot(factor_ + get_packed_index(a, b), out, a - b) * factor_[get_packed_index(a, a)];
    }
    for (int a = 0; a < size_; ++a)
      for (int b = 0; b <= a; ++b)
        visit(
            a, b,
            free_mask_[a] * dot(get_inverse_column(a), get_inverse_column(b) + (a - b), size_ - a));
  }

 private:
  SimdDouble load_element(const double* stats, int element) const {
    const double* src = stats + ptrdiff_t{element} * problem_.dim + first_row_;
    if (lane_count() == kDoubleLanes) return load(src);
    SimdDouble values = {};
    for (int lane = 0; lane < lane_count(); ++lane) values[lane] = src[lane];
    return values;
  }

  // Computes columns [begin, end) of the factor's rows [a, a + Rows).
  template <int Rows>
  void eliminate_columns(int a, int begin, int end) {
    for (int b = begin; b < end; ++b) {
      const SimdDouble* pivot_row = factor_ + get_packed_index(b);
      SimdDouble residuals[Rows];
      for (int r = 0; r < Rows; ++r) residuals[r] = factor_[get_packed_index(a + r, b)];
      for (int k = 0; k < b; ++k)
        for (int r = 0; r < Rows; ++r)
          residuals[r] -= factor_[get_packed_index(a + r, k)] * pivot_row[k];
      for (int r = 0; r < Rows; ++r)
        factor_[get_packed_index(a + r, b)] = residuals[r] * pivot_row[b];
    }
  }

  static constexpr int kRowBlockSize = 4;

  const RegressionProblem& problem_;
  const int size_;
  int first_row_ = 0;
  SimdDouble *const factor_, *const inverse_, *const free_mask_, *const solution_;
};

// out = Σ_r weights[r] · rows[r], over the first `width` columns.
template <int Vectors = 6>
inline void combine_rows(const double* weights, MatrixView<double> rows, int width, double* out,
                         int col = 0) {
  for (; col + Vectors * kDoubleLanes <= width; col += Vectors * kDoubleLanes)
    multiply_tile<1, Vectors>(
        rows.rows, [=](ptrdiff_t r, int) { return weights[r] - SimdDouble{}; },
        [=](ptrdiff_t r, int v) { return load(rows[r] + col + v * kDoubleLanes); },
        [=](int, int v, SimdDouble sum) { store(out + col + v * kDoubleLanes, sum); });
  if constexpr (Vectors > 1) combine_rows<Vectors - 1>(weights, rows, width, out, col);
}

int round_up_to_lanes(int size) { return (size + kDoubleLanes - 1) / kDoubleLanes * kDoubleLanes; }

}  // namespace

template <>
bool is_positive_definite<kIsa>(const RegressionProblem& problem, const double* margins) {
  RowEquations equations(problem);
  for (int first = 0; first < problem.dim; first += kDoubleLanes)
    if (!equations.factorize(first, margins)) return false;
  return true;
}

template <>
bool solve_mllr<kIsa>(const RegressionProblem& problem, float* transform) {
  const int dim = problem.dim;
  RowEquations equations(problem);
  for (int first = 0; first < dim; first += kDoubleLanes) {
    if (!equations.solve_rows(first)) return false;
    for (int lane = 0; lane < equations.lane_count(); ++lane)
      for (int a = 0; a <= dim; ++a) {
        const int row = first + lane, col = equations.get_column(a);
        transform[row * (dim + 1) + col] = equations.solution()[a][lane] + (row == col);
      }
  }
  return true;
}

// Gales's row-by-row update, w_i = G_i⁻¹ (α c_i + k_i), where c_i is column i of A⁻¹.
template <>
bool solve_cmllr<kIsa>(const RegressionProblem& problem, float* transform) {
  const int dim = problem.dim, width = round_up_to_lanes(dim + 1),
            square_width = round_up_to_lanes(dim);
  RowEquations equations(problem);
  double* next_free = equations.scratch_end();
  auto allocate_rows = [&](int rows) {
    __builtin_memset(next_free, 0, sizeof(double) * rows * width);
    next_free += ptrdiff_t{rows} * width;
    return MatrixView<double>{next_free - ptrdiff_t{rows} * width, rows, width};
  };
  const auto inverses = allocate_rows(dim * (dim + 1)), least_squares = allocate_rows(dim);
  const auto w = allocate_rows(dim), a_inverse = allocate_rows(dim), vectors = allocate_rows(3);
  double *cofactors = vectors[0], *row_delta = vectors[1], *direction = vectors[2];

  for (int first = 0; first < dim; first += kDoubleLanes) {
    if (!equations.solve_rows(first)) return false;
    for (int lane = 0; lane < equations.lane_count(); ++lane)
      for (int a = 0; a <= dim; ++a)
        least_squares[first + lane][equations.get_column(a)] = equations.solution()[a][lane];
    equations.compute_inverse([&](int a, int b, SimdDouble values) {
      const int row = equations.get_column(a), col = equations.get_column(b);
      for (int lane = 0; lane < equations.lane_count(); ++lane) {
        const int first_row = (first + lane) * (dim + 1);
        inverses[first_row + row][col] = inverses[first_row + col][row] = values[lane];
      }
    });
  }

  for (int i = 0; i < dim; ++i) w[i][i] = a_inverse[i][i] = 1;
  for (int step = 0; step < problem.iteration_count * dim; ++step) {
    const int i = step % dim;
    for (int r = 0; r < dim; ++r) cofactors[r] = a_inverse[r][i];
    combine_rows(cofactors, {inverses[i * (dim + 1)], dim, width}, width, direction);
    const double e1 = dot(cofactors, direction, width),
                 e2 = dot(cofactors, least_squares[i], width);
    // Of the two roots, the one with e2's sign has the higher objective.
    const double root = __builtin_sqrt(e2 * e2 + 4 * e1 * problem.occupancy);
    const double alpha = 2 * problem.occupancy / (e2 + (e2 < 0 ? -root : root));
    for (int col = 0; col < width; col += kDoubleLanes) {
      const SimdDouble row = alpha * load(direction + col) + load(least_squares[i] + col);
      store(row_delta + col, (row - load(w[i] + col)) * (alpha / problem.occupancy));
      store(w[i] + col, row);
    }
    // Sherman-Morrison update of A⁻¹; the determinant is multiplied by occupancy / α.
    combine_rows(row_delta, a_inverse, square_width, direction);
    for (int col = 0; col < square_width; col += kDoubleLanes) {
      const SimdDouble step_row = load(direction + col);
      for (int r = 0; r < dim; ++r)
        store(a_inverse[r] + col, load(a_inverse[r] + col) - cofactors[r] * step_row);
    }
  }
  for (int i = 0; i < dim; ++i)
    for (int col = 0; col <= dim; ++col) *transform++ = w[i][col];
  return true;
}

}  // namespace kp
