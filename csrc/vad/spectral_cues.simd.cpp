#include "vad/spectral_cues.h"

#include "signal/frame_lanes.h"

namespace kp {
namespace {

constexpr float kBinHertz = 8000.f / 512;
constexpr int kMaxBin = 230;         // 3.6 kHz
constexpr float kPowerFloor = 0.3f;  // a little above the rounding noise of 16-bit samples
constexpr float kDecibelsPerNeper = 4.34294482f;  // of power: 10 / log(10)
constexpr int kPrefetchDistance = 5;              // in cue frames
constexpr int kHarmonicCount = 16, kHarmonicVectors = kHarmonicCount / kFloatLanes;

SimdFloat to_decibels(SimdFloat ratio) { return kDecibelsPerNeper * log_positive(ratio); }
SimdFloat clip(SimdFloat x, float low, float high) { return min(max(x, splat(low)), splat(high)); }
SimdFloat get_magnitude(SimdFloat x) { return max(x, -x); }

// One frame's harmonics.
struct Harmonics {
  SimdFloat levels[kHarmonicVectors];         // in dB
  SimdFloat weights[kHarmonicVectors];        // from 0 to 1, by contrast with the valleys
  SimdFloat uncertainties[kHarmonicVectors];  // in dB: the effect of noise at the valleys' level
};

Harmonics sample_harmonics(const float* spectrum, float f0) {
  // Sums three bins, so that a level does not depend on the position between two bins.
  float sums[kMaxBin + 1 + kFloatLanes];
  for (int bin = 1; bin <= kMaxBin; bin += kFloatLanes)
    store(sums + bin, load(spectrum + bin) + (load(spectrum + bin - 1) + load(spectrum + bin + 1)) +
                          kPowerFloor);
  const float spacing = f0 / kBinHertz;
  const float min_strong_power =  // 33 dB under the largest bin
      5.01187e-4f * (kPowerFloor + find_max(kVadBinCount - 5,
                                            [=](auto load_at) { return load_at(spectrum + 5); }));
  // The window and the jitter of a low voice fill its valleys, so less contrast is expected.
  const float expected_contrast = min(max(f0 / 20, 4.f), 9.f);

  Harmonics harmonics;
  for (int v = 0; v < kHarmonicVectors; ++v) {
    SimdFloat multiples;
    for (int lane = 0; lane < kFloatLanes; ++lane) multiples[lane] = v * kFloatLanes + lane + 1;
    const auto sample = [&](float offset) {
      const SimdFloat positions = clip(spacing * (multiples + offset) + 0.5f, 1, kMaxBin);
      return gather(sums, __builtin_convertvector(positions, SimdInt32));
    };
    const SimdFloat peaks = sample(0), valley_ratios = max(sample(-0.5f), sample(0.5f)) / peaks;
    const SimdFloat weights =
        clip(-1.5f / expected_contrast * to_decibels(valley_ratios) - 0.5f, 0, 1);
    harmonics.levels[v] = to_decibels(peaks);
    harmonics.weights[v] = peaks > min_strong_power ? weights : SimdFloat{};
    harmonics.uncertainties[v] = 6.f * sqrt_lanes(min(valley_ratios, splat(1)));
  }
  return harmonics;
}

float compute_envelope_change(const Harmonics& previous, const Harmonics& next) {
  SimdFloat weights[kHarmonicVectors], uncertainties[kHarmonicVectors], changes[kHarmonicVectors];
  SimdFloat weight_sum = {}, precision_sum = {}, change_sum = {}, excess_sum = {};
  for (int v = 0; v < kHarmonicVectors; ++v) {
    weights[v] = min(previous.weights[v], next.weights[v]);
    uncertainties[v] = max(previous.uncertainties[v], next.uncertainties[v]);
    changes[v] = next.levels[v] - previous.levels[v];
    const SimdFloat precision = weights[v] / (0.5f + uncertainties[v]);
    weight_sum += weights[v], precision_sum += precision, change_sum += precision * changes[v];
  }
  const float gain_change = sum_lanes(change_sum) / (sum_lanes(precision_sum) + 1e-3f);
  for (int v = 0; v < kHarmonicVectors; ++v)
    excess_sum +=
        weights[v] * clip(get_magnitude(changes[v] - gain_change) - uncertainties[v], 0, 8);
  return sum_lanes(excess_sum) / (sum_lanes(weight_sum) + 1e-3f);
}

// Returns the parabolic position of a peak in dB, relative to each of `bins`. It is far from 0
// where `spectrum` has no peak.
SimdFloat interpolate_peak_offsets(const float* spectrum, SimdInt32 bins) {
  const SimdFloat scale = 1.f / (gather(spectrum, bins) + kPowerFloor);
  const SimdFloat left = to_decibels((gather(spectrum - 1, bins) + kPowerFloor) * scale),
                  right = to_decibels((gather(spectrum + 1, bins) + kPowerFloor) * scale);
  return 0.5f * (right - left) / max(-left - right, splat(1e-3f));
}

}  // namespace

template <>
void measure_harmonics<kIsa>(ConstMatrixView power, int hop, const float* f0,
                             float* harmonic_counts, float* envelope_changes) {
  const ptrdiff_t count = (power.rows + hop - 1) / hop;
  if (count == 0) return;
  Harmonics current = sample_harmonics(power[0], f0[0]), previous = current;
  for (ptrdiff_t t = 0; t < count; ++t) {
    prefetch(power[min(t + kPrefetchDistance, count - 1) * hop], kVadBinCount);
    const Harmonics next =
        t + 1 < count ? sample_harmonics(power[(t + 1) * hop], f0[t + 1]) : current;
    SimdFloat counts = {};
    for (int v = 0; v < kHarmonicVectors; ++v)
      counts += min(current.weights[v], min(previous.weights[v], next.weights[v]));
    harmonic_counts[t] = sum_lanes(counts);
    envelope_changes[t] = compute_envelope_change(previous, next);
    previous = current, current = next;
  }
}

template <>
void measure_held_share<kIsa>(ConstMatrixView power, int hop, float* held_shares) {
  constexpr int kMinBin = 8, kEndBin = kMinBin + get_padded_size(kMaxBin - kMinBin);
  constexpr int kBackgroundLags[] = {-45, -20, 20, 45};  // in cue frames
  const ptrdiff_t count = (power.rows + hop - 1) / hop;
  int peak_bins[kEndBin + kFloatLanes];
  for (ptrdiff_t t = 0; t < count; ++t) {
    prefetch(power[min(t + kPrefetchDistance, count - 1) * hop], kVadBinCount);
    const float* const spectrum = power[t * hop];
    const float floor =  // 35 dB under the largest bin
        3.16228e-4f * (kPowerFloor + find_max(kMaxBin - kMinBin, [=](auto load_at) {
                         return load_at(spectrum + kMinBin);
                       }));
    int peak_count = list_true_indices(kMinBin, kEndBin, peak_bins, [=](int bin) {
      const auto get_power = [=](int offset) {
        return load(spectrum + bin + offset) + kPowerFloor;
      };
      const SimdFloat center = get_power(0);
      // A peak is 12 dB above the mean level three bins away.
      return (center > get_power(-1)) & (center >= get_power(1)) & (center > floor) &
             (center * center > 251.18864f * get_power(-3) * get_power(3));
    });
    while (peak_count && peak_bins[peak_count - 1] >= kMaxBin) --peak_count;
    for (int lane = 0; lane < kFloatLanes; ++lane) peak_bins[peak_count + lane] = 0;

    SimdFloat total_weight = {}, held_weight = {};
    for (int first = 0; first < peak_count; first += kFloatLanes) {
      SimdInt32 bins;
      __builtin_memcpy(&bins, peak_bins + first, sizeof bins);
      const SimdInt32 is_peak = bins > 0;
      bins = is_peak ? bins : bins + kMinBin;
      SimdFloat lowest = splat(__builtin_inff()), highest = -lowest;
      for (ptrdiff_t other = t - 1; other <= t + 2; ++other) {
        const SimdFloat offsets = other >= 0 && other < count
                                      ? interpolate_peak_offsets(power[other * hop], bins)
                                      : SimdFloat{};
        lowest = min(lowest, offsets), highest = max(highest, offsets);
      }
      SimdInt32 is_held =
          is_peak & (highest - lowest < 0.05f + 0.0015f * __builtin_convertvector(bins, SimdFloat));
      const SimdFloat levels = gather(spectrum, bins) + kPowerFloor;
      if (get_lane_mask(is_held)) {
        // A peak that is within 5 dB long before and after is background.
        SimdInt32 is_background = is_held;
        for (const int lag : kBackgroundLags) {
          const float* const other = power[min(max<ptrdiff_t>(t + lag, 0), count - 1) * hop];
          is_background &= gather(other, bins) + kPowerFloor > 0.316228f * levels;
        }
        is_held &= ~is_background;
      }
      const SimdFloat weights = to_decibels(levels / floor);
      total_weight += is_peak ? weights : SimdFloat{};
      held_weight += is_held ? weights : SimdFloat{};
    }
    held_shares[t] = sum_lanes(held_weight) / (sum_lanes(total_weight) + 1e-3f);
  }
}

}  // namespace kp
