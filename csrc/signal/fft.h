// The power spectrum of one real frame per lane, for any even size. Hand-written so that frames
// stay in lane layout between windowing and the filter bank. For *.simd.cpp files only.
#pragma once

#include "signal/frame_lanes.h"

namespace kp {
namespace {

// One complex number per lane.
struct Complex {
  SimdFloat re, im;

  Complex operator+(const Complex& z) const { return {re + z.re, im + z.im}; }
  Complex operator-(const Complex& z) const { return {re - z.re, im - z.im}; }
  Complex operator*(const Complex& z) const {
    return {re * z.re - im * z.im, re * z.im + im * z.re};
  }
  SimdFloat get_norm() const { return re * re + im * im; }
};

// Owns its scratch buffers. Not thread-safe: use one instance per thread.
class PowerSpectrum {
 public:
  // `twiddles` (size, 2) holds exp(-2πik / size), and must outlive this object.
  PowerSpectrum(int size, const float* twiddles)
      : half_size_(size / 2), twiddles_(twiddles), positions_(half_size_ + 1), inputs_(half_size_) {
    positions_[0] = 0;
    int count = 1;
    for (int length = half_size_, radix; length > 1; length /= radix, count *= radix) {
      radix = choose_radix(length);
      for (int k = count; k < count * radix; ++k)
        positions_[k] = positions_[k - count] + length / radix;
    }
    positions_[half_size_] = 0;
  }

  // `sample_pairs` (size / 2) holds even samples as real parts and odd samples as imaginary parts,
  // and is overwritten. `power` (size / 2 + 1) receives |X[k]|².
  void operator()(Complex* sample_pairs, SimdFloat* power) {
    compute_fft(sample_pairs);
    const int half_size = half_size_, *const positions = positions_;
    const float* const twiddles = twiddles_;
    for (int k = 0; 2 * k <= half_size; ++k) {
      const Complex a = sample_pairs[positions[k]], b = sample_pairs[positions[half_size - k]];
      const Complex even = {a.re + b.re, a.im - b.im},
                    odd = Complex{a.im + b.im, b.re - a.re} * get_twiddle(twiddles, k);
      power[k] = 0.25f * (even + odd).get_norm();
      power[half_size - k] = 0.25f * (even - odd).get_norm();
    }
  }

 private:
  static Complex get_twiddle(const float* twiddles, ptrdiff_t k) {
    return {splat(twiddles[2 * k]), splat(twiddles[2 * k + 1])};
  }

  // Odd factors come first, then a factor of 2 if one is left over, then factors of 4.
  static int choose_radix(int length) {
    const int exponent = __builtin_ctz(length), odd_part = length >> exponent;
    if (odd_part == 1) return exponent % 2 ? 2 : 4;
    int radix = 3;
    while (odd_part % radix) radix += 2;
    return radix;
  }

  // Decimation in frequency, in place, which keeps the data in the L1 cache. Each pass splits every
  // block of `length` points into `radix` blocks. Bin k ends at z[positions_[k]].
  void compute_fft(Complex* z) {
    for (int length = half_size_, radix; length > 1; length /= radix) {
      radix = choose_radix(length);
      if (radix == 4)
        length == 4 ? run_radix4_pass<false>(z, length) : run_radix4_pass<true>(z, length);
      else
        radix == 2 ? run_radix2_pass(z, length) : run_generic_pass(z, length, radix);
    }
  }

  void run_radix2_pass(Complex* z, int length) const {
    const int count = length / 2, step = 2 * half_size_ / length;
    const float* const twiddles = twiddles_;
    for (Complex* const end = z + half_size_; z < end; z += length)
      for (int j = 0; j < count; ++j) {
        const Complex a = z[j], b = z[j + count];
        z[j] = a + b;
        z[j + count] = (a - b) * get_twiddle(twiddles, j * step);
      }
  }

  template <bool HasTwiddles>
  void run_radix4_pass(Complex* z, int length) const {
    const ptrdiff_t count = HasTwiddles ? length / 4 : 1, step = 2 * half_size_ / length;
    const float* const twiddles = twiddles_;
    for (Complex* const end = z + half_size_; z < end; z += length)
      for (ptrdiff_t j = 0; j < count; ++j) {
        const auto write = [=](int r, const Complex& value) {
          z[j + r * count] = HasTwiddles && r ? value * get_twiddle(twiddles, r * j * step) : value;
        };
        const Complex a = z[j], b = z[j + count], c = z[j + 2 * count], d = z[j + 3 * count];
        const Complex even_sum = a + c, even_difference = a - c, odd_sum = b + d,
                      rotated_difference = {b.im - d.im, d.re - b.re};
        write(0, even_sum + odd_sum);
        write(1, even_difference + rotated_difference);
        write(2, even_sum - odd_sum);
        write(3, even_difference - rotated_difference);
      }
  }

  void run_generic_pass(Complex* z, int length, int radix) {
    const ptrdiff_t count = length / radix, step = 2 * half_size_ / length;
    for (Complex* const end = z + half_size_; z < end; z += length)
      for (ptrdiff_t j = 0; j < count; ++j) {
        for (int r = 0; r < radix; ++r) inputs_[r] = z[j + r * count];
        for (ptrdiff_t k = 0; k < radix; ++k) {
          Complex sum = inputs_[0];
          for (int r = 1; r < radix; ++r)
            sum = sum + inputs_[r] * get_twiddle(twiddles_, k * r % radix * count * step);
          z[j + k * count] = sum * get_twiddle(twiddles_, k * j * step);
        }
      }
  }

  const int half_size_;
  const float* const twiddles_;
  ScratchBuffer<int> positions_;
  ScratchBuffer<Complex> inputs_;  // of one generic butterfly
};

}  // namespace
}  // namespace kp
