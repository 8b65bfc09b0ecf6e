#include "text/rows.h"

#include <cstdint>
#include <cstring>

namespace kp::text {
namespace {

bool is_blank(char c) { return static_cast<unsigned char>(c) <= ' '; }

}  // namespace

bool RowReader::read_row() {
  fields_.clear();
  if (!unescaped_.empty()) unescaped_.clear();
  while (fields_.empty() && cursor_ != end_) read_line();
  return !fields_.empty();
}

void RowReader::read_line() {
  ++line_number_;
  // Concatenated files can have a byte-order mark on any line.
  if (end_ - cursor_ >= 3 && std::memcmp(cursor_, "\xEF\xBB\xBF", 3) == 0) cursor_ += 3;
  for (skip_blanks(); !is_at_line_end(); skip_blanks()) {
    if (separator_ != ' ') {
      if (*cursor_ != '"' || !read_quoted()) read_until(separator_);
      if (!is_at_line_end()) ++cursor_;
    } else if (static_cast<int>(fields_.size()) == max_splits_) {
      read_until('\n');
    } else if (*cursor_ != '"' || !read_quoted()) {
      read_word();
    }
  }
  if (cursor_ != end_ && *cursor_++ == '\r' && cursor_ != end_ && *cursor_ == '\n') ++cursor_;
  while (!fields_.empty() && fields_.back().empty()) fields_.pop_back();
}

void RowReader::skip_blanks() {
  while (!is_at_line_end() && is_blank(*cursor_)) ++cursor_;
}

void RowReader::read_word() {
  constexpr uint64_t kLowBits = 0x0101010101010101;
  const char* word_end = cursor_;
  for (uint64_t bytes; end_ - word_end >= 8; word_end += 8) {
    std::memcpy(&bytes, word_end, 8);
    if (const uint64_t blank_mask = (bytes - kLowBits * (' ' + 1)) & ~bytes & kLowBits * 0x80) {
      if (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__) word_end += __builtin_ctzll(blank_mask) / 8;
      break;
    }
  }
  while (word_end != end_ && !is_blank(*word_end)) ++word_end;
  fields_.emplace_back(cursor_, word_end - cursor_);
  cursor_ = word_end;
}

void RowReader::read_until(char delimiter) {
  const char* first = cursor_;
  while (!is_at_line_end() && *cursor_ != delimiter) ++cursor_;
  const char* last = cursor_;
  while (last != first && is_blank(last[-1])) --last;
  fields_.emplace_back(first, last - first);
}

// Quotes that do not enclose a whole field are ordinary characters.
bool RowReader::read_quoted() {
  const char* opening_quote = cursor_;
  std::string field;
  for (++cursor_; !is_at_line_end(); field += *cursor_++) {
    if (*cursor_ != '"') continue;
    ++cursor_;
    if (!is_at_line_end() && *cursor_ == '"') continue;
    if (separator_ != ' ') skip_blanks();
    if (!is_at_line_end() && *cursor_ != separator_ && !is_blank(*cursor_)) break;
    field.erase(0, field.find_first_not_of(" \t"));
    field.erase(field.find_last_not_of(" \t") + 1);
    fields_.push_back(unescaped_.emplace_back(std::move(field)));
    return true;
  }
  cursor_ = opening_quote;
  return false;
}

}  // namespace kp::text
