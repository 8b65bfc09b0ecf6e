// Inclusive upper bounds on input; larger values throw InputError. docs/formats.md lists them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace kp::limits {

constexpr size_t kMaxWordBytes = 1 << 20;  // a text lattice writes an arc's frames as one word
constexpr int32_t kMaxFrames = 100'000'000;
constexpr int32_t kMaxMatrixValues = 1'000'000'000;
constexpr int32_t kMaxLatticeStates = 100'000'000;
constexpr int32_t kMaxDimension = 1024;
constexpr int32_t kMaxPdfs = 1'000'000;
constexpr int32_t kMaxPhones = 100'000;
constexpr int32_t kMaxHmmStates = 1000;
constexpr int32_t kMaxTransitionIds = 20'000'000;
constexpr float kMaxPosterior = 1e6;  // scale-post can produce weights above 1

}  // namespace kp::limits
