#include "adapt/regression_stats.h"

#include <algorithm>

#include "adapt/scatter.h"

namespace kp {
namespace {

// Gaussians below this fraction of their class's occupancy have no measurable effect on a
// transform.
constexpr double kMinOccupancyRatio = 2e-7;

}  // namespace

RegressionStats accumulate_mllr_stats(const DiagGmmSet& model, RegressionClasses classes,
                                      const int32_t* gaussians, ConstMatrixView moments,
                                      bool use_int16) {
  const int dim = model.dim();
  RegressionStats stats(classes.count, dim);
  std::vector<std::vector<int32_t>> class_rows(classes.count);
  for (int32_t row = 0; row < moments.rows; ++row)
    if (const int32_t c = classes.gaussian_to_class[gaussians[row]]; c >= 0)
      class_rows[c].push_back(row);

  ScatterAccumulator scatter(dim, use_int16);
  std::vector<ScatterSample> samples;
  for (int c = 0; c < classes.count; ++c) {
    double class_occupancy = 0;
    for (const int32_t row : class_rows[c]) class_occupancy += moments[row][dim];
    stats.counts[c] = class_occupancy;
    // Branchless, because the occupancy test is unpredictable.
    samples.resize(class_rows[c].size());
    size_t kept_count = 0;
    for (const int32_t row : class_rows[c]) {
      samples[kept_count] = {model.get_mean(gaussians[row]), model.precisions()[gaussians[row]],
                             moments[row]};
      kept_count += moments[row][dim] > kMinOccupancyRatio * class_occupancy;
    }
    samples.resize(kept_count);
    scatter.accumulate(stats, c, samples);
  }
  return stats;
}

RegressionStats accumulate_cmllr_stats(const DiagGmmSet& model, RegressionClasses classes,
                                       ConstMatrixView features, PosteriorsView posteriors,
                                       const float* pdf_weights, bool use_int16) {
  const ConstMatrixView precisions = model.precisions();
  const int width = precisions.cols;
  RegressionStats stats(classes.count, model.dim());

  // Σ γ [1/σ², μ/σ²] for each (class, frame) pair with nonzero occupancy.
  Buffer<float> sums, block_sums, occupancies;
  sums.reserve(2 * features.rows * width);
  std::vector<int32_t> slots(classes.count * features.rows, -1), pdf_classes;
  int32_t cached_first_gaussian = -1;  // identifies the pdf that pdf_classes describes

  model.for_each_block(features, posteriors, pdf_weights, [&](const FrameBlock& block) {
    const int32_t* gaussian_to_class = classes.gaussian_to_class + block.first_gaussian;
    if (std::exchange(cached_first_gaussian, block.first_gaussian) != block.first_gaussian) {
      pdf_classes.assign(gaussian_to_class, gaussian_to_class + block.gaussian_count);
      std::sort(pdf_classes.begin(), pdf_classes.end());
      pdf_classes.erase(std::unique(pdf_classes.begin(), pdf_classes.end()), pdf_classes.end());
    }
    const int frame_count = block.expanded.rows;
    block_sums.resize(frame_count * width);
    occupancies.resize(frame_count);

    for (const int c : pdf_classes) {
      if (c < 0) continue;
      block.sum_over_gaussians({precisions[block.first_gaussian], block.gaussian_count, width},
                               pdf_classes.size() > 1 ? gaussian_to_class : nullptr, c,
                               {block_sums.data(), frame_count, width}, occupancies.data());
      for (int n = 0; n < frame_count; ++n) {
        if (occupancies[n] == 0) continue;
        stats.counts[c] += occupancies[n];
        const float* src = &block_sums[n * width];
        if (int32_t& slot = slots[c * features.rows + block.frames[n]]; slot < 0) {
          slot = sums.size() / width;
          sums.resize(sums.size() + width);
          std::copy_n(src, width, &sums[size_t(slot) * width]);
        } else {
          float* dst = &sums[size_t(slot) * width];
          std::transform(src, src + width, dst, dst, std::plus());
        }
      }
    }
  });

  ScatterAccumulator scatter(model.dim(), use_int16);
  std::vector<ScatterSample> samples;
  for (int c = 0; c < classes.count; ++c) {
    const int32_t* frame_to_slot = slots.data() + c * features.rows;
    samples.clear();
    for (int32_t t = 0; t < features.rows; ++t)
      if (frame_to_slot[t] >= 0)
        samples.push_back({features[t], &sums[size_t(frame_to_slot[t]) * width], nullptr});
    scatter.accumulate(stats, c, samples);
  }
  return stats;
}

}  // namespace kp
