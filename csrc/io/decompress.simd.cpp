#include "io/decompress.h"

#include "base/simd.h"

namespace kp {

template <>
void decompress_columns<kIsa>(const float* quantiles, const uint8_t* codes, MatrixView<float> out) {
  constexpr int kBlockRows = 128;  // keeps the output block in the L1 cache
  float column[kBlockRows];
  for (ptrdiff_t first_row = 0; first_row < out.rows; first_row += kBlockRows) {
    const int rows = min<ptrdiff_t>(kBlockRows, out.rows - first_row);
    for (int col = 0; col < out.cols; ++col) {
      const float* q = quantiles + 4 * ptrdiff_t{col};
      const float low_step = (q[1] - q[0]) / 64, middle_step = (q[2] - q[1]) / 128,
                  high_step = (q[3] - q[2]) / 63;
      const uint8_t* src = codes + col * out.rows + first_row;
      for (int row = 0; row < rows; ++row) {
        const int code = src[row];
        column[row] = q[1] + low_step * min(code - 64, 0) +
                      middle_step * min(max(code - 64, 0), 128) + high_step * max(code - 192, 0);
      }
      float* dst = out[first_row] + col;
#pragma GCC unroll 8
      for (int row = 0; row < rows; ++row) dst[row * ptrdiff_t{out.cols}] = column[row];
    }
  }
}

}  // namespace kp
