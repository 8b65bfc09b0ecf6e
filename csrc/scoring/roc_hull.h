// Detection metrics from the ROC convex hull (ROCCH). Hand-written because the
// pool-adjacent-violators (PAV) algorithm is serial, and the bootstrap repeats it for every
// resample.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/buffer.h"

namespace kp::scoring {

// Borrowed target or non-target trials, in ascending order of score.
struct SortedTrials {
  const double* scores;  // (count)
  ptrdiff_t count;
  const int32_t* speakers = nullptr;  // (count, 2) speaker indices; bootstrap only
};

// Weights of the miss rate and the false-alarm rate in the detection cost, including the priors.
struct ErrorCosts {
  double miss, false_alarm;
};

// `eer` is a fraction, `min_dcf` is in the units of ErrorCosts, and `min_cllr` is in bits. All are
// NaN if either class has zero total weight.
struct HullMetrics {
  double eer, min_dcf, min_cllr;
};

// Returns the metrics with every trial weighted equally. Reentrant.
HullMetrics compute_metrics(SortedTrials targets, SortedTrials nontargets, ErrorCosts costs);

// Returns the metrics for each row of `draw_counts` (resample_count, speaker_count), the number of
// times each speaker was drawn. A trial's weight is the product of its two speakers' counts, or the
// single count if they are the same speaker. Reentrant.
std::vector<HullMetrics> compute_bootstrap_metrics(SortedTrials targets, SortedTrials nontargets,
                                                   ErrorCosts costs,
                                                   MatrixView<const uint8_t> draw_counts);

}  // namespace kp::scoring
