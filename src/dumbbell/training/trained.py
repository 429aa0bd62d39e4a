"""What training gives back."""

import math
import shlex
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from dumbbell.experiments.objective import Objective
from dumbbell.interface.policy import Policy
from dumbbell.runtime.catalog import Choice, label_of
from dumbbell.stats import Interval

if TYPE_CHECKING:
    import polars as pl

    from dumbbell.experiments.tables import Listing
    from dumbbell.report.page import Page, Section

FORMAT = 1
OWN = ("trained", "tuned", "shipped", "start")  # the choices that are not rivals


class Standing(NamedTuple):
    """A choice on the held-out networks. The last three figures are the bottleneck link's."""

    name: str
    score: Interval
    behind: Interval  # how much worse it scores than what was found, paired by network
    utilization: Interval
    queue_delay_mean_ms: Interval
    drop_fraction: Interval


@dataclass(frozen=True)
class Outcome(ABC):
    """What the search of a policy and the search of options both give."""

    own: ClassVar[str]  # the label of what was found
    subject: ClassVar[str]
    baseline: ClassVar[tuple[str, str]]  # a label, and the same in a sentence
    curve_shows: ClassVar[str]

    curve: list[float]  # a score for each generation
    league: "pl.DataFrame | None"  # the closing comparison, with the columns of a study's summary
    objective: Objective

    @property
    def comparison(self) -> list[Standing]:
        """Best first."""
        figures, ends = Standing._fields[1:], ("", "_low", "_high", "_n")
        return [
            Standing(row["choice"], *(Interval(*(row[f + end] for end in ends)) for f in figures))
            for row in (() if self.league is None else self.league.to_dicts())
        ]

    def listings(self) -> "list[Listing]":
        """The closing comparison's tables, for the terminal and the report."""
        if self.league is None:
            return []
        from dumbbell.experiments.tables import BEHIND, LEAGUE, with_parts

        title = "Held-out networks, with 95% intervals"
        whole, *parts = with_parts(title, self.league, ["choice"], LEAGUE)
        headers = [f"Behind {self.own}" if header == BEHIND else header for header in whole.headers]
        return [whole._replace(headers=headers), *parts]

    @property
    def verdict(self) -> str:
        """A sentence on whether what was found beats its baseline and the best rival."""
        rows = self.comparison
        scored = [row for row in rows if row.behind.mean is not None]
        valued = {row.name: row.score.n for row in rows}
        label, words = self.baseline
        before = [(words, row) for row in scored if row.name == label]
        rivals = [(f"the best rival, {row.name}", row) for row in scored if row.name not in OWN]
        findings = [
            f"{_finding(row.behind, valued[self.own] - row.score.n)} {whom}"
            for whom, row in before + rivals[:1]
        ]
        if not findings:
            return ""
        by = "" if self.objective.is_regret else f", by {self.objective},"
        networks = f"{max(valued.values())} held-out networks{by}"
        return f"On {networks} {self.subject} {', and '.join(findings)}."

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "objective": str(self.objective),
            "curve": [None if math.isnan(score) else score for score in self.curve],
            "comparison": [
                {key: v if key == "name" else v._asdict() for key, v in row._asdict().items()}
                for row in self.comparison
            ],
        }

    def _sections(self, recipe: dict[str, Any]) -> "list[Section]":
        from dumbbell.report.charts import Line, Panel, bar_chart, line_chart
        from dumbbell.report.page import Block, Code, Section, Table

        rows, objective = self.comparison, self.objective
        held_out: list[Block] = []
        if rows:
            bars = {objective.caption: [row.score for row in rows]}
            chart = bar_chart("held-out", objective.label, [row.name for row in rows], bars)
            tables = (Table(*listing) for listing in self.listings())
            held_out = [chart, *tables, objective.explanation]
        line = Line("", range(1, len(self.curve) + 1), self.curve)
        panels = [Panel(f"{objective.label}, {self.curve_shows}", [line])]
        caption = "Each generation has new networks."
        curve = line_chart("curve", "Learning curve", "Generation", panels, caption=caption)
        return [
            Section("Held-out networks", held_out),
            Section("Search", [curve, Code.of_settings("Recipe", recipe, "its source")]),
        ]

    @abstractmethod
    def report(self) -> "Page": ...

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()


@dataclass(frozen=True)
class Trained(Outcome):
    own, subject, baseline = "trained", "the trained policy", ("shipped", "the shipped one")
    curve_shows = "mean of the trials"

    policy: Policy

    def to_dict(self) -> dict[str, Any]:
        policy = self.policy
        own = {"algorithm": policy.algorithm, "policy": policy.source, "digest": policy.digest}
        return super().to_dict() | own

    def report(self) -> "Page":
        from dumbbell.report import learned
        from dumbbell.report.page import Page, Section

        name = self.policy.algorithm
        recipe = {key: value for key, value in self.policy.recipe.items() if key != "curve"}
        policy = Section("The policy", learned.of_policy(self.policy, name))
        return Page(f"Training {name}", self.verdict, [*self._sections(recipe), policy])


@dataclass(frozen=True)
class Tuned(Outcome):
    own, subject, baseline = "tuned", "the tuned choice", ("start", "its starting point")
    curve_shows = "best candidate"

    choice: Choice  # for `sender=` or `queue=`; its label is NAME:option=value
    options: dict[str, Any]  # the options that were searched, with their units
    recipe: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        name, label = self.choice.algorithm.name, self.choice.label
        return super().to_dict() | {"algorithm": name, "choice": label, "options": self.options}

    @property
    def flag(self) -> str:
        """How to name the result on a command line."""
        return f"--{self.choice.algorithm.kind} {shlex.quote(self.choice.label)}"

    def report(self) -> "Page":
        from dumbbell.report.page import Code, Page, Section, Table

        rows = [(name, label_of(value)) for name, value in self.options.items()]
        found = Section("Options", [Table(["Option", "Value"], rows), Code("To use", self.flag)])
        title = f"Tuning {self.choice.algorithm.name}"
        return Page(title, self.verdict, [found, *self._sections(self.recipe)])


def _finding(behind: Interval, more_values: int) -> str:
    """How what was found compares with a choice whose score is worse by this much."""
    if more_values:  # such as transfers that only one of the two finished
        return f"has a value on {'more' if more_values > 0 else 'fewer'} of them than"
    if behind.low is not None and behind.low > 0:
        return "beats"
    if behind.high is not None and behind.high < 0:
        return "is worse than"
    return "cannot be told apart from"
