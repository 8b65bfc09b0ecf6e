#include "adapt/scatter_block.h"

#include <type_traits>

#include "base/packed.h"
#include "base/tile.h"
#include "base/transpose.h"

namespace kp {
namespace {

constexpr int kCellCount = ScatterBlock::kCellCount, kTileRows = ScatterBlock::kTileRows;
constexpr int kColumns = 2 * kCellCount;
constexpr int kTileVectors = kIsa == Isa::avx512 ? 5 : 2;

int count_vectors(const ScatterBlock& block) {
  return (2 * block.dim + kFloatLanes - 1) / kFloatLanes;
}

// Copies `count` samples, a multiple of kPadding, into w, r and xi. Those past block.count get
// weight 0.
void gather_samples(const ScatterBlock& block, int count) {
  const int dim = block.dim;
  const auto get_sample = [&](int n) { return block.samples[min(n, block.count - 1)]; };
  for (int n = 0; n < count; n += 2) {
    const ScatterSample even = get_sample(n), odd = get_sample(n + 1);
    const float has_even = n < block.count, has_odd = n + 1 < block.count;
    const float even_occupancy = even.moments ? even.moments[dim] : 1;
    const float odd_occupancy = odd.moments ? odd.moments[dim] : 1;
    float *const w = block.w[n / 2], *const r = block.r[n / 2];
    for_each_vector(dim, [&](int d, auto load_at) {
      const auto compute_residual = [&](const ScatterSample& sample, float occupancy) {
        return sample.moments ? (load_at(sample.moments) - occupancy * load_at(sample.x)) *
                                    load_at(sample.weights)
                              : load_at(sample.weights + dim);
      };
      store_interleaved(w + 2 * d, has_even * even_occupancy * load_at(even.weights),
                        has_odd * odd_occupancy * load_at(odd.weights));
      store_interleaved(r + 2 * d, has_even * compute_residual(even, even_occupancy),
                        has_odd * compute_residual(odd, odd_occupancy));
    });
  }
  for (int n = 0; n < count; n += kFloatLanes) {
    for_each_column(
        dim, [&](int lane) { return get_sample(n + lane).x; },
        [xi = block.xi.data + n, center = block.center](int d, SimdFloat x) {
          store(xi + d * kColumns, x - center[d]);
        });
    store(block.xi[dim] + n, splat(1));
  }
}

// A matrix of cells, with the quantization step of each row or lane if they hold int16 values.
struct ScaledMatrix {
  MatrixView<float> cells;
  const float* scales;
};

// sums[row] += Σ_n factors[row][n] · weights[n], for the rows of one tile, from vector `first`.
template <class CellVector, int Vectors = kTileVectors>
void add_tiles(ScaledMatrix factors, ScaledMatrix weights, int pair_count, float* sums,
               int vector_count, int first = 0) {
  const ptrdiff_t width = weights.cells.cols;
  for (; first + Vectors <= vector_count; first += Vectors) {
    const int col = first * kFloatLanes;
    const float *left = factors.cells.data, *right = weights.cells.data + col;
    multiply_tile<kTileRows, Vectors>(
        pair_count,
        [=](ptrdiff_t pair, int row) {
          return (CellVector)splat_pair(left + row * kColumns + 2 * pair);
        },
        [=](ptrdiff_t pair, int v) {
          return (CellVector)load(right + pair * width + v * kFloatLanes);
        },
        [=](int row, int v, CellVector cells) {
          SimdFloat sum = __builtin_convertvector(cells, SimdFloat);
          if constexpr (std::is_same_v<CellVector, SimdInt32>)
            sum *= factors.scales[row] * load(weights.scales + col + v * kFloatLanes);
          float* const dst = sums + row * width + col + v * kFloatLanes;
          store(dst, load(dst) + sum);
        });
  }
  if constexpr (Vectors > 1)
    if (first < vector_count)
      add_tiles<CellVector, Vectors - 1>(factors, weights, pair_count, sums, vector_count, first);
}

template <class CellVector, class Multiply>
void add_products(const ScatterBlock& block, int cell_count, Multiply multiply) {
  const int dim = block.dim, vector_count = count_vectors(block);
  for (int a = 0; a <= dim; a += kTileRows)
    add_tiles<CellVector>({{block.xi[a], kTileRows, kColumns}, block.xi_scales + a},
                          {block.r, block.r_scales}, cell_count / 2, block.linear[a], vector_count);

  // Products are computed one tile at a time, so they stay in the L1 cache.
  const int prefetches_per_tile = block.prefetch_count * kTileRows / get_packed_size(dim + 1) + 1;
  const ScatterSample *next = block.samples + block.count, *end = next + block.prefetch_count;
  float scales[kTileRows] = {};
  for (int tile = 0, a = 0, b = 0; a <= dim; ++tile) {
    for (int row = 0; row < kTileRows && a <= dim; ++row) {
      const float *left = block.xi[a], *right = block.xi[b];
      float* const dst = block.products[row];
      for (int n = 0; n < kCellCount; n += kFloatLanes)
        store(dst + n, multiply((CellVector)load(left + n), (CellVector)load(right + n)));
      scales[row] = block.xi_scales[a] * block.xi_scales[b] * (1 << 15);
      if (++b > a) ++a, b = 0;
    }
    for (int n = 0; n < prefetches_per_tile && next < end; ++n, ++next) {
      prefetch(next->x, dim);
      prefetch(next->weights, next->moments ? dim : 2 * dim);
      if (next->moments) prefetch(next->moments, dim + 1);
    }
    add_tiles<CellVector>({block.products, scales}, {block.w, block.w_scales}, cell_count / 2,
                          block.quadratic[tile * kTileRows], vector_count);
  }
}

}  // namespace

template <>
void add_scatter_float<kIsa>(const ScatterBlock& block) {
  gather_samples(block, get_padded_size(block.count));
  add_products<SimdFloat>(block, get_padded_size(block.count),
                          [](SimdFloat a, SimdFloat b) { return a * b; });
}

#ifdef __AVX2__
namespace {

// Factors are scaled to this norm. By the Cauchy-Schwarz inequality, no sum of products exceeds
// 2³¹.
constexpr float kTargetNorm = 32700;
constexpr float kEpsilon = 1e-30f;

// Multiplies sample n's weights by factors[n], scales each lane to the 2-norm `norm`, and packs
// samples n and cell_count + n into one cell. Writes the quantization steps to `scales`.
void quantize_weights(MatrixView<float> rows, int cell_count, int vector_count,
                      const float* factors, float norm, float* scales) {
  for (int col = 0; col < vector_count * kFloatLanes; col += kFloatLanes) {
    const auto load_pair = [=](int n) { return load(rows[n / 2] + col) * splat_pair(factors + n); };
    SimdFloat low = splat(kEpsilon), high = {};
    for (int n = 0; n < cell_count; n += 2) {
      low += load_pair(n) * load_pair(n);
      high += load_pair(cell_count + n) * load_pair(cell_count + n);
    }
    const SimdFloat scale = norm / sqrt_lanes(low + high);
    store(scales + col, 1 / scale);
    for (int n = 0; n < cell_count; n += 2)
      store(rows[n / 2] + col, pack_int16(load_pair(n) * scale, load_pair(cell_count + n) * scale));
  }
}

// Quantizes a row of ξ likewise, and returns its step. The row is scaled by its 4-norm, which
// bounds the 2-norms of its products.
float quantize_row(float* row, int cell_count, const float* factors) {
  const auto load_at = [=](int n) { return load(row + n) * load(factors + n); };
  SimdFloat fourth_powers = splat(kEpsilon);
  for (int n = 0; n < 2 * cell_count; n += kFloatLanes)
    fourth_powers += (load_at(n) * load_at(n)) * (load_at(n) * load_at(n));
  const float scale = kTargetNorm / __builtin_sqrtf(__builtin_sqrtf(sum_lanes(fourth_powers)));
  for (int n = 0; n < cell_count; n += kFloatLanes)
    store(row + n, pack_int16(load_at(n) * scale, load_at(cell_count + n) * scale));
  return 1 / scale;
}

}  // namespace

template <>
void add_scatter_int16<kIsa>(const ScatterBlock& block) {
  const int cell_count = get_padded_size((block.count + 1) / 2),
            vector_count = count_vectors(block);
  gather_samples(block, 2 * cell_count);

  // Each sample's ξ is scaled, and its weights inversely, to balance the magnitudes of the two
  // factors. Dithering makes equal values round differently.
  float sample_scales[kColumns], inverse_scales[kColumns], inverse_squared_scales[kColumns];
  for (int n = 0; n < 2 * cell_count; ++n) sample_scales[n] = block.w[n / 2][n % 2] + kEpsilon;
  for (int n = 0; n < 2 * cell_count; ++n) {
    const uint32_t dither = static_cast<uint32_t>(block.dither_offset + n) * 0x9e3779b9u >> 8;
    sample_scales[n] = __builtin_sqrtf(__builtin_sqrtf(sample_scales[n])) * (1 + dither * 0x1p-28f);
    inverse_scales[n] = 1 / sample_scales[n];
    inverse_squared_scales[n] = inverse_scales[n] * inverse_scales[n];
  }
  quantize_weights(block.w, cell_count, vector_count, inverse_squared_scales, kTargetNorm,
                   block.w_scales);
  // A row of ξ may have a 2-norm of up to ⁴√kColumns times its 4-norm.
  quantize_weights(block.r, cell_count, vector_count, inverse_scales, kTargetNorm / 2,
                   block.r_scales);
  for (int a = 0; a <= block.dim; ++a) {
    const float step = block.xi_scales[a] = quantize_row(block.xi[a], cell_count, sample_scales);
    // Each factor's rounding error has a standard deviation of 1/√12, multiplied by the other
    // factor's norm; a lane has half of the products.
    const float stddev = step * step * (1 << 15) * kTargetNorm * __builtin_sqrtf(1.5f / 12);
    for (int col = 0; col < vector_count * kFloatLanes; col += kFloatLanes) {
      const SimdFloat error = stddev * load(block.w_scales + col);
      store(block.error_variance[a] + col, load(block.error_variance[a] + col) + error * error);
    }
  }
  add_products<SimdInt32>(block, cell_count, multiply_int16);
}
#else
template <>
void add_scatter_int16<kIsa>(const ScatterBlock&) {}  // unused: float is as fast
#endif

}  // namespace kp
