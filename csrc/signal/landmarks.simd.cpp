#include "signal/landmarks.h"

#include "base/gemm.h"
#include "signal/frame_lanes.h"

namespace kp {
namespace {

// Calls `visit(begin, end)` for disjoint frame ranges that cover all within `radius` of a selected
// frame.
template <class Visit>
void for_each_context_range(const LandmarkInput& input, int radius, Visit visit) {
  constexpr int kMaxRangeLength = 64;  // keeps a range's spectra in the cache
  const ptrdiff_t frame_count = input.power.rows;
  ptrdiff_t begin = 0, end = 0;
  for (ptrdiff_t frame = 0; frame < frame_count; ++frame) {
    if (!input.is_selected[frame]) continue;
    if (frame - radius > end || end - begin >= kMaxRangeLength) {
      visit(begin, end);
      begin = max(end, frame - radius);
    }
    end = min(frame + radius + 1, frame_count);
  }
  visit(begin, end);
}

// Whether time_maxima[bin] is the first maximum within `radius` bins.
bool is_first_maximum(const float* time_maxima, int bin, int bin_count, int radius) {
  bool is_maximum = bin > 0;
  for (int distance = 1; distance <= radius; ++distance)
    is_maximum &= (time_maxima[bin] > time_maxima[max(bin - distance, 0)]) &
                  (time_maxima[bin] >= time_maxima[min(bin + distance, bin_count - 1)]);
  return is_maximum;
}

}  // namespace

template <>
void compute_landmark_codes<kIsa>(const LandmarkInput& input, const float* projection,
                                  int frame_radius, uint32_t* codes) {
  const ptrdiff_t frame_count = input.power.rows, margin = frame_radius * kCodeBits;
  ScratchBuffer<float> padded(frame_count * kCodeBits + 2 * margin);
  float* const projected = padded + margin;
  for (ptrdiff_t i = 0; i < margin; ++i) padded[i] = projected[frame_count * kCodeBits + i] = 0;
  for_each_context_range(input, frame_radius, [&](ptrdiff_t begin, ptrdiff_t end) {
    multiply<kIsa>({int(end - begin), kCodeBits, input.bin_count,
                    input.power[begin] + input.first_bin, input.power.cols, 1, projection,
                    kCodeBits, projected + begin * kCodeBits, kCodeBits});
  });
  for (ptrdiff_t frame = 0; frame < frame_count; ++frame) {
    const float* const row = projected + frame * kCodeBits;
    uint32_t code = 0;
    for (int bit = 0; bit < kCodeBits && input.is_selected[frame]; bit += kFloatLanes)
      code |= get_lane_mask(load(row + margin + bit) > load(row - margin + bit)) << bit;
    // Reverses the bits of each byte.
    code = (code & 0x0f0f0f0f) << 4 | (code >> 4 & 0x0f0f0f0f);
    code = (code & 0x33333333) << 2 | (code >> 2 & 0x33333333);
    codes[frame] = (code & 0x55555555) << 1 | (code >> 1 & 0x55555555);
  }
}

template <>
ptrdiff_t find_spectral_peaks<kIsa>(const LandmarkInput& input, const PeakConfig& config,
                                    int64_t* peaks) {
  const ptrdiff_t frame_count = input.power.rows;
  const int bin_count = input.bin_count, stride = input.power.cols;
  const float *const power = input.power.data + input.first_bin, *const weights =
                                                                     config.bin_weights;
  ScratchBuffer<float> levels(frame_count), padded_maxima(bin_count + 2 * kPadding);
  ScratchBuffer<int> candidates(bin_count);
  for_each_context_range(input, config.level_radius, [&](ptrdiff_t begin, ptrdiff_t end) {
    for (ptrdiff_t frame = begin; frame < end; ++frame)
      levels[frame] = find_max(bin_count, [=, row = power + frame * stride](auto load_at) {
        return load_at(row) * load_at(weights);
      });
  });

  float* const time_maxima = padded_maxima + kPadding;
  time_maxima[-1] = time_maxima[bin_count] = 0;
  ptrdiff_t peak_count = 0;
  for (ptrdiff_t frame = 0; frame < frame_count; ++frame) {
    if (!input.is_selected[frame]) continue;
    const auto get_begin = [=](int radius) { return max<ptrdiff_t>(frame - radius, 0); };
    const auto get_end = [=](int radius) { return min(frame + radius + 1, frame_count); };
    const float* const nearby_levels = levels + get_begin(config.level_radius);
    const float floor =
        config.min_ratio * find_max(get_end(config.level_radius) - get_begin(config.level_radius),
                                    [=](auto load_at) { return load_at(nearby_levels); });

    const float *const first_row = power + get_begin(config.frame_radius) * stride,
                       *const end_row = power + get_end(config.frame_radius) * stride,
                       *const center_row = power + frame * stride;
    for (int bin = 0; bin < bin_count; bin += 2 * kFloatLanes) {
      const int next_bin = min(bin + kFloatLanes, bin_count - kFloatLanes);
      SimdFloat maxima = {}, next_maxima = {};
      for (const float* row = first_row; row < end_row; row += stride) {
        maxima = max(maxima, load(row + bin));
        next_maxima = max(next_maxima, load(row + next_bin));
      }
      store(time_maxima + bin, maxima * load(weights + bin));
      store(time_maxima + next_bin, next_maxima * load(weights + next_bin));
    }
    // The adjacent bins rule out most candidates without a branch.
    const int candidate_count = list_true_indices(0, bin_count, candidates, [&](int bin) {
      const SimdFloat center = load(center_row + bin) * load(weights + bin);
      return (center >= load(time_maxima + bin)) & (center > floor) &
             (center > load(time_maxima + bin - 1)) & (center >= load(time_maxima + bin + 1));
    });
    for (int i = 0; i < candidate_count; ++i)
      if (is_first_maximum(time_maxima, candidates[i], bin_count, config.bin_radius))
        peaks[peak_count++] = frame * bin_count + candidates[i];
  }
  return peak_count;
}

}  // namespace kp
