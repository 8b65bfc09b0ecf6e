#include "factor/gaussian_selection.h"

#include <algorithm>
#include <numeric>

#include "base/inverted_index.h"
#include "factor/selection_kernels.h"
#include "gmm/frame_kernels.h"

namespace kp {
namespace {

constexpr ptrdiff_t kBlockFrames = 8192;  // bounds memory use on long recordings

}  // namespace

double accumulate_adapted_stats(const GaussianSelection& selection,
                                MatrixView<const float> score_weights, MatrixView<float> posteriors,
                                MatrixView<float> moments) {
  std::fill(posteriors[0], posteriors[posteriors.rows], kLogZero);
  KP_SIMD(score_selected_gaussians)(selection, score_weights, posteriors);
  std::vector<float> ones(posteriors.rows, 1), log_ratios(posteriors.rows);
  KP_SIMD(softmax_rows)(posteriors, posteriors.cols, ones.data(), log_ratios.data());
  KP_SIMD(accumulate_selected_moments)(selection, posteriors, moments);
  return std::accumulate(log_ratios.begin(), log_ratios.end(), 0.);
}

std::vector<double> score_models(const GaussianSelection& selection, int32_t gaussian_count,
                                 const std::vector<const float*>& models) {
  const int width = selection.frames.cols;
  std::vector<double> totals(models.size());
  Buffer<float> tile(size_t(width) * kTileModels, 0);
  Buffer<LogSumExpTile> sums;
  LogSumExpTile initial_sums{};
  std::fill_n(initial_sums.maxima, kTileModels, kLogZero);

  for (ptrdiff_t first_frame = 0; first_frame < selection.frames.rows;
       first_frame += kBlockFrames) {
    const int frame_count = std::min(kBlockFrames, selection.frames.rows - first_frame);
    const auto [starts, frames, log_posteriors] = InvertedIndex(gaussian_count, [&](auto visit) {
      for (int t = 0; t < frame_count; ++t)
        for (int rank = 0; rank < selection.ids.cols; ++rank)
          visit(t, selection.ids[first_frame + t][rank],
                selection.log_posteriors[first_frame + t][rank]);
    });
    for (size_t first_model = 0; first_model < models.size(); first_model += kTileModels) {
      const int model_count = std::min<size_t>(kTileModels, models.size() - first_model);
      sums.assign(frame_count, initial_sums);
      for (int32_t g = 0; g < gaussian_count; ++g) {
        if (starts[g] == starts[g + 1]) continue;
        const GaussianEntries entries{&frames[starts[g]], &log_posteriors[starts[g]],
                                      starts[g + 1] - starts[g]};
        // Gathering the tile here lets each test side use its own subset of the models.
        for (int model = 0; model < model_count; ++model) {
          const float* score_weights = models[first_model + model] + ptrdiff_t{g} * width;
          for (int d = 0; d < width; d += kPadding) __builtin_prefetch(score_weights + width + d);
          for (int d = 0; d < width; ++d) tile[d * kTileModels + model] = score_weights[d];
        }
        KP_SIMD(accumulate_gaussian_scores)({selection.frames[first_frame], frame_count, width},
                                            entries, tile.data(), model_count, sums.data());
      }
      KP_SIMD(add_log_likelihood_ratios)(sums.data(), frame_count, model_count,
                                         &totals[first_model]);
    }
  }
  return totals;
}

}  // namespace kp
