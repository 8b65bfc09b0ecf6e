#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "io/byte_reader.h"

namespace kp {

// Reads Kaldi's tokens and numbers, in binary or text mode. Malformed or truncated input throws
// InputError. Owns its ByteReader. Not thread-safe.
class KaldiReader {
 public:
  explicit KaldiReader(ByteReader source) : bytes(std::move(source)) {}

  // Returns an archive's next key, or nullopt at its end.
  std::optional<std::string> read_key();
  // Consumes the binary marker `\0B`, if present, and sets `binary` accordingly.
  void begin_object();

  // Reads a whitespace-delimited token, such as `<DiagGMM>`.
  std::string read_token();
  // Reads a token, and throws unless it equals `expected`.
  void expect_token(std::string_view expected);
  // Reads one integer.
  int32_t read_integer();
  // Reads an integer and validates it with check_count.
  int32_t read_count(std::string_view description, int32_t max_value);
  // Reads a float, or a double converted to float.
  float read_float();
  // Reads an integer vector.
  Buffer<int32_t> read_integers();

  // Text mode only. Skips blanks, then consumes a newline if one is next and returns whether it
  // did.
  bool consume_line_end();
  // Text mode only. Reads a whitespace-delimited word; the view is valid until the next read.
  std::string_view read_word();

  ByteReader bytes;
  bool binary = false;

 private:
  void skip_whitespace();
};

// The functions below are reentrant.
//
// Both parse the whole of `text`, or throw InputError.
int32_t parse_integer(std::string_view text);
float parse_float(std::string_view text);
// Returns `value` if it is in [0, max_value], or throws InputError. `description` is the plural
// noun for the message, such as "frames".
int32_t check_count(int64_t value, std::string_view description, int32_t max_value);
// Quotes input for an error message, truncated to 40 bytes and with control characters replaced.
std::string quote_text(std::string_view text);

}  // namespace kp
