"""Save a shaper's readings as they come, and its totals at the end."""

import contextlib
import csv
import dataclasses
import functools
import json
import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from dumbbell.gateway.readings import Reading
from dumbbell.kernel import rights
from dumbbell.report.folder import MANIFEST, OutputFolder

log = logging.getLogger(__name__)
READINGS, TOTALS = "readings.csv", "totals.json"


class _Log:
    """A CSV file of readings. A full disk ends the file, but must not end the shaping."""

    def __init__(self, path: Path) -> None:
        self.path, self.count = path, 0
        self.error: OSError | None = None
        self._append(field.name for field in dataclasses.fields(Reading))

    def add(self, reading: Reading) -> None:
        if self.error:
            return
        try:
            self._append(dataclasses.astuple(reading))
            self.count += 1
        except OSError as error:
            self.error = error
            log.warning("No more readings are saved (%s). Shaping goes on.", error.strerror)

    def _append(self, cells: Iterable[object]) -> None:
        """A row is written whole or not at all."""
        self.path.touch()
        size = self.path.stat().st_size
        try:
            with self.path.open("a", newline="") as file:
                csv.writer(file).writerow(cells)
        except OSError:
            os.truncate(self.path, size)
            raise


@contextlib.contextmanager
def recording(
    folder: OutputFolder, totals: Callable[[], dict[str, Any]]
) -> Iterator[Callable[[Reading], None]]:
    """Yields a function that keeps a reading.

    They are saved even if an error ends the run. But a failed run never replaces earlier output:
    then, as when the disk is full, the readings so far stay in a file of their own.
    """
    folder.expect(READINGS, TOTALS)
    with folder.draft(READINGS) as draft:
        readings, may_save = _Log(draft), not folder.products()
        try:
            yield readings.add
            may_save = True
        finally:
            if (final := totals())["time_s"]:  # otherwise it never started
                _finish(folder, readings, final if may_save else None)


def _finish(folder: OutputFolder, readings: _Log, totals: dict[str, Any] | None) -> None:
    kept, is_saved = readings.path.with_suffix(".csv"), False
    with rights.saving([kept, *(folder.path / name for name in (READINGS, TOTALS, MANIFEST))]):
        try:
            if readings.error:
                raise readings.error
            if totals:
                copy = functools.partial(shutil.copyfile, readings.path)
                folder.write({READINGS: copy, TOTALS: json.dumps(totals, indent=1).encode()})
                is_saved = True
        finally:
            if readings.count and not is_saved:
                readings.path.rename(kept)  # which needs no room
                log.warning("The readings so far are in %s.", kept)
