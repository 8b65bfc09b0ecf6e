// Loops over the (model, test) pairs of a trial list, which is too long for per-trial Python code.
// All functions are reentrant.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace kp::scoring {

// Returns, for each of `values` (count), the index of its first occurrence. Uses a hash table, in
// linear time.
std::vector<int32_t> find_first_occurrences(const int64_t* values, ptrdiff_t count);

// Returns the smallest node in each node's connected component, (node_count). `from_nodes` and
// `to_nodes` have shape (edge_count). Throws std::out_of_range for an invalid node.
std::vector<int32_t> find_connected_components(int32_t node_count, const int32_t* from_nodes,
                                               const int32_t* to_nodes, ptrdiff_t edge_count);

// Returns `model test score` lines with seven significant digits. The three arrays have shape
// (count). Throws std::out_of_range for an index outside its key list.
std::string format_scores(const std::vector<std::string>& model_keys,
                          const std::vector<std::string>& test_keys, const int32_t* model_indices,
                          const int32_t* test_indices, const double* scores, ptrdiff_t count);

}  // namespace kp::scoring
