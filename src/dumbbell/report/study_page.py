"""The reports of many runs. Each takes a frame with a row for each run.

Whichever of the `MEASURES` the frame has are shown, as means with 95% intervals over the rows
that share the values of the `by` columns. A row with an `error` is listed as a failure. Each of
several links, and each table of UDP flows, is shown apart under its name.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from dumbbell import stats
from dumbbell.measurements import Measurements
from dumbbell.report import learned, sweep_charts
from dumbbell.report.cdf_charts import cdf_chart, completion_charts
from dumbbell.report.charts import Panel, bar_chart, cdf, heatmap, plane
from dumbbell.report.flow_groups import MAX_LINKS, RunView
from dumbbell.report.groups import CHARTED, by_label, by_values, label, mean_interval, worth_showing
from dumbbell.report.measures import INTERVALS, MEASURES, REGRET, label_text
from dumbbell.report.page import Block, Page, Section, Table
from dumbbell.report.parts import ENDINGS, MAIN_LINK, has_several_links, parts_of, whole_of
from dumbbell.report.style import MAX_BARS, MAX_LINES, Chart
from dumbbell.report.timelines import against_capacity, timeline

__all__ = ["Scoring", "arena_page", "compare_page", "label", "sweep_page"]

MAX_EXAMPLES = 8
MAX_PARTS_DRAWN = 6  # links and groups of UDP flows that get charts


def compare_page(
    runs: pl.DataFrame,
    by: Sequence[str],
    *,
    title: str = "",
    subtitle: str = "",
    examples: Mapping[str, Measurements] | None = None,
    extras: Sequence[Section] = (),
) -> Page:
    """`examples` holds a run with series for each choice, under the name that `label` gives."""
    whole = whole_of(runs)
    groups = by_label(whole, by)
    shown = dict(itertools.islice((examples or {}).items(), MAX_EXAMPLES))
    views = {name: RunView(result) for name, result in shown.items()}
    summary: list[Block] = [_table(whole, by), *_part_tables(runs, by)]
    summary += [*_bars(whole, groups), *_plane(whole, groups)]
    sections = [Section("Summary", summary), *extras, *_examples(views), failure_section(runs, by)]
    names = list(groups)
    named = " against ".join(names) if len(names) <= 3 else f"{len(names)} choices compared"
    return Page(title or named, subtitle, sections)


def sweep_page(
    runs: pl.DataFrame,
    by: Sequence[str],
    *,
    title: str = "",
    subtitle: str = "",
    matrices: Sequence[Block] = (),
    extras: Sequence[Section] = (),
) -> Page:
    """Each varied quantity gets curves of its own; a sweep over names alone gets bars.

    A sweep of sender against sender has `matrices`, instead of a bar for each pair.
    """
    whole = whole_of(runs)
    groups = by_label(whole, by)
    drawn = {"": whole} | {part.title: part.frame for part in parts_of(runs)[:MAX_PARTS_DRAWN]}
    curves = [
        chart
        for key in by
        for part, rows in drawn.items()
        for chart in sweep_charts.curves(rows, by, key, part)
    ]
    charts = [
        *(curves or _bars(whole, groups)),
        *sweep_charts.regret_grid(whole, by),
        *_plane(whole, groups),
    ]
    table = Section("Every setting", [_table(whole, by), *_part_tables(runs, by)])
    sections = [
        Section("Sender against sender", matrices),
        Section("Trends", curves if matrices else charts),
    ]
    sections += [*extras, table, failure_section(runs, by)]
    return Page(title or f"Sweep of {', '.join(by) or 'seeds'}", subtitle, sections)


class Scoring(NamedTuple):
    """How to present a league's column `score`."""

    label: str
    caption: str
    sign: int  # -1 if higher is better


