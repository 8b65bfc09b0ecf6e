#include "vad/nearest_frames.h"

#include "signal/frame_lanes.h"

namespace kp {

template <>
void compute_nearest_distances<kIsa>(ConstMatrixView levels, const bool* is_reference,
                                     MatrixView<const int64_t> queries, float* distances) {
  // The reference frames are packed, so that those of any range are contiguous.
  ScratchBuffer<int> packed_indices(levels.cols + 1);
  packed_indices[0] = 0;
  for (int t = 0; t < levels.cols; ++t) packed_indices[t + 1] = packed_indices[t] + is_reference[t];
  const ptrdiff_t stride = packed_indices[levels.cols] + 1;
  ScratchBuffer<float> references(levels.rows * stride);
  for (int band = 0; band < levels.rows; ++band)
    for (int t = 0; t < levels.cols; ++t)
      references[band * stride + packed_indices[t]] = levels[band][t];

  for (ptrdiff_t q = 0; q < queries.rows; ++q) {
    const int64_t frame = queries[q][0];
    const int begin = packed_indices[queries[q][1]], end = packed_indices[queries[q][2]];
    const float min_square = -find_max(end - begin, [&](auto load_at) {
      decltype(load_at(references)) sum = {};
      for (int band = 0; band < levels.rows; ++band) {
        const auto difference = load_at(references + band * stride + begin) - levels[band][frame];
        sum -= difference * difference;
      }
      return sum;
    });
    distances[q] = __builtin_sqrtf(min_square / levels.rows);
  }
}

}  // namespace kp
