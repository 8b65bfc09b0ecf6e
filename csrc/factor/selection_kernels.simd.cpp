#include "factor/selection_kernels.h"

#include "base/simd.h"

namespace kp {
namespace {

constexpr int kTileRows = kIsa == Isa::avx512 ? 8 : 5;  // limited by the register count

[[gnu::always_inline]] inline void update_log_sum_exp(SimdFloat value, float* maximum, float* sum) {
  const SimdFloat old_max = load(maximum), old_sum = load(sum), new_max = max(value, old_max);
  const SimdFloat ratio = exp_nonpositive(min(value, old_max) - new_max);
  store(sum, value > old_max ? old_sum * ratio + 1.f : old_sum + ratio);
  store(maximum, new_max);
}

}  // namespace

template <>
void score_selected_gaussians<kIsa>(const GaussianSelection& selection,
                                    MatrixView<const float> score_weights, MatrixView<float> out) {
  for (ptrdiff_t t = 0; t < selection.frames.rows; ++t)
    for (int rank = 0; rank < selection.ids.cols; ++rank) {
      const float *x = selection.frames[t],
                  *gaussian_weights = score_weights[selection.ids[t][rank]];
      SimdFloat sums = {};
      for (int d = 0; d < score_weights.cols; d += kFloatLanes)
        sums += load(x + d) * load(gaussian_weights + d);
      out[t][rank] = selection.log_posteriors[t][rank] + sum_lanes(sums);
    }
}

template <>
void accumulate_selected_moments<kIsa>(const GaussianSelection& selection,
                                       MatrixView<float> posteriors, MatrixView<float> moments) {
  for (ptrdiff_t t = 0; t < selection.frames.rows; ++t)
    for (int rank = 0; rank < selection.ids.cols; ++rank) {
      const float *x = selection.frames[t], weight = posteriors[t][rank];
      float* dst = moments[selection.ids[t][rank]];
      for (int d = 0; d < moments.cols; d += kFloatLanes)
        store(dst + d, load(dst + d) + weight * load(x + d));
    }
}

template <>
void accumulate_gaussian_scores<kIsa>(MatrixView<const float> frames, GaussianEntries entries,
                                      const float* tile, int model_count,
                                      LogSumExpTile* frame_sums) {
  for (int first = 0; first < entries.count; first += kTileRows)
    for (int lane = 0; lane < model_count; lane += 2 * kFloatLanes) {
      const float* x[kTileRows];
      SimdFloat values[kTileRows][2];
#pragma GCC unroll 8
      for (int row = 0; row < kTileRows; ++row) {
        const int entry = min(first + row, entries.count - 1);
        x[row] = frames[entries.frames[entry]];
        values[row][0] = values[row][1] = splat(entries.log_posteriors[entry]);
      }
      for (int d = 0; d < frames.cols; ++d) {
        const float* score_weights = tile + d * kTileModels + lane;
        const SimdFloat low = load(score_weights), high = load(score_weights + kFloatLanes);
#pragma GCC unroll 8
        for (int row = 0; row < kTileRows; ++row) {
          values[row][0] += x[row][d] * low;
          values[row][1] += x[row][d] * high;
        }
      }
#pragma GCC unroll 8
      for (int row = 0; row < kTileRows; ++row) {
        if (first + row >= entries.count) break;
        LogSumExpTile& dst = frame_sums[entries.frames[first + row]];
        update_log_sum_exp(values[row][0], dst.maxima + lane, dst.sums + lane);
        update_log_sum_exp(values[row][1], dst.maxima + lane + kFloatLanes,
                           dst.sums + lane + kFloatLanes);
      }
    }
}

template <>
void add_log_likelihood_ratios<kIsa>(const LogSumExpTile* frame_sums, int frame_count,
                                     int model_count, double* totals) {
  // Each sum is in [1, top_count], so a product of kFramesPerLog sums does not overflow and needs
  // only one logarithm.
  constexpr int kFramesPerLog = 32;
  for (int first = 0; first < frame_count; first += kFramesPerLog) {
    double products[kTileModels];
    for (double& product : products) product = 1;
    for (int t = first; t < min(first + kFramesPerLog, frame_count); ++t)
      for (int model = 0; model < model_count; ++model) {
        totals[model] += frame_sums[t].maxima[model];
        products[model] *= frame_sums[t].sums[model];
      }
    for (int model = 0; model < model_count; ++model)
      totals[model] += __builtin_log(products[model]);
  }
}

}  // namespace kp