def arena_page(
    runs: pl.DataFrame,
    by: str,
    overall: pl.DataFrame,
    by_family: pl.DataFrame,
    scoring: Scoring,
    *,
    extras: Sequence[Section] = (),
) -> Page:
    """`runs` holds the scored runs alone. The leagues are already ranked, and are only drawn."""
    parts = [
        table
        for name, rows in by_label(runs, ["family"]).items()
        for table in _part_tables(rows, [by], f", in the family {name}")
    ]
    runs, failures = whole_of(runs), failure_section(runs, [by, "family"])
    if not overall["score"].count():
        return Page("Arena", "", [*extras, failures])
    standings = {row[by]: row for row in overall.to_dicts()}
    ranked, choices, name = list(standings), by_label(runs, [by]), scoring.label
    groups = {choice: choices[choice] for choice in ranked}
    # Goodput and RTT depend on the network's scale, so their means over a suite say nothing.
    left_out = ("goodput_mbps", "rtt_mean_ms", "rtt_p95_ms")
    others = [m for m in worth_showing(runs) if m not in left_out and MEASURES[m].label != name]
    gaps = ["no_value"] if overall["no_value"].sum() else []
    rows = [
        (
            *(row["rank"], choice, _interval(row, "score")),
            *(MEASURES[m].shown(_interval(row, m)) for m in others),
            *(row[gap] for gap in gaps),
        )
        for choice, row in standings.items()
    ]
    headers = ["Rank", by, name, *(MEASURES[m].label for m in others)]
    headers += ["Runs with no value"] * len(gaps)
    better = "lower" if scoring.sign > 0 else "higher"
    bars = {f"{name}, {better} is better": [_interval(row, "score") for row in standings.values()]}
    league: list[Block] = [
        Table(headers, rows, caption=f"{scoring.caption} {_caption(runs.drop('regret'))}"),
        *parts,
        bar_chart("league", f"{name} overall", ranked, bars, caption=INTERVALS),
    ]
    families = by_family["family"].unique(maintain_order=True).to_list()
    places = {(row[by], row["family"]): row for row in by_family.to_dicts()}
    cells = [[_interval(places[choice, f], "score") for f in families] for choice in ranked]
    means = np.array([[cell.mean for cell in row] for row in cells], float)
    winners = by_family.filter(pl.col("score").is_not_null(), rank=1)[by, "family"].rows()
    best = [(ranked.index(choice), families.index(family)) for choice, family in winners]
    spread = [cdf(choice, groups[choice]["score"]) for choice in ranked[:MAX_LINES]]
    caption = (
        f"{'Paler' if scoring.sign > 0 else 'Darker'} is better; each family's best is framed."
    )
    table = [(choice, *row) for choice, row in zip(ranked, cells, strict=True)]
    of_families: list[Block] = [
        heatmap(
            "families", f"{name} by family", means, ranked, families, caption=caption, outlined=best
        ),
        Table([by, *families], table, caption=INTERVALS),
        *cdf_chart("regret-cdf", f"{name} over all networks", name, spread),
        *_plane(runs, groups, rate="utilization", half=True),
    ]
    sections = [Section("League", league), Section("By family", of_families), *extras]
    return Page("Arena", "", [*sections, failures])


def _interval(row: Mapping[str, Any], figure: str) -> stats.Interval:
    mean, low, high = (row[figure + ending] for ending in ENDINGS)
    return stats.Interval(mean, low, high, row["runs"] - row["failed"])


def _caption(runs: pl.DataFrame) -> str:
    notes = [INTERVALS]
    if "regret" in runs:
        notes.append(REGRET)
    if "utilization" in runs and has_several_links(runs):
        notes.append(MAIN_LINK)
    return " ".join(notes)


def _part_tables(runs: pl.DataFrame, by: Sequence[str], where: str = "") -> list[Table]:
    return [_table(rows, by, title + where, note) for title, rows, note in parts_of(runs)]


def _table(runs: pl.DataFrame, by: Sequence[str], title: str = "", note: str = "") -> Table:
    measures = worth_showing(runs)
    rows = [
        (*map(label_text, key), len(_finished(part)), *(mean_interval(part, m) for m in measures))
        for key, part in by_values(runs, by).items()
    ]
    headers = [*by, "Runs", *(MEASURES[name].label for name in measures)]
    return Table(headers, rows, title, f"{_caption(runs)} {note}".strip())


