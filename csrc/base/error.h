#pragma once

#include <sstream>
#include <stdexcept>

namespace kp {

// Invalid input; becomes kaldiplug.errors.InputError in Python. The message gives the cause, and
// the caller adds the file name and the key.
struct InputError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Throws InputError with `parts` concatenated by operator<<. Reentrant.
template <class... Parts>
[[noreturn]] void throw_input_error(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw InputError(message.str());
}

}  // namespace kp
