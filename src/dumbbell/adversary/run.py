"""`dumbbell.worst`: check the request, run the search, and save what it finds."""

import dataclasses
import functools
import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import TypeAdapter

from dumbbell.adversary import BUDGET, COUNT
from dumbbell.adversary.contest import RIVALS, Contest, scenario_of, studied_part
from dumbbell.adversary.finds import Find, describe
from dumbbell.adversary.search import Search, Work
from dumbbell.adversary.shrink import CONFIRMING_SEEDS, Confirmed
from dumbbell.adversary.space import Candidate, load_space
from dumbbell.errors import DumbbellError, InputError, whole_number
from dumbbell.experiments import run_hash
from dumbbell.experiments.choices import Choices, Given, choose
from dumbbell.experiments.objective import Objective
from dumbbell.experiments.runner import Progress
from dumbbell.experiments.store import Store
from dumbbell.experiments.study import FigureFormat, check_output
from dumbbell.experiments.workers import Workers, precompile
from dumbbell.files import Content, names_in
from dumbbell.report.folder import OutputFolder
from dumbbell.scenario import Scenario
from dumbbell.scenario.ranges import RangesSource
from dumbbell.scenario.writing import toml_bytes
from dumbbell.version import __version__

log = logging.getLogger(__name__)
FORMAT = 1
SUMMARY = "worst.json"
FIND_FILES = "worst/[0-9]*.toml", "rival/[0-9]*.toml"
LEAST_BUDGET, MOST_BUDGET = 1e5, 1e13


class Outcome(NamedTuple):
    finds: list[Find]
    header: dict[str, Any]  # what was searched, and at what cost
    method: str  # the same in a sentence
    folder: OutputFolder | None

    def to_dict(self) -> dict[str, Any]:
        return self.header | {"worst": [find.to_dict() for find in self.finds]}


def worst(
    ranges: RangesSource = None,
    sender: Given | None = None,
    queue: Given | None = None,
    against: Choices | None = None,
    *,
    objective: str | None = None,
    budget: float = BUDGET,
    count: int = COUNT,
    seed: int = 1,
    out: str | Path | None = None,
    overwrite: bool = False,
    figures: FigureFormat | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    **changes: Any,
) -> list[Find]:
    """The networks on which a sender or queue falls furthest behind the best of some rivals.

    There are up to `count` of them, each of a different kind, worst first. `ranges` are the
    networks to search: by default, every plausible kind. `budget` is the effort, in simulated
    packets. `objective` is as in `compare`. Other keywords replace keys of the ranges.
    """
    contest = plan_contest(ranges, sender, queue, against, objective, changes)
    where = out, overwrite, figures, jobs, scheduler
    return run_search(contest, budget, count, seed, *where).finds


def plan_contest(
    ranges: RangesSource,
    sender: Given | None,
    queue: Given | None,
    against: Choices | None,
    objective: str | None,
    changes: Mapping[str, Any],
) -> Contest:
    if (sender is None) == (queue is None):
        raise InputError(
            "give one of --sender and --queue; to fix the other, use --set queue=NAME or "
            "--set senders=NAME"
        )
    kind, given = ("sender", sender) if sender is not None else ("queue", queue)
    subject, *others = choose(kind, given or "")
    if others:
        raise InputError(f"name one {kind} to study, and its rivals with --against")
    rivals = choose(kind, RIVALS[kind] if against is None else against)
    if against is None:
        rivals = [rival for rival in rivals if str(rival) != str(subject)]
    contest = Contest(load_space(kind, ranges, changes), subject, rivals, Objective())
    if objective is None:
        plain = (r.network(0) for region, r in contest.space.regions.items() if not region.features)
        networks = (studied_part(network, kind, subject.algorithm.name) for network in plain)
        flows = (flow for each in networks for flow in each.scenario.flow[: each.studied])
        return dataclasses.replace(contest, objective=Objective.default_for(flows))
    return dataclasses.replace(contest, objective=Objective.parse(objective))


