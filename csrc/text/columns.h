// Columnar parsing of large text tables. Hand-written so that no Python object is created per row.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kp::text {

// String interner that numbers distinct words in order of first appearance. Owns copies of the
// words. Only const methods are safe to call concurrently.
class Vocabulary {
 public:
  // Returns the index of `word`, adding it if it is new.
  int32_t intern_word(std::string_view word);
  int32_t size() const { return static_cast<int32_t>(starts_.size()) - 1; }
  // Returns word `index`; the view is valid until the next intern_word call.
  std::string_view operator[](int32_t index) const {
    return {characters_.data() + starts_[index], starts_[index + 1] - starts_[index]};
  }

 private:
  // Returns the hash slot that holds the index of `word`, or the empty slot (-1) for it.
  int32_t& find_slot(std::string_view word);

  std::string characters_;
  std::vector<size_t> starts_{0};
  std::vector<int32_t> slots_ = std::vector<int32_t>(64, -1);
};

// A dictionary-encoded column: row r holds words[codes[r]].
struct CategoricalColumn {
  Vocabulary words;
  std::vector<int32_t> codes;
};

// A parsed table, which owns its data. Safe for concurrent reads.
struct ColumnTable {
  std::vector<int32_t> line_numbers;     // (row_count), 1-based
  std::vector<CategoricalColumn> words;  // one per element of `word_columns`
  std::vector<double> numbers;           // (row_count), or empty without a number column
};

// Parses the rows from line `first_line` (1-based) on; RowReader defines `separator`. Each row must
// have between `min_field_count` and `max_field_count` fields. Column indices are 0-based and below
// `min_field_count`; a `number_column` of -1 means none. Throws InputError with the line number for
// an invalid row. Reentrant.
ColumnTable read_columns(std::string_view text, char separator, int first_line, int min_field_count,
                         int max_field_count, const std::vector<int>& word_columns,
                         int number_column);

}  // namespace kp::text
