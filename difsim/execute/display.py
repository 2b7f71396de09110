"""Progress and messages, on standard error."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

LOG_SECONDS = 30  # between lines, where a bar cannot be redrawn


class Display:
    """A bar in a terminal or a notebook, and a line now and then in a log."""

    def __init__(self, *, quiet: bool) -> None:
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False)
        self._live = self._console.is_terminal and not quiet
        self._bar = Progress(
            BarColumn(bar_width=20),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
            disable=not self._live,
        )
        self._task = self._bar.add_task("starting workers")
        self._logged = (0.0, False)  # when, and whether workers were there

    def say(self, message: str) -> None:
        self._console.print(message, soft_wrap=True, emoji=False)

    @contextmanager
    def running(self) -> Iterator[None]:
        self._logged = (time.monotonic() - LOG_SECONDS + 3, False)
        if self._live:
            self._bar.start()
        try:
            yield
        finally:
            if self._live:
                self._bar.stop()

    def update(
        self, done: int, total: int, n_workers: int, seconds_left: float | None, supply: str
    ) -> None:
        """Show the cells done. ``seconds_left`` is one worker's time for the rest."""
        line = f"{done:,} of {total:,} cells, {supply}"
        if n_workers and seconds_left is not None:
            line += f", {timedelta(seconds=round(seconds_left / n_workers))} left"
        self._bar.update(self._task, completed=done, total=total, description=line, refresh=True)
        when, working = self._logged
        if not self._live and (time.monotonic() > when + LOG_SECONDS or working != bool(n_workers)):
            self._logged = (time.monotonic(), bool(n_workers))
            self.say(line)
