"""What `shape --out` keeps when something goes wrong. This needs no rights."""

import csv
import errno
import os

import pytest

from dumbbell.errors import DumbbellError
from dumbbell.gateway.readings import Reading
from dumbbell.gateway.recording import recording
from dumbbell.report.folder import OutputFolder


def record(folder):
    return recording(OutputFolder(folder, "shape", overwrite=True), lambda: {"time_s": 1})


def at(time):
    return Reading(time, 0.0, None, None, None, 0, 0, 0, 0, None, 0, 0)


def times(folder, pattern):
    (file,) = folder.glob(pattern)
    return [row["time_s"] for row in csv.DictReader(file.read_text().splitlines())]


def test_a_failed_run_is_saved_but_never_over_an_earlier_one(tmp_path):
    for time in (1, 2):
        with pytest.raises(DumbbellError), record(tmp_path) as keep:
            keep(at(time))
            raise DumbbellError
    assert (times(tmp_path, "readings.csv"), times(tmp_path, "unfinished-*")) == (["1"], ["2"])


def test_a_full_disk_ends_the_readings_at_a_whole_row_and_not_the_run(tmp_path, monkeypatch):
    def fill_up(file):
        file.write("half a ro")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.raises(OSError, match=r"No space.*readings\.csv"), record(tmp_path) as keep:
        keep(at(1))
        monkeypatch.setattr(csv, "writer", fill_up)
        keep(at(2))
        monkeypatch.undo()
        keep(at(3))
        has_gone_on = True
    assert has_gone_on and times(tmp_path, "unfinished-*") == ["1"]
