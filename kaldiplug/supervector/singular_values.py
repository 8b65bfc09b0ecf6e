"""Functions and statistics of the singular values of transforms."""

import re
from collections.abc import Callable

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.errors import InputError

FUNCTIONS = "power:X, max:X, top:N, log or exp"
MAX_POWER = 8
# Keeps logarithms and negative powers finite; MLLR's singular values may reach 0.
MIN_SINGULAR_VALUE = 1e-4


def parse_function(text: str) -> Callable[[Floats], Floats]:
    """Parse `text`, one of `FUNCTIONS`, into a function of rows of decreasing singular values."""
    if text in ("log", "exp"):
        return np.log if text == "log" else np.exp
    if top := re.fullmatch(r"top:([1-9]\d{0,5})", text):
        return lambda values: values * (np.arange(values.shape[-1]) < int(top[1]))
    power = re.fullmatch(r"(power|max):(-?\d*\.?\d+)", text)
    if not power or abs(exponent := float(power[2])) > MAX_POWER:
        raise InputError(
            f"singular_values is '{text}', but must be {FUNCTIONS}, with X within ±{MAX_POWER}"
        )
    if power[1] == "max":
        return lambda values: np.maximum(values, 1 / values) ** exponent
    return lambda values: values**exponent


def apply_spectral_function(
    matrices: Floats, function: str = "", band_count: int = 1, floor: float = MIN_SINGULAR_VALUE
) -> Floats:
    """Return U f(S) Vᵀ of each matrix, as `band_count` terms of consecutive singular values.

    `matrices` is (count, dim, dim), and the result (count, band_count, dim, dim). Singular values
    are floored at `floor` before `function` is applied.
    """
    if not function and band_count == 1:
        return matrices[:, None]
    if band_count > matrices.shape[-1]:
        raise InputError(f"{matrices.shape[-1]} singular values cannot fill {band_count} sub-bands")
    left, values, right = np.linalg.svd(matrices.astype(np.float64))
    if function:
        values = parse_function(function)(np.maximum(values, floor))
    bands = np.array_split(np.arange(matrices.shape[-1]), band_count)
    return np.stack(
        [left[:, :, band] * values[:, None, band] @ right[:, band] for band in bands], 1
    )


def describe_spectra(values: Floats) -> dict[str, float]:
    """Return summary statistics of `values` (matrix_count, dim), whose rows are decreasing."""
    return {
        "largest": values[:, 0].mean(),
        "smallest": values[:, -1].mean(),
        "above 1": (values > 1).sum(1).mean(),
        "condition": (values[:, 0] / np.maximum(values[:, -1], MIN_SINGULAR_VALUE)).mean(),
        "variance": values.var(0).mean(),
        "non-orthogonality": np.abs(values**2 - 1).max(1).mean(),  # the 2-norm of AAᵀ − I
    }
