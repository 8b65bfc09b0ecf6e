#include "bindings/bindings.h"

#include <pybind11/stl.h>

#include <algorithm>
#include <tuple>

#include "scoring/roc_hull.h"
#include "scoring/trial_pairs.h"

namespace kp::bindings {
namespace {

using CostPair = std::pair<double, double>;

std::tuple<double, double, double> to_tuple(const scoring::HullMetrics& metrics) {
  return {metrics.eer, metrics.min_dcf, metrics.min_cllr};
}

scoring::SortedTrials check_trials(const Array<double>& scores, const Array<int32_t>& speakers,
                                   int speaker_count) {
  require(speakers.size() == 2 * scores.size(), "expected two speakers for each score");
  require(std::all_of(speakers.data(), speakers.data() + speakers.size(),
                      [&](int32_t speaker) { return 0 <= speaker && speaker < speaker_count; }),
          "a speaker index is outside the columns of draw_counts");
  return {scores.data(), scores.size(), speakers.data()};
}

}  // namespace

KP_SUBMODULE(scoring, module) {
  module.def("find_first_occurrences", [](const Array<int64_t>& values) {
    return to_array(call_without_gil(
        [&] { return scoring::find_first_occurrences(values.data(), values.size()); }));
  });

  module.def("find_connected_components", [](int32_t node_count, const Array<int32_t>& from_nodes,
                                             const Array<int32_t>& to_nodes) {
    require(from_nodes.size() == to_nodes.size(), "from_nodes and to_nodes differ in length");
    return to_array(call_without_gil([&] {
      return scoring::find_connected_components(node_count, from_nodes.data(), to_nodes.data(),
                                                to_nodes.size());
    }));
  });

  module.def("format_scores", [](const std::vector<std::string>& model_keys,
                                 const std::vector<std::string>& test_keys,
                                 const Array<int32_t>& model_indices,
                                 const Array<int32_t>& test_indices, const Array<double>& scores) {
    require(model_indices.size() == scores.size() && test_indices.size() == scores.size(),
            "expected one score for each trial");
    return py::bytes(call_without_gil([&] {
      return scoring::format_scores(model_keys, test_keys, model_indices.data(),
                                    test_indices.data(), scores.data(), scores.size());
    }));
  });

  module.def("compute_metrics",
             [](const Array<double>& targets, const Array<double>& nontargets, CostPair costs) {
               return to_tuple(call_without_gil([&] {
                 return scoring::compute_metrics({targets.data(), targets.size()},
                                                 {nontargets.data(), nontargets.size()},
                                                 {costs.first, costs.second});
               }));
             });

  module.def("compute_bootstrap_metrics",
             [](const Array<double>& targets, const Array<int32_t>& target_speakers,
                const Array<double>& nontargets, const Array<int32_t>& nontarget_speakers,
                CostPair costs, const Array<uint8_t>& draw_counts) {
               const auto counts = make_view(draw_counts);
               const auto results = call_without_gil([&] {
                 return scoring::compute_bootstrap_metrics(
                     check_trials(targets, target_speakers, counts.cols),
                     check_trials(nontargets, nontarget_speakers, counts.cols),
                     {costs.first, costs.second}, counts);
               });
               py::list rows;
               for (const auto& metrics : results) rows.append(to_tuple(metrics));
               return rows;
             });
}

}  // namespace kp::bindings
