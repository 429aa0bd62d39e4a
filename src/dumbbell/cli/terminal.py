"""Tables and JSON on standard output; progress on standard error."""

import contextlib
import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TextIO

from rich import box
from rich.console import Console
from rich.table import Table

PROGRESS_DELAY_S = 1.0  # before a progress bar appears


_json_outlets: list[TextIO] = []


class _WatchedOutput:
    """Stands in for standard output, whose errors would otherwise name no file."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._naming_errors():
            return self._stream.write(text)

    def flush(self) -> None:
        with self._naming_errors():
            self._stream.flush()

    @contextlib.contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # Python flushes once more at exit, and would complain of what is still buffered.
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
            raise OSError(error.errno, error.strerror, "standard output") from None


@contextlib.contextmanager
def watched_output() -> Iterator[None]:
    """Make a full disk or a closed pipe behind standard output an error of this block."""
    if sys.stdout is None or sys.stdout.isatty():  # a debugger edits lines only on the real one
        yield
        return
    output = _WatchedOutput(sys.stdout)
    with contextlib.redirect_stdout(output):
        yield
    output.flush()


@contextlib.contextmanager
def only_json() -> Iterator[None]:
    """Keep standard output for `print_json`. Other prints, such as a plug-in's, go to stderr."""
    _json_outlets.append(sys.stdout)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        _json_outlets.pop()


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False), file=(_json_outlets or [sys.stdout])[-1], flush=True)


def console() -> Console:
    """A console that reads no markup in users' names, and does not wrap lines for a pipe."""
    width = None if sys.stdout.isatty() else 200
    return Console(markup=False, highlight=False, emoji=False, width=width)


def print_table(title: str, headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Numbers are rounded and aligned right; None is a dash."""
    rows = list(rows)
    table = Table(title=title or None, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
    for index, header in enumerate(headers):
        is_text = any(isinstance(row[index], str) for row in rows)
        table.add_column(header, justify="left" if is_text else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(cell, row))
    console().print(table)


def cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.2f}" if abs(value) >= 1 or value == 0 else f"{value:.3g}"
    return "-" if value is None else str(value)


def percent(share: float | None) -> float | None:
    return None if share is None else 100 * share


@contextlib.contextmanager
def progress(title: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the amount done. Quick work shows nothing."""
    started = time.monotonic()
    with contextlib.ExitStack() as stack:
        bar = None

        def update(done: float) -> None:
            nonlocal bar
            if (
                bar is None
                and sys.stderr.isatty()
                and time.monotonic() - started > PROGRESS_DELAY_S
            ):
                from rich.progress import Progress

                bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
                bar.add_task(title, total=total)
            if bar:
                bar.update(bar.task_ids[0], completed=done)

        yield update
