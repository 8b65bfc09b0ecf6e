#include "posterior/phone_loop.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace kp {
namespace {

// Floor relative to a frame's best phone, so that some path has nonzero probability.
constexpr float kMinLogRatio = -60;

void normalize_sum(double* values, size_t state_count) {
  const double scale = 1 / std::accumulate(values, values + state_count, 0.0);
  for (size_t i = 0; i < state_count; ++i) values[i] *= scale;
}

}  // namespace

void compute_phone_loop_posteriors(MatrixView<const float> log_likelihoods, int states_per_phone,
                                   double self_loop_probability, MatrixView<float> posteriors) {
  const size_t frame_count = log_likelihoods.rows, phone_count = log_likelihoods.cols,
               state_count = phone_count * states_per_phone;
  if (!frame_count || !phone_count) return;
  std::vector<double> likelihoods(frame_count * phone_count);
  for (size_t t = 0; t < frame_count; ++t) {
    const float* row = log_likelihoods[t];
    const float max_log_likelihood = *std::max_element(row, row + phone_count);
    for (size_t p = 0; p < phone_count; ++p)
      likelihoods[t * phone_count + p] =
          std::exp(std::max(row[p] - max_log_likelihood, kMinLogRatio));
  }

  // State s of phone p has index s * phone_count + p, so a forward transition adds phone_count.
  const size_t last_state_offset = state_count - phone_count;
  auto compute_mean = [&](const double* values) {
    return std::accumulate(values, values + phone_count, 0.0) / phone_count;
  };
  auto apply_emissions = [&](double* values, size_t t) {
    for (size_t first = 0; first < state_count; first += phone_count)
      for (size_t p = 0; p < phone_count; ++p)
        values[first + p] *= likelihoods[t * phone_count + p];
    normalize_sum(values, state_count);
  };

  std::vector<double> alphas(frame_count * state_count, 1);
  apply_emissions(alphas.data(), 0);
  for (size_t t = 1; t < frame_count; ++t) {
    double* current = &alphas[t * state_count];
    const double *previous = current - state_count,
                 entry_probability = compute_mean(previous + last_state_offset);
    for (size_t i = 0; i < state_count; ++i)
      current[i] = self_loop_probability * previous[i] +
                   (1 - self_loop_probability) *
                       (i < phone_count ? entry_probability : previous[i - phone_count]);
    apply_emissions(current, t);
  }

  std::vector<double> beta(state_count, 1);
  for (size_t t = frame_count; t-- > 0;) {
    double* gamma = &alphas[t * state_count];
    for (size_t i = 0; i < state_count; ++i) gamma[i] *= beta[i];
    normalize_sum(gamma, state_count);
    for (size_t i = phone_count; i < state_count; ++i) gamma[i % phone_count] += gamma[i];
    std::copy(gamma, gamma + phone_count, posteriors[t]);

    apply_emissions(beta.data(), t);
    const double exit_probability = compute_mean(beta.data());
    for (size_t i = 0; i < state_count; ++i)
      beta[i] = self_loop_probability * beta[i] +
                (1 - self_loop_probability) *
                    (i < last_state_offset ? beta[i + phone_count] : exit_probability);
  }
}

}  // namespace kp
