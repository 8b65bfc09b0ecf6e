"""Messages and progress, through the standard `kaldiplug` logger."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator

log = logging.getLogger("kaldiplug")

TERMINAL_INTERVAL_SECONDS = 0.2
LOG_FILE_INTERVAL_SECONDS = 15.0


def report_progress[T](items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """Yield `items`, and report their count under `label`, out of `total` if given.

    A terminal gets one line, updated every `TERMINAL_INTERVAL_SECONDS`. Otherwise a line is
    logged every `LOG_FILE_INTERVAL_SECONDS`.
    """
    is_terminal = sys.stderr.isatty() and log.isEnabledFor(logging.INFO)
    interval = TERMINAL_INTERVAL_SECONDS if is_terminal else LOG_FILE_INTERVAL_SECONDS
    next_report_time = time.monotonic() + interval
    has_printed = False  # if not, the line may be an enclosing pass's
    try:
        for item_count, item in enumerate(items, 1):
            yield item
            if time.monotonic() >= next_report_time:
                next_report_time = time.monotonic() + interval
                line = f"{label}: {item_count:,}" + (f" of {total:,}" if total else "")
                if is_terminal:
                    print(line, end="\x1b[K\r", file=sys.stderr, flush=True)
                    has_printed = True
                else:
                    log.info(line)
    finally:
        if has_printed:
            print(end="\x1b[K", file=sys.stderr, flush=True)
