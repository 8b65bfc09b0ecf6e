// Merging of sparse statistics into dense ones.
#pragma once

#include "base/buffer.h"

namespace kp {

// Adds row i of `rows` to row ids[i] of `total`, which has as many columns. Reentrant.
void scatter_add_rows(ConstMatrixView rows, const int32_t* ids, MatrixView<double> total);

}  // namespace kp
