#pragma once

#include <cstddef>

namespace kp {

// A borrowed mono signal and its frame positions, in samples. Frame t starts at first_sample + t *
// shift, which may be negative: each kernel extends the signal at both ends. Read-only, so threads
// may share it.
struct Framing {
  const float* samples;  // (sample_count)
  ptrdiff_t sample_count, first_sample, frame_count;
  int shift;
};

}  // namespace kp
