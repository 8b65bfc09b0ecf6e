#include "svm/support_vector_sum.h"

#include <algorithm>

#include "svm/row_kernels.h"

namespace kp {

template <class T>
void sum_support_vectors(MatrixView<const double> weights, MatrixView<const T> vectors,
                         MatrixView<double> sums) {
  std::vector<const T*> rows;
  std::vector<double> coefficients;
  std::vector<size_t> starts{0};
  for (ptrdiff_t model = 0; model < weights.rows; ++model) {
    for (int n = 0; n < weights.cols; ++n)
      if (weights[model][n] != 0)
        rows.push_back(vectors[n]), coefficients.push_back(weights[model][n]);
    starts.push_back(rows.size());
  }
  std::fill(sums[0], sums[sums.rows], 0);
  // Models share support vectors, so all of them process one column block while it is cached.
  constexpr int kBlockColumns = 512;
  for (int col = 0; col < vectors.cols; col += kBlockColumns) {
    const int width = std::min(kBlockColumns, vectors.cols - col);
    for (ptrdiff_t model = 0; model < weights.rows; ++model)
      add_weighted_rows(rows.data() + starts[model], coefficients.data() + starts[model],
                        starts[model + 1] - starts[model], width, sums[model] + col);
    for (const T*& row : rows) row += width;
  }
}

template void sum_support_vectors(MatrixView<const double>, MatrixView<const float>,
                                  MatrixView<double>);
template void sum_support_vectors(MatrixView<const double>, MatrixView<const double>,
                                  MatrixView<double>);

}  // namespace kp
