#include "gmm/sparse_posteriors.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "base/transpose.h"

namespace kp {
namespace {

constexpr float kMinLogRatio = -11.5f;
constexpr int kMaxFrames = SparsePosteriors::kMaxFrames, kFrameVectors = kMaxFrames / kFloatLanes;
constexpr int kMaxSpanVectors = kIsa == Isa::avx512 ? 8 : 12;

// Returns a bit mask of the lanes that are greater than 0.
uint64_t get_positive_mask(SimdFloat values) {
#if defined(__AVX512F__)
  return _mm512_cmp_ps_mask(values, SimdFloat{}, _CMP_GT_OQ);
#elif defined(__AVX2__)
  return _mm256_movemask_ps((SimdFloat)(values > 0));
#else
  uint64_t bits = 0;
  for (int lane = 0; lane < kFloatLanes; ++lane) bits |= uint64_t{values[lane] > 0} << lane;
  return bits;
#endif
}

template <class Visit>
inline void for_each_bit(uint64_t bits, Visit visit) {
  for (; bits != 0; bits &= bits - 1) visit(__builtin_ctzll(bits));
}

// Calls `visit(zeroed_span, col)` on spans of whole vectors that cover `width` columns.
template <int Vectors = kMaxSpanVectors, class Visit>
void for_each_span(int width, Visit visit, int col = 0) {
  struct Span {
    SimdFloat vectors[Vectors];
  };
  for (; col + Vectors * kFloatLanes <= width; col += Vectors * kFloatLanes) visit(Span{}, col);
  if constexpr (Vectors > 1) for_each_span<Vectors - 1>(width, visit, col);
}

}  // namespace

template <>
void transpose_frames<kIsa>(MatrixView<const float> rows, MatrixView<float> columns) {
  for (int t = 0; t < columns.cols; t += kFloatLanes)
    for_each_column(
        columns.rows, [=](int lane) { return rows[min<int>(t + lane, rows.rows - 1)]; },
        [=](int i, SimdFloat values) { store(columns[i] + t, values); });
}

template <>
void compute_sparse_softmax<kIsa>(SparsePosteriors out, const float* weights,
                                  float* frame_log_likelihoods) {
  const MatrixView<float> rows = out.likelihoods;
  SimdFloat maxima[kFrameVectors], sums[kFrameVectors] = {};
  for (int v = 0; v < kFrameVectors; ++v) maxima[v] = load(rows[0] + v * kFloatLanes);
  for (int g = 1; g < rows.rows; ++g)
    for (int v = 0; v < kFrameVectors; ++v)
      maxima[v] = max(maxima[v], load(rows[g] + v * kFloatLanes));

  const uint64_t valid_mask = ~uint64_t{0} >> (kMaxFrames - out.frame_count);
  for (int g = 0; g < rows.rows; ++g) {
    uint64_t mask = 0;
#pragma GCC unroll 8
    for (int v = 0; v < kFrameVectors; ++v) {
      float* const values = rows[g] + v * kFloatLanes;
      const SimdFloat likelihoods = exp_nonpositive(load(values) - maxima[v], kMinLogRatio);
      store(values, likelihoods);
      sums[v] += likelihoods;
      mask |= get_positive_mask(likelihoods) << v * kFloatLanes;
    }
    out.frame_masks[g] = mask & valid_mask;
  }
  for (int t = 0; t < out.frame_count; ++t) {
    const float sum = sums[t / kFloatLanes][t % kFloatLanes];
    out.scales[t] = weights[t] / sum;
    frame_log_likelihoods[t] = maxima[t / kFloatLanes][t % kFloatLanes] + __builtin_logf(sum);
  }
}

template <>
void sum_sparse_over_frames<kIsa>(SparsePosteriors input, MatrixView<const float> frame_values,
                                  MatrixView<float> sums) {
  for_each_span(sums.cols, [=](auto zeros, int col) {
    for (int g = 0; g < input.likelihoods.rows; ++g) {
      if (input.frame_masks[g] == 0) continue;
      auto sum = zeros;
      for_each_bit(input.frame_masks[g], [&](int t) {
        const float* src = frame_values[t] + col;
        const SimdFloat posterior = splat(input.likelihoods[g][t]) * input.scales[t];
#pragma GCC unroll 12
        for (SimdFloat& vector : sum.vectors) vector += posterior * load(src), src += kFloatLanes;
      });
      float* dst = sums[g] + col;
#pragma GCC unroll 12
      for (SimdFloat vector : sum.vectors) store(dst, load(dst) + vector), dst += kFloatLanes;
    }
  });
}

template <>
void sum_sparse_over_gaussians<kIsa>(SparsePosteriors input,
                                     MatrixView<const float> gaussian_values,
                                     MatrixView<float> sums, float* occupancies) {
  for_each_span(sums.cols, [=](auto span, int col) {
    for (int g = 0; g < input.likelihoods.rows; ++g) {
      const float* src = gaussian_values[g] + col;
#pragma GCC unroll 12
      for (SimdFloat& vector : span.vectors) vector = load(src), src += kFloatLanes;
      for_each_bit(input.frame_masks[g], [&](int t) {
        float* dst = sums[t] + col;
        const SimdFloat posterior = splat(input.likelihoods[g][t]) * input.scales[t];
#pragma GCC unroll 12
        for (SimdFloat vector : span.vectors)
          store(dst, load(dst) + posterior * vector), dst += kFloatLanes;
      });
    }
  });
  SimdFloat frame_totals[kFrameVectors] = {};
  for (int g = 0; g < input.likelihoods.rows; ++g)
    for (int v = 0; v < kFrameVectors; ++v)
      frame_totals[v] += load(input.likelihoods[g] + v * kFloatLanes) *
                         static_cast<float>(input.frame_masks[g] != 0);
  for (int t = 0; t < input.frame_count; ++t)
    occupancies[t] = frame_totals[t / kFloatLanes][t % kFloatLanes] * input.scales[t];
}

}  // namespace kp
