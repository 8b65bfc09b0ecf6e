#include "signal/pitch.h"

#include "signal/lane_chunks.h"

namespace kp {
namespace {

constexpr int kPeakCount = 8;         // candidates kept for each frame
constexpr int kUnrollFactor = 8;      // accumulators that share their loads
constexpr float kLogLagRange = 0.3f;  // unpenalized distance from the median log lag

// A frame's best peaks, in descending order of nccf_score.
struct Peaks {
  float nccf_score[kPeakCount], log_lag[kPeakCount];
};

// Sets dst[g] = Σ_k get_factor(k) · src[k · Stride + g] for g < kUnrollFactor and k < term_count.
template <int Stride, class GetFactor>
void correlate(int term_count, GetFactor get_factor, const SimdFloat* src, SimdFloat* dst) {
  SimdFloat sums[kUnrollFactor] = {};
  for (int k = 0; k < term_count; ++k, src += Stride) {
    const SimdFloat factor = get_factor(k);
    asm("" : "+r"(src));  // stops GCC from rotating the overlapping loads through spilled registers
#pragma GCC unroll 8
    for (int g = 0; g < kUnrollFactor; ++g) sums[g] += factor * src[g];
  }
#pragma GCC unroll 8
  for (int g = 0; g < kUnrollFactor; ++g) dst[g] = sums[g];
}

// Computes the NCCF of two windows placed symmetrically about each frame's center. The signal is
// oversampled for lag resolution, so the sums skip every other sample. They are split into blocks,
// which overlapping frames share. Not thread-safe.
class Correlator {
 public:
  Correlator(const PitchConfig& config, int shift)
      : config_(config),
        shift_(shift),
        lag_count_(config.max_lag + 1 + kUnrollFactor),
        block_size_(compute_gcd(config.window, shift)),
        block_count_(config.window / block_size_),
        block_sums_(block_count_ * lag_count_),
        cumulative_energy_(get_frame_length() + 2),
        nccf_(lag_count_) {}

  // The number of samples that a frame reads.
  int get_frame_length() const { return config_.window + lag_count_; }

  // Returns the NCCF, indexed by lag, of frame `step` of `samples`. Steps must count up from 0.
  const SimdFloat* compute_nccf(const SimdFloat* samples, int step) {
    const int first_block = step * shift_ / block_size_, end_block = first_block + block_count_;
    for (int block = step ? max(first_block, end_block - shift_ / block_size_) : 0;
         block < end_block; ++block)
      sum_block(samples + block * block_size_, block_sums_ + block % block_count_ * lag_count_);

    const SimdFloat* const x = samples + step * shift_;
    SimdFloat *const cumulative = cumulative_energy_, *const nccf = nccf_;
    const int length = get_frame_length(), window = config_.window, lag_count = lag_count_;
    SimdFloat even_sum = {}, odd_sum = {};
    for (int i = 0; i + 1 < length; i += 2) {
      cumulative[i] = even_sum, cumulative[i + 1] = odd_sum;
      even_sum += x[i] * x[i], odd_sum += x[i + 1] * x[i + 1];
    }
    cumulative[length & ~1] = even_sum;
    // Regularizes silent frames, and the rounding error of the energies next to a loud onset.
    const SimdFloat ballast = (length % 2 ? odd_sum : even_sum) * 1e-4f + 1e-3f;
    const auto get_energy = [=](int offset) {
      return cumulative[offset + window] - cumulative[offset] + ballast;
    };
    for_each_lag_group([&](int lag, int start) {
      SimdFloat sums[kUnrollFactor] = {};
      for (int block = first_block % block_count_, i = 0; i < block_count_; ++i) {
#pragma GCC unroll 8
        for (int g = 0; g < kUnrollFactor; ++g) sums[g] += block_sums_[block * lag_count + lag + g];
        block = block + 1 < block_count_ ? block + 1 : 0;
      }
      const SimdFloat left_energy = get_energy(start);
#pragma GCC unroll 8
      for (int g = 0; g < kUnrollFactor; ++g)
        nccf[lag + g] = sums[g] / sqrt_lanes(left_energy * get_energy(start + lag + g));
    });
    return nccf;
  }

 private:
  static int compute_gcd(int a, int b) { return b ? compute_gcd(b, a % b) : a; }

  // Calls `visit(first_lag, window_start)` for each group of kUnrollFactor lags.
  template <class Visit>
  void for_each_lag_group(Visit visit) const {
    for (int lag = config_.min_lag - 1; lag <= config_.max_lag + 1; lag += kUnrollFactor)
      visit(lag, (lag_count_ - lag - kUnrollFactor) / 2);
  }

