// The tokenizer of all text tables.
#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace kp::text {

// Iterates over the non-blank rows. A line ends with LF, CRLF or CR. Fields are trimmed and
// unquoted, and trailing empty fields are dropped. Borrows `text`, which must outlive the reader.
// Not thread-safe.
class RowReader {
 public:
  // A `separator` of ' ' means any run of blanks. In that mode, the text after the first
  // `max_splits` fields is one verbatim field; -1 means no limit.
  RowReader(std::string_view text, char separator, int max_splits = -1)
      : cursor_(text.data()),
        end_(cursor_ + text.size()),
        separator_(separator),
        max_splits_(max_splits) {}

  // Advances to the next row. Returns false at the end of the text.
  bool read_row();
  // The 1-based line number of the current row.
  int line_number() const { return line_number_; }
  // The current row's fields, valid until the next read_row call.
  const std::vector<std::string_view>& fields() const { return fields_; }

 private:
  bool is_at_line_end() const { return cursor_ == end_ || *cursor_ == '\n' || *cursor_ == '\r'; }
  void skip_blanks();
  void read_line();
  void read_word();
  void read_until(char delimiter);
  bool read_quoted();

  const char* cursor_;
  const char* end_;
  char separator_;
  int max_splits_;
  int line_number_ = 0;
  std::vector<std::string_view> fields_;
  std::deque<std::string> unescaped_;
};

}  // namespace kp::text
