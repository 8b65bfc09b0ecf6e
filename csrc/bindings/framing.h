// Validation of a signal and its frame positions. Requires the GIL.
#pragma once

#include "bindings/bindings.h"

#include "signal/framing.h"

namespace kp::bindings {

// Returns a Framing that borrows from `samples`. Throws InputError if no frame can be extracted.
inline Framing make_framing(const Array<float>& samples, ptrdiff_t first_sample, int shift,
                            ptrdiff_t frame_count) {
  require(samples.ndim() == 1, "expected one channel of samples, not ", samples.ndim(), " axes");
  require(shift > 0 && frame_count >= 0 && (frame_count == 0 || samples.size() > 0),
          "cannot extract ", frame_count, " frames from ", samples.size(), " samples");
  return {samples.data(), samples.size(), first_sample, frame_count, shift};
}

}  // namespace kp::bindings