  void sum_block(const SimdFloat* x, SimdFloat* sums) const {
    for_each_lag_group([=](int lag, int start) {
      correlate<2>(
          block_size_ / 2, [=](int k) { return x[start + 2 * k]; }, x + start + lag, sums + lag);
    });
  }

  const PitchConfig config_;
  const int shift_, lag_count_, block_size_, block_count_;
  ScratchBuffer<SimdFloat> block_sums_;  // a ring of (block_count_, lag_count_)
  ScratchBuffer<SimdFloat> cumulative_energy_, nccf_;
};

// Every multiple of the period has a high NCCF, so longer lags are penalized. `log_lag_ratio` is
// log(lag / min_lag).
template <class T>
T compute_lag_weight(const PitchConfig& config, T log_lag_ratio) {
  return 1.f - config.lag_cost * log_lag_ratio;
}

// Selects each lane's best NCCF peaks. Adjacent lags cannot both be peaks, so each pair of lags
// yields one candidate. Not thread-safe.
class PeakPicker {
 public:
  explicit PeakPicker(const PitchConfig& config)
      : config_(config),
        pair_count_((config.max_lag - config.min_lag + 1) / 2),
        min_log_lag_(__builtin_logf(config.min_lag)) {
    for (int id = 1; id <= pair_count_; ++id) log_centers_[id] = __builtin_logf(get_lag(id) + 0.5f);
    scores_[0] = SimdFloat{}, log_lags_[0] = splat(min_log_lag_);
  }

  // Ranks the peaks of `nccf`, which is indexed by lag.
  void find_peaks(const SimdFloat* nccf) {
    // A key is a score with the candidate's id in its lowest bits, so sorting needs no payload.
    SimdFloat best[kPeakCount] = {};
    for (int id = 1; id <= pair_count_; ++id) {
      const int lag = get_lag(id);
      const SimdFloat* c = nccf + lag;
      const SimdInt32 is_second_larger = c[1] > c[0];
      const SimdFloat previous = is_second_larger ? c[0] : c[-1], center = max(c[0], c[1]),
                      next = is_second_larger ? c[2] : c[1];
      const SimdInt32 is_peak = (center > previous) & (center >= next);
      const SimdFloat slope = 0.5f * (next - previous);
      const SimdFloat offset = slope / ((center - previous) + (center - next));
      // The series of log(1 + u), where |u| < 1 / lag.
      const SimdFloat u =
          ((is_second_larger ? splat(0.5f) : splat(-0.5f)) + offset) * (1 / (lag + 0.5f));
      log_lags_[id] =
          log_centers_[id] + u * (1.f + u * (-0.5f + u * (1.f / 3 + u * (-0.25f + u * 0.2f))));
      const SimdFloat score = scores_[id] =
          (center + 0.5f * slope * offset) *
          compute_lag_weight(config_, log_lags_[id] - min_log_lag_);
      SimdFloat key = (SimdFloat)((((SimdInt32)score & ~kIdMask) | id) & is_peak & (score > 0));
#pragma GCC unroll 8
      for (int p = 0; p < kPeakCount; ++p) {
        const SimdFloat stored = best[p];
        best[p] = max(key, stored), key = min(key, stored);
      }
    }
    for (int p = 0; p < kPeakCount; ++p) best_ids_[p] = (SimdInt32)best[p] & kIdMask;
  }

  // Copies the result of `lane` to `peaks`. Missing peaks have a score of 0 at min_lag.
  void copy_peaks(int lane, Peaks& peaks) const {
    for (int p = 0; p < kPeakCount; ++p) {
      const int id = best_ids_[p][lane];
      peaks.nccf_score[p] = scores_[id][lane], peaks.log_lag[p] = log_lags_[id][lane];
    }
  }

 private:
  static constexpr int kIdMask = kMaxLagRange / 2;

  // Ids count down from the shortest lag, which therefore wins a tie. Id 0 means no peak.
  int get_lag(int id) const { return config_.min_lag + 2 * (pair_count_ - id); }

