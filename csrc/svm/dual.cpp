#include "svm/dual.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "svm/row_kernels.h"

namespace kp {
namespace {

// Relative ridge on Q's diagonal, so that duplicate or linearly dependent vectors can be
// factorized.
constexpr double kRidge = 1e-13;

// A Cholesky factor that supports appending and removing variables.
class CholeskyFactor {
 public:
  // `row` holds the new variable's entries of Q for the existing variables, then its diagonal
  // entry.
  void append_row(std::vector<double> row) {
    const int n = rows_.size();
    forward_substitute(row.data());
    const double pivot = row[n] - KP_SIMD(compute_dot_product)(row.data(), row.data(), n);
    row[n] = std::sqrt(std::max(pivot, 0.) + kRidge * row[n]);
    rows_.push_back(std::move(row));
  }

  // Removes variable `index`; Givens rotations restore the triangular form of the following rows.
  void erase_row(int index) {
    rows_.erase(rows_.begin() + index);
    std::vector<std::pair<double, double>> rotations;
    for (size_t r = index; r < rows_.size(); ++r) {
      double* x = rows_[r].data() + index;
      for (const auto& [cos, sin] : rotations) {
        const double rotated = cos * x[0] + sin * x[1];
        x[1] = cos * x[1] - sin * x[0];
        *x++ = rotated;
      }
      const double length = std::sqrt(x[0] * x[0] + x[1] * x[1]);
      rotations.emplace_back(x[0] / length, x[1] / length);
      x[0] = length;
      rows_[r].pop_back();
    }
  }

  void solve(double* x) const {
    forward_substitute(x);
    const auto add_rows = KP_SIMD(add_double_rows);
    for (int r = rows_.size() - 1; r >= 0; --r) {
      const double* row = rows_[r].data();
      const double coefficient = -(x[r] /= row[r]);
      add_rows(&row, &coefficient, 1, r, x);
    }
  }

 private:
  void forward_substitute(double* x) const {
    const auto dot = KP_SIMD(compute_dot_product);
    for (size_t r = 0; r < rows_.size(); ++r)
      x[r] = (x[r] - dot(rows_[r].data(), x, r)) / rows_[r][r];
  }

  std::vector<std::vector<double>> rows_;
};

template <class T>
class ActiveSetSolver {
 public:
  ActiveSetSolver(SvmKernel<T> kernel, double cost, double* alphas)
      : kernel_(kernel),
        target_count_(kernel.targets.rows),
        vector_count_(kernel.targets.cols),
        cost_(cost),
        alphas_(alphas),
        slack_(vector_count_),
        is_free_(vector_count_) {
    for (int i = 0; i < vector_count_; ++i)
      if (alphas[i] > 0 && alphas[i] < cost) free_variable(i);
  }

  double solve(double tolerance, double max_rounding_error) {
    for (int iteration = 0; iteration < (kIsFloat ? 200 : 1000 + 20 * vector_count_); ++iteration) {
      compute_slack();
      if (rounding_error_ > max_rounding_error) return rounding_error_;
      const bool is_stationary =
          std::all_of(free_indices_.begin(), free_indices_.end(),
                      [&](int i) { return std::abs(slack_[i]) <= tolerance + rounding_error_; });
      if (!free_violators(tolerance + rounding_error_) && is_stationary) return rounding_error_;
      take_newton_steps();
    }
    if (kIsFloat) return INFINITY;  // rounding made Q indefinite
    throw_input_error("the SVM did not converge; scale the vectors, or lower the cost");
  }

 private:
  static constexpr bool kIsFloat = std::is_same_v<T, float>;
  static constexpr double kRelativeError = kIsFloat ? 2e-7 : 1e-15;  // of an inner product

  double get_label(int i) const { return i < target_count_ ? 1 : -1; }
  double get_q(int i, int j) const {
    if (i < target_count_ || j < target_count_)
      return get_label(i) * get_label(j) * kernel_.targets[std::min(i, j)][std::max(i, j)];
    return kernel_.impostors[i - target_count_][j - target_count_];
  }

