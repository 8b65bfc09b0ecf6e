// The power spectrogram, and per-frame summaries of it and of the signal. All functions are
// reentrant.
#pragma once

#include "base/buffer.h"
#include "base/isa.h"
#include "signal/framing.h"

namespace kp {

// Writes |FFT(window · frame)|² to `out` (framing.frame_count, fft_size / 2 + 1). The signal is
// zero outside its samples. `window` has shape (fft_size), `twiddles` (fft_size, 2) holds
// exp(-2πik / fft_size), and fft_size is a multiple of 2 · kPadding.
template <Isa>
void compute_spectrogram(const Framing& framing, int fft_size, const float* window,
                         const float* twiddles, float* out);

// Writes filters · power[frames]ᵀ to `out` (band_count, frame_count). `filters` has shape
// (band_count, power.cols), and `frames` (out.cols) holds row indices of `power`.
template <Isa>
void apply_filter_bank(ConstMatrixView power, const int64_t* frames, ConstMatrixView filters,
                       MatrixView<float> out);

// Writes the extremes of each `shift` consecutive samples to `minima` and `maxima`, both of shape
// (ceil(sample_count / shift)).
template <Isa>
void find_frame_extremes(const float* samples, ptrdiff_t sample_count, int shift, float* minima,
                         float* maxima);

}  // namespace kp