def run_search(
    contest: Contest,
    budget: float,
    count: int,
    seed: int,
    out: str | Path | None = None,
    overwrite: bool = False,
    figures: FigureFormat | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Outcome:
    count, seed = whole_number("count", count, 1, 100), whole_number("seed", seed, 0)
    check_budget(budget)
    check_output(out, figures, overwrite=overwrite)
    examples = example_scenarios(contest)
    with Workers(jobs, scheduler) as workers:
        inputs = names_in([contest.space.source, [scenario.to_dict() for scenario in examples]])
        store = None if out is None else Store(out, "worst", overwrite, inputs, last=SUMMARY)
        if store:
            store.folder.expect(SUMMARY, *FIND_FILES)
            store.folder.reserve_runs()
        outcome, keys = search_with(contest, budget, count, seed, workers, store, progress)
    return _saved(contest, outcome, store, keys, figures) if store else outcome


def check_budget(budget: float) -> None:
    if not isinstance(budget, int | float) or not LEAST_BUDGET <= budget <= MOST_BUDGET:
        bounds = f"from {LEAST_BUDGET:g} to {MOST_BUDGET:g}"
        raise InputError(f"budget must be a number of packets {bounds}, not {budget!r}")


def search_with(
    contest: Contest,
    budget: float,
    count: int,
    seed: int,
    workers: Workers,
    store: Store | None,
    progress: Progress | None,
) -> tuple[Outcome, list[str]]:
    """The search's outcome, and the keys under which its batches are stored."""
    examples = example_scenarios(contest)
    precompile(examples)
    batches = Batches(contest, examples, workers, store, budget, progress)
    search = Search(contest, budget, seed, batches.map)
    try:
        finds = [describe(contest, confirmed) for confirmed in search.run()[:count]]
    except KeyboardInterrupt:
        if store:
            log.warning("The search is kept in %s; without --overwrite it resumes.", store.path)
        raise

    rivals = [rival.label for rival in contest.rivals]
    header = {"format": FORMAT, "version": __version__, "seed": seed}
    header |= {contest.subject.algorithm.kind: contest.subject.label, "against": rivals}
    header |= {
        "objective": str(contest.objective),
        "networks": search.networks,
        "packets": search.spent,
    }
    method = (
        f"Against {', '.join(rivals)}, on {search.networks:,} networks from seed {seed}. "
        f"Gaps are in {contest.objective.field}, as means ± 95% intervals "
        f"over {CONFIRMING_SEEDS} fresh seeds."
    )
    return Outcome(finds, header, method, store.folder if store else None), batches.keys


def example_scenarios(contest: Contest) -> list[Scenario]:
    """A network of each table and feature under each choice, which checks them before any run."""
    middle, examples = dict.fromkeys(contest.space.coordinates(), 0.5), []
    for region, ranges in contest.space.regions.items():
        for choice in (contest.subject, *contest.rivals) if len(region.features) < 2 else ():
            network = contest.network(Candidate(region, middle, 0)) or ranges.build(middle, 0)
            try:
                examples.append(scenario_of(network, choice, 0))
            except InputError as error:
                cause = str(error).replace("scenario: ", "")
                raise InputError(f"{choice.label}: {cause}") from None
    return examples


class Batches:
    """Runs the search's batches of jobs, and stores each one's outcomes.

    The search is deterministic, so it resumes by starting again and finding its batches stored.
    """

    def __init__(
        self,
        contest: Contest,
        examples: list[Scenario],
        workers: Workers,
        store: Store | None,
        budget: float,
        progress: Progress | None,
    ) -> None:
        self.workers, self.store, self.budget, self.progress = workers, store, budget, progress
        self.keys: list[str] = []
        self.spent = 0
        tools = run_hash.code_digest(), np.__version__, run_hash.starts(examples)
        self.stem = run_hash.digest(
            tools, contest.space.regions, contest.space.rules, contest.objective, examples
        )

    def map(self, work: Work, jobs: Sequence[Any]) -> list[tuple[Any, int]]:
        key = f"{run_hash.digest(self.stem, list(jobs))}-{len(self.keys)}"
        self.keys.append(key)
        if self.store and (row := self.store.get(key)):
            outcomes = _STORED.validate_python(json.loads(row)["outcomes"])
        else:
            checked = functools.partial(_on_same_code, run_hash.code_digest(), work)
            outcomes = self.workers.map(checked, jobs)
            if self.store:
                self.store.put(key, json.dumps({"key": key, "outcomes": outcomes}).encode())
        self.spent += sum(packets for _, packets in outcomes)
        if self.progress:
            self.progress(min(self.spent / self.budget, 1.0))
        return outcomes


_STORED = TypeAdapter(list[tuple[Confirmed | float | None, int]])


def _on_same_code(code: str, work: Work, job: Any) -> tuple[Any, int]:
    if code != run_hash.code_digest():
        raise DumbbellError("this worker has another version of dumbbell; install the same one")
    return work(job)


def _saved(
    contest: Contest, outcome: Outcome, store: Store, keys: list[str], figures: str | None
) -> Outcome:
    from dumbbell.adversary.page import page_of

    finds, files = find_files(outcome.finds, store.path)
    outcome = outcome._replace(finds=finds)
    files |= page_of(contest, finds, outcome.method).files(figures)
    # Last, since it marks the folder as finished
    files[SUMMARY] = json.dumps(outcome.to_dict(), indent=1).encode() + b"\n"
    store.finish([{}], keys, files)
    return outcome


def find_files(finds: Sequence[Find], folder: Path) -> tuple[list[Find], dict[str, Content]]:
    """The finds with the paths that they will have in the folder, and their scenarios' files."""
    placed, files = [], dict[str, Content]()
    for rank, find in enumerate(finds, 1):
        files[f"worst/{rank}.toml"] = toml_bytes(find.scenario)
        files[f"rival/{rank}.toml"] = toml_bytes(find.rival_run.scenario)
        placed.append(dataclasses.replace(find, file=folder / "worst" / f"{rank}.toml"))
    return placed, files
