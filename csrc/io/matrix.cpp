#include "io/matrix.h"

#include <limits>

#include "base/error.h"
#include "io/decompress.h"
#include "io/limits.h"

namespace kp {
namespace {

struct MatrixHeader {
  std::string format;
  int32_t rows = 1, cols = 0;
  float minimum = 0, range = 0;

  size_t value_count() const { return static_cast<size_t>(rows) * cols; }
  size_t body_bytes() const {
    if (format == "CM") return value_count() + 8 * static_cast<size_t>(cols);
    return value_count() * (format == "CM3" ? 1 : format == "CM2" ? 2 : format[0] == 'F' ? 4 : 8);
  }
};

MatrixHeader read_header(KaldiReader& reader) {
  MatrixHeader header;
  const int first = reader.bytes.peek();
  if (first == 4)
    throw_input_error("expected a matrix or vector, but this is an alignment or a posterior");
  const std::string& format = header.format = reader.read_token();
  if (format == "CM" || format == "CM2" || format == "CM3") {
    header.minimum = reader.bytes.read_raw<float>();
    header.range = reader.bytes.read_raw<float>();
    header.rows = reader.bytes.read_raw<int32_t>();
    header.cols = reader.bytes.read_raw<int32_t>();
    // For an empty compressed matrix, Kaldi also writes the header's 4-byte format field.
    if (header.cols == 0 && reader.bytes.peek(4) == std::string_view("\0\0\0\0", 4))
      reader.bytes.consume(4);
  } else if (format == "FM" || format == "DM" || format == "FV" || format == "DV") {
    if (format[1] == 'M') header.rows = reader.read_integer();
    header.cols = reader.read_integer();
  } else {
    throw_input_error("expected a matrix or vector, but found ", quote_text(format));
  }
  check_count(header.rows, "rows", limits::kMaxFrames);
  check_count(header.cols, "columns", limits::kMaxMatrixValues);
  check_count(header.value_count(), "values", limits::kMaxMatrixValues);
  if (format[1] == 'M' && header.rows > 0 && header.cols == 0)
    throw_input_error("the matrix has ", header.rows, " rows but no columns; the file is corrupt");
  return header;
}

template <class Code>
Buffer<float> dequantize_uniform(const MatrixHeader& header, const char* codes, size_t count) {
  const float step = header.range / std::numeric_limits<Code>::max();
  Buffer<float> values(count);
  for (size_t i = 0; i < count; ++i) {
    Code code;
    std::memcpy(&code, codes + i * sizeof code, sizeof code);
    values[i] = header.minimum + step * code;
  }
  return values;
}

Buffer<float> decompress_matrix(const MatrixHeader& header, const char* body) {
  if (header.format == "CM2")
    return dequantize_uniform<uint16_t>(header, body, header.value_count());
  if (header.format == "CM3")
    return dequantize_uniform<uint8_t>(header, body, header.value_count());
  const size_t cols = header.cols;
  const Buffer<float> quantiles = dequantize_uniform<uint16_t>(header, body, 4 * cols);
  Buffer<float> values(header.value_count());
  KP_SIMD(decompress_columns)(quantiles.data(), reinterpret_cast<const uint8_t*>(body) + 8 * cols,
                              {values.data(), header.rows, header.cols});
  return values;
}

KaldiArray read_text(KaldiReader& reader) {
  if (const std::string_view first = reader.read_word(); first == "[]")
    return {true, 1, 0, Buffer<float>()};
  else if (first != "[")
    throw_input_error("expected a matrix or vector, but found ", quote_text(first));

  Buffer<float> values;
  size_t rows = 0, cols = 0;
  bool is_single_line = true;
  auto end_row = [&] {
    const size_t length = values.size() - rows * cols;
    if (length == 0) return;
    if (rows > 0 && length != cols)
      throw_input_error("row ", rows + 1, " has ", length, " values, but the first has ", cols);
    cols = length;
    ++rows;
    check_count(values.size(), "values", limits::kMaxMatrixValues);
  };
  for (bool is_closed = false; !is_closed;) {
    if (reader.consume_line_end()) {
      is_single_line = false;
      end_row();
      continue;
    }
    std::string_view word = reader.read_word();
    if ((is_closed = word.back() == ']')) word.remove_suffix(1);
    if (!word.empty()) values.push_back(parse_float(word));
  }
  end_row();
  return {is_single_line, is_single_line ? 1 : static_cast<int32_t>(rows),
          static_cast<int32_t>(cols), std::move(values)};
}

}  // namespace

Buffer<float> KaldiArray::to_floats() && {
  if (const auto* doubles = std::get_if<Buffer<double>>(&values))
    return {doubles->begin(), doubles->end()};
  return std::get<Buffer<float>>(std::move(values));
}

KaldiArray read_array(KaldiReader& reader) {
  if (!reader.binary) return read_text(reader);
  const MatrixHeader header = read_header(reader);
  KaldiArray array{header.format[1] == 'V', header.rows, header.cols, {}};
  if (header.format[0] == 'C')
    array.values = decompress_matrix(header, reader.bytes.consume(header.body_bytes()));
  else if (header.format[0] == 'F')
    array.values = reader.bytes.read_raw_array<float>(header.value_count());
  else
    array.values = reader.bytes.read_raw_array<double>(header.value_count());
  return array;
}

void skip_array(KaldiReader& reader) {
  if (reader.binary)
    reader.bytes.skip(read_header(reader).body_bytes());
  else
    read_text(reader);
}

}  // namespace kp
