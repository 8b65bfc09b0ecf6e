#include "bindings/framing.h"

#include "io/gsm.h"
#include "signal/cepstra.h"
#include "signal/pitch.h"
#include "signal/warp.h"

namespace kp::bindings {
namespace {

Array<float> extract_cepstra(const Array<float>& samples, ptrdiff_t first_sample, int shift,
                             ptrdiff_t frame_count, const Array<float>& window,
                             const Array<float>& twiddles, bool remove_dc_offset, float preemphasis,
                             const Array<float>& filters, const Array<float>& projection,
                             float compression, const Array<float>& lifter, bool use_energy,
                             bool raw_energy, float energy_floor) {
  const Framing framing = make_framing(samples, first_sample, shift, frame_count);
  const EnergyType energy = !use_energy  ? EnergyType::none
                            : raw_energy ? EnergyType::raw
                                         : EnergyType::windowed;
  const int window_size = window.size(), fft_size = twiddles.size() / 2, dim = lifter.size();
  const CepstraConfig config = {
      window_size,      fft_size,    window.data(),      twiddles.data(),
      remove_dc_offset, preemphasis, make_view(filters), make_view(projection),
      compression,      dim,         lifter.data(),      energy,
      energy_floor};
  require(0 < config.window_size && config.window_size <= config.fft_size &&
              config.fft_size == 2 * config.filters.cols && config.filters.rows > 0 &&
              config.filters.rows == config.projection.cols && 0 < config.dim &&
              config.dim <= config.projection.rows,
          "the shapes of window, twiddles, filters, projection and lifter are inconsistent");
  Array<float> out({frame_count, ptrdiff_t{config.dim}});
  call_without_gil(
      [&, dst = out.mutable_data()] { KP_SIMD(compute_cepstra)(config, framing, dst); });
  return out;
}

Array<float> extract_pitch(const Array<float>& samples, ptrdiff_t first_center, int shift,
                           ptrdiff_t frame_count, const Array<float>& taps, int window, int min_lag,
                           int max_lag, float lag_cost, float jump_cost, float range_cost,
                           float voicing_threshold) {
  const Framing framing = make_framing(samples, first_center, shift, frame_count);
  require(window >= 2 && 2 < min_lag && min_lag < max_lag,
          "expected window >= 2 and 2 < min_lag < max_lag");
  require(window % 2 == 0 && shift % 2 == 0 && max_lag - min_lag <= kMaxLagRange,
          "window and shift must be even, and max_lag - min_lag at most ", kMaxLagRange);
  const PitchConfig config = {taps.data(), int(taps.size()), window,     min_lag,          max_lag,
                              lag_cost,    jump_cost,        range_cost, voicing_threshold};
  Array<float> out({frame_count, ptrdiff_t{2}});
  call_without_gil([&, dst = out.mutable_data()] { KP_SIMD(track_pitch)(config, framing, dst); });
  return out;
}

Array<float> warp_features(const Array<float>& features, const Array<float>& table) {
  const MatrixView<const float> input = make_view(features);
  const int window = (table.size() + 1) / 2;
  require(table.size() % 2 == 1 && window <= input.rows,
          "table must have 2 * window - 1 values, with window <= frame_count");
  Array<float> out({input.rows, ptrdiff_t{input.cols}});
  float* const dst = out.mutable_data();
  call_without_gil([&] { KP_SIMD(warp_by_rank)(input, window, table.data(), dst); });
  return out;
}

Array<float> decode_gsm(const Array<uint8_t>& blocks) {
  const ptrdiff_t block_count = blocks.size() / kGsmBlockBytes;
  Array<float> samples(block_count * kGsmBlockSamples);
  call_without_gil(
      [&, dst = samples.mutable_data()] { decode_gsm_blocks(blocks.data(), block_count, dst); });
  return samples;
}

}  // namespace

KP_SUBMODULE(signal, module) {
  module.def("compute_cepstra", extract_cepstra, "samples"_a, "first_sample"_a, "shift"_a,
             "frame_count"_a, "window"_a, "twiddles"_a, "remove_dc_offset"_a, "preemphasis"_a,
             "filters"_a, "projection"_a, "compression"_a, "lifter"_a, "use_energy"_a,
             "raw_energy"_a, "energy_floor"_a);
  module.def("track_pitch", extract_pitch, "samples"_a, "first_center"_a, "shift"_a,
             "frame_count"_a, "taps"_a, "window"_a, "min_lag"_a, "max_lag"_a, "lag_cost"_a,
             "jump_cost"_a, "range_cost"_a, "voicing_threshold"_a);
  module.def("decode_gsm", decode_gsm);
  module.def("warp_features", warp_features, "features"_a, "table"_a);
}

}  // namespace kp::bindings
