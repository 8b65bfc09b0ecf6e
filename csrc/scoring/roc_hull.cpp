#include "scoring/roc_hull.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace kp::scoring {
namespace {

// The PAV algorithm. Each remaining block is one edge of the ROC convex hull.
class RocHull {
 public:
  // Adds the weights of trials that score above all earlier ones.
  void add_trials(double targets, double nontargets) {
    if (targets + nontargets == 0) return;
    while (!blocks_.empty() &&
           blocks_.back().targets * nontargets >= targets * blocks_.back().nontargets) {
      targets += blocks_.back().targets;
      nontargets += blocks_.back().nontargets;
      blocks_.pop_back();
    }
    blocks_.push_back({targets, nontargets});
  }

  HullMetrics compute_metrics(ErrorCosts costs) const {
    PavBlock total{0, 0}, cumulative{0, 0};
    for (const PavBlock& block : blocks_) total += block;
    if (total.targets == 0 || total.nontargets == 0) return {NAN, NAN, NAN};
    HullMetrics result{0, costs.false_alarm, 0};
    double miss = 0, false_alarm = 1;
    for (const PavBlock& block : blocks_) {
      const double target_fraction = block.targets / total.targets,
                   nontarget_fraction = block.nontargets / total.nontargets;
      // The last edge that starts with miss <= false_alarm crosses the diagonal.
      if (miss <= false_alarm)
        result.eer =
            miss + target_fraction * (false_alarm - miss) / (target_fraction + nontarget_fraction);
      if (target_fraction > 0 && nontarget_fraction > 0) {
        result.min_cllr +=
            (target_fraction * std::log2(1 + nontarget_fraction / target_fraction) +
             nontarget_fraction * std::log2(1 + target_fraction / nontarget_fraction)) /
            2;
      }
      cumulative += block;
      miss = cumulative.targets / total.targets;
      false_alarm = 1 - cumulative.nontargets / total.nontargets;
      const double dcf = costs.miss * miss + costs.false_alarm * false_alarm;
      result.min_dcf = std::min(result.min_dcf, dcf);
    }
    return result;
  }

 private:
  struct PavBlock {
    double targets, nontargets;
    void operator+=(const PavBlock& other) {
      targets += other.targets;
      nontargets += other.nontargets;
    }
  };
  std::vector<PavBlock> blocks_;
};

// Consecutive targets and the non-targets that follow them in score order. Under any weighting, no
// hull vertex lies inside a run. Tied trials are in the same run.
struct Run {
  int32_t targets, nontargets;
};

std::vector<Run> find_runs(SortedTrials targets, SortedTrials nontargets) {
  std::vector<Run> runs;
  for (ptrdiff_t t = 0, n = 0; t < targets.count || n < nontargets.count;) {
    const auto target_is_next = [&] {
      return t < targets.count &&
             (n == nontargets.count || targets.scores[t] <= nontargets.scores[n]);
    };
    Run run{0, 0};
    for (; target_is_next(); ++t) ++run.targets;
    for (; n < nontargets.count && !target_is_next(); ++n) ++run.nontargets;
    runs.push_back(run);
  }
  return runs;
}

// Resamples per pass over the trials, one per vector lane.
constexpr int kBatchSize = 32;
using DrawCounts = std::array<uint16_t, kBatchSize>;

// Sums the weights of the next `count` trials. The last row of `draw_counts` is all ones.
std::array<uint32_t, kBatchSize> sum_trial_weights(const int32_t*& speakers, int32_t count,
                                                   const std::vector<DrawCounts>& draw_counts) {
  std::array<uint32_t, kBatchSize> sums{};
  for (; count > 0; --count, speakers += 2) {
    const DrawCounts& a = draw_counts[speakers[0]];
    const DrawCounts& b =
        speakers[0] == speakers[1] ? draw_counts.back() : draw_counts[speakers[1]];
    for (int lane = 0; lane < kBatchSize; ++lane) {
      sums[lane] += static_cast<uint16_t>(a[lane] * b[lane]);
    }
  }
  return sums;
}

}  // namespace

HullMetrics compute_metrics(SortedTrials targets, SortedTrials nontargets, ErrorCosts costs) {
  RocHull hull;
  for (const Run& run : find_runs(targets, nontargets))
    hull.add_trials(run.targets, run.nontargets);
  return hull.compute_metrics(costs);
}

std::vector<HullMetrics> compute_bootstrap_metrics(SortedTrials targets, SortedTrials nontargets,
                                                   ErrorCosts costs,
                                                   MatrixView<const uint8_t> draw_counts) {
  const std::vector<Run> runs = find_runs(targets, nontargets);
  std::vector<HullMetrics> results;
  std::vector<DrawCounts> batch(draw_counts.cols + 1);
  batch.back().fill(1);
  for (ptrdiff_t first = 0; first < draw_counts.rows; first += kBatchSize) {
    std::vector<RocHull> hulls(std::min<ptrdiff_t>(kBatchSize, draw_counts.rows - first));
    for (size_t lane = 0; lane < hulls.size(); ++lane) {
      for (int s = 0; s < draw_counts.cols; ++s) batch[s][lane] = draw_counts[first + lane][s];
    }
    const int32_t *next_target = targets.speakers, *next_nontarget = nontargets.speakers;
    for (const Run& run : runs) {
      const auto target_weights = sum_trial_weights(next_target, run.targets, batch);
      const auto nontarget_weights = sum_trial_weights(next_nontarget, run.nontargets, batch);
      for (size_t lane = 0; lane < hulls.size(); ++lane)
        hulls[lane].add_trials(target_weights[lane], nontarget_weights[lane]);
    }
    for (const RocHull& hull : hulls) results.push_back(hull.compute_metrics(costs));
  }
  return results;
}

}  // namespace kp::scoring
