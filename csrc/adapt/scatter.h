#pragma once

#include "adapt/regression_stats.h"
#include "adapt/scatter_block.h"

namespace kp {

// Accumulates weighted scatter matrices into RegressionStats. Sums in float32, for speed; centering
// x and flushing to float64 every few thousand samples keeps the result as accurate as the float32
// input.
//
// Quantization errors average out over many samples, so with `use_int16` large inputs are first
// summed with int16 factors. That sum is kept only if its error is negligible in every direction.
//
// Owns its scratch buffers. Not thread-safe: use one instance per thread.
class ScatterAccumulator {
 public:
  // `dim` is the feature dimension.
  ScatterAccumulator(int dim, bool use_int16);
  // Adds `samples` to G and k of class `class_index`. Does not update stats.counts.
  void accumulate(RegressionStats& stats, int class_index,
                  const std::vector<ScatterSample>& samples);

 private:
  // Sums `count` samples, centered, into centered_ and linear_.
  void sum_chunk(const ScatterSample* samples, int count, bool quantized);
  // Whether the last int16 sum is accurate enough to keep.
  bool is_quantization_error_negligible();
  // Adds the last sum to one class's G and k, undoing the centering.
  void add_uncentered(double* quadratic, double* linear) const;

  const bool use_int16_;
  ScatterBlock block_;
  Buffer<float> center_, w_, r_, xi_, products_, quadratic_, linear_, scales_, error_variance_;
  Buffer<double> centered_;
};

}  // namespace kp
