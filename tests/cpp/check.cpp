// Runs each harness on its seeds: unmodified, truncated and mutated. Needs no fuzzer, so it builds
// with any compiler. Seeds named bad-* must be rejected, and all others accepted.
#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <random>
#include <vector>

#include "harnesses.h"

namespace {

using namespace kp::testing;

constexpr int kMutationCount = 150;

// Uses a copy of exactly `size` bytes, so that AddressSanitizer detects a one-byte over-read.
bool run_harness(Harness harness, const std::vector<char>& bytes, size_t size) {
  const std::vector<char> exact_copy(bytes.begin(), bytes.begin() + size);
  return is_accepted(harness, {exact_copy.data(), size});
}

void run_mutations(Harness harness, const std::vector<char>& seed) {
  std::mt19937 random(seed.size());
  for (int iteration = 0; iteration < kMutationCount; ++iteration) {
    run_harness(harness, seed, random() % seed.size());
    std::vector<char> mutated = seed;
    const size_t offset_limit = iteration % 2 ? seed.size() : std::min<size_t>(seed.size(), 100);
    mutated[random() % offset_limit] = iteration % 3 ? random() : seed[random() % seed.size()];
    run_harness(harness, mutated, mutated.size());
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::filesystem::path seed_directory = argc > 1 ? argv[1] : "seeds";
  int pass_count = 0, failure_count = 0;
  for (const auto& [name, harness] : kHarnesses) {
    for (const auto& file : std::filesystem::directory_iterator(seed_directory / name)) {
      std::ifstream stream(file.path(), std::ios::binary);
      const std::vector<char> seed(std::istreambuf_iterator<char>(stream), {});
      const bool is_invalid = file.path().filename().string().rfind("bad-", 0) == 0;
      const bool is_expected = run_harness(harness, seed, seed.size()) != is_invalid;
      if (!is_expected)
        std::cout << file.path() << (is_invalid ? " was accepted\n" : " was rejected\n");
      ++(is_expected ? pass_count : failure_count);
      run_mutations(harness, seed);
    }
  }
  std::cout << "readers: " << pass_count << " passed, " << failure_count << " failed\n";
  return failure_count > 0;
}
