// Portable SIMD types and operations, for *.simd.cpp files only. All functions are reentrant.
//
// Such files must not instantiate library templates (std::vector, std::min): the linker keeps one
// copy of each, which could contain instructions that the CPU does not support.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/isa.h"

namespace kp {
namespace {

// The ISA of this translation unit, and its vector width in bytes and in lanes.
constexpr Isa kIsa = Isa::KP_ISA;
constexpr int kVectorBytes = kIsa == Isa::avx512 ? 64 : kIsa == Isa::avx2 ? 32 : 16;
constexpr int kFloatLanes = kVectorBytes / sizeof(float);
constexpr int kDoubleLanes = kVectorBytes / sizeof(double);

// One vector register. Casts between these types reinterpret the bits.
using SimdFloat = float __attribute__((vector_size(kVectorBytes)));
using SimdDouble = double __attribute__((vector_size(kVectorBytes)));
using SimdUint32 = uint32_t __attribute__((vector_size(kVectorBytes)));
using SimdInt32 = int32_t __attribute__((vector_size(kVectorBytes)));

// Unaligned load and store of one vector.
inline SimdFloat load(const float* src) {
  SimdFloat v;
  __builtin_memcpy(&v, src, sizeof v);
  return v;
}
inline SimdDouble load(const double* src) {
  SimdDouble v;
  __builtin_memcpy(&v, src, sizeof v);
  return v;
}
template <class Scalar, class Vector>
inline void store(Scalar* dst, Vector v) {
  __builtin_memcpy(dst, &v, sizeof v);
}

// Broadcasts `value` to all lanes.
inline SimdFloat splat(float value) { return value - SimdFloat{}; }

// Broadcasts src[0] to the even lanes and src[1] to the odd lanes.
inline SimdFloat splat_pair(const float* src) {
  using Pairs = uint64_t __attribute__((vector_size(kVectorBytes)));
  uint64_t pair;
  __builtin_memcpy(&pair, src, sizeof pair);
  return (SimdFloat)(pair - Pairs{});
}

// Minimum and maximum of scalars, or lane-wise of vectors.
template <class T>
inline T min(T a, T b) {
  return a < b ? a : b;
}
template <class T>
inline T max(T a, T b) {
  return a > b ? a : b;
}

// Calls `visit(i, load_at)` over indices [0, size), where `load_at(p)` loads a vector from p + i,
// or a scalar if size < kFloatLanes. The last vector overlaps the previous one, so no call may read
// what another writes.
template <class Visit>
inline void for_each_vector(int size, Visit visit) {
  if (size < kFloatLanes) {
    for (int i = 0; i < size; ++i) visit(i, [i](const float* p) { return p[i]; });
    return;
  }
  for (int next = 0; next < size; next += kFloatLanes) {
    const int i = min(next, size - kFloatLanes);
    visit(i, [i](const float* p) { return load(p + i); });
  }
}

// Horizontal reduction of `v` with the binary operation `reduce`, as a balanced tree.
template <class Scalar, class Vector, class Reduce>
inline Scalar reduce_lanes(Vector v, Reduce reduce) {
  if constexpr (sizeof v == 2 * sizeof(Scalar)) {
    return reduce(Scalar{v[0]}, Scalar{v[1]});
  } else {
    typedef Scalar Half __attribute__((vector_size(sizeof(Vector) / 2)));
    Half halves[2];
    __builtin_memcpy(halves, &v, sizeof v);
    return reduce_lanes<Scalar>(reduce(halves[0], halves[1]), reduce);
  }
}
// Horizontal sum and maximum.
inline float sum_lanes(SimdFloat v) {
  return reduce_lanes<float>(v, [](auto a, auto b) { return a + b; });
}
inline double sum_lanes(SimdDouble v) {
  return reduce_lanes<double>(v, [](auto a, auto b) { return a + b; });
}
inline float max_lanes(SimdFloat v) {
  return reduce_lanes<float>(v, [](auto a, auto b) { return a > b ? a : b; });
}

// Returns the dot product of two arrays of shape (size), which need no padding.
inline double dot(const double* a, const double* b, int size) {
  SimdDouble sums = {};
  int i = 0;
  for (; i + kDoubleLanes <= size; i += kDoubleLanes) sums += load(a + i) * load(b + i);
  double sum = sum_lanes(sums);
  for (; i < size; ++i) sum += a[i] * b[i];
  return sum;
}

// Returns the maximum of row[0, width), where `width` is a positive multiple of kFloatLanes.
inline float find_row_max(const float* row, int width) {
  SimdFloat maxima = load(row);
  for (int i = kFloatLanes; i < width; i += kFloatLanes) maxima = max(maxima, load(row + i));
  return max_lanes(maxima);
}

// Lane-wise square root.
inline SimdFloat sqrt_lanes(SimdFloat x) {
  for (int lane = 0; lane < kFloatLanes; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
  return x;
}
inline SimdDouble sqrt_lanes(SimdDouble x) {
  for (int lane = 0; lane < kDoubleLanes; ++lane) x[lane] = __builtin_sqrt(x[lane]);
  return x;
}

// Adding this to x, |x| < 2²², leaves round(x) in the low mantissa bits.
constexpr float kRoundingBias = 3 << 22;

// Returns exp(x) for x <= 0, accurate to 3e-7; std::exp does not vectorize. Returns 0 for x <=
// cutoff, which keeps denormals out of later products.
inline SimdFloat exp_nonpositive(SimdFloat x, float cutoff = -40) {
  const SimdFloat rounded = x * 1.44269504f + kRoundingBias, n = rounded - kRoundingBias;
  const SimdFloat r = x - n * 0.693147181f;
  SimdFloat series = r * 0.00829031483f + 0.0418979307f;
  series = series * r + 0.166676362f;
  series = series * r + 0.499991495f;
  series = (series * r + 0.999999707f) * r + 1.f;
  return x > cutoff ? (SimdFloat)((SimdUint32)series + ((SimdUint32)rounded << 23)) : SimdFloat{};
}

}  // namespace
}  // namespace kp
