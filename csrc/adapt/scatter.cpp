#include "adapt/scatter.h"

#include <algorithm>
#include <cmath>

#include "adapt/solve.h"

namespace kp {
namespace {

constexpr int kCellCount = ScatterBlock::kCellCount, kTileRows = ScatterBlock::kTileRows;
constexpr size_t kMaxChunkSamples = 128 * kCellCount;
constexpr int kMinInt16Samples = 1000;
constexpr double kMaxRelativeError = 5e-4;  // relative to the smallest eigenvalue

MatrixView<float> assign_zeros(Buffer<float>& buffer, int rows, int cols) {
  buffer.assign(size_t(rows) * cols, 0);
  return {buffer.data(), rows, cols};
}

double sum_lane_pair(const float* pairs, int i) { return pairs[2 * i] + pairs[2 * i + 1]; }

}  // namespace

ScatterAccumulator::ScatterAccumulator(int dim, bool use_int16)
    : use_int16_(use_int16), center_(dim), centered_(size_t(get_packed_size(dim + 1)) * dim) {
  const int width = get_padded_size(2 * dim), size = dim + 1;
  const auto scales = assign_zeros(scales_, 3, width + kTileRows);
  block_.dim = dim;
  block_.center = center_.data();
  block_.w = assign_zeros(w_, kCellCount, width);
  block_.r = assign_zeros(r_, kCellCount, width);
  block_.xi = assign_zeros(xi_, size + kTileRows, 2 * kCellCount);
  block_.products = assign_zeros(products_, kTileRows, 2 * kCellCount);
  block_.w_scales = scales[0];
  block_.r_scales = scales[1];
  block_.xi_scales = scales[2];
}

void ScatterAccumulator::accumulate(RegressionStats& stats, int class_index,
                                    const std::vector<ScatterSample>& samples) {
  const int dim = block_.dim;
  const size_t sample_count = samples.size(),
               center_sample_count = std::min<size_t>(sample_count, 64);
  std::fill(center_.begin(), center_.end(), 0);
  for (size_t n = 0; n < center_sample_count; ++n)
    for (int d = 0; d < dim; ++d)
      center_[d] += samples[n * sample_count / center_sample_count].x[d] / center_sample_count;

  const size_t chunk_count = (sample_count + kMaxChunkSamples - 1) / kMaxChunkSamples;
  bool quantized =
      use_int16_ && sample_count >= kMinInt16Samples && get_active_isa() != Isa::baseline;
  for (size_t chunk = 0; chunk < chunk_count; ++chunk) {
    const size_t first = chunk * sample_count / chunk_count,
                 count = (chunk + 1) * sample_count / chunk_count - first;
    sum_chunk(&samples[first], count, quantized);
    if (quantized && !is_quantization_error_negligible())
      sum_chunk(&samples[first], count, quantized = false);
    add_uncentered(&stats.quadratic[class_index * centered_.size()],
                   &stats.linear[size_t(class_index) * (dim + 1) * dim]);
  }
}

void ScatterAccumulator::sum_chunk(const ScatterSample* samples, int count, bool quantized) {
  const int dim = block_.dim, size = dim + 1, step = quantized ? 2 * kCellCount : kCellCount;
  block_.quadratic = assign_zeros(quadratic_, get_packed_size(size) + kTileRows, block_.w.cols);
  block_.linear = assign_zeros(linear_, size + kTileRows, block_.w.cols);
  block_.error_variance = assign_zeros(error_variance_, size, block_.w.cols);
  for (int offset = 0; offset < count; offset += step) {
    block_.samples = samples + offset;
    block_.count = std::min(step, count - offset);
    block_.prefetch_count = std::min(step, count - offset - block_.count);
    block_.dither_offset = offset;
    (quantized ? KP_SIMD(add_scatter_int16) : KP_SIMD(add_scatter_float))(block_);
  }
  for (int element = 0; element < get_packed_size(size); ++element)
    for (int i = 0; i < dim; ++i)
      centered_[size_t(element) * dim + i] = sum_lane_pair(block_.quadratic[element], i);
}

bool ScatterAccumulator::is_quantization_error_negligible() {
  const int dim = block_.dim;
  std::vector<double> margins((dim + 1) * dim);
  for (int a = 0; a <= dim; ++a)
    for (int i = 0; i < dim; ++i)
      margins[a * dim + i] =
          std::sqrt(sum_lane_pair(block_.error_variance[a], i)) / kMaxRelativeError;
  const std::vector<int32_t> block_ids(dim);
  Buffer<double> scratch(RegressionProblem::get_scratch_size(dim));
  return KP_SIMD(is_positive_definite)(
      {dim, centered_.data(), nullptr, 0, block_ids.data(), 0, 0, scratch.data()}, margins.data());
}

// ξ = ξ' + c, where the last element of the center c is 0 and that of ξ' is 1.
void ScatterAccumulator::add_uncentered(double* quadratic, double* linear) const {
  const int dim = block_.dim;
  std::vector<double> c(center_.begin(), center_.end()), uncentered(dim);
  c.push_back(0);
  const double *centered = centered_.data(),
               *first_order = centered + size_t(get_packed_index(dim)) * dim;
  for (int a = 0; a <= dim; ++a) {
    for (int i = 0; i < dim; ++i) {
      uncentered[i] = first_order[a * dim + i] + c[a] * first_order[dim * dim + i];
      *linear++ += sum_lane_pair(block_.linear[a], i) + c[a] * sum_lane_pair(block_.linear[dim], i);
    }
    for (int b = 0; b <= a; ++b, quadratic += dim, centered += dim) {
      const double c_a = c[a], c_b = c[b];
      for (int i = 0; i < dim; ++i)
        quadratic[i] += centered[i] + c_a * first_order[b * dim + i] + c_b * uncentered[i];
    }
  }
}

}  // namespace kp
