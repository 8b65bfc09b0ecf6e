// The spectral cues of the voice activity detector (VAD). `power` (frame_count, kVadBinCount) is
// the spectrogram of 8 kHz audio on the 16-bit scale. Cue frame t is its row t · hop, so each
// output has shape (ceil(frame_count / hop)). All functions are reentrant.
#pragma once

#include "base/buffer.h"
#include "base/isa.h"

namespace kp {

constexpr int kVadBinCount = 257;

// Measures the first 16 harmonics of each cue frame's `f0`, in Hz. `harmonic_counts` receives the
// soft count of those that exceed the valleys on both sides. `envelope_changes` receives the mean
// absolute deviation, in dB, of their level changes between the adjacent cue frames.
template <Isa>
void measure_harmonics(ConstMatrixView power, int hop, const float* f0, float* harmonic_counts,
                       float* envelope_changes);

// Writes the level-weighted share of each cue frame's spectral peaks that keep their frequency over
// four cue frames. Stationary background peaks, such as hum, do not count as held.
template <Isa>
void measure_held_share(ConstMatrixView power, int hop, float* held_shares);

}  // namespace kp
