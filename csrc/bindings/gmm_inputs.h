// Validation of features and posteriors against a model. Both functions require the GIL, throw
// InputError on a mismatch, and return views that borrow from their arguments.
#pragma once

#include "bindings/posteriors.h"

#include "gmm/diag_gmm_set.h"

namespace kp::bindings {

// Checks that `features` has shape (frame_count, model.dim()).
inline ConstMatrixView check_features(const DiagGmmSet& model, const Array<float>& features) {
  const ConstMatrixView frames = make_view(features);
  require(frames.cols == model.dim(), "the features have ", frames.cols,
          " dimensions, but the model has ", model.dim(),
          frames.cols < model.dim() ? "; are deltas, or splicing and final.mat, missing?"
                                    : "; is final.mat missing?",
          " `kaldiplug features` builds a recogniser's features");
  return frames;
}

// Checks that `arrays` has frames.rows frames, and that `pdf_weights` has shape (pdf_count).
inline PosteriorsView check_posteriors(const DiagGmmSet& model, ConstMatrixView frames,
                                       const PosteriorArrays& arrays,
                                       const Array<float>& pdf_weights) {
  const PosteriorsView posteriors = make_view(arrays);
  require(posteriors.frame_count == frames.rows, "there are ", frames.rows,
          " frames of features, but ", posteriors.frame_count, " of posteriors");
  require(pdf_weights.size() == model.pdf_count(), "expected a weight for each pdf");
  return posteriors;
}

}  // namespace kp::bindings
