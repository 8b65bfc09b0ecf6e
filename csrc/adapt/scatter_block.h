// The weighted outer products of MLLR and CMLLR, which dominate their run time. Hand-written so
// that the products ξ_a ξ_b are formed tile by tile in the L1 cache; a BLAS call would need all of
// them in memory, and has no int16 form.
#pragma once

#include "base/buffer.h"
#include "base/isa.h"

namespace kp {

// Borrowed pointers to one sample `x` (dim) and its weights w and r; see RegressionStats.
// CMLLR: `moments` is null and `weights` (2 · dim) is [w, r].
// MLLR: `moments` (dim + 1) is [Σγo, Σγ] over frames o, `weights` (dim) is 1/σ², w = Σγ · weights
// and r = (Σγo - Σγ · x) · weights.
struct ScatterSample {
  const float *x, *weights, *moments;
};

// Arguments and scratch space of one kernel call, all borrowed from a ScatterAccumulator. Samples
// are paired in adjacent lanes, so that 40 dimensions fill whole vectors. `width` below is 2 · dim,
// padded.
struct ScatterBlock {
  // A cell is 32 bits: one float or two int16. kCellCount keeps a block's factors in the L1 cache.
  static constexpr int kCellCount = 96, kTileRows = 5;

  // `samples` has `count` samples to add, followed by `prefetch_count` to prefetch.
  int dim, count, prefetch_count;
  const ScatterSample* samples;
  const float* center;             // (dim), subtracted from x
  MatrixView<float> w, r;          // scratch, (kCellCount, width): a row per pair of samples
  MatrixView<float> xi, products;  // scratch, 2 * kCellCount columns: one per sample
  // Outputs with `width` columns, the sums of even and odd samples interleaved. They have
  // get_packed_size(dim + 1) and dim + 1 rows, plus kTileRows of padding.
  MatrixView<float> quadratic, linear;

  // Used only by add_scatter_int16.
  int dither_offset;                       // index of the first sample in the dither sequence
  float *w_scales, *r_scales, *xi_scales;  // scratch: quantization step per lane or row
  // Output, (dim + 1, width): variance of the quantization error on the diagonal of `quadratic`.
  MatrixView<float> error_variance;
};

// Adds up to kCellCount samples to block.quadratic and block.linear. Reentrant.
template <Isa>
void add_scatter_float(const ScatterBlock& block);

// Adds up to 2 · kCellCount samples in the same time, with int16 factors. Does nothing for
// Isa::baseline. Reentrant.
template <Isa>
void add_scatter_int16(const ScatterBlock& block);

}  // namespace kp
