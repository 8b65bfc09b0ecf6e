#include "io/byte_reader.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"

namespace kp {

ByteReader ByteReader::from_file(int descriptor, int64_t offset) {
  struct stat status;
  if (fstat(descriptor, &status) != 0) throw_input_error(std::strerror(errno));
  auto source = [descriptor](char* dst, size_t size, int64_t position) -> size_t {
    const ssize_t count = pread(descriptor, dst, size, position);
    if (count < 0) throw_input_error(std::strerror(errno));
    return count;
  };
  return ByteReader(source, offset, status.st_size);
}

void ByteReader::throw_unexpected_eof() {
  throw_input_error("unexpected end of file; the file is truncated or corrupt");
}

bool ByteReader::fill_buffer(size_t size) {
  if (const size_t discard_size = recording_start_.value_or(next_); discard_size > 0) {
    std::memmove(buffer_.data(), buffer_.data() + discard_size, end_ - discard_size);
    next_ -= discard_size;
    end_ -= discard_size;
    if (recording_start_) recording_start_ = 0;
  }
  while (end_ - next_ < size) {
    const size_t request_size = std::clamp(size - (end_ - next_), fill_size_, kMaxUnverifiedBytes);
    if (buffer_.size() < end_ + request_size) buffer_.resize(end_ + request_size);
    const size_t count = source_(buffer_.data() + end_, request_size, source_offset_);
    if (count == 0) return false;
    end_ += count;
    source_offset_ += count;
    fill_size_ = std::min(2 * fill_size_, kMaxFillBytes);
  }
  return true;
}

void ByteReader::read_bytes(char* dst, size_t size) {
  const size_t buffered_size = recording_start_ ? size : std::min(size, end_ - next_);
  if (buffered_size > 0) std::memcpy(dst, consume(buffered_size), buffered_size);
  for (size_t total_read = buffered_size; total_read < size;) {
    const size_t count = source_(dst + total_read, size - total_read, source_offset_);
    if (count == 0) throw_unexpected_eof();
    total_read += count;
    source_offset_ += count;
    fill_size_ = 2048;  // the next read is probably only a header
  }
}

void ByteReader::skip(size_t size) {
  if (file_size_ && !recording_start_ && size > end_ - next_) {
    source_offset_ = position() + size;
    next_ = end_ = 0;
    fill_size_ = 256;
    if (source_offset_ > *file_size_) throw_unexpected_eof();
    return;
  }
  for (size_t step; size > 0; size -= step) consume(step = std::min(size, kMaxFillBytes));
}

std::string ByteReader::record_bytes(const std::function<void()>& read_object) {
  recording_start_ = next_;
  read_object();
  std::string bytes(buffer_.data() + *recording_start_, next_ - *recording_start_);
  recording_start_.reset();
  return bytes;
}

}  // namespace kp
