#include "base/gemm.h"

#include "base/tile.h"

namespace kp {
namespace {

// The largest tile of C that stays in registers.
constexpr int kTileRows = kIsa == Isa::avx512 ? 8 : 4;
constexpr int kTileVectors = 3;

template <int Vectors, int Rows = kTileRows>
void multiply_panel(const GemmArguments& arguments, int col, ptrdiff_t row = 0) {
  const GemmArguments args = arguments;  // a local copy, which stores to C cannot alias
  for (; row + Rows <= args.m; row += Rows) {
    const float *a = args.a + row * args.a_row_stride, *b = args.b + col;
    float* const c = args.c + row * args.c_stride + col;
    multiply_tile<Rows, Vectors>(
        args.k,
        [&](ptrdiff_t k, int r) { return splat(a[k * args.a_col_stride + r * args.a_row_stride]); },
        [&](ptrdiff_t k, int v) { return load(b + k * args.b_stride + v * kFloatLanes); },
        [&](int r, int v, SimdFloat sum) {
          float* const dst = c + r * args.c_stride + v * kFloatLanes;
          store(dst, args.accumulate ? load(dst) + sum : sum);
        });
  }
  if constexpr (Rows > 1)
    if (row < args.m) multiply_panel<Vectors, Rows - 1>(arguments, col, row);
}

}  // namespace

template <>
void multiply<kIsa>(const GemmArguments& arguments) {
  for (int col = 0; col < arguments.n;) {
    // A one-vector panel is bound by load latency, so the last four vectors are split 2 + 2.
    const int remaining = (arguments.n - col) / kFloatLanes,
              vector_count = remaining == 4 ? 2 : min(remaining, kTileVectors);
    if (vector_count == kTileVectors) multiply_panel<kTileVectors>(arguments, col);
    if (vector_count == 2) multiply_panel<2>(arguments, col);
    if (vector_count == 1) multiply_panel<1>(arguments, col);
    col += vector_count * kFloatLanes;
  }
}

}  // namespace kp
