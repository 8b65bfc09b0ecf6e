// In-register transposition of rows into vector lanes, which avoids scalar gathers. For *.simd.cpp
// files only. All functions are reentrant.
#pragma once

#include <utility>

#include "base/simd.h"

namespace kp {
namespace {

// Interleaves groups of `Unit` lanes, starting with `a`. Each `Span` lanes of the result come from
// the low (`Half` = 0) or high half of the same span of `a` and `b`.
template <int Unit, int Span, int Half, int... Lane>
inline SimdFloat interleave(SimdFloat a, SimdFloat b, std::integer_sequence<int, Lane...>) {
  return SimdFloat{(Lane / Unit % 2 ? b : a)[Lane / Span * Span + Half * Span / 2 +
                                             Lane % Span / (2 * Unit) * Unit + Lane % Unit]...};
}

// Writes a[0], b[0], a[1], b[1], ... to `dst`: 2 floats for scalars, 2 · kFloatLanes for vectors.
inline void store_interleaved(float* dst, float a, float b) { dst[0] = a, dst[1] = b; }
inline void store_interleaved(float* dst, SimdFloat a, SimdFloat b) {
  constexpr std::make_integer_sequence<int, kFloatLanes> kLanes;
  store(dst, interleave<1, kFloatLanes, 0>(a, b, kLanes));
  store(dst + kFloatLanes, interleave<1, kFloatLanes, 1>(a, b, kLanes));
}

// Transposes the square matrix of `Unit`-lane groups in each span of rows[0], rows[Unit], ...
template <int Unit, int Span>
[[gnu::always_inline]] inline void transpose_groups(SimdFloat* rows) {
  constexpr int kSize = Span / Unit;
  constexpr std::make_integer_sequence<int, kFloatLanes> kLanes;
  if constexpr (kSize > 1) {
#pragma GCC unroll 2
    for (int stage = 1; stage < kSize; stage *= 2) {
      SimdFloat interleaved[kSize];
#pragma GCC unroll 2
      for (int r = 0; r < kSize / 2; ++r) {
        const SimdFloat a = rows[r * Unit], b = rows[(r + kSize / 2) * Unit];
        interleaved[2 * r] = interleave<Unit, Span, 0>(a, b, kLanes);
        interleaved[2 * r + 1] = interleave<Unit, Span, 1>(a, b, kLanes);
      }
#pragma GCC unroll 4
      for (int r = 0; r < kSize; ++r) rows[r * Unit] = interleaved[r];
    }
  }
}

// Calls `visit(i, values)` for each i in [0, length), where values[lane] = get_row(lane)[i]. The
// last tile overlaps the previous one, so a column may be visited twice.
template <class GetRow, class Visit>
inline void for_each_column(int length, GetRow get_row, Visit visit) {
  if (length < kFloatLanes) {
    for (int i = 0; i < length; ++i) {
      SimdFloat values;
      for (int lane = 0; lane < kFloatLanes; ++lane) values[lane] = get_row(lane)[i];
      visit(i, values);
    }
    return;
  }
  for (int next = 0; next < length; next += kFloatLanes) {
    const int first = min(next, length - kFloatLanes);
    SimdFloat tile[kFloatLanes];
#pragma GCC unroll 16
    for (int lane = 0; lane < kFloatLanes; ++lane) tile[lane] = load(get_row(lane) + first);
    // Shuffles within 128 bits are the cheapest, so 4 × 4 blocks are transposed first.
#pragma GCC unroll 4
    for (int r = 0; r < kFloatLanes; r += 4) transpose_groups<1, 4>(tile + r);
#pragma GCC unroll 4
    for (int r = 0; r < 4; ++r) transpose_groups<4, kFloatLanes>(tile + r);
#pragma GCC unroll 16
    for (int r = 0; r < kFloatLanes; ++r) visit(first + r, tile[r]);
  }
}

}  // namespace
}  // namespace kp
