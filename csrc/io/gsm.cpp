#include "io/gsm.h"

#include <algorithm>
#include <cstdlib>

namespace kp {
namespace {

constexpr int kOrder = 8, kFrameSamples = 160, kSubframeSamples = 40, kPulseCount = 13;
constexpr int kMinLag = 40, kMaxLag = 120;

// Clips to 16 bits. Speech rarely overflows, so a branch is faster than a minimum and a maximum.
inline int saturate(int value) {
  if (__builtin_expect(value == static_cast<int16_t>(value), true)) return value;
  asm volatile("");  // stops GCC from converting the branch to conditional moves
  return value < 0 ? INT16_MIN : INT16_MAX;
}

// The rounded product of two Q15 numbers, which must not both be -1.
inline int multiply_q15(int a, int b) { return (a * b + (1 << 14)) >> 15; }

// Reads fields of up to 8 bits, least significant bit first.
class BitReader {
 public:
  explicit BitReader(const uint8_t* bytes) : next_(bytes) {}

  int read_bits(int count) {
    if (bit_count_ < count) bits_ |= *next_++ << bit_count_, bit_count_ += 8;
    const int value = bits_ & ((1 << count) - 1);
    bits_ >>= count, bit_count_ -= count;
    return value;
  }

 private:
  const uint8_t* next_;
  int bits_ = 0, bit_count_ = 0;
};

void read_log_area_ratios(BitReader& reader, int* ratios) {
  constexpr int kBitCounts[kOrder] = {6, 6, 5, 5, 4, 4, 3, 3};
  constexpr int kOffsets[kOrder] = {0, 0, 2048, -2560, 94, -1792, -341, -1144};
  constexpr int kSteps[kOrder] = {13107, 13107, 13107, 13107, 19223, 17476, 31454, 29708};
  for (int i = 0; i < kOrder; ++i) {
    const int code = reader.read_bits(kBitCounts[i]) - (1 << (kBitCounts[i] - 1));
    ratios[i] = saturate(2 * multiply_q15(kSteps[i], saturate(code * 1024 - 2 * kOffsets[i])));
  }
}

int convert_to_reflection(int log_area_ratio) {
  const int size = std::min(std::abs(log_area_ratio), INT16_MAX);
  const int reflection = size < 11059   ? 2 * size
                         : size < 20070 ? size + 11059
                                        : saturate(size / 4 + 26112);
  return log_area_ratio < 0 ? -reflection : reflection;
}

class GsmDecoder {
 public:
  // Reads 260 bits, and writes kFrameSamples `samples`.
  void decode_frame(BitReader& reader, float* samples) {
    int ratios[kOrder];
    read_log_area_ratios(reader, ratios);
    int* const residual = residual_ + kMaxLag;
    for (int start = 0; start < kFrameSamples; start += kSubframeSamples)
      decode_subframe(reader, residual + start);

    // The filter moves from the previous frame's ratios to this frame's in four steps.
    constexpr int kStarts[] = {0, 13, 27, 40, kFrameSamples};
    for (int step = 0; step < 4; ++step) {
      int reflections[kOrder];
      for (int i = 0; i < kOrder; ++i) {
        const int previous = previous_ratios_[i], current = ratios[i];
        const int quarters = (previous >> 2) + (current >> 2);
        const int blends[] = {quarters + (previous >> 1), (previous >> 1) + (current >> 1),
                              quarters + (current >> 1), current};
        reflections[i] = convert_to_reflection(blends[step]);
      }
      synthesize(reflections, residual + kStarts[step], kStarts[step + 1] - kStarts[step],
                 samples + kStarts[step]);
    }
    std::copy_n(ratios, kOrder, previous_ratios_);
    std::copy_n(residual_ + kFrameSamples, kMaxLag, residual_);
  }

 private:
  // Writes the long-term prediction plus the regular pulses. `residual` follows kMaxLag older
  // values.
  void decode_subframe(BitReader& reader, int* residual) {
    constexpr int kGains[] = {3277, 11469, 21299, 32767};
    if (const int lag = reader.read_bits(7); lag >= kMinLag && lag <= kMaxLag) lag_ = lag;
    const int gain = kGains[reader.read_bits(2)], first_pulse = reader.read_bits(2);
    const int* const past = residual - lag_;
    for (int t = 0; t < kSubframeSamples; ++t) residual[t] = multiply_q15(gain, past[t]);

    // The pulses' amplitude is a floating-point number with a 3-bit mantissa, which may be
    // denormal.
    const int amplitude = reader.read_bits(6);
    int exponent = std::max(amplitude / 8 - 1, 0), mantissa = amplitude - 8 * exponent;
    for (; mantissa < 8; --exponent) mantissa = 2 * mantissa + 1;
    const int scale = (mantissa + 1) * 2048 - 1, shift = 6 - exponent;
    for (int pulse = 0; pulse < kPulseCount; ++pulse) {
      const int value = multiply_q15(scale, (2 * reader.read_bits(3) - 7) * 4096);
      int& sample = residual[first_pulse + 3 * pulse];
      sample = saturate(sample + ((value + ((1 << shift) >> 1)) >> shift));
    }
  }

  // The lattice filter, de-emphasis, and truncation to 13 bits.
  void synthesize(const int* reflections, const int* residual, int count, float* samples) {
    int state[kOrder], output = output_;
    std::copy_n(lattice_state_, kOrder, state);
    for (int t = 0; t < count; ++t) {
      int value = residual[t];
#pragma GCC unroll 8
      for (int i = kOrder - 1; i >= 0; --i) {
        value = saturate(value - multiply_q15(reflections[i], state[i]));
        if (i + 1 < kOrder) state[i + 1] = saturate(state[i] + multiply_q15(reflections[i], value));
      }
      state[0] = value;
      output = saturate(value + multiply_q15(output, 28180));
      samples[t] = saturate(2 * output) & ~7;
    }
    std::copy_n(state, kOrder, lattice_state_);
    output_ = output;
  }

  int residual_[kMaxLag + kFrameSamples] = {};
  int previous_ratios_[kOrder] = {}, lattice_state_[kOrder] = {};
  int lag_ = kMinLag, output_ = 0;
};

}  // namespace

void decode_gsm_blocks(const uint8_t* blocks, ptrdiff_t block_count, float* samples) {
  GsmDecoder decoder;
  BitReader reader(blocks);
  for (ptrdiff_t start = 0; start < block_count * kGsmBlockSamples; start += kFrameSamples)
    decoder.decode_frame(reader, samples + start);
}

}  // namespace kp
