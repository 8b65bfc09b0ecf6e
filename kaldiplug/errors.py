"""The exception for invalid input, and helpers for its messages."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class InputError(ValueError):
    """Invalid input. The message names the file, the key, the cause and the fix."""


@contextmanager
def add_error_context(context: object) -> Iterator[None]:
    """Prefix the message of any InputError in the block with `context`, a file or a key."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{context}: {error}") from None


def format_key_list(keys: Sequence[str], max_count: int = 3) -> str:
    """Format the first `max_count` of `keys` for a message: 'a, b, c and 7 more'."""
    suffix = f" and {len(keys) - max_count:,} more" if len(keys) > max_count else ""
    return ", ".join(keys[:max_count]) + suffix
