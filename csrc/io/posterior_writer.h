#pragma once

#include <string>

#include "posterior/posteriors.h"

namespace kp {

// Returns `posteriors` as a binary Kaldi Posterior, without the `\0B` marker. Reentrant.
std::string encode_posteriors(PosteriorsView posteriors);

}  // namespace kp
