#include "signal/spectrogram.h"

#include "signal/fft.h"
#include "signal/lane_chunks.h"

namespace kp {

template <>
void compute_spectrogram<kIsa>(const Framing& framing, int fft_size, const float* window,
                               const float* twiddles, float* out) {
  const int nyquist_bin = fft_size / 2;
  ScratchBuffer<Complex> sample_pairs(nyquist_bin);
  ScratchBuffer<SimdFloat> power(nyquist_bin + 1);
  ScratchBuffer<float> unused_row(nyquist_bin + 1);
  PowerSpectrum power_spectrum(fft_size, twiddles);
  for (LaneChunks chunks(framing, fft_size, Boundary::zero); chunks.advance();)
    for (int step = 0; step < chunks.run_length(); ++step) {
      const SimdFloat* const x = chunks.samples() + step * framing.shift;
      for (int i = 0; i < nyquist_bin; ++i)
        sample_pairs[i] = {x[2 * i] * window[2 * i], x[2 * i + 1] * window[2 * i + 1]};

      float* rows[kFloatLanes];
      for (float*& row : rows) row = unused_row;
      chunks.for_each_lane(step, [&](int lane, ptrdiff_t frame) {
        rows[lane] = out + frame * (nyquist_bin + 1);
        prefetch(rows[lane], nyquist_bin + 1);
      });
      power_spectrum(sample_pairs, power);
      for (int lane = 0; lane < kFloatLanes; ++lane)
        rows[lane][nyquist_bin] = power[nyquist_bin][lane];
      for (int bin = 0; bin < nyquist_bin; bin += kFloatLanes)
        for_each_column(
            kFloatLanes, [&](int i) { return reinterpret_cast<const float*>(power + bin + i); },
            [&](int lane, SimdFloat bins) { store(rows[lane] + bin, bins); });
    }
}

template <>
void apply_filter_bank<kIsa>(ConstMatrixView power, const int64_t* frames, ConstMatrixView filters,
                             MatrixView<float> out) {
  const FilterBank filter_bank(filters);
  ScratchBuffer<SimdFloat> spectra(power.cols);
  for (int first = 0; first < out.cols; first += kFloatLanes) {
    const int count = min(kFloatLanes, out.cols - first);
    const float* rows[kFloatLanes];
    for (int lane = 0; lane < kFloatLanes; ++lane)
      rows[lane] = power[frames[first + min(lane, count - 1)]];
    for (int next = first + kFloatLanes; next < min(first + 2 * kFloatLanes, out.cols); ++next)
      prefetch(power[frames[next]], power.cols);
    for_each_column(
        power.cols, [&](int lane) { return rows[lane]; },
        [dst = &spectra[0]](int bin, SimdFloat column) { dst[bin] = column; });
    for (int band = 0; band < filters.rows; ++band) {
      const SimdFloat energies = filter_bank.compute_energy(band, spectra);
      if (count == kFloatLanes)
        store(out[band] + first, energies);
      else
        for (int lane = 0; lane < count; ++lane) out[band][first + lane] = energies[lane];
    }
  }
}

template <>
void find_frame_extremes<kIsa>(const float* samples, ptrdiff_t sample_count, int shift,
                               float* minima, float* maxima) {
  for (ptrdiff_t start = 0; start < sample_count; start += shift) {
    const float* const frame = samples + start;
    const int size = min<ptrdiff_t>(shift, sample_count - start);
    *minima++ = -find_max(size, [=](auto load_at) { return -load_at(frame); });
    *maxima++ = find_max(size, [=](auto load_at) { return load_at(frame); });
  }
}

}  // namespace kp
