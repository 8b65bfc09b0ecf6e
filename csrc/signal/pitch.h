// Pitch tracking by Viterbi search over each frame's peaks of the normalized cross-correlation
// function (NCCF). Hand-written with one frame per vector lane, so that peak picking vectorizes
// too.
#pragma once

#include "base/isa.h"
#include "signal/framing.h"

namespace kp {

constexpr int kMaxLagRange = 510;  // of max_lag - min_lag

// Options and a borrowed filter. Read-only, so threads may share it.
struct PitchConfig {
  // (tap_count) FIR band-pass filter that removes everything above a quarter of the sample rate.
  const float* taps;
  int tap_count;
  int window, min_lag, max_lag;  // in samples; window is even
  float lag_cost;                // fraction of a peak's height subtracted per unit of log lag
  float jump_cost;               // per unit of change in log lag between frames
  float range_cost;              // per unit of log lag outside the range around the median
  float voicing_threshold;       // minimum NCCF of the frames that determine that median
};

// Writes log(lag in samples) and the NCCF at that lag to `out` (framing.frame_count, 2). `framing`
// gives frame centers, not starts, and its shift is even. The signal is reflected at both ends.
// Reentrant.
template <Isa>
void track_pitch(const PitchConfig& config, const Framing& framing, float* out);

}  // namespace kp
