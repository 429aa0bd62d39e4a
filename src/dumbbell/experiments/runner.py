"""Run scenarios, each with several seeds, and reduce every run to a row of figures.

Studies, the papers' reproductions, validation and training's closing comparison all run here.
"""

import functools
import json
import logging
import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dumbbell.errors import DumbbellError
from dumbbell.experiments import run_hash
from dumbbell.experiments.rows import study_row
from dumbbell.experiments.store import FORMAT, Store
from dumbbell.experiments.workers import Failure, Workers, load_algorithms, precompile
from dumbbell.result import Result
from dumbbell.scenario import Scenario

log = logging.getLogger(__name__)
MAX_FAILURES_SHOWN = 10
Progress: TypeAlias = Callable[[float], None]  # called with the share of the runs that is done


@dataclass(frozen=True)
class Point:
    """A scenario to run once with each seed. `labels` tell its rows from other points' rows."""

    labels: Mapping[str, Any]
    scenario: Scenario
    seeds: Sequence[int]
    to_row: Callable[[Result], dict[str, Any]] = study_row  # its output must fit in JSON
    series: bool = False  # whether `to_row` needs the time series
    in_detail: bool = False  # whether the report draws the first run over time


class SeededRun(NamedTuple):
    """What a worker needs for one run."""

    point: Point
    point_index: int
    seed: int
    key: str  # the name under which the row is stored
    in_detail: bool  # whether to send back the whole result as well


class Rows(NamedTuple):
    """The first three lists have an item for each run, in the order of the points and seeds."""

    labels: list[Mapping[str, Any]]
    keys: list[str]
    lines: list[bytes]  # each row as JSON
    details: dict[int, Result]  # the first run of each point `in_detail`, by the point's index
    reused: int  # how many rows were found in the store

    def by_point(self, seeds: int) -> list[dict[str, list[Any]]]:
        """For points with this many seeds each: every figure's values, one for each seed."""
        rows = [json.loads(line) for line in self.lines]
        groups = (rows[first : first + seeds] for first in range(0, len(rows), seeds))
        return [{n: [row[n] for row in group] for n in group[0] if n != "key"} for group in groups]


def run_points(
    points: Sequence[Point],
    workers: Workers,
    store: Store | None = None,
    progress: Progress | None = None,
    *,
    keep_going: bool = False,
) -> Rows:
    """Run whatever the store does not hold yet, and store each row as it arrives.

    A failed run raises its error. With `keep_going` it gives a row with the cause in `error`
    instead. That row is not stored, so the next attempt runs it again.
    """
    precompile(point.scenario for point in points)
    starts = run_hash.starts(point.scenario for point in points)
    runs = _seeded_runs(points, starts, has_report=store is not None)
    if store:
        store.folder.reserve_runs()
    lines = [store.get(run.key) if store and not run.in_detail else None for run in runs]
    missing = [index for index, line in enumerate(lines) if line is None]
    if reused := len(runs) - len(missing):
        log.info("%d of %d runs are already stored.", reused, len(runs))

    details, done, failures, unstored = {}, reused, 0, 0
    function = functools.partial(run_one, run_hash.code_digest())
    try:
        for place, outcome in workers.attempt(function, [runs[index] for index in missing]):
            run = runs[missing[place]]
            if not isinstance(outcome, Failure):
                line, result, started_from = outcome
                if started_from != starts[run.point_index]:
                    unstored += 1
                elif store:
                    store.put(run.key, line)
                if result:
                    details[run.point_index] = result
            elif keep_going:
                line, failures = _failed_row(run, str(outcome)), failures + 1
                if failures <= MAX_FAILURES_SHOWN:
                    where = describe(run.point.labels)
                    log.warning("Failed: %s, seed=%d: %s", where, run.seed, outcome)
            else:
                raise outcome.error
            lines[missing[place]], done = line, done + 1
            if progress:
                progress(done / len(runs))
    except (KeyboardInterrupt, OSError, DumbbellError):
        if store:
            kept = f"{done - failures - unstored} of {len(runs)} runs are kept"
            how = "a next attempt without --overwrite" if store.overwrite else "the next attempt"
            log.warning("%s in %s, for %s.", kept, store.path, how)
        raise
    if store and unstored:
        log.warning(
            "A plug-in's `prepare` fills a different state than it did when the study began. "
            "The affected runs are in the tables, but are not stored for reuse."
        )
    labels, keys = [run.point.labels for run in runs], [run.key for run in runs]
    return Rows(labels, keys, list(filter(None, lines)), details, reused)


def describe(labels: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in labels.items())


def _seeded_runs(
    points: Sequence[Point], starts: list[list[str]], has_report: bool
) -> list[SeededRun]:
    # NumPy's version is part of the key, since its random streams may change between releases.
    # So is the format, so that no table mixes runs whose figures have different meanings.
    tools = FORMAT, run_hash.code_digest(), np.__version__
    stems = run_hash.digests(
        (tools, point.scenario.model_copy(update={"seed": 0}), start, pickle.dumps(point.to_row))
        for point, start in zip(points, starts, strict=True)
    )
    runs = []
    for index, (point, stem) in enumerate(zip(points, stems, strict=True)):
        for seed in point.seeds:
            in_detail = has_report and point.in_detail and seed == point.seeds[0]
            runs.append(SeededRun(point, index, seed, f"{stem}-{seed}", in_detail))
    return runs


def run_one(code: str, run: SeededRun) -> tuple[bytes, Result | None, list[str]]:
    """The run's row as JSON, its result if wanted, and digests of its plug-ins' initial state.

    That state may come from a file that has changed since the key was made. `code` is the digest
    of the package on the machine that started the study.
    """
    from dumbbell.sim.run import run as simulate

    if code != run_hash.code_digest():
        raise DumbbellError("this worker has another version of dumbbell; install the same one")
    scenario = run.point.scenario.model_copy(update={"seed": run.seed})
    load_algorithms([scenario])
    result = simulate(scenario, series=run.point.series or run.in_detail)
    line = json.dumps(run.point.to_row(result) | {"key": run.key}, allow_nan=False)
    return line.encode(), result if run.in_detail else None, run_hash.starts([scenario])[0]


def _failed_row(run: SeededRun, cause: str) -> bytes:
    scenario = json.dumps(run.point.scenario.to_dict() | {"seed": run.seed})
    row = {"seed": run.seed, "scenario": scenario, "key": run.key, "error": cause}
    return json.dumps(row).encode()
