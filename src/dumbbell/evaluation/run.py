"""`dumbbell.evaluate`: run the league, the experiments and the search, and save one report."""

import json
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from dumbbell.adversary import page as worst_page
from dumbbell.adversary import run as adversary
from dumbbell.adversary.finds import Find
from dumbbell.errors import InputError
from dumbbell.evaluation.plan import BUDGET, SEEDS, EvaluationPlan, plan_evaluation
from dumbbell.evaluation.sections import OF_CONVERGENCE, application_section, experiment_sections
from dumbbell.experiments import frames, pages
from dumbbell.experiments.arena import NETWORKS
from dumbbell.experiments.choices import Choices
from dumbbell.experiments.plan import Study
from dumbbell.experiments.runner import Progress, Rows, run_points
from dumbbell.experiments.store import Store
from dumbbell.experiments.study import (
    FigureFormat,
    check_output,
    frame_files,
    store_for,
    study_of,
    unless_all_failed,
)
from dumbbell.experiments.workers import Workers
from dumbbell.files import Content
from dumbbell.report.folder import OutputFolder
from dumbbell.report.page import Page, Section, Table
from dumbbell.report.study_page import failure_section
from dumbbell.scenario.ranges import RangesSource
from dumbbell.stats import Interval
from dumbbell.storage.results import csv_bytes, parquet_bytes
from dumbbell.version import __version__

log = logging.getLogger(__name__)
FORMAT = 1
SUMMARY = "evaluation.json"
FINDS = 5
RUNS_SHARE = 0.6  # of the progress bar; the search has the rest
_OWN_FILES = (SUMMARY, "experiments.parquet", "experiments.csv", *adversary.FIND_FILES)


class Evaluation(NamedTuple):
    page: Page  # the report, with its `charts` and `tables`
    league: Study | None  # its `summary` is what `arena` returns
    experiments: pl.DataFrame | None  # a row for each run
    worst: list[Find]
    failed: int  # runs; a search that an error ended counts as one
    reused: int
    folder: OutputFolder | None = None

    def to_dict(self) -> dict[str, Any]:
        header = {"format": FORMAT, "version": __version__, "kind": "evaluation"}
        return header | {
            "senders": list(self.page.names),
            "reused": self.reused,
            "failed": self.failed,
            "summary": self.league.summary.to_dicts() if self.league else [],
            "tables": [_as_data(table) for table in self.page.tables],
            "worst": [find.to_dict() for find in self.worst],
        }


def evaluate(
    sender: Choices,
    *,
    seed: int = 1,
    networks: int = NETWORKS,
    seeds: int = SEEDS,
    budget: float = BUDGET,
    family: str | Iterable[str] | None = None,
    traces: str | Path | None = None,
    ranges: RangesSource = None,
    objective: str | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    csv: bool = False,
    figures: FigureFormat | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    **changes: Any,
) -> Evaluation:
    """The whole evaluation of the first sender, beside the others or else the usual rivals.

    Each setting of an experiment runs with this many `seeds`, and `budget` is as in `worst`.
    `family` picks some experiments and families. The other arguments are as in `arena`.
    """
    suite = seed, networks, family, traces, ranges, changes
    plan = plan_evaluation(sender, *suite, seeds=seeds, budget=budget, objective=objective)
    return run_evaluation(plan, out, overwrite, csv, figures, jobs, scheduler)


