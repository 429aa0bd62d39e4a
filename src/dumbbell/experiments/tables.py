"""The tables that a study shows, the same in the terminal and in the report."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

from dumbbell.experiments.frames import objective_of, shown
from dumbbell.experiments.league import OVERALL, SIDE_TESTS
from dumbbell.experiments.matrices import matrices
from dumbbell.experiments.plan import Study
from dumbbell.experiments.rows import EVERY_MEASURE
from dumbbell.report.measures import APP_FIGURES, LINK_FIGURES, UDP_FIGURES, label_text
from dumbbell.report.parts import MAIN_LINK, has_several_links, parts_of, whole_of

USUAL = "goodput_mbps", "utilization", "rtt_mean_ms", "queue_delay_p95_ms", "drop_fraction", "jain"
LEAGUE = "score", "behind", "utilization", "queue_delay_mean_ms", "drop_fraction", "jain"
BEHIND = "Behind the best"
WHEN_PRESENT = ("mark_fraction", "completion_s", "completed_fraction")


class Listing(NamedTuple):
    """The arguments of a report's `Table`. The terminal prints it without loading the report."""

    headers: Sequence[str]
    rows: list[list[Any]]  # a figure is an `Interval`
    title: str = ""
    note: str = ""


def listings(study: Study) -> list[Listing]:
    if study.plan.kind == "arena":
        return [each for kind in study.summary.partition_by("kind") for each in of_league(kind)]
    summary, axes = study.summary, telling_axes(study)
    present = [name for name in WHEN_PRESENT if summary[name].fill_null(0).sum()]
    gap = ["behind"] if "behind" in summary.columns and len(summary) > 1 else []
    regret = [] if study.plan.objective.is_regret else ["regret"]
    shares = [Listing(*each.table()) for each in matrices(study, axes) if each.figure == "share"]
    return [*with_parts("", summary, axes, [*USUAL, *present, *regret, "score", *gap]), *shares]


def verdict(study: Study) -> str:
    """What a study is ranked by, and which choice or setting of a comparison or sweep is best."""
    caption, best = study.plan.objective.caption, study.summary.filter(rank=1)
    if study.plan.kind == "arena" or len(study.summary) == 1 or best.is_empty():
        return caption
    if best["no_value"][0] or best["failed"][0]:
        return f"{caption} None has a value in every run."
    level = study.summary.filter(score=best["score"][0], no_value=0, failed=0)
    names = [
        ", ".join(f"{axis}={label_text(row[axis])}" for axis in telling_axes(study))
        for row in level.iter_rows(named=True)
    ]
    return f"{caption} {'Best' if len(names) == 1 else 'Tied for best'}: {'; '.join(names)}."


def ranking(study: Study) -> Listing:
    """The choices of a comparison, or the settings of a sweep, best first."""
    rows = study.summary.sort("rank", nulls_last=True)
    return _listing("", rows, ["rank", *telling_axes(study)], ["score", "behind"])._replace(note="")


def with_parts(
    title: str, summary: pl.DataFrame, labels: list[str], figures: Sequence[str], where: str = ""
) -> list[Listing]:
    """The table of the whole network, and then those of its links and its UDP flows."""
    return [_listing(title, summary, labels, figures), *_of_parts(summary, labels, where)]


def telling_axes(study: Study) -> list[str]:
    """The labels that differ from point to point."""
    summary, axes = study.summary, list(study.plan.points[0].labels)
    telling = [axis for axis in axes if summary[axis].n_unique() > 1]
    for kind in {"sender", "queue"}.intersection(telling):
        # A label such as "cubic+bbr" only repeats what keys such as flow.1.sender say.
        own = [summary[axis] for axis in telling if axis.endswith(f".{kind}")]
        if own and len(set(zip(*own, summary[kind], strict=True))) == len(
            set(zip(*own, strict=True))
        ):
            telling.remove(kind)
    return telling or axes


def of_league(league: pl.DataFrame) -> list[Listing]:
    """The league of one kind, its families, and its side tests."""
    kind, parts = _families(league)
    side = [s._replace(title=f"{s.title} (apart from the score)") for s in side_listings(league)]
    if OVERALL not in parts:
        return side
    overall = _listing(f"League of {kind}s", parts[OVERALL], ["rank", kind], LEAGUE)
    of_parts = [
        listing
        for name, rows in parts.items()
        if name != OVERALL and name not in SIDE_TESTS
        for listing in _of_parts(rows, [kind], f", in the family {name}")
    ]
    return [overall, _by_family(kind, parts), *of_parts, *side]


def side_listings(league: pl.DataFrame) -> list[Listing]:
    kind, parts = _families(league)
    found = []
    for name, (title, figures) in SIDE_TESTS.items():
        if name in parts:
            where = f", in the side test {name}"
            found += with_parts(title, parts[name], [kind], [*figures, "drop_fraction"], where)
    return found


def _of_parts(summary: pl.DataFrame, labels: Sequence[str], where: str = "") -> list[Listing]:
    """A table for each of several links, and for each table of UDP or application flows."""
    listings = []
    for title, rows, note in parts_of(summary):
        of_app = [name for name in APP_FIGURES if name in rows and rows[name].is_not_null().any()]
        listing = _listing(title + where, rows, labels, [*LINK_FIGURES, *UDP_FIGURES, *of_app])
        listings.append(listing._replace(note=note))
    return listings


def _families(league: pl.DataFrame) -> tuple[str, dict[str, pl.DataFrame]]:
    kind = league["kind"][0]
    return kind, {p["family"][0]: p.rename({"choice": kind}) for p in league.partition_by("family")}


def _by_family(kind: str, parts: dict[str, pl.DataFrame]) -> Listing:
    scores = {
        family: {row[kind]: shown(row, "score") for row in part.to_dicts()}
        for family, part in parts.items()
        if family != OVERALL and family not in SIDE_TESTS
    }
    rows = [[name, *(of[name] for of in scores.values())] for name in parts[OVERALL][kind]]
    return Listing([kind, *scores], rows, f"{objective_of(parts[OVERALL]).label} by family")


def _listing(
    title: str, summary: pl.DataFrame, labels: Sequence[str], figures: Sequence[str]
) -> Listing:
    """Figures that the summary lacks are left out."""
    summary = whole_of(summary)
    figures = [name for name in figures if name in summary]
    note = MAIN_LINK if "utilization" in summary and has_several_links(summary) else ""
    counts = {"failed": "failed"} | (
        {"no_value": "Runs with no value"} if "score" in figures else {}
    )
    failed = {name: title for name, title in counts.items() if summary[name].sum()}
    own = {"behind": BEHIND, "score": objective_of(summary).label}
    titles = [own.get(name) or EVERY_MEASURE[name].label for name in figures]
    rows = [
        [
            *(row[name] if name == "rank" else label_text(row[name]) for name in labels),
            *(shown(row, figure) for figure in figures),
            *(row[name] for name in failed),
        ]
        for row in summary.iter_rows(named=True)
    ]
    return Listing([*labels, *titles, *failed.values()], rows, title, note)
