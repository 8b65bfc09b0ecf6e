// libFuzzer's entry point. The environment variable HARNESS selects the reader.
#include <cstdint>
#include <cstdlib>

#include "harnesses.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const char* name = std::getenv("HARNESS");
  static const auto harness = kp::testing::kHarnesses.at(name ? name : "");
  kp::testing::is_accepted(harness, {reinterpret_cast<const char*>(data), size});
  return 0;
}