def run_evaluation(
    plan: EvaluationPlan,
    out: str | Path | None = None,
    overwrite: bool = False,
    csv: bool = False,
    figures: FigureFormat | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Evaluation:
    check_output(out, figures, csv=csv, overwrite=overwrite)
    points = [*(plan.league.points if plan.league else ()), *plan.points]
    examples = adversary.example_scenarios(plan.contest) if plan.contest else []
    update = progress or (lambda _: None)
    with Workers(jobs, scheduler) as workers:
        scenarios = *examples, *(point.scenario for point in points)
        store = store_for(out, "arena --evaluate", overwrite, scenarios, last=SUMMARY)
        if store:
            store.folder.expect(*_OWN_FILES)
        rows = run_points(points, workers, store, lambda x: update(RUNS_SHARE * x), keep_going=True)
        search = _search(plan, workers, store, lambda x: update(RUNS_SHARE + (1 - RUNS_SHARE) * x))
    done = _summarised(plan, rows, search)
    # The search counts as one run if it failed, or if there is nothing else.
    if not (store := unless_all_failed(store, done.failed, len(rows.keys) + search.failed or 1)):
        return done
    finds, files = adversary.find_files(search.finds, store.path)
    done = done._replace(worst=finds, folder=store.folder)
    store.finish(rows.labels or [{}], rows.keys + search.keys, files | _files(done, csv, figures))
    return done


class _Search(NamedTuple):
    finds: list[Find]
    keys: list[str]  # of its stored batches
    sections: list[Section]
    failed: bool = False


def _search(
    plan: EvaluationPlan, workers: Workers, store: Store | None, progress: Progress
) -> _Search:
    """A sender that fails on some network ends the search, but not the evaluation."""
    if not plan.contest:
        return _Search([], [], [])
    try:
        outcome, keys = adversary.search_with(
            plan.contest, plan.budget, FINDS, plan.seed, workers, store, progress
        )
    except InputError as error:
        log.warning("The search stopped: %s", error)
        return _Search([], [], [Section("Worst networks", [f"The search stopped: {error}"])], True)
    table, *each = worst_page.page_of(plan.contest, outcome.finds, outcome.method).sections
    blocks = [outcome.method, *table.blocks, *(block for part in each for block in part.blocks)]
    return _Search(outcome.finds, keys, [Section("Worst networks", blocks)])


def _summarised(plan: EvaluationPlan, rows: Rows, search: _Search) -> Evaluation:
    count = len(plan.league.points) if plan.league else 0  # each has one run
    study, experiments, sections, applications, failed = None, None, [], [], int(search.failed)
    if plan.league:
        study = study_of(plan.league, _part(rows, slice(count)))
        sections, failed = pages.page_of(study).sections, failed + study.failed
        applications.append(application_section(study.summary))
    if plan.points:
        own = _part(rows, slice(count, None))
        stored = [{**a, **json.loads(b)} for a, b in zip(own.labels, own.lines, strict=True)]
        extra = (pl.Series(n, [run.get(n) for run in stored], pl.Float64) for n in OF_CONVERGENCE)
        experiments = frames.runs_frame(own).with_columns(extra)
        sections += experiment_sections(plan.points, stored)
        failures = failure_section(experiments, list(own.labels[0]))
        sections.append(Section("Failed runs of the experiments", failures.blocks))
        failed += experiments["error"].count()
    subject, *rivals = names = [sender.label for sender in plan.senders]
    notes = [f"Beside {', '.join(rivals)}.", *([plan.league.description] if plan.league else [])]
    notes += [f"Seeds for each setting of an experiment: {plan.seeds}."] if plan.points else []
    sections += [*applications, *search.sections]
    page = Page(f"Evaluation of {subject}", " ".join(notes), sections, names)
    return Evaluation(page, study, experiments, search.finds, failed, rows.reused)


def _part(rows: Rows, runs: slice) -> Rows:
    return rows._replace(labels=rows.labels[runs], keys=rows.keys[runs], lines=rows.lines[runs])


def _files(done: Evaluation, csv: bool, figures: FigureFormat | None) -> dict[str, Content]:
    files = done.page.files(figures)
    if done.league:
        files |= frame_files(done.league, csv)
    if done.experiments is not None:
        files["experiments.parquet"] = parquet_bytes(done.experiments)
        files |= {"experiments.csv": csv_bytes(frames.flat(done.experiments))} if csv else {}
    # Last, since it marks the folder as finished
    return files | {SUMMARY: json.dumps(done.to_dict(), indent=1).encode() + b"\n"}


def _as_data(table: Table) -> dict[str, Any]:
    rows = [[c._asdict() if isinstance(c, Interval) else c for c in row] for row in table.rows]
    return {"title": table.title, "headers": list(table.headers), "rows": rows}
