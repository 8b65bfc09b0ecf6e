#include "signal/warp.h"

#include "signal/frame_lanes.h"

namespace kp {

template <>
void warp_by_rank<kIsa>(MatrixView<const float> features, int window, const float* table,
                        float* out) {
  ScratchBuffer<SimdFloat> columns(features.rows);
  for (int col = 0; col < features.cols; col += kFloatLanes) {
    const int width = min(kFloatLanes, features.cols - col);
    for (ptrdiff_t t = 0; t < features.rows; ++t) {
      columns[t] = SimdFloat{};
      __builtin_memcpy(columns + t, features[t] + col, width * sizeof(float));
    }
    for (ptrdiff_t t = 0; t < features.rows; ++t) {
      const ptrdiff_t start = min(max<ptrdiff_t>(t - window / 2, 0), features.rows - window);
      const SimdFloat* window_values = columns + start;
      const SimdFloat value = columns[t];
      SimdInt32 less_counts[2] = {}, greater_counts[2] = {};
      const auto count_comparisons = [&](int i, int accumulator) {
        less_counts[accumulator] =
            window_values[i] < value ? less_counts[accumulator] + 1 : less_counts[accumulator];
        greater_counts[accumulator] = window_values[i] > value ? greater_counts[accumulator] + 1
                                                               : greater_counts[accumulator];
      };
      for (int i = 0; i + 1 < window; i += 2) count_comparisons(i, 0), count_comparisons(i + 1, 1);
      if (window % 2) count_comparisons(window - 1, 0);
      const SimdInt32 doubled_rank =
          less_counts[0] + less_counts[1] - greater_counts[0] - greater_counts[1] + (window - 1);
      for (int lane = 0; lane < width; ++lane)
        out[t * features.cols + col + lane] = table[doubled_rank[lane]];
    }
  }
}

}  // namespace kp
