"""Termination of a command within a second of SIGINT or SIGTERM."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from kaldiplug.io.output import unfinished
from kaldiplug.log import log

INTERRUPTED_STATUS = 130
UNWIND_TIMEOUT_SECONDS = 0.5


@contextmanager
def handle_interrupts(message: str) -> Iterator[None]:
    """Raise KeyboardInterrupt on SIGINT or SIGTERM, and force an exit if that is delayed.

    Python raises it only between calls, and a C++ or LAPACK call may be long. Those calls release
    the GIL, so a watchdog thread can act: if the block has not exited after
    `UNWIND_TIMEOUT_SECONDS`, it deletes partial output files, logs `message` and ends the process.
    """
    read_fd, write_fd = os.pipe()
    os.set_blocking(write_fd, False)
    has_exited = threading.Event()

    def watch_signals() -> None:
        while signals := os.read(read_fd, 64):
            is_stop = signal.SIGINT in signals or signal.SIGTERM in signals
            if is_stop and not has_exited.wait(UNWIND_TIMEOUT_SECONDS):
                for path in unfinished.copy():
                    path.unlink(missing_ok=True)
                log.error(message)
                os._exit(INTERRUPTED_STATUS)
        os.close(read_fd)

    threading.Thread(target=watch_signals, daemon=True).start()
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    previous_wakeup_fd = signal.set_wakeup_fd(write_fd)
    try:
        yield
    finally:
        has_exited.set()
        signal.set_wakeup_fd(previous_wakeup_fd)
        signal.signal(signal.SIGTERM, previous_handler)
        os.close(write_fd)
