// Aligned storage and non-owning matrix views.
//
// Conventions of all headers: matrices are row-major, shapes are written (rows, cols), logarithms
// are natural, and "padded" means rounded up to a multiple of kPadding (base/isa.h). Pointers and
// views are borrowed: the caller allocates outputs and keeps all arguments alive during the call. A
// "reentrant" function has no shared mutable state, so threads may call it concurrently with
// distinct outputs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <utility>
#include <vector>

namespace kp {

// Allocator that aligns to a 64-byte cache line and default-initializes, so resize(n) leaves new
// numbers uninitialized. Stateless and thread-safe.
template <class T>
struct AlignedAllocator {
  using value_type = T;
  static constexpr size_t kAlignment = 64;

  AlignedAllocator() = default;
  template <class U>
  AlignedAllocator(const AlignedAllocator<U>&) {}

#ifdef KP_SANITIZED  // alignment padding would hide small overruns from AddressSanitizer
  T* allocate(size_t count) {
    return static_cast<T*>(::operator new(count * sizeof(T), std::align_val_t{kAlignment}));
  }
  void deallocate(T* pointer, size_t) { ::operator delete(pointer, std::align_val_t{kAlignment}); }
#else
  // Aligned manually: glibc 2.36 cannot reuse a freed aligned block for one of the same size, so
  // the heap would grow with every side. The byte before the data stores the offset from the start
  // of the block.
  T* allocate(size_t count) {
    auto* block = static_cast<uint8_t*>(::operator new(count * sizeof(T) + kAlignment));
    const size_t offset = kAlignment - reinterpret_cast<uintptr_t>(block) % kAlignment;
    block[offset - 1] = static_cast<uint8_t>(offset);
    return reinterpret_cast<T*>(block + offset);
  }
  void deallocate(T* pointer, size_t) {
    auto* data = reinterpret_cast<uint8_t*>(pointer);
    ::operator delete(data - data[-1]);
  }
#endif
  void construct(T* pointer) { new (pointer) T; }
  template <class Value>
  void construct(T* pointer, Value&& value) {
    new (pointer) T(std::forward<Value>(value));
  }
  bool operator==(const AlignedAllocator&) const { return true; }
  bool operator!=(const AlignedAllocator&) const { return false; }
};

// Owning, aligned array with the thread safety of std::vector. Pass a value to initialize elements.
template <class T>
using Buffer = std::vector<T, AlignedAllocator<T>>;

// Prefetches `count` floats at `src` into the L2 cache.
[[gnu::always_inline]] inline void prefetch(const float* src, size_t count) {
  for (size_t i = 0; i < count; i += 16) __builtin_prefetch(src + i, 0, 2);
  __builtin_prefetch(src + count - 1, 0, 2);
}

// Non-owning view of a contiguous (rows, cols) matrix. operator[] returns a row, without a bounds
// check.
template <class T>
struct MatrixView {
  T* data;
  ptrdiff_t rows;
  int cols;

  [[gnu::always_inline]] T* operator[](ptrdiff_t row) const { return data + row * cols; }
};

// Read-only float32 matrix, such as features of shape (frame_count, dim).
using ConstMatrixView = MatrixView<const float>;

}  // namespace kp
