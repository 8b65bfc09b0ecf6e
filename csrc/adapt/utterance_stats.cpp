#include "adapt/utterance_stats.h"

#include <numeric>

namespace kp {
namespace {

// Calls `visit(t, row)`, where `row` is the first statistics row of frame t's utterance.
template <class Visit>
void for_each_frame(const AlignedUtterances& input, Visit visit) {
  for (int32_t u = 0; u < input.utterance_count; ++u)
    for (int32_t t = input.starts[u]; t < input.starts[u + 1]; ++t) visit(t, u * input.means.rows);
}

void standardize_frame(const AlignedUtterances& input, int32_t t, int32_t gaussian,
                       float* __restrict z) {
  const float *y = input.aligned.frames[t], *mean = input.means[gaussian];
  const float* scale = input.inverse_stddevs[gaussian];
  for (int d = 0; d < input.means.cols; ++d) z[d] = (y[d] - mean[d]) * scale[d];
}

}  // namespace

void accumulate_utterance_stats(const AlignedUtterances& input, float* counts,
                                MatrixView<float> sums) {
  const int dim = sums.cols;
  Buffer<float> z(dim);
  for_each_frame(input, [&](int32_t t, ptrdiff_t row) {
    for (int k = 0; k < input.aligned.gaussians.cols; ++k) {
      const int32_t gaussian = input.aligned.gaussians[t][k];
      const float posterior = input.aligned.weights[t][k];
      standardize_frame(input, t, gaussian, z.data());
      counts[row + gaussian] += posterior;
      float* sum = sums[row + gaussian];
      for (int d = 0; d < dim; ++d) sum[d] += posterior * z[d];
    }
  });
}

void accumulate_frame_gradients(const AlignedUtterances& input, const float* count_gradients,
                                MatrixView<const float> sum_gradients, MatrixView<float> out) {
  const int dim = out.cols, top_count = input.aligned.gaussians.cols;
  Buffer<float> standardized(top_count * dim), posterior_gradients(top_count);
  const MatrixView<float> z{standardized.data(), top_count, dim};
  for_each_frame(input, [&](int32_t t, ptrdiff_t row) {
    const int32_t* gaussians = input.aligned.gaussians[t];
    const float* posteriors = input.aligned.weights[t];
    for (int k = 0; k < top_count; ++k) {
      standardize_frame(input, t, gaussians[k], z[k]);
      posterior_gradients[k] = std::transform_reduce(
          z[k], z[k + 1], sum_gradients[row + gaussians[k]], count_gradients[row + gaussians[k]]);
    }
    const float mean_gradient =
        std::inner_product(posterior_gradients.begin(), posterior_gradients.end(), posteriors, 0.f);
    float* __restrict gradient = out[t];
    for (int k = 0; k < top_count; ++k) {
      const float *sum_gradient = sum_gradients[row + gaussians[k]],
                  *scale = input.inverse_stddevs[gaussians[k]];
      const float centered_gradient = posterior_gradients[k] - mean_gradient;
      for (int d = 0; d < dim; ++d)
        gradient[d] += posteriors[k] * scale[d] * (sum_gradient[d] - centered_gradient * z[k][d]);
    }
  });
}

}  // namespace kp
