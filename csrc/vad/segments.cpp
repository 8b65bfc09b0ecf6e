#include "vad/segments.h"

#include <algorithm>
#include <limits>

namespace kp {

void decode_segments(const double* evidence, ptrdiff_t frame_count, double segment_cost,
                     bool* is_speech) {
  std::fill_n(is_speech, frame_count, false);
  // The candidate segment, and the cumulative evidence at its two ends.
  ptrdiff_t start = 0, stop = 0;
  double lowest = std::numeric_limits<double>::infinity(), highest = -lowest, total = 0;
  for (ptrdiff_t t = 0; t < frame_count; total += evidence[t++]) {
    if (!(evidence[t] > 0)) continue;  // segments start and stop on positive frames
    const bool is_accepted = highest - lowest > segment_cost;
    if (total < (is_accepted ? highest - segment_cost : lowest)) {
      if (is_accepted) std::fill(is_speech + start, is_speech + stop, true);
      start = t, lowest = highest = total;
    }
    if (total + evidence[t] > highest) stop = t + 1, highest = total + evidence[t];
  }
  if (highest - lowest > segment_cost) std::fill(is_speech + start, is_speech + stop, true);
}

}  // namespace kp
