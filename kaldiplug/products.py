"""Large matrix products in fixed blocks, so that their rounding does not depend on `jobs`."""

import numpy as np

from kaldiplug.arrays import Floats, Ints
from kaldiplug.execution.parallel import ordered_map

BLOCK = 1024


def compute_gram_matrix(rows: Floats, jobs: int = 1) -> Floats:
    """Return `rows @ rows.T` for `rows` (count, dim), in the same dtype, on `jobs` threads."""
    gram = np.empty((len(rows), len(rows)), rows.dtype)
    blocks = [slice(start, start + BLOCK) for start in range(0, len(rows), BLOCK)]

    def fill_block(pair: tuple[slice, slice]) -> None:
        row_block, column_block = pair
        product = np.matmul(
            rows[row_block], rows[column_block].T, out=gram[row_block, column_block]
        )
        if row_block != column_block:
            gram[column_block, row_block] = product.T

    pairs = [(block, other) for index, block in enumerate(blocks) for other in blocks[: index + 1]]
    list(ordered_map(fill_block, pairs, jobs))
    return gram


def compute_paired_products(
    left: Floats, right: Floats, left_indices: Ints, right_indices: Ints, jobs: int = 1
) -> Floats:
    """Return `left[left_indices[n]] · right[right_indices[n]]` for each n, on `jobs` threads.

    `left` and `right` have shape (count, dim); the indices and the result have shape (pair_count,).
    """
    products = np.empty(len(left_indices))
    order = np.argsort(left_indices, kind="stable")
    boundaries = np.searchsorted(left_indices[order], np.arange(0, len(left) + 64, 64))

    def fill_chunk(chunk: int) -> None:
        pairs = order[boundaries[chunk] : boundaries[chunk + 1]]
        rows, pair_to_row = np.unique(left_indices[pairs], return_inverse=True)
        columns, pair_to_column = np.unique(right_indices[pairs], return_inverse=True)
        # A matrix product does about twenty times the work of gathered rows in the same time.
        if len(rows) * len(columns) <= 20 * len(pairs):
            block = np.empty((len(rows), len(columns)))
            for start in range(0, len(columns), BLOCK):
                block[:, start : start + BLOCK] = (
                    left[rows] @ right[columns[start : start + BLOCK]].T
                )
            products[pairs] = block[pair_to_row, pair_to_column]
            return
        for row in rows:
            row_pairs = pairs[left_indices[pairs] == row]
            products[row_pairs] = right[right_indices[row_pairs]] @ left[row]

    list(ordered_map(fill_chunk, range(len(boundaries) - 1), jobs))
    return products
