#include "bindings/gmm_inputs.h"

#include "gmm/scatter_add.h"
#include "io/limits.h"

namespace kp::bindings {
namespace {

DiagGmmSet make_gmm_set(const Array<int32_t>& offsets, const Array<float>& weights,
                        const Array<float>& means, const Array<float>& variances) {
  const ConstMatrixView mean_view = make_view(means), variance_view = make_view(variances);
  Buffer<int32_t> pdf_offsets(offsets.data(), offsets.data() + offsets.size());
  require(pdf_offsets.size() > 1 && pdf_offsets[0] == 0 && pdf_offsets.back() == mean_view.rows &&
              std::adjacent_find(pdf_offsets.begin(), pdf_offsets.end(), std::greater_equal()) ==
                  pdf_offsets.end() &&
              weights.size() == mean_view.rows && variance_view.rows == mean_view.rows &&
              variance_view.cols == mean_view.cols,
          "the model's offsets, weights, means and variances differ in size");
  require(mean_view.cols > 0 && mean_view.cols <= limits::kMaxDimension, "a model may have 1 to ",
          limits::kMaxDimension, " dimensions, not ", mean_view.cols);
  return call_without_gil(
      [&] { return DiagGmmSet(std::move(pdf_offsets), weights.data(), mean_view, variance_view); });
}

// total[ids] += rows, without NumPy's two copies.
void scatter_add_arrays(py::array_t<double, py::array::c_style> total, const Array<int32_t>& ids,
                        const Array<float>& rows) {
  const ConstMatrixView src = make_view(rows);
  require(total.ndim() == 2 && total.shape(1) == src.cols && ids.size() == src.rows &&
              is_in_range(ids, 0, total.shape(0)),
          "the statistics differ in size");
  const MatrixView<double> dst{total.mutable_data(), total.shape(0), src.cols};
  call_without_gil([&] { scatter_add_rows(src, ids.data(), dst); });
}

}  // namespace

KP_SUBMODULE(gmm, module) {
  py::class_<DiagGmmSet>(module, "DiagGmmSet")
      .def(py::init(&make_gmm_set))
      .def("accumulate_moments",
           [](const DiagGmmSet& model, const Array<float>& features, const PosteriorArrays& arrays,
              const Array<float>& pdf_weights, const Array<float>& stats_features,
              bool second_order) {
             const ConstMatrixView frames = check_features(model, features),
                                   stats_view = make_view(stats_features);
             const PosteriorsView posteriors = check_posteriors(model, frames, arrays, pdf_weights);
             require(stats_view.rows == frames.rows,
                     "features and stats_features differ in frame count");
             Moments out = call_without_gil([&] {
               return model.accumulate_moments(frames, posteriors, pdf_weights.data(), stats_view,
                                               second_order);
             });
             const py::ssize_t rows = out.gaussians.size();
             return py::make_tuple(to_array(std::move(out.gaussians)),
                                   to_array(std::move(out.sums), {rows, out.width}),
                                   out.log_likelihood);
           })
      .def(
          "select_gaussians",
          [](const DiagGmmSet& model, const Array<float>& features, ptrdiff_t top_count) {
            const ConstMatrixView frames = check_features(model, features);
            require(model.pdf_count() == 1 && top_count > 0 && top_count <= model.gaussian_count(),
                    "cannot select ", top_count, " Gaussians of this model");
            Array<int32_t> ids({frames.rows, top_count});
            Array<float> scores({frames.rows, top_count});
            call_without_gil([&, id_view = make_mutable_view(ids), values = scores.mutable_data()] {
              model.select_gaussians(frames, id_view, values);
            });
            return py::make_tuple(ids, scores);
          })
      .def("compute_log_likelihoods", [](const DiagGmmSet& model, const Array<float>& features) {
        const ConstMatrixView frames = check_features(model, features);
        Array<float> out({ptrdiff_t{model.pdf_count()}, frames.rows});
        call_without_gil(
            [&, dst = make_mutable_view(out)] { model.compute_log_likelihoods(frames, dst); });
        return out;
      });
  module.def("scatter_add_rows", &scatter_add_arrays, "total"_a.noconvert(), "ids"_a, "rows"_a);
}

}  // namespace kp::bindings
