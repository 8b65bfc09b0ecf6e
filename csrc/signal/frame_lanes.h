// Helpers for processing one frame or one bin per vector lane, so that serial recursions run at
// full vector width. For *.simd.cpp files only. All functions are reentrant.
#pragma once

#include <new>

#include "base/buffer.h"
#include "base/transpose.h"

namespace kp {
namespace {

// Owning, uninitialized, 64-byte aligned array of `size` elements, for use by one thread. Replaces
// Buffer, which SIMD code must not instantiate (see base/simd.h).
template <class T>
class ScratchBuffer {
 public:
  explicit ScratchBuffer(size_t size)
      : data_(static_cast<T*>(::operator new(size * sizeof(T), kAlignment))) {}
  ScratchBuffer(const ScratchBuffer&) = delete;
  ~ScratchBuffer() { ::operator delete(data_, kAlignment); }
  operator T*() const { return data_; }

 private:
  static constexpr std::align_val_t kAlignment{64};
  T* data_;
};

// Returns Σ get_term(i) over [0, count), with four accumulators to hide the addition latency.
template <class GetTerm>
inline SimdFloat sum_terms(int count, GetTerm get_term) {
  SimdFloat a = {}, b = {}, c = {}, d = {};
  int i = 0;
  for (; i + 4 <= count; i += 4)
    a += get_term(i), b += get_term(i + 1), c += get_term(i + 2), d += get_term(i + 3);
  for (; i < count; ++i) a += get_term(i);
  return (a + b) + (c + d);
}

// Returns Σ weights[i] · values[i] over [0, count).
inline SimdFloat compute_weighted_sum(const float* weights, const SimdFloat* values, int count) {
  return sum_terms(count, [=](int i) { return weights[i] * values[i]; });
}

// The nonzero range of each row of a borrowed filter matrix (band_count, bin_count).
class FilterBank {
 public:
  explicit FilterBank(ConstMatrixView filters) : filters_(filters), ranges_(filters.rows) {
    for (int band = 0; band < filters.rows; ++band) {
      Range range = {0, filters.cols};
      while (range.begin < range.end && filters[band][range.begin] == 0) ++range.begin;
      while (range.begin < range.end && filters[band][range.end - 1] == 0) --range.end;
      ranges_[band] = range;
    }
  }

  // Returns the product of filter `band` with `power` (bin_count).
  SimdFloat compute_energy(int band, const SimdFloat* power) const {
    const auto [begin, end] = ranges_[band];
    return compute_weighted_sum(filters_[band] + begin, power + begin, end - begin);
  }

 private:
  struct Range {
    int begin, end;
  };
  const ConstMatrixView filters_;
  ScratchBuffer<Range> ranges_;
};

// Returns the maximum of `get_values(load_at)` over indices [0, size), or -infinity if there are
// none. `load_at` is as in for_each_vector.
template <class GetValues>
inline float find_max(int size, GetValues get_values) {
  SimdFloat maxima = splat(-__builtin_inff());
  for_each_vector(
      size, [&](int, auto load_at) { maxima = max(maxima, get_values(load_at) - SimdFloat{}); });
  return max_lanes(maxima);
}

// Returns values[indices[lane]] in each lane.
template <int... Lane>
inline SimdFloat gather(const float* values, SimdInt32 indices,
                        std::integer_sequence<int, Lane...>) {
  return SimdFloat{values[indices[Lane]]...};
}
inline SimdFloat gather(const float* values, SimdInt32 indices) {
  return gather(values, indices, std::make_integer_sequence<int, kFloatLanes>());
}

// Returns a bit for each true lane of the comparison result `is_true`, with lane 0 in bit 0.
inline uint32_t get_lane_mask(SimdInt32 is_true) {
#if defined(__AVX512DQ__)
  return __builtin_ia32_cvtd2mask512(is_true);
#elif defined(__AVX2__)
  return __builtin_ia32_movmskps256((SimdFloat)is_true);
#else
  uint32_t mask = 0;
  for (int lane = 0; lane < kFloatLanes; ++lane) mask |= is_true[lane] & 1 << lane;
  return mask;
#endif
}

// Writes to `indices` each i + lane for which lane `lane` of `test(i)` is true, and returns their
// count. i runs over [begin, end) in steps of kFloatLanes, which divides end - begin.
template <class Test>
inline int list_true_indices(int begin, int end, int* indices, Test test) {
  int count = 0;
  for (int first = begin; first < end; first += 64) {
    uint64_t mask = 0;
    for (int i = first; i < min(first + 64, end); i += kFloatLanes)
      mask |= uint64_t{get_lane_mask(test(i))} << (i - first);
    for (; mask; mask &= mask - 1) indices[count++] = first + __builtin_ctzll(mask);
  }
  return count;
}

// Returns log(x) for normal x > 0, from the exponent and the atanh series of a mantissa in [√½,
// √2); std::log does not vectorize.
inline SimdFloat log_positive(SimdFloat x) {
  constexpr int32_t kSqrtHalfBits = 0x3f3504f3;
  const SimdInt32 exponent = ((SimdInt32)x - kSqrtHalfBits) >> 23;
  const SimdFloat mantissa = (SimdFloat)((SimdInt32)x - exponent * (1 << 23));
  const SimdFloat s = (mantissa - 1.f) / (mantissa + 1.f), s2 = s * s;
  const SimdFloat series = (((s2 * (2.f / 9) + 2.f / 7) * s2 + 2.f / 5) * s2 + 2.f / 3) * s2 + 2.f;
  return __builtin_convertvector(exponent, SimdFloat) * 0.693147181f + s * series;
}

}  // namespace
}  // namespace kp
