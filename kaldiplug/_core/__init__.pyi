"""The C++ extension. Each submodule has its own stub.

Arrays are converted to the C++ dtype and to C order unless a docstring says otherwise. Logarithms
are natural, and "padded" sizes are rounded up to a multiple of 16. Invalid input raises
`InputError`. Functions are thread-safe, and the numerical kernels release the GIL.
"""

def get_instruction_set() -> str:
    """Return the active SIMD instruction set: "baseline", "avx2" or "avx512".

    It is the widest that the CPU supports, capped by the environment variable `KALDIPLUG_SIMD`.
    """

def get_padded_size(size: int) -> int:
    """Round `size` up to a multiple of 16, the number of floats in the widest SIMD vector."""
