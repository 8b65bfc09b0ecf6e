#include "io/posterior_reader.h"

#include "io/limits.h"

namespace kp {

Buffer<int32_t> read_alignment(KaldiReader& reader) {
  Buffer<int32_t> ids;
  if (reader.binary)
    for (int32_t n = reader.read_count("frames", limits::kMaxFrames); n > 0; --n)
      ids.push_back(reader.read_integer());
  else
    while (!reader.consume_line_end()) ids.push_back(reader.read_integer());
  return ids;
}

Posteriors read_posteriors(KaldiReader& reader) {
  Posteriors posteriors;
  auto add_entry = [&](int32_t id) {
    posteriors.ids.push_back(id);
    posteriors.weights.push_back(reader.read_float());
    check_count(posteriors.ids.size(), "posteriors", limits::kMaxMatrixValues);
  };
  if (reader.binary) {
    for (int32_t remaining_frames = reader.read_count("frames", limits::kMaxFrames);
         remaining_frames > 0; --remaining_frames) {
      for (int32_t n = reader.read_count("posteriors in a frame", limits::kMaxTransitionIds); n > 0;
           --n)
        add_entry(reader.read_integer());
      posteriors.end_frame();
    }
  } else {
    while (!reader.consume_line_end()) {
      reader.expect_token("[");
      for (std::string_view word; (word = reader.read_word()) != "]";)
        add_entry(parse_integer(word));
      posteriors.end_frame();
    }
  }
  return posteriors;
}

}  // namespace kp
