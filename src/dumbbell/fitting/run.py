"""One fit, from the files to the checked scenario."""

import errno
import logging
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from dumbbell.errors import InputError, unknown
from dumbbell.files import user_path
from dumbbell.fitting import from_capture, from_tools, from_trace
from dumbbell.fitting.capture import read_transfer
from dumbbell.fitting.check import check
from dumbbell.fitting.findings import Evidence, Rank
from dumbbell.fitting.outcome import Destination, Fit
from dumbbell.fitting.packets import is_capture
from dumbbell.fitting.path import FittedPath
from dumbbell.runtime import catalog
from dumbbell.scenario.load import load_algorithm
from dumbbell.traces.measurements import ToolReport
from dumbbell.traces.options import hint
from dumbbell.traces.text import NotTextError, TextFile
from dumbbell.traces.tools import measurements_in

log = logging.getLogger(__name__)
MAX_FILES = 100
READING = 0.85  # its share of the work; the rest is the check
DIRECTIONS = ("upload", "download")


def fit(
    *files: str | Path | Iterable[str | Path],
    sender: str | None = None,
    direction: str | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: Callable[[float], None] | None = None,
) -> Fit:
    """Rebuild a path from captures of it, and from what iperf3, Flent or irtt measured on it.

    `sender` is the one that was measured, which the check simulates. `direction` chooses "upload"
    or "download" from a report of both. `progress` hears the share of the work that is done.
    """
    listed = ([each] if isinstance(each, str | Path) else each for each in files)
    paths = [user_path(name) for names in listed for name in names]
    if not 0 < len(paths) <= MAX_FILES:
        raise InputError(f"give from 1 to {MAX_FILES} files: captures, or a measuring tool's data")
    for path in paths:
        _check_input(path)
    if direction not in (None, *DIRECTIONS):
        raise InputError(unknown("direction", direction, DIRECTIONS))
    if sender is not None:
        load_algorithm("sender", sender)  # refuse a wrong name before any long work
    if out is not None:
        Destination(out, overwrite, paths)
    elif overwrite:
        raise InputError("--overwrite needs --out")

    def report(index: int, done: float) -> None:
        if progress:
            progress(READING * (index + done) / len(paths))

    read = [_read(path, direction, partial(report, index)) for index, path in enumerate(paths)]
    loads = [_examined(each, []) for each in read]
    loads = [file for file in loads if "capacity" in file.findings and file.rank != Rank.PROBES]
    evidence = [_examined(each, loads) for each in read]
    for path, file in zip(paths, evidence, strict=True):
        log.info("%s: %s.", path, "; ".join([f"read as {file.read_as}", *file.notes]))
    fitted = FittedPath(evidence)
    transfers = [file.observed for file in (fitted.source, *evidence) if file.observed]
    checked = None
    if transfers:
        named = next((seen.sender for seen in transfers if seen.sender), None)
        checked = check(fitted.scenario(), replace(transfers[0], sender=named), sender)
        if checked.sender in catalog.names("sender"):  # a file cannot load a plug-in
            fitted.sender = checked.sender
    outcome = Fit(fitted, evidence, checked, paths)
    return (
        outcome if out is None else replace(outcome, files=outcome.save(out, overwrite=overwrite))
    )


def _check_input(path: Path) -> None:
    """Refuse what can be seen at a glance, before any long capture is read."""
    if path.suffix.lower() == ".toml":
        raise InputError(
            f"{path} is named like a scenario, which fit writes and does not read. Give a capture, "
            f"a report of iperf3, Flent or irtt, or a trace, as in `dumbbell fit capture.pcap "
            f"--out {path}`. To simulate a scenario, use `dumbbell run {path}`"
        )
    if not path.exists():
        raise InputError(f"cannot read {path}: {os.strerror(errno.ENOENT)}")
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is a pipe or a device; save it as a file, which is read twice")


def _read(
    path: Path, direction: str | None, progress: Callable[[float], None]
) -> Evidence | ToolReport:
    """A tool's report is examined later, when it is known which of its probes met an idle path."""
    if is_capture(path):
        return from_capture.examine(read_transfer(path, progress))
    try:
        file = TextFile(path)
    except NotTextError:
        raise InputError(f"{path} is not pcap, pcapng or text; editcap converts captures") from None
    if not (report := measurements_in(file, direction)):
        return from_trace.examine(path)
    file.notes = [note.replace(hint("rate_column"), "set --direction") for note in file.notes]
    file.log_notes()
    return report


def _examined(read: Evidence | ToolReport, loads: list[Evidence]) -> Evidence:
    return read if isinstance(read, Evidence) else from_tools.examine(read, loads)
