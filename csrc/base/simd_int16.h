// Arithmetic on two int16 values per 32-bit lane, which AVX2 and AVX-512 multiply as fast as one
// float. Uses intrinsics because vector extensions cannot express these instructions. For
// *.simd.cpp files only. All functions are reentrant.
#pragma once

#ifdef __AVX2__
#include <immintrin.h>

#include "base/simd.h"

namespace kp {
namespace {

// Rounds `low` and `high`, which must be in the int16 range, into the two halves of each lane.
inline SimdInt32 pack_int16(SimdFloat low, SimdFloat high) {
  return (SimdInt32)(((SimdUint32)(low + kRoundingBias) & 0xffff) |
                     (SimdUint32)(high + kRoundingBias) << 16);
}

// multiply_int16 returns round(a · b / 2¹⁵) for each int16 element.
// multiply_add adds each lane's two int16 products to that lane of the int32 `sum`.
#ifdef __AVX512F__
inline SimdInt32 multiply_int16(SimdInt32 a, SimdInt32 b) {
  return (SimdInt32)_mm512_mulhrs_epi16((__m512i)a, (__m512i)b);
}
inline void multiply_add(SimdInt32& sum, SimdInt32 a, SimdInt32 b) {
  asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));  // GCC spills with the intrinsic
}
#else
inline SimdInt32 multiply_int16(SimdInt32 a, SimdInt32 b) {
  return (SimdInt32)_mm256_mulhrs_epi16((__m256i)a, (__m256i)b);
}
inline void multiply_add(SimdInt32& sum, SimdInt32 a, SimdInt32 b) {
  sum += (SimdInt32)_mm256_madd_epi16((__m256i)a, (__m256i)b);
  asm("" : "+x"(sum));  // stops GCC from computing all products first and spilling them
}
#endif

}  // namespace
}  // namespace kp
#endif
