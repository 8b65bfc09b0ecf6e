#include "bindings/bindings.h"

#include "vad/nearest_frames.h"
#include "vad/segments.h"
#include "vad/spectral_cues.h"

namespace kp::bindings {
namespace {

Array<float> extract_spectral_cues(const Array<float>& power, int hop, const Array<float>& f0) {
  const ConstMatrixView spectra = make_view(power);
  require(spectra.cols == kVadBinCount && hop > 0 && f0.size() == (spectra.rows + hop - 1) / hop,
          "power must have 257 columns, and f0 a value for every hop-th row");
  Array<float> cues({ptrdiff_t{3}, f0.size()});
  call_without_gil([&, dst = make_mutable_view(cues)] {
    KP_SIMD(measure_harmonics)(spectra, hop, f0.data(), dst[0], dst[1]);
    KP_SIMD(measure_held_share)(spectra, hop, dst[2]);
  });
  return cues;
}

Array<float> find_nearest_distances(const Array<float>& levels, const Array<bool>& is_reference,
                                    const Array<int64_t>& queries) {
  const ConstMatrixView bands = make_view(levels);
  const auto rows = make_view(queries);
  require(is_reference.size() == bands.cols && rows.cols == 3,
          "is_reference must have a value per column of levels, and queries 3 columns");
  for (ptrdiff_t q = 0; q < rows.rows; ++q)
    require(0 <= rows[q][0] && rows[q][0] < bands.cols && 0 <= rows[q][1] &&
                rows[q][1] <= rows[q][2] && rows[q][2] <= bands.cols,
            "row ", q, " of queries is outside the ", bands.cols, " columns of levels");
  Array<float> distances(rows.rows);
  call_without_gil([&, dst = distances.mutable_data()] {
    KP_SIMD(compute_nearest_distances)(bands, is_reference.data(), rows, dst);
  });
  return distances;
}

}  // namespace

KP_SUBMODULE(vad, module) {
  module.def("measure_spectral_cues", extract_spectral_cues);
  module.def("compute_nearest_distances", find_nearest_distances);
  module.def("decode_segments", [](const Array<double>& evidence, double segment_cost) {
    Array<bool> is_speech(evidence.size());
    decode_segments(evidence.data(), evidence.size(), segment_cost, is_speech.mutable_data());
    return is_speech;
  });
}

}  // namespace kp::bindings
