// One fuzzing harness per reader. Any input must produce a valid result or an InputError.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace kp::testing {

// Parses the borrowed bytes `input` and asserts the reader's invariants. Reentrant.
using Harness = void (*)(std::string_view input);
// Harnesses by name, which is also the name of their seed directory. Immutable.
extern const std::map<std::string, Harness> kHarnesses;

// Returns false if `harness` throws InputError on `input`. A violated invariant aborts. Reentrant.
bool is_accepted(Harness harness, std::string_view input);

}  // namespace kp::testing