  // slack = 1 - Qα: how far each vector lies inside the margin.
  void compute_slack() {
    std::vector<const T*> rows;
    std::vector<double> weights;
    std::fill(slack_.begin(), slack_.end(), 1.);
    rounding_error_ = 0;
    for (int i = 0; i < vector_count_; ++i) {
      if (alphas_[i] == 0) continue;
      rounding_error_ += kRelativeError * alphas_[i] * get_q(i, i);
      for (int j = 0; j < (i < target_count_ ? vector_count_ : target_count_); ++j)
        slack_[j] -= alphas_[i] * get_q(i, j);
      if (i < target_count_) continue;
      rows.push_back(kernel_.impostors[i - target_count_]);
      weights.push_back(-alphas_[i]);
    }
    add_weighted_rows(rows.data(), weights.data(), rows.size(), vector_count_ - target_count_,
                      &slack_[target_count_]);
  }

  void free_variable(int i) {
    free_indices_.push_back(i);
    is_free_[i] = true;
    std::vector<double> row(free_indices_.size());
    std::transform(free_indices_.begin(), free_indices_.end(), row.begin(),
                   [&](int j) { return get_q(i, j); });
    factor_.append_row(std::move(row));
  }

  // A pass over all vectors costs far more than a step, so the largest violators are freed
  // together.
  bool free_violators(double tolerance) {
    std::vector<std::pair<double, int>> violators;
    for (int i = 0; i < vector_count_; ++i)
      if (const double violation = alphas_[i] == 0 ? slack_[i] : -slack_[i];
          !is_free_[i] && violation > tolerance)
        violators.emplace_back(-violation, i);
    const size_t count = std::min(violators.size(), 8 + free_indices_.size());
    std::partial_sort(violators.begin(), violators.begin() + count, violators.end());
    for (size_t n = 0; n < count; ++n) free_variable(violators[n].second);
    return count > 0;
  }

  // Newton steps on the free variables. Each is truncated at the first bound, whose variable is
  // fixed.
  void take_newton_steps() {
    std::vector<double> step;
    while (!free_indices_.empty()) {
      step.clear();
      for (int i : free_indices_) step.push_back(slack_[i]);
      factor_.solve(step.data());
      auto get_max_step = [&](int n) {
        return ((step[n] > 0 ? cost_ : 0) - alphas_[free_indices_[n]]) / step[n];
      };
      double step_size = 1;
      for (size_t n = 0; n < free_indices_.size(); ++n)
        if (step[n] != 0) step_size = std::min(step_size, get_max_step(n));
      for (int n = free_indices_.size() - 1; n >= 0; --n) {
        const int i = free_indices_[n];
        slack_[i] *= 1 - step_size;
        if (step[n] == 0 || get_max_step(n) > step_size) {
          alphas_[i] = std::clamp(alphas_[i] + step_size * step[n], 0., cost_);
          continue;
        }
        alphas_[i] = step[n] > 0 ? cost_ : 0;
        is_free_[i] = false;
        free_indices_.erase(free_indices_.begin() + n);
        factor_.erase_row(n);
      }
      if (step_size == 1) return;
    }
  }

  const SvmKernel<T> kernel_;
  const int target_count_, vector_count_;
  const double cost_;
  double* const alphas_;
  std::vector<double> slack_;
  double rounding_error_ = 0;  // the rounding error of a slack
  std::vector<char> is_free_;
  std::vector<int> free_indices_;
  CholeskyFactor factor_;
};

}  // namespace

template <class T>
double solve_dual(SvmKernel<T> kernel, double cost, double tolerance, double max_rounding_error,
                  double* alphas) {
  return ActiveSetSolver<T>(kernel, cost, alphas).solve(tolerance, max_rounding_error);
}

template double solve_dual(SvmKernel<float>, double, double, double, double*);
template double solve_dual(SvmKernel<double>, double, double, double, double*);

}  // namespace kp
