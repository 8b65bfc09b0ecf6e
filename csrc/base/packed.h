// Packed storage of symmetric matrices: the lower triangle, row by row. Pure functions.
#pragma once

namespace kp {

// Returns the index of element (row, col), where col <= row.
[[gnu::always_inline]] constexpr int get_packed_index(int row, int col = 0) {
  return row * (row + 1) / 2 + col;
}

// Returns the element count of a packed (dim, dim) matrix.
[[gnu::always_inline]] constexpr int get_packed_size(int dim) { return get_packed_index(dim); }

}  // namespace kp
