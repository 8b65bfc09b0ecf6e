#include "io/posterior_writer.h"

#include <cstring>

namespace kp {

std::string encode_posteriors(PosteriorsView posteriors) {
  // Each number follows a byte that gives its size.
  std::string bytes(
      5 * (1 + posteriors.frame_count + 2 * size_t(posteriors.offsets[posteriors.frame_count])), 4);
  auto write_number = [dst = bytes.data()](auto number) mutable {
    std::memcpy(dst + 1, &number, 4);
    dst += 5;
  };
  write_number(posteriors.frame_count);
  for (int32_t t = 0; t < posteriors.frame_count; ++t) {
    write_number(posteriors.offsets[t + 1] - posteriors.offsets[t]);
    for (int32_t e = posteriors.offsets[t]; e < posteriors.offsets[t + 1]; ++e)
      write_number(posteriors.ids[e]), write_number(posteriors.weights[e]);
  }
  return bytes;
}

}  // namespace kp
