// A bit-exact decoder of GSM 06.10 full-rate speech in WAV's packing. Hand-written because decoding
// with libsndfile or sox takes longer than all the analysis of the same audio.
#pragma once

#include <cstddef>
#include <cstdint>

namespace kp {

constexpr int kGsmBlockBytes = 65, kGsmBlockSamples = 320;

// Decodes `blocks` (block_count, kGsmBlockBytes) to `samples` (block_count, kGsmBlockSamples), on
// the 16-bit scale. Every bit pattern is valid. Reentrant.
void decode_gsm_blocks(const uint8_t* blocks, ptrdiff_t block_count, float* samples);

}  // namespace kp
