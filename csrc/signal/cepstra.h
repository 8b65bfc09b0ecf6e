// The frame loop of filter-bank, MFCC and PLP features; the caller computes the tables.
// Hand-written with one frame per vector lane, so that the FFT and the serial LPC recursions run at
// full vector width.
#pragma once

#include "base/buffer.h"
#include "base/isa.h"
#include "signal/framing.h"

namespace kp {

// Whether frame energy is unused, or measured before or after pre-emphasis and windowing.
enum class EnergyType { none, raw, windowed };

// Options and borrowed tables. Read-only, so threads may share it.
struct CepstraConfig {
  int window_size, fft_size;  // in samples; fft_size is even and at least window_size
  const float* window;        // (window_size)
  const float* twiddles;      // (fft_size, 2): real and imaginary parts of exp(-2πik / fft_size)
  bool remove_dc_offset;
  float preemphasis;                // x[i] -= preemphasis * x[i - 1]
  MatrixView<const float> filters;  // (band_count, fft_size / 2)
  // (at least dim, band_count). Maps log band energies to features or, for PLP, compressed band
  // energies to lpc_order + 1 autocorrelation coefficients.
  MatrixView<const float> projection;
  float compression;    // PLP's power-law exponent; 0 for other feature types
  int dim;              // output dimension
  const float* lifter;  // (dim) scale factors
  EnergyType energy;    // unless none, the log energy replaces feature 0
  float energy_floor;   // linear, in squared sample units
};

// Writes the features to `out` (framing.frame_count, config.dim). Reentrant.
template <Isa>
void compute_cepstra(const CepstraConfig& config, const Framing& framing, float* out);

}  // namespace kp
