// The frame loops of audio fingerprints: a SimHash per frame, and the spectral peaks. Spectra are
// zero before the first frame and after the last. All functions are reentrant.
#pragma once

#include "base/buffer.h"
#include "base/isa.h"

namespace kp {

constexpr int kCodeBits = 32;

// Bins [first_bin, first_bin + bin_count) of a spectrogram, and the frames to process. Borrowed.
struct LandmarkInput {
  ConstMatrixView power;     // (frame_count, at least first_bin + bin_count)
  const bool* is_selected;   // (frame_count)
  int first_bin, bin_count;  // bin_count is a multiple of kPadding
};

// Writes each selected frame's code to `codes` (frame_count), and 0 for the other frames. Column j
// of `projection` (bin_count, kCodeBits) sets bit j ^ 7 if the projected spectrum is larger
// `frame_radius` frames later than `frame_radius` frames earlier.
template <Isa>
void compute_landmark_codes(const LandmarkInput& input, const float* projection, int frame_radius,
                            uint32_t* codes);

// A peak is the maximum of the weighted power within frame_radius and bin_radius, where the lowest
// bin wins a tie. It exceeds min_ratio times the maximum of all bins within level_radius frames.
struct PeakConfig {
  const float* bin_weights;  // (bin_count), positive
  int frame_radius, bin_radius, level_radius;
  float min_ratio;
};

// Writes frame · bin_count + bin - first_bin for each peak of the selected frames, in ascending
// order, and returns their count. `peaks` has space for bin_count / (bin_radius + 1) + 1 per frame.
template <Isa>
ptrdiff_t find_spectral_peaks(const LandmarkInput& input, const PeakConfig& config, int64_t* peaks);

}  // namespace kp
