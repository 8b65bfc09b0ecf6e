// Run-time dispatch on the SIMD instruction set (ISA).
//
// A kernel is declared as `template <Isa> void f(...)`, defined as `f<kIsa>` in a *.simd.cpp file,
// which the build compiles once per instruction set, and called as `KP_SIMD(f)(...)`.
#pragma once

namespace kp {

// In ascending order of vector width: 16, 32 and 64 bytes.
enum class Isa { baseline, avx2, avx512 };

// Returns the widest ISA that the CPU supports, capped by the environment variable KALDIPLUG_SIMD,
// which is read once. Throws InputError if its value is unknown. Thread-safe.
Isa get_active_isa();
// Returns the enumerator's name as a static string. Reentrant.
const char* get_isa_name(Isa isa);

// Floats in the widest vector. Rows that kernels access in whole vectors are padded to a multiple
// of it.
constexpr int kPadding = 16;
// Rounds `size` up to a multiple of kPadding.
[[gnu::always_inline]] constexpr int get_padded_size(int size) {
  return (size + kPadding - 1) / kPadding * kPadding;
}

}  // namespace kp

#ifdef __x86_64__
#define KP_SIMD(kernel)                                              \
  (kp::get_active_isa() == kp::Isa::avx512 ? kernel<kp::Isa::avx512> \
   : kp::get_active_isa() == kp::Isa::avx2 ? kernel<kp::Isa::avx2>   \
                                           : kernel<kp::Isa::baseline>)
#else
#define KP_SIMD(kernel) kernel<kp::Isa::baseline>
#endif
