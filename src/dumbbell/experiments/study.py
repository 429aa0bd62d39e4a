"""Run a study's plan, summarise its rows, and write its folder."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, TypeAlias, get_args

from dumbbell.errors import InputError, unknown
from dumbbell.experiments.plan import Plan, Study
from dumbbell.experiments.runner import Progress, Rows, run_points
from dumbbell.experiments.store import RUNS, Store
from dumbbell.experiments.workers import Workers
from dumbbell.files import Content, names_in
from dumbbell.scenario import Scenario

log = logging.getLogger(__name__)
FigureFormat: TypeAlias = Literal["pdf", "png", "svg"]


def check_output(out: object, figures: str | None, **switches: bool) -> None:
    """Refuse output options that cannot be met, before any work is done."""
    for name, is_given in {"figures": figures, **switches}.items():
        if is_given and out is None:
            raise InputError(f"--{name} needs --out DIR")
    if figures not in (None, *get_args(FigureFormat)):
        raise InputError(unknown("format of figures", figures, get_args(FigureFormat)))


def run_study(
    plan: Plan,
    out: str | Path | None = None,
    overwrite: bool = False,
    csv: bool = False,
    figures: FigureFormat | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Study:
    check_output(out, figures, csv=csv, overwrite=overwrite)
    with Workers(jobs, scheduler) as workers:
        store = store_for(out, plan.kind, overwrite, (point.scenario for point in plan.points))
        rows = run_points(plan.points, workers, store, progress, keep_going=True)
    study = study_of(plan, rows)
    if store := unless_all_failed(store, study.failed, len(rows.keys)):
        study = study._replace(folder=store.folder)
        store.finish(rows.labels, rows.keys, _files(study, csv, figures))
    return study


def store_for(
    out: str | Path | None,
    kind: str,
    overwrite: bool,
    scenarios: Iterable[Scenario],
    last: str = RUNS,
) -> Store | None:
    """The store in the folder `out`, which spares the files that the scenarios read."""
    inputs = (name for scenario in scenarios for name in names_in(scenario.to_dict()))
    return None if out is None else Store(out, kind, overwrite, inputs, last)


def study_of(plan: Plan, rows: Rows) -> Study:
    """Summarise the rows of a plan's runs."""
    from dumbbell.experiments import frames, league

    runs = frames.runs_frame(rows, plan.objective)
    if runs["error"].has_nulls() and not runs["score"].count():
        log.warning("No run has a value of %s, so nothing is ranked.", plan.objective.field)
    summarise = {
        "compare": league.of_comparison,
        "sweep": league.of_sweep,
        "arena": league.of_arena,
    }
    return Study(plan, runs, summarise[plan.kind](runs), rows.details, rows.reused, None)


def unless_all_failed(store: Store | None, failed: int, runs: int) -> Store | None:
    """Warn of any failures. Returns the store, unless only failures would replace its output."""
    if failed:
        log.warning("%d of %d runs failed; see the column `error`.", failed, runs)
    if store and store.overwrite and failed == runs and store.folder.products():
        log.warning("No run succeeded, so the earlier output in %s is kept.", store.path)
        return None
    return store


def _files(study: Study, csv: bool, figures: FigureFormat | None) -> dict[str, Content]:
    from dumbbell.experiments.pages import page_of

    return page_of(study).files(figures) | frame_files(study, csv)


def frame_files(study: Study, csv: bool) -> dict[str, Content]:
    from dumbbell.experiments.frames import flat
    from dumbbell.storage.results import csv_bytes, parquet_bytes

    files: dict[str, Content] = {}
    if csv:
        files |= {"runs.csv": csv_bytes(flat(study.runs)), "summary.csv": csv_bytes(study.summary)}
    files["summary.parquet"] = parquet_bytes(study.summary)
    return files | {RUNS: parquet_bytes(study.runs)}  # last, since it marks the folder as finished
