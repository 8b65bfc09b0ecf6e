#include "io/kaldi_reader.h"

#include <charconv>
#include <cstdlib>

#include "base/error.h"
#include "io/limits.h"

namespace kp {
namespace {

bool is_blank(int c) { return c == ' ' || c == '\t' || c == '\r'; }
bool is_whitespace(int c) { return is_blank(c) || c == '\n'; }
bool is_control(char c) { return static_cast<uint8_t>(c) < ' ' || c == 0x7f; }

template <class T>
bool parse_exact(std::string_view text, T& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size();
}

}  // namespace

std::string quote_text(std::string_view text) {
  std::string excerpt(text.substr(0, 40));
  std::replace_if(excerpt.begin(), excerpt.end(), is_control, '?');
  return "'" + excerpt + (text.size() > excerpt.size() ? "...'" : "'");
}

int32_t parse_integer(std::string_view text) {
  int32_t value;
  if (!parse_exact(text, value))
    throw_input_error("expected an integer, but found ", quote_text(text));
  return value;
}

float parse_float(std::string_view text) {
#ifdef __cpp_lib_to_chars
  double value;
  const bool parsed = parse_exact(text, value);
#else
  const std::string terminated(text);
  char* end;
  const double value = std::strtod(terminated.c_str(), &end);
  const bool parsed = !text.empty() && end == terminated.c_str() + text.size();
#endif
  if (!parsed) throw_input_error("expected a number, but found ", quote_text(text));
  return static_cast<float>(value);
}

int32_t check_count(int64_t value, std::string_view description, int32_t max_value) {
  if (value < 0 || value > max_value)
    throw_input_error("invalid count: ", value, " ", description, ", and the limit is ", max_value,
                      "; the file is corrupt or has another format");
  return static_cast<int32_t>(value);
}

void KaldiReader::skip_whitespace() {
  while (is_whitespace(bytes.peek())) bytes.consume(1);
}

std::string_view KaldiReader::read_word() {
  skip_whitespace();
  // Request only the bytes needed, so that reading from a pipe does not block on later data.
  for (size_t min_size = 1, length = 0; length <= limits::kMaxWordBytes; min_size = length + 1) {
    const std::string_view lookahead = bytes.peek_buffer(min_size);
    while (length < lookahead.size() && !is_whitespace(lookahead[length])) ++length;
    if (length > limits::kMaxWordBytes) break;
    if (length < lookahead.size() || lookahead.size() < min_size)
      return {bytes.consume(std::max<size_t>(length, 1)), length};
  }
  throw_input_error("found more than ", limits::kMaxWordBytes,
                    " bytes without a space; this is not Kaldi data");
}

std::optional<std::string> KaldiReader::read_key() {
  if (bytes.position() == 0 && bytes.peek(3) == "\xEF\xBB\xBF") bytes.consume(3);
  skip_whitespace();
  if (bytes.peek() == ByteReader::kEof) return std::nullopt;
  if (bytes.peek(2) == "\x1f\x8b")
    throw_input_error(
        "this is gzip data; end its name in .gz, or read it as 'ark:gunzip -c FILE |'");
  std::string key(read_word());
  if (std::any_of(key.begin(), key.end(), is_control))
    throw_input_error("expected a key, but found ", quote_text(key),
                      "; this is not a Kaldi archive, or is corrupt");
  if (bytes.peek() != '\n') bytes.consume(1);
  return key;
}

void KaldiReader::begin_object() {
  binary = bytes.peek() == '\0';
  if (binary && bytes.consume(2)[1] != 'B') throw_input_error("the binary marker is corrupt");
}

bool KaldiReader::consume_line_end() {
  while (is_blank(bytes.peek())) bytes.consume(1);
  if (bytes.peek() != '\n' && bytes.peek() != ByteReader::kEof) return false;
  bytes.consume(1);  // throws at EOF: Kaldi terminates every line, so the data is truncated
  return true;
}

std::string KaldiReader::read_token() {
  std::string token(read_word());
  if (binary) bytes.consume(1);
  return token;
}

void KaldiReader::expect_token(std::string_view expected) {
  if (const std::string actual = read_token(); actual != expected)
    throw_input_error("expected ", expected, ", but found ", quote_text(actual));
}

int32_t KaldiReader::read_integer() {
  if (!binary) return parse_integer(read_word());
  if (bytes.read_raw<char>() != 4)
    throw_input_error("expected an integer; the data is corrupt or has another format");
  return bytes.read_raw<int32_t>();
}

int32_t KaldiReader::read_count(std::string_view description, int32_t max_value) {
  return check_count(read_integer(), description, max_value);
}

float KaldiReader::read_float() {
  if (!binary) return parse_float(read_word());
  const char size = bytes.read_raw<char>();
  if (size != 4 && size != 8)
    throw_input_error("expected a number; the data is corrupt or has another format");
  return size == 4 ? bytes.read_raw<float>() : static_cast<float>(bytes.read_raw<double>());
}

Buffer<int32_t> KaldiReader::read_integers() {
  if (binary) return bytes.read_raw_array<int32_t>(read_count("integers", limits::kMaxFrames));
  expect_token("[");
  Buffer<int32_t> values;
  for (std::string_view word; (word = read_word()) != "]";) values.push_back(parse_integer(word));
  return values;
}

}  // namespace kp
