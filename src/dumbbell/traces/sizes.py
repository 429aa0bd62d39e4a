"""Read a cumulative distribution (CDF) of flow sizes."""

import re
from pathlib import Path

import numpy as np

from dumbbell import units
from dumbbell.errors import InputError
from dumbbell.interface import Floats
from dumbbell.traces import numerals
from dumbbell.traces.header import Header
from dumbbell.traces.options import TraceOptions
from dumbbell.traces.steps import epoch_unit
from dumbbell.traces.table import Table
from dumbbell.traces.text import TextFile

MEAN_TOLERANCE = 0.02  # between a mean that the file states and the one that its rows give
SHARE_TOLERANCE = 1e-4  # for a last share that rounding has left just off 1
PFABRIC_PACKET_BYTES = 1460
MOST_PFABRIC_PACKETS = 1e6  # its workloads end at about 1 GB
_IN_BYTES = re.compile(r"(?<![a-z])(?:[kmg]i?)?b(?:ytes?)?(?![a-z])", re.I)
_SIZES_NAME = re.compile(r"size|cdf|distribution|workload", re.I)
_CDF_NAME = re.compile(r"cdf|cumul", re.I)
_SHARE_NAME = re.compile(r"cdf|share|cumul|prob|percent|fraction|%", re.I)
_SIZE_UNIT = re.compile(r"(?<![a-z])(?:[kmg]i?b(?:ytes?)?|packets|pkts|segments)(?![a-z])", re.I)


class _UnitInDoubtError(InputError):
    """The file is a valid CDF, but does not show the unit of its sizes."""


def read_sizes(path: str | Path) -> list[tuple[float, float]]:
    """Points of bytes and the share of flows up to that size, to be joined by straight lines."""
    file = TextFile(path)
    points, _ = sizes_in(file)
    file.log_notes()
    return points


def mean_size(points: list[tuple[float, float]]) -> float:
    sizes, shares = np.array(points).T
    return float(sizes[0] * shares[0] + np.trapezoid(sizes, shares))


def _begins_with_mean(table: Table) -> bool:
    return len(table.filled) == 1 and len(table.cells_of_second_row()) == 2


def holds_sizes(table: Table, header: Header) -> bool:
    """Whether a table is a CDF of sizes, and not rates that happen to rise to 1 or 100 Mbps.

    Besides being a valid CDF it must be named as one, begin with its mean, or have a first column
    that spreads out as sizes do and times do not.
    """
    if len(table.filled) > 3 or any(header.is_rate(i) or header.is_time(i) for i in header.filled):
        return False
    if len(table.filled) == 1 and not _begins_with_mean(table):
        return False
    if len(table.filled) > 1 and table.falls_early(table.filled[-1]):
        return bool(header.named(_CDF_NAME))
    notes = list(table.file.notes)
    try:
        sizes, shares = np.array(sizes_in(table.file)[0]).T
    except _UnitInDoubtError:
        return _is_named(table) or bool(header.named(_CDF_NAME))
    except InputError:
        return bool(header.named(_CDF_NAME))  # so that the fault is named for a CDF
    finally:
        table.file.notes = notes
    gaps = np.diff(np.unique(sizes))
    spreads = len(gaps) > 1 and sizes[-1] >= 1000 and gaps.max() >= 4 * gaps.min()
    rises = shares[0] < shares[-1] and not epoch_unit(sizes[0])
    return _begins_with_mean(table) or bool(rises and (_is_named(table) or spreads))


def _is_named(table: Table) -> bool:
    return bool(_SIZES_NAME.search(" ".join([table.file.path.name, *table.head])))


def sizes_in(file: TextFile) -> tuple[list[tuple[float, float]], str]:
    """With what the file was taken for."""
    table, mean = Table(file), None
    if _begins_with_mean(table):
        mean = table.first_cells[table.filled[0]]
        table.skip_first_row()
    if len(table.filled) not in (2, 3):
        raise file.fault(
            "a CDF of sizes has two columns: bytes, and the share of flows up to that size"
        )
    header = Header(table, TraceOptions.model_validate({}))
    size, *counts, share = (
        table.filled[::-1] if header.named(_SHARE_NAME) == table.filled[:1] else table.filled
    )
    rows = table.rows([size, *counts, share])
    is_percent = rows.cells(share).str.ends_with("%").any()
    rows.columns[share] = rows.cells(share).str.strip_chars_end(" %")
    sizes, written = rows.numbers(size), rows.numbers(share)
    rows.refuse(np.diff(sizes, prepend=0) < 0, lambda _: "the size falls, which in a CDF it cannot")
    rows.refuse(
        np.diff(written, prepend=0) < 0, lambda _: "the share falls, which in a CDF it cannot"
    )
    is_percent = bool(is_percent or written[-1] > 1 + SHARE_TOLERANCE)
    if abs(written[-1] / (100 if is_percent else 1) - 1) > SHARE_TOLERANCE:
        raise file.fault(f"a CDF ends at 1 or 100%, not {written[-1]:g}", int(rows.lines[-1]))
    if not sizes[-1]:
        raise file.fault("every size is 0")
    shares, names = written / written[-1], " ".join(header.cells(size))
    if counts and not _IN_BYTES.search(names):
        scale = _pfabric_packet(file, names, sizes, rows.numbers(counts[0]))
    else:
        scale = _bytes_in_unit(file, names)
    points = list(zip((sizes * scale).tolist(), shares.tolist(), strict=True))
    if mean is None:
        return points, "a CDF of flow sizes" + " in percent" * is_percent

    # Homa's files begin with the mean, and list the only sizes that occur.
    shares_before = [0.0, *shares[:-1].tolist()]
    pairs = zip(points, shares_before, strict=True)
    discrete = [(size, level) for (size, share), before in pairs for level in (before, share)]
    marks = [rows.decimal] if rows.decimal else numerals.PATTERNS
    cell = rows.cells(size).head(1).scatter(0, mean)
    stated = [value * scale for mark in marks if (value := numerals.parse(cell, mark)[0])]
    for candidate, name in ((discrete, "discrete flow sizes"), (points, "flow sizes")):
        if np.isclose(stated, mean_size(candidate), rtol=MEAN_TOLERANCE).any():
            return candidate, f"a mean and a CDF of {name}"
    raise file.fault(
        f"it begins with a mean of {mean}, but its rows give {mean_size(discrete):.6g}"
    )


def _pfabric_packet(file: TextFile, names: str, sizes: Floats, counts: Floats) -> float:
    """The unit of a file in ns-2's three columns (size, count, share) that does not say bytes.

    pFabric's files give packets, and a count of 1 throughout. Others in this layout give bytes.
    """
    is_pfabrics = (counts == 1).all() and sizes[-1] <= MOST_PFABRIC_PACKETS
    if not (is_pfabrics or _SIZE_UNIT.search(names)):
        raise _UnitInDoubtError(
            f"{file.path}: its sizes could be bytes or packets; "
            'begin the file with the line "bytes count cdf" or "packets count cdf"'
        )
    file.notes.append(
        f"its sizes are read as packets of {PFABRIC_PACKET_BYTES:,} bytes, as in pFabric's files; "
        'if they are bytes, begin the file with the line "bytes count cdf"'
    )
    return PFABRIC_PACKET_BYTES


def _bytes_in_unit(file: TextFile, names: str) -> float:
    if not (match := _SIZE_UNIT.search(names)):
        return 1.0
    try:
        return units.parse_size(f"1{match[0]}")
    except InputError:
        raise file.fault(f"its sizes are in {match[0]!r}; give them in B, kB or MB") from None
