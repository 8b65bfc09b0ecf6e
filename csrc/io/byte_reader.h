#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/buffer.h"

namespace kp {

// Buffered reader of a file or a stream. Sizes and offsets are in bytes. Reading past the end
// throws InputError. Owns its buffer; a pointer or view into it is valid until the next non-const
// call. Not thread-safe.
class ByteReader {
 public:
  // Reads up to `size` bytes at `offset` into `dst`, and returns the number read; 0 at the end. A
  // stream is always read at consecutive offsets.
  using Source = std::function<size_t(char* dst, size_t size, int64_t offset)>;
  static constexpr int kEof = -1;

  // Starts at `offset`. Pass `file_size` only if the source is seekable.
  explicit ByteReader(Source source, int64_t offset = 0, std::optional<int64_t> file_size = {})
      : source_(std::move(source)), source_offset_(offset), file_size_(file_size) {}
  // Reads with pread, so several readers may share `descriptor`. The caller keeps it open and
  // closes it.
  static ByteReader from_file(int descriptor, int64_t offset);

  // The offset of the next unread byte.
  int64_t position() const { return source_offset_ - static_cast<int64_t>(end_ - next_); }

  // Returns the next byte, or kEof, without consuming it.
  int peek() {
    return next_ < end_ || fill_buffer(1) ? static_cast<uint8_t>(buffer_[next_]) : kEof;
  }
  // Returns up to `size` bytes without consuming them.
  std::string_view peek(size_t size) { return peek_buffer(size).substr(0, size); }
  // Returns all buffered bytes without consuming them: at least `min_size`, unless the data ends.
  std::string_view peek_buffer(size_t min_size) {
    if (end_ - next_ < min_size) fill_buffer(min_size);
    return {buffer_.data() + next_, end_ - next_};
  }
  // Consumes `size` bytes and returns a pointer to them.
  const char* consume(size_t size) {
    if (end_ - next_ < size && !fill_buffer(size)) throw_unexpected_eof();
    next_ += size;
    return buffer_.data() + next_ - size;
  }
  // Reads one value in native byte order.
  template <class T>
  T read_raw() {
    T value;
    std::memcpy(&value, consume(sizeof value), sizeof value);
    return value;
  }
  // Reads `count` values. Memory grows with the bytes actually read, so a corrupt `count` cannot
  // cause a huge allocation.
  template <class T>
  Buffer<T> read_raw_array(size_t count) {
    Buffer<T> values;
    while (values.size() < count) {
      const size_t old_size = values.size();
      values.resize(std::min(count, std::max(2 * old_size, kMaxUnverifiedBytes / sizeof(T))));
      read_bytes(reinterpret_cast<char*>(values.data() + old_size),
                 (values.size() - old_size) * sizeof(T));
    }
    return values;
  }
  // Discards `size` bytes, by seeking if possible.
  void skip(size_t size);

  // Calls `read_object` and returns a copy of the bytes that it consumed. Calls must not nest.
  std::string record_bytes(const std::function<void()>& read_object);

 private:
  static constexpr size_t kMaxUnverifiedBytes = 16 << 20, kMaxFillBytes = 256 << 10;

  bool fill_buffer(size_t size);
  void read_bytes(char* dst, size_t size);
  [[noreturn]] static void throw_unexpected_eof();

  Source source_;
  int64_t source_offset_;
  std::optional<int64_t> file_size_;
  Buffer<char> buffer_;
  size_t next_ = 0, end_ = 0;
  size_t fill_size_ = 2048;  // small at first, since most scp entries are short
  std::optional<size_t> recording_start_;
};

}  // namespace kp
