"""Ctrl-C: only the driver hears it, and the driver always does."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker
from threading import Event
from typing import Any


@contextmanager
def deaf_to_ctrl_c() -> Iterator[None]:
    """Block SIGINT in the threads and processes started here."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # starting it later would lift the block
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextmanager
def dropped_ctrl_c() -> Iterator[Event]:
    """An event that is set when Python drops a KeyboardInterrupt, as it does within a finalizer."""
    dropped, usual = Event(), sys.unraisablehook

    def hook(unraisable: Any) -> None:
        if unraisable.exc_type is KeyboardInterrupt:
            dropped.set()
        else:
            usual(unraisable)

    sys.unraisablehook = hook
    try:
        yield dropped
    finally:
        sys.unraisablehook = usual
