#include "gmm/scatter_add.h"

namespace kp {

void scatter_add_rows(ConstMatrixView rows, const int32_t* ids, MatrixView<double> total) {
  for (ptrdiff_t row = 0; row < rows.rows; ++row)
    for (int col = 0; col < rows.cols; ++col) total[ids[row]][col] += rows[row][col];
}

}  // namespace kp
