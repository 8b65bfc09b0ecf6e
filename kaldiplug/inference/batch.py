"""Batches of recordings, in which one that fails does not stop the others."""

from collections.abc import Callable, Iterator, Mapping

from kaldiplug.errors import InputError
from kaldiplug.execution.parallel import ordered_map
from kaldiplug.inference.parties import Speech
from kaldiplug.log import log, report_progress

# Speech, or a function that reads it when its turn comes.
type LazySpeech = Speech | Callable[[], Speech]


class BatchError(InputError):
    """An error of the whole batch, and not of one item."""


def load_speech(speech: LazySpeech) -> Speech:
    """Return `speech`, or its result if it is a function."""
    return speech() if callable(speech) else speech


def catch_input_error[T, R](function: Callable[[T], R], item: T) -> R | InputError:
    """Return `function(item)`, or the error that `item` caused. A `BatchError` propagates."""
    try:
        return function(item)
    except BatchError:
        raise
    except InputError as error:
        return type(error)(*error.args)  # without the traceback, which holds the audio
    except OSError as error:
        return InputError(f"{error.filename}: {error.strerror}" if error.filename else str(error))


def map_batch[T, R](
    function: Callable[[T], R], items: Mapping[str, T], label: str, jobs: int = 1
) -> Iterator[tuple[str, R | InputError]]:
    """Yield each name of `items`, in order, with the result of `function` or with its error.

    The work runs on `jobs` threads, and its progress is reported under `label`. Errors are logged.
    """
    results = ordered_map(lambda item: catch_input_error(function, item), items.values(), jobs)
    for name, result in zip(items, report_progress(results, label, len(items)), strict=True):
        yield name, report_failure(name, result) if isinstance(result, InputError) else result


def report_failure(name: str, error: InputError) -> InputError:
    """Log and return `error`, with `name` in front unless its message starts with that."""
    if not str(error).startswith(f"{name}:"):
        error = type(error)(f"{name}: {error}")
    log.error("Failed: %s", error)
    return error
