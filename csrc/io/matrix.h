#pragma once

#include <variant>

#include "io/kaldi_reader.h"

namespace kp {

// An owning Kaldi matrix or vector of shape (rows, cols). A vector has one row. Safe for concurrent
// reads.
struct KaldiArray {
  bool is_vector;
  int32_t rows, cols;
  std::variant<Buffer<float>, Buffer<double>> values;

  // Moves the values out, converting doubles to float.
  Buffer<float> to_floats() &&;
};

// Reads any of FM, DM, FV, DV, CM, CM2, CM3 and text; only DM and DV yield doubles. Throws
// InputError for malformed input. Reentrant for distinct readers.
KaldiArray read_array(KaldiReader& reader);
// Advances past one array, without decoding binary data. Reentrant for distinct readers.
void skip_array(KaldiReader& reader);

}  // namespace kp