  const PitchConfig config_;
  const int pair_count_;
  const float min_log_lag_;
  float log_centers_[kIdMask + 1];
  SimdFloat scores_[kIdMask + 1], log_lags_[kIdMask + 1];
  SimdInt32 best_ids_[kPeakCount];
};

// Finds the path that maximizes nccf_score minus the jump cost and the range cost around `median`.
void run_viterbi(const PitchConfig& config, const Peaks* peaks, ptrdiff_t frame_count, float median,
                 float range_cost, float* out) {
  ScratchBuffer<uint8_t> backpointers(frame_count * kPeakCount);
  float path_scores[kPeakCount] = {};
  int best_index = 0;
  for (ptrdiff_t t = 0; t < frame_count; ++t) {
    const Peaks &current = peaks[t], &previous = peaks[t ? t - 1 : 0];
    float best_scores[kPeakCount];
    int predecessors[kPeakCount] = {};
    for (float& value : best_scores) value = -1e30f;
    for (int from_peak = 0; from_peak < kPeakCount; ++from_peak) {
      const float relative_score = path_scores[from_peak] - path_scores[best_index],
                  log_lag = previous.log_lag[from_peak];
#pragma GCC unroll 1  // unrolling would prevent vectorization
      for (int to_peak = 0; to_peak < kPeakCount; ++to_peak) {
        const float value =
            relative_score - config.jump_cost * __builtin_fabsf(current.log_lag[to_peak] - log_lag);
        predecessors[to_peak] +=
            (value > best_scores[to_peak]) * (from_peak - predecessors[to_peak]);
        best_scores[to_peak] = max(value, best_scores[to_peak]);
      }
    }
#pragma GCC unroll 1
    for (int p = 0; p < kPeakCount; ++p) {
      const float range_excess = __builtin_fabsf(current.log_lag[p] - median) - kLogLagRange;
      path_scores[p] = best_scores[p] + current.nccf_score[p] -
                       range_cost * 0.5f * (range_excess + __builtin_fabsf(range_excess));
      backpointers[t * kPeakCount + p] = predecessors[p];
    }
    for (int p = 0; p < kPeakCount; ++p)
      best_index = path_scores[p] > path_scores[best_index] ? p : best_index;
  }
  const float min_log_lag = __builtin_logf(config.min_lag);
  for (ptrdiff_t t = frame_count - 1; t >= 0;
       best_index = backpointers[t-- * kPeakCount + best_index]) {
    out[2 * t] = peaks[t].log_lag[best_index];
    out[2 * t + 1] =
        min(peaks[t].nccf_score[best_index] / compute_lag_weight(config, out[2 * t] - min_log_lag),
            1.f);
  }
}

// The log of the median lag of voiced frames, to the nearest sample; 0 if there are none.
float compute_median_log_lag(const PitchConfig& config, const float* track, ptrdiff_t frame_count) {
  ScratchBuffer<ptrdiff_t> counts(config.max_lag + 2);
  for (int lag = 0; lag < config.max_lag + 2; ++lag) counts[lag] = 0;
  ptrdiff_t voiced_count = 0;
  for (ptrdiff_t t = 0; t < frame_count; ++t)
    if (track[2 * t + 1] >= config.voicing_threshold)
      ++counts[int(__builtin_expf(track[2 * t]) + 0.5f)], ++voiced_count;
  int lag = 1;
  for (ptrdiff_t cumulative_count = 0; 2 * cumulative_count < voiced_count;)
    cumulative_count += counts[++lag];
  return __builtin_logf(lag);
}

}  // namespace

template <>
void track_pitch<kIsa>(const PitchConfig& config, const Framing& framing, float* out) {
  Correlator correlator(config, framing.shift);
  PeakPicker peak_picker(config);
  const int length = correlator.get_frame_length(),
            filter_margin = config.tap_count + kUnrollFactor;
  Framing windows = framing;
  windows.first_sample -= length / 2 + config.tap_count / 2;
  LaneChunks chunks(windows, length + filter_margin, Boundary::reflect);
  ScratchBuffer<SimdFloat> filtered(chunks.get_max_length());
  ScratchBuffer<Peaks> peaks(framing.frame_count);
  while (chunks.advance()) {
    for (int i = 0; i < chunks.get_length() - filter_margin; i += kUnrollFactor)
      correlate<1>(
          config.tap_count, [&](int k) { return splat(config.taps[k]); }, chunks.samples() + i,
          filtered + i);
    for (int step = 0; step < chunks.run_length(); ++step) {
      peak_picker.find_peaks(correlator.compute_nccf(filtered, step));
      chunks.for_each_lane(
          step, [&](int lane, ptrdiff_t frame) { peak_picker.copy_peaks(lane, peaks[frame]); });
    }
  }
  run_viterbi(config, peaks, framing.frame_count, 0, 0, out);
  if (config.range_cost == 0) return;
  // A strong harmonic can be mistaken for F0 over a whole syllable, but rarely over most frames, so
  // a second pass penalizes lags far from the median.
  if (const float median = compute_median_log_lag(config, out, framing.frame_count))
    run_viterbi(config, peaks, framing.frame_count, median, config.range_cost, out);
}

}  // namespace kp
