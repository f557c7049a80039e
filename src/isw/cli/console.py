"""Progress, notes and warnings on the terminal."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import click

from isw._base.errors import printable
from isw._base.progress import Advance, shown_by

QUIET_SECONDS = 0.3


def say(text: str) -> None:
    """Print one line that may hold the user's names."""
    click.echo(printable(text))


def warning_line(message: Warning | str, *_: Any, **__: Any) -> str:
    """In place of `warnings.formatwarning`, whose file and line number mean nothing to a command's user."""
    return f"Warning: {printable(str(message))}\n"


class _ForgivingStderr:
    """Standard error, for what is not worth a run if the pipe has closed or the disk is full."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def write(self, text: str) -> None:
        with suppress(OSError):
            self._stream.write(text)
            self._stream.flush()

    def flush(self) -> None:
        """Each write has flushed."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def progress_bar(description: str, total: int) -> Iterator[Advance]:
    """A bar on standard error for the outermost task, once it has lasted. A log gets one line at its end."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    stream: Any = sys.stderr and _ForgivingStderr(sys.stderr)
    console = Console(file=stream, stderr=True)
    bar, start = Progress(console=console, transient=console.is_terminal), time.monotonic()
    task = bar.add_task(escape(printable(description)), total=total)
    with ExitStack() as shown, shown_by(None):

        def advance(count: int) -> None:
            bar.advance(task, count)
            if not bar.live.is_started and time.monotonic() - start > QUIET_SECONDS:
                shown.enter_context(bar)

        yield advance
