#include "bindings/bindings.h"

#include "factor/gaussian_selection.h"

namespace kp::bindings {
namespace {

GaussianSelection check_selection(const Array<float>& frames, const Array<int32_t>& ids,
                                  const Array<float>& log_posteriors, ptrdiff_t gaussian_count,
                                  ptrdiff_t width) {
  const GaussianSelection selection{make_view(frames), make_view(ids), make_view(log_posteriors)};
  require(selection.ids.rows == selection.frames.rows &&
              selection.log_posteriors.rows == selection.frames.rows && selection.ids.cols > 0 &&
              selection.log_posteriors.cols == selection.ids.cols,
          "ids and log_posteriors must both have shape (frame_count, top_count)");
  require(width == selection.frames.cols && width == get_padded_size(width) &&
              is_in_range(ids, 0, gaussian_count),
          "the model was not adapted from this UBM");
  return selection;
}

}  // namespace

KP_SUBMODULE(gaussian_selection, module) {
  module.def("accumulate_adapted_stats", [](const Array<float>& frames, const Array<int32_t>& ids,
                                            const Array<float>& log_posteriors,
                                            const Array<float>& score_weights) {
    const MatrixView<const float> model = make_view(score_weights);
    const GaussianSelection selection =
        check_selection(frames, ids, log_posteriors, model.rows, model.cols);
    const int width = get_padded_size(selection.ids.cols);
    Buffer<float> posteriors(selection.ids.rows * width), moments(score_weights.size(), 0);
    const double log_likelihood_ratio = call_without_gil([&] {
      return accumulate_adapted_stats(selection, model,
                                      {posteriors.data(), selection.ids.rows, width},
                                      {moments.data(), model.rows, model.cols});
    });
    return py::make_tuple(to_array(std::move(posteriors), {selection.ids.rows, width}),
                          to_array(std::move(moments), {model.rows, model.cols}),
                          log_likelihood_ratio);
  });
  module.def("score_models", [](const Array<float>& frames, const Array<int32_t>& ids,
                                const Array<float>& log_posteriors,
                                const Array<float>& score_weights,
                                const Array<int64_t>& model_indices) {
    require(score_weights.ndim() == 3,
            "score_weights must have shape (model_count, gaussian_count, width)");
    const GaussianSelection selection = check_selection(
        frames, ids, log_posteriors, score_weights.shape(1), score_weights.shape(2));
    std::vector<const float*> models;
    for (const int64_t* index = model_indices.data();
         index < model_indices.data() + model_indices.size(); ++index) {
      require(*index >= 0 && *index < score_weights.shape(0), "there is no model ", *index);
      models.push_back(score_weights.data(*index));
    }
    return to_array(
        call_without_gil([&] { return score_models(selection, score_weights.shape(1), models); }));
  });
}

}  // namespace kp::bindings