def _finished(runs: pl.DataFrame) -> pl.DataFrame:
    return runs.filter(pl.col("error").is_null()) if "error" in runs else runs


def failure_section(runs: pl.DataFrame, by: Sequence[str]) -> Section:
    if len(_finished(runs)) == len(runs):
        return Section("Failed runs", [])
    columns = [name for name in dict.fromkeys((*by, "seed", "error")) if name in runs]
    failed = runs.filter(pl.col("error").is_not_null())[columns]
    return Section("Failed runs", [Table(columns, [list(map(str, row)) for row in failed.rows()])])


def _bars(runs: pl.DataFrame, groups: dict[str, pl.DataFrame]) -> list[Chart]:
    panels = {
        MEASURES[name].label: [mean_interval(rows, name) for rows in groups.values()]
        for name in worth_showing(runs, CHARTED)[:4]
    }
    if not panels or len(groups) > MAX_BARS:
        return []
    return [bar_chart("summary", "Side by side", list(groups), panels, caption=INTERVALS)]


def _plane(
    runs: pl.DataFrame,
    groups: dict[str, pl.DataFrame],
    rate: str = "goodput_mbps",
    half: bool = False,
) -> list[Chart]:
    delays = ["rtt_mean_ms"] if rate == "goodput_mbps" else []
    delays = worth_showing(runs, [*delays, "queue_delay_mean_ms"])
    if not delays or not worth_showing(runs, [rate]) or len(groups) > MAX_LINES:
        return []
    points = {
        name: [rows[measure].cast(float) * MEASURES[measure].scale for measure in (delays[0], rate)]
        for name, rows in groups.items()
    }
    caption = "A dot is a run. Ellipses reach one standard deviation from the mean."
    x, y = MEASURES[delays[0]], MEASURES[rate]
    axes: dict[str, Any] = {"x_label": x.label, "y_label": y.label, "y_most": y.most * y.scale}
    return [plane("plane", "Throughput and delay", points, caption=caption, half=half, **axes)]


def _of_link(views: dict[str, RunView], link: int) -> tuple[list[Chart], list[Chart]]:
    """One link under each choice: its charts over time, and the CDF of its queue delay."""
    first = next(iter(views.values()))
    at = f" at {first.link_names[link]}" if len(first.link_names) > 1 else ""
    rates = [Panel("Mbps", against_capacity(v, link, name), name) for name, v in views.items()]
    waits = [x for n, v in views.items() for x in v.link_line(link, n, pl.col("queue_delay_ms"))]
    queues = [cdf(n, v.result.details.queue_delay_percentiles_ms[link]) for n, v in views.items()]
    timelines = [
        *timeline(first, f"throughput{at}", f"Throughput against capacity{at}", rates),
        *timeline(first, f"delay{at}", f"Queue delay{at}", [Panel("Queue delay (ms)", waits)]),
    ]
    spread = cdf_chart(f"queue-delay-cdf{at}", f"Queue delay{at}", "Queue delay (ms)", queues)
    return timelines, spread


def _examples(views: dict[str, RunView]) -> list[Section]:
    if not views:
        return []
    first = next(iter(views.values()))
    rtts = [cdf(name, view.rtt_percentiles()) for name, view in views.items()]
    of_links = [_of_link(views, link) for link in first.links]
    busiest = f", at the {MAX_LINKS} busiest links" if first.link_names[MAX_LINKS:] else ""
    blocks: list[Block] = [
        f"Seed {first.settings['seed']} under each choice{busiest}.",
        *(chart for timelines, _ in of_links for chart in timelines),
        *cdf_chart("rtt-cdf", "Round-trip time", "RTT (ms)", rtts),
        *(chart for _, spreads in of_links for chart in spreads),
        *completion_charts({name: view.result.short_flows for name, view in views.items()}),
    ]
    policy_blocks = learned.of_policies(
        (name, next(iter(policies.values())))
        for name, view in views.items()
        for policies in (view.result.details.flow_policies, view.result.details.link_policies)
        if policies
    )
    return [Section("One run of each", blocks), Section("What was learned", policy_blocks)]
