#include "gmm/diag_gmm_set.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/inverted_index.h"
#include "gmm/frame_kernels.h"

namespace kp {
namespace {

constexpr int kBlockFrames = FrameBlock::kMaxFrames;

// Avoids power-of-two strides, which would map all rows to the same few cache sets.
int get_row_stride(int size) { return get_padded_size(size) + (size > 64 ? kPadding : 0); }

double compute_log_determinant(const float* variances, int dim) {
  double log_product = 0, product = 1;
  for (int d = 0; d < dim; ++d) {
    product *= variances[d];
    if (product > 1e200 || product < 1e-200) log_product += std::log(std::exchange(product, 1));
  }
  return log_product + std::log(product);
}

class FrameExpander {
 public:
  explicit FrameExpander(ConstMatrixView features)
      : features_(features),
        width_(get_padded_size(2 * features.cols + 1)),
        rows_(kBlockFrames * width_, 0) {}

  ConstMatrixView operator()(const int32_t* frames, int frame_count) {
    const MatrixView<float> out{rows_.data(), frame_count, width_};
    KP_SIMD(expand_frames)(features_, frames, out);
    return {out.data, frame_count, width_};
  }

 private:
  ConstMatrixView features_;
  int width_;
  Buffer<float> rows_;
};

InvertedIndex group_frames_by_pdf(PosteriorsView posteriors, int32_t pdf_count,
                                  const float* pdf_weights) {
  return InvertedIndex(pdf_count, [&](auto visit) {
    for (int32_t t = 0; t < posteriors.frame_count; ++t)
      for (int32_t e = posteriors.offsets[t]; e < posteriors.offsets[t + 1]; ++e) {
        const int32_t pdf = posteriors.ids[e];
        if (pdf < 0 || pdf >= pdf_count)
          throw_input_error("pdf ", pdf, " is not in the model, which has ", pdf_count);
        if (pdf_weights[pdf] != 0) visit(t, pdf, posteriors.weights[e] * pdf_weights[pdf]);
      }
  });
}

}  // namespace

DiagGmmSet::DiagGmmSet(Buffer<int32_t> offsets, const float* weights, ConstMatrixView means,
                       ConstMatrixView variances)
    : dim_(means.cols),
      offsets_(std::move(offsets)),
      means_(means[0], means[means.rows]),
      precisions_(means.rows * get_padded_size(2 * dim_), 0) {
  size_t table_size = 0;
  for (int32_t pdf = 0; pdf < pdf_count(); ++pdf) {
    table_starts_.push_back(table_size);
    table_size += size_t(2 * dim_ + 1) * get_row_stride(get_pdf_size(pdf));
    max_pdf_size_ = std::max(max_pdf_size_, get_pdf_size(pdf));
  }
  tables_.assign(table_size, 0);

  for (int32_t pdf = 0; pdf < pdf_count(); ++pdf) {
    const MatrixView<float> table{&tables_[table_starts_[pdf]], 2 * dim_ + 1,
                                  get_row_stride(get_pdf_size(pdf))};
    std::fill_n(table[dim_], table.cols, kLogZero);
    for (int32_t column = 0; column < get_pdf_size(pdf); ++column) {
      const int32_t g = offsets_[pdf] + column;
      float* coefficients = &precisions_[size_t(g) * get_padded_size(2 * dim_)];
      double exponent = dim_ * std::log(2 * M_PI) + compute_log_determinant(variances[g], dim_);
      for (int d = 0; d < dim_; ++d) {
        coefficients[d] = 1 / variances[g][d];
        table[d][column] = coefficients[dim_ + d] = means[g][d] * coefficients[d];
        table[dim_ + 1 + d][column] = -0.5f * coefficients[d];
        exponent += double{means[g][d]} * coefficients[dim_ + d];
      }
      table[dim_][column] = std::log(std::max(weights[g], 1e-30f)) - 0.5 * exponent;
    }
  }
}

GaussianTable DiagGmmSet::get_table(int32_t pdf) const {
  return {{&tables_[table_starts_[pdf]], 2 * dim_ + 1, get_row_stride(get_pdf_size(pdf))},
          get_pdf_size(pdf)};
}

// An ASR model's pdf has only a few frames per side, so loading its table takes longer than
// scoring.
void DiagGmmSet::prefetch_next_pdf(int32_t pdf, const std::vector<int32_t>& starts) const {
  while (++pdf < pdf_count())
    if (starts[pdf] < starts[pdf + 1])
      return prefetch(&tables_[table_starts_[pdf]], (2 * dim_ + 1) * kPadding);
}

double DiagGmmSet::for_each_block(ConstMatrixView features, PosteriorsView posteriors,
                                  const float* pdf_weights,
                                  const std::function<void(const FrameBlock&)>& visit) const {
  const InvertedIndex entries = group_frames_by_pdf(posteriors, pdf_count(), pdf_weights);
  FrameExpander expand(features);
  FrameBlock block;
  float frame_log_likelihoods[kBlockFrames];
  double log_likelihood = 0;
  for (int32_t pdf = 0; pdf < pdf_count(); ++pdf)
    for (int32_t e = entries.starts[pdf]; e < entries.starts[pdf + 1]; e += kBlockFrames) {
      const int frame_count = std::min(kBlockFrames, entries.starts[pdf + 1] - e);
      if (e + frame_count == entries.starts[pdf + 1]) prefetch_next_pdf(pdf, entries.starts);
      block.first_gaussian = offsets_[pdf];
      block.frames = &entries.frames[e];
      block.expanded = expand(block.frames, frame_count);
      block.compute_posteriors(get_table(pdf), &entries.weights[e], frame_log_likelihoods);
      log_likelihood += std::inner_product(
          frame_log_likelihoods, frame_log_likelihoods + frame_count, &entries.weights[e], 0.);
      visit(block);
    }
  if (!std::isfinite(log_likelihood))
    throw_input_error("the features hold NaN, infinity or values too large to score");
  return log_likelihood;
}

Moments DiagGmmSet::accumulate_moments(ConstMatrixView features, PosteriorsView posteriors,
                                       const float* pdf_weights, ConstMatrixView stats_features,
                                       bool second_order) const {
  Moments out{{}, {}, get_padded_size((second_order ? 2 : 1) * stats_features.cols + 1), 0};
  const size_t max_rows = std::min<size_t>(
      gaussian_count(), size_t(max_pdf_size_) * posteriors.offsets[posteriors.frame_count]);
  out.gaussians.reserve(max_rows);
  out.sums.reserve(max_rows * out.width);
  FrameExpander expand(stats_features);
  out.log_likelihood =
      for_each_block(features, posteriors, pdf_weights, [&](const FrameBlock& block) {
        const bool is_same_pdf =
            !out.gaussians.empty() && out.gaussians.back() >= block.first_gaussian;
        for (int32_t g = 0; g < block.gaussian_count && !is_same_pdf; ++g)
          out.gaussians.push_back(block.first_gaussian + g);
        out.sums.resize(out.gaussians.size() * out.width);
        const bool is_same_features =
            stats_features.data == features.data && stats_features.cols == features.cols;
        const ConstMatrixView rows =
            is_same_features ? block.expanded : expand(block.frames, block.expanded.rows);
        float* sums = &out.sums[out.sums.size() - size_t(block.gaussian_count) * out.width];
        block.sum_over_frames(rows, {sums, block.gaussian_count, out.width}, is_same_pdf);
      });
  return out;
}

void DiagGmmSet::for_each_expanded_block(
    ConstMatrixView features, const std::function<void(int32_t, ConstMatrixView)>& visit) const {
  FrameExpander expand(features);
  int32_t frames[kBlockFrames];
  for (int32_t first = 0; first < features.rows; first += kBlockFrames) {
    std::iota(frames, frames + kBlockFrames, first);
    visit(first, expand(frames, std::min<ptrdiff_t>(kBlockFrames, features.rows - first)));
  }
}

void DiagGmmSet::select_gaussians(ConstMatrixView features, MatrixView<int32_t> ids,
                                  float* log_likelihoods) const {
  Buffer<float> scores;
  for_each_expanded_block(features, [&](int32_t first, ConstMatrixView expanded) {
    KP_SIMD(extract_top_k)(get_table(0).compute_log_likelihoods(expanded, scores),
                           get_padded_size(get_pdf_size(0)), {ids[first], expanded.rows, ids.cols},
                           log_likelihoods + ptrdiff_t{first} * ids.cols);
  });
  if (std::any_of(ids[0], ids[ids.rows], [&](int32_t id) { return id >= get_pdf_size(0); }))
    throw_input_error("the features hold values too large to score");
}

void DiagGmmSet::compute_log_likelihoods(ConstMatrixView features, MatrixView<float> out) const {
  const std::vector<float> ones(kBlockFrames, 1);
  Buffer<float> scores;
  for_each_expanded_block(features, [&](int32_t first, ConstMatrixView expanded) {
    for (int32_t pdf = 0; pdf < pdf_count(); ++pdf)
      KP_SIMD(softmax_rows)(get_table(pdf).compute_log_likelihoods(expanded, scores),
                            get_padded_size(get_pdf_size(pdf)), ones.data(), out[pdf] + first);
  });
}

}  // namespace kp
