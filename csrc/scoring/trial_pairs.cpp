#include "scoring/trial_pairs.h"

#include <algorithm>
#include <charconv>
#include <numeric>

namespace kp::scoring {

std::vector<int32_t> find_first_occurrences(const int64_t* values, ptrdiff_t count) {
  int hash_bits = 1;
  while (ptrdiff_t{1} << hash_bits < count + count / 2 + 1) ++hash_bits;
  std::vector<int32_t> slots(size_t{1} << hash_bits, -1), first_indices(count);
  const auto get_hash_slot = [&](ptrdiff_t i) {
    const uint64_t value = values[std::min(i, count - 1)];
    return value * 0x9E3779B97F4A7C15 >> (64 - hash_bits);
  };
  for (ptrdiff_t i = 0; i < count; ++i) {
    // Prefetch: the hash table and `values` are far larger than the CPU caches.
    __builtin_prefetch(&slots[get_hash_slot(i + 32)]);
    __builtin_prefetch(values + std::max(slots[get_hash_slot(i + 16)], 0));
    size_t slot = get_hash_slot(i);
    while (slots[slot] >= 0 && values[slots[slot]] != values[i])
      slot = (slot + 1) & (slots.size() - 1);
    if (slots[slot] < 0) slots[slot] = static_cast<int32_t>(i);
    first_indices[i] = slots[slot];
  }
  return first_indices;
}

std::vector<int32_t> find_connected_components(int32_t node_count, const int32_t* from_nodes,
                                               const int32_t* to_nodes, ptrdiff_t edge_count) {
  std::vector<int32_t> parent(node_count);
  std::iota(parent.begin(), parent.end(), 0);
  const auto find_root = [&](int32_t node) {
    while (parent.at(node) != node) node = parent[node] = parent[parent[node]];
    return node;
  };
  for (ptrdiff_t i = 0; i < edge_count; ++i) {
    const int32_t a = find_root(from_nodes[i]), b = find_root(to_nodes[i]);
    parent[std::max(a, b)] = std::min(a, b);
  }
  for (int32_t& node : parent)
    node = parent[node];  // parents have smaller indices, so they are resolved
  return parent;
}

std::string format_scores(const std::vector<std::string>& model_keys,
                          const std::vector<std::string>& test_keys, const int32_t* model_indices,
                          const int32_t* test_indices, const double* scores, ptrdiff_t count) {
  std::string lines;
  for (ptrdiff_t i = 0; i < count; ++i) {
    char digits[32];
    char* end = std::to_chars(digits, digits + 31, scores[i], std::chars_format::general, 7).ptr;
    *end++ = '\n';
    (lines += model_keys.at(model_indices[i])) += ' ';
    (lines += test_keys.at(test_indices[i])) += ' ';
    lines.append(digits, end - digits);
  }
  return lines;
}

}  // namespace kp::scoring
