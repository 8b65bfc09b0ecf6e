#include "text/columns.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "text/rows.h"

namespace kp::text {
namespace {

uint64_t hash_word(std::string_view word) {
  uint64_t state = word.size(), bytes = 0;
  const auto mix_bytes = [&] {
    state = (state ^ bytes) * 0x9E3779B97F4A7C15;
    state ^= state >> 32;
  };
  if (word.size() < 8) {
    for (const unsigned char c : word) bytes = bytes << 8 | c;
  } else {
    for (size_t i = 0; i + 8 < word.size(); i += 8) {
      std::memcpy(&bytes, word.data() + i, 8);
      mix_bytes();
    }
    std::memcpy(&bytes, word.data() + word.size() - 8, 8);
  }
  mix_bytes();
  return state * 0x9E3779B97F4A7C15 >> 32;
}

// Extrapolates the line count from the first 64 KiB, plus a margin of 1/8.
size_t estimate_line_count(std::string_view text) {
  const std::string_view prefix = text.substr(0, 1 << 16);
  const size_t line_count =
      std::min<size_t>(std::count(prefix.begin(), prefix.end(), '\n'), 1 << 13);
  return line_count * (text.size() / (1 << 16) + 1) * 9 / 8;
}

bool parse_double(std::string_view field, double& value) {
  const char* end = field.data() + field.size();
  const auto [parsed_end, error] = std::from_chars(field.data(), end, value);
  return error == std::errc() && parsed_end == end;
}

// Parses one column's numbers. A comma is accepted as a decimal mark only if no value has a decimal
// point and some comma cannot be a thousands separator.
class NumberReader {
 public:
  double read_number(std::string_view field, int line) {
    double value = 0;
    if (!parse_double(field, value) && !parse_double(normalize_number(field, line), value)) {
      throw_input_error("line ", line, ": '", field.substr(0, 60), "' is not a number");
    }
    if (!std::isfinite(value))
      throw_input_error("line ", line, ": '", field, "' is not a finite number");
    has_point_ = has_point_ || field.find('.') != field.npos;
    return value;
  }

  void check_decimal_marks() const {
    if (comma_line_ && (has_point_ || !comma_is_decimal_)) {
      throw_input_error("line ", comma_line_,
                        ": a comma in a number may mark decimals or thousands here; ",
                        "write decimal points and no thousands separators");
    }
  }

 private:
  std::string normalize_number(std::string_view field, int line) {
    std::string normalized(field);
    if (normalized.rfind("\xE2\x88\x92", 0) == 0)
      normalized.replace(0, 3, "-");  // U+2212 minus sign
    if (normalized.rfind('+', 0) == 0 && normalized[1] != '-') normalized.erase(0, 1);
    if (const size_t comma = normalized.find(','); comma != normalized.npos) {
      normalized[comma] = '.';
      if (!comma_line_) comma_line_ = line;
      comma_is_decimal_ |=
          normalized.size() - comma != 4 || normalized[normalized[0] == '-'] == '0';
    }
    return normalized;
  }

  int comma_line_ = 0;
  bool has_point_ = false, comma_is_decimal_ = false;
};

}  // namespace

int32_t& Vocabulary::find_slot(std::string_view word) {
  for (size_t probe = hash_word(word);; ++probe) {
    int32_t& slot = slots_[probe & (slots_.size() - 1)];
    if (slot < 0 || (*this)[slot] == word) return slot;
  }
}

int32_t Vocabulary::intern_word(std::string_view word) {
  int32_t& slot = find_slot(word);
  if (slot >= 0) return slot;
  slot = size();
  characters_ += word;
  starts_.push_back(characters_.size());
  if (4 * starts_.size() > slots_.size()) {
    slots_.assign(2 * slots_.size(), -1);
    for (int32_t index = 0; index < size(); ++index) find_slot((*this)[index]) = index;
  }
  return size() - 1;
}

ColumnTable read_columns(std::string_view text, char separator, int first_line, int min_field_count,
                         int max_field_count, const std::vector<int>& word_columns,
                         int number_column) {
  ColumnTable table;
  table.words.resize(word_columns.size());
  const size_t capacity = estimate_line_count(text);
  table.line_numbers.reserve(capacity);
  for (CategoricalColumn& column : table.words) column.codes.reserve(capacity);
  if (number_column >= 0) table.numbers.reserve(capacity);
  NumberReader number_reader;
  for (RowReader rows(text, separator); rows.read_row();) {
    const int line = rows.line_number();
    if (line < first_line) continue;
    const auto& fields = rows.fields();
    if (const int field_count = fields.size();
        field_count < min_field_count || field_count > max_field_count) {
      throw_input_error("line ", line, ": expected ",
                        std::clamp(field_count, min_field_count, max_field_count),
                        " fields, as on other lines, but found ", field_count);
    }
    table.line_numbers.push_back(line);
    for (size_t i = 0; i < word_columns.size(); ++i) {
      auto& [words, codes] = table.words[i];
      const std::string_view word = fields[word_columns[i]];
      if (word.empty())
        throw_input_error("line ", line, ": field ", word_columns[i] + 1, " is empty");
      const bool is_repeat = !codes.empty() && words[codes.back()] == word;
      codes.push_back(is_repeat ? codes.back() : words.intern_word(word));
    }
    if (number_column >= 0)
      table.numbers.push_back(number_reader.read_number(fields[number_column], line));
  }
  number_reader.check_decimal_marks();
  return table;
}

}  // namespace kp::text
