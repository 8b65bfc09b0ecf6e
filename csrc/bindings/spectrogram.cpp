#include "bindings/framing.h"

#include "signal/landmarks.h"
#include "signal/spectrogram.h"

namespace kp::bindings {
namespace {

Array<float> extract_spectrogram(const Array<float>& samples, ptrdiff_t first_sample, int shift,
                                 ptrdiff_t frame_count, const Array<float>& window,
                                 const Array<float>& twiddles) {
  const Framing framing = make_framing(samples, first_sample, shift, frame_count);
  const int fft_size = window.size();
  require(fft_size > 0 && fft_size % (2 * kPadding) == 0 && twiddles.size() == 2 * fft_size,
          "window must have a multiple of 32 values, and twiddles a pair for each");
  Array<float> out({frame_count, ptrdiff_t{fft_size / 2 + 1}});
  call_without_gil([&, dst = out.mutable_data()] {
    KP_SIMD(compute_spectrogram)(framing, fft_size, window.data(), twiddles.data(), dst);
  });
  return out;
}

Array<float> extract_band_energies(const Array<float>& power, const Array<int64_t>& frames,
                                   const Array<float>& filters) {
  const ConstMatrixView spectra = make_view(power), weights = make_view(filters);
  require(weights.cols == spectra.cols && is_in_range(frames, 0, spectra.rows),
          "filters must have the columns of power, and frames must index its rows");
  Array<float> out({weights.rows, frames.size()});
  call_without_gil([&, dst = make_mutable_view(out)] {
    KP_SIMD(apply_filter_bank)(spectra, frames.data(), weights, dst);
  });
  return out;
}

Array<float> extract_frame_extremes(const Array<float>& samples, int shift) {
  require(samples.ndim() == 1 && shift > 0, "samples must have 1 axis, and shift must be positive");
  Array<float> out({ptrdiff_t{2}, (samples.size() + shift - 1) / shift});
  call_without_gil([&, dst = make_mutable_view(out)] {
    KP_SIMD(find_frame_extremes)(samples.data(), samples.size(), shift, dst[0], dst[1]);
  });
  return out;
}

LandmarkInput check_landmark_input(const Array<float>& power, const Array<bool>& is_selected,
                                   int first_bin, int bin_count) {
  const ConstMatrixView spectra = make_view(power);
  require(is_selected.size() == spectra.rows, "is_selected must have a value per row of power");
  require(first_bin >= 0 && bin_count > 0 && bin_count % kPadding == 0 &&
              first_bin + bin_count <= spectra.cols,
          "the bins must lie within power, and their count must be a multiple of 16");
  return {spectra, is_selected.data(), first_bin, bin_count};
}

Array<uint32_t> extract_landmark_codes(const Array<float>& power, const Array<bool>& is_selected,
                                       int first_bin, const Array<float>& projection,
                                       int frame_radius) {
  const ConstMatrixView matrix = make_view(projection);
  const LandmarkInput input = check_landmark_input(power, is_selected, first_bin, matrix.rows);
  require(matrix.cols == kCodeBits && frame_radius >= 0,
          "projection must have 32 columns, and frame_radius must not be negative");
  Array<uint32_t> codes(input.power.rows);
  call_without_gil([&, dst = codes.mutable_data()] {
    KP_SIMD(compute_landmark_codes)(input, matrix.data, frame_radius, dst);
  });
  return codes;
}

Array<int64_t> extract_spectral_peaks(const Array<float>& power, const Array<bool>& is_selected,
                                      int first_bin, const Array<float>& bin_weights,
                                      int frame_radius, int bin_radius, int level_radius,
                                      float min_ratio) {
  const LandmarkInput input =
      check_landmark_input(power, is_selected, first_bin, bin_weights.size());
  require(frame_radius >= 0 && bin_radius > 0 && level_radius >= 0,
          "bin_radius must be positive, and the other radii must not be negative");
  const PeakConfig config{bin_weights.data(), frame_radius, bin_radius, level_radius, min_ratio};
  Buffer<int64_t> peaks(input.power.rows * (input.bin_count / (bin_radius + 1) + 1));
  const ptrdiff_t count =
      call_without_gil([&] { return KP_SIMD(find_spectral_peaks)(input, config, peaks.data()); });
  return Array<int64_t>(count, peaks.data());
}

}  // namespace

KP_SUBMODULE(spectrogram, module) {
  module.def("compute_power", extract_spectrogram);
  module.def("apply_filter_bank", extract_band_energies);
  module.def("find_frame_extremes", extract_frame_extremes);
  module.def("compute_landmark_codes", extract_landmark_codes);
  module.def("find_spectral_peaks", extract_spectral_peaks);
}

}  // namespace kp::bindings
