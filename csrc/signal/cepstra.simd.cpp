#include "signal/cepstra.h"

#include <cfloat>

#include "signal/fft.h"
#include "signal/lane_chunks.h"

namespace kp {
namespace {

// Removes the DC offset, pre-emphasizes, windows and zero-pads `x` into `dst`. Returns the energy
// that config.energy selects.
SimdFloat preprocess_frames(const CepstraConfig& config, const SimdFloat* x, SimdFloat* dst) {
  const int size = config.window_size;
  SimdFloat mean = {}, energy = {};
  if (config.remove_dc_offset) mean = sum_terms(size, [=](int i) { return x[i]; }) / float(size);
  if (config.energy == EnergyType::raw)
    energy = sum_terms(size, [=](int i) { return (x[i] - mean) * (x[i] - mean); });

  const float preemphasis = config.preemphasis, *window = config.window;
  SimdFloat previous = x[0] - mean;
  for (int i = 0; i < size; ++i) {
    const SimdFloat current = x[i] - mean;
    dst[i] = (current - preemphasis * previous) * window[i];
    previous = current;
  }
  for (int i = size; i < config.fft_size; ++i) dst[i] = SimdFloat{};

  if (config.energy == EnergyType::windowed)
    energy = sum_terms(size, [=](int i) { return dst[i] * dst[i]; });
  return energy;
}

// Applies the power law to log band energies, relative to the largest. Returns the log of that
// gain.
SimdFloat compress_bands(SimdFloat* bands, int count, float exponent) {
  SimdFloat max_log_energy = bands[0];
  for (int b = 1; b < count; ++b) max_log_energy = max(max_log_energy, bands[b]);
  for (int b = 0; b < count; ++b)
    bands[b] = exp_nonpositive((bands[b] - max_log_energy) * exponent);
  return max_log_energy * exponent;
}

// Levinson-Durbin: fills a[1 … order] of A(z) = 1 + Σ a[i] z^-i. Returns the residual energy.
SimdFloat compute_lpc(const SimdFloat* autocorrelation, int order, SimdFloat* a) {
  SimdFloat residual = autocorrelation[0];
  for (int m = 1; m <= order; ++m) {
    SimdFloat error = autocorrelation[m];
    for (int i = 1; i < m; ++i) error += a[i] * autocorrelation[m - i];
    const SimdFloat reflection = -error / residual;
    for (int i = 1, j = m - 1; i <= j; ++i, --j) {
      const SimdFloat low = a[i], high = a[j];
      a[i] = low + reflection * high;
      a[j] = high + reflection * low;
    }
    a[m] = reflection;
    residual *= max(1.f - reflection * reflection, splat(1e-5f));
  }
  return residual;
}

// Fills c[1 … count - 1] with the cepstrum of 1 / A(z).
void convert_lpc_to_cepstrum(const SimdFloat* a, int count, SimdFloat* c) {
  for (int n = 1; n < count; ++n) {
    SimdFloat sum = {};
    for (int k = 1; k < n; ++k) sum += float(k) * c[k] * a[n - k];
    c[n] = -a[n] - sum * (1.f / n);
  }
}

}  // namespace

template <>
void compute_cepstra<kIsa>(const CepstraConfig& config, const Framing& framing, float* out) {
  const int bin_count = config.fft_size / 2, band_count = config.filters.rows,
            projected_dim = config.projection.rows;
  const bool is_plp = config.compression != 0;
  const SimdFloat band_floor = splat(is_plp ? FLT_MIN : FLT_EPSILON);

  const FilterBank filter_bank(config.filters);
  ScratchBuffer<Complex> sample_pairs(bin_count);
  ScratchBuffer<SimdFloat> power(bin_count + 1), band_energies(band_count), features(projected_dim),
      lpc(projected_dim);
  PowerSpectrum power_spectrum(config.fft_size, config.twiddles);

  for (LaneChunks chunks(framing, config.window_size, Boundary::reflect); chunks.advance();)
    for (int step = 0; step < chunks.run_length(); ++step) {
      const SimdFloat energy =
          preprocess_frames(config, chunks.samples() + step * framing.shift, &sample_pairs[0].re);
      power_spectrum(sample_pairs, power);
      for (int b = 0; b < band_count; ++b)
        band_energies[b] = log_positive(max(filter_bank.compute_energy(b, power), band_floor));

      const SimdFloat log_gain =
          is_plp ? compress_bands(band_energies, band_count, config.compression) : SimdFloat{};
      for (int r = 0; r < projected_dim; ++r)
        features[r] = compute_weighted_sum(config.projection[r], band_energies, band_count);
      if (is_plp) {
        const SimdFloat residual = compute_lpc(features, projected_dim - 1, lpc);
        // Kaldi floors this C0 at 0.
        features[0] = max(log_gain + log_positive(max(residual, band_floor)), SimdFloat{});
        convert_lpc_to_cepstrum(lpc, config.dim, features);
      }

      for (int d = 0; d < config.dim; ++d) features[d] *= config.lifter[d];
      if (config.energy != EnergyType::none)
        features[0] = log_positive(max(energy, splat(max(config.energy_floor, FLT_EPSILON))));
      chunks.for_each_lane(step, [&](int lane, ptrdiff_t frame) {
        for (int d = 0; d < config.dim; ++d) out[frame * config.dim + d] = features[d][lane];
      });
    }
}

}  // namespace kp
