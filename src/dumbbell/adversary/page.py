"""The search's report: a table of the failures, and each one over time beside its best rival."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from dumbbell.adversary.contest import Contest
from dumbbell.adversary.finds import Find
from dumbbell.report.charts import Line, Panel
from dumbbell.report.flow_groups import RunView
from dumbbell.report.page import Block, Code, Page, Section, Table
from dumbbell.report.run_page import describe
from dumbbell.report.timelines import timeline
from dumbbell.result import Result
from dumbbell.scenario.writing import toml_bytes

POINTS = 100  # in a line
BANDS = "A line is the mean of the flows under study, and its band runs from the least to the most."
NOTHING_FOUND = "No gap was found that held on fresh seeds."


def page_of(contest: Contest, finds: Sequence[Find], method: str) -> Page:
    labels = [choice.label for choice in (contest.subject, *contest.rivals)]
    rows = [
        [rank, find.cause, find.interval, find.best, *find.scores]
        for rank, find in enumerate(finds, 1)
    ]
    caption = f"The last columns give each one's mean {contest.objective.field}."
    table = Table(["#", "Cause", "Gap", "Best rival", *labels], rows, caption=caption)
    sections = [Section("Failures", [table if finds else NOTHING_FOUND])]
    for rank, find in enumerate(finds, 1):
        sections.append(Section(f"{rank}. {find.cause}", _blocks(rank, find, labels[0])))
    return Page(f"Where {labels[0]} does worst", method, sections, labels)


def _blocks(rank: int, find: Find, subject: str) -> list[Block]:
    runs = {subject: find.run, find.best: find.rival_run}
    lines = [_lines(label, run, find.studied) for label, run in runs.items()]
    goodput, rtt, drops = zip(*lines, strict=True)
    each = " per flow" if find.studied > 1 else ""
    panels = [Panel(f"Goodput{each} (Mbps)", goodput), Panel("RTT (ms)", rtt)]
    if any(np.nanmax(line.y) > 0 for line in drops):
        panels.append(Panel("Drops (%)", drops))
    caption = describe(find.run) + (f". {BANDS}" if find.studied > 1 else "")
    title = f"Find {rank}, {find.cause}, beside the best rival"
    chart = timeline(RunView(find.run), f"worst-{rank}", title, panels, caption)
    return [find.sentence, *chart, Code(f"worst/{rank}.toml", toml_bytes(find.scenario).decode())]


def _lines(label: str, run: Result, studied: int) -> list[Line]:
    """The goodput and RTT of the flows under study, and the drops on the first link they cross."""
    scenario, time = run.scenario, pl.col("time_s")
    step = scenario.interval * math.ceil(scenario.duration / scenario.interval / POINTS)
    end = ((time / step).round(6).ceil() * step).clip(upper_bound=scenario.duration)
    flows = run.flow_series.filter(pl.col("flow") < studied)
    flows = flows.group_by(end, "flow").agg(pl.col("goodput_mbps", "rtt_ms").mean())
    lines = []
    for value in (pl.col("goodput_mbps"), pl.col("rtt_ms")):
        rows = (
            flows.group_by(time).agg(y=value.mean(), low=value.min(), high=value.max()).sort(time)
        )
        band = (rows["low"], rows["high"]) if studied > 1 else (None, None)
        lines.append(Line(label, rows["time_s"], rows["y"], *band))
    link = run.link_series.filter(link=scenario.route(scenario.flow[0])[0][0])
    share = pl.col("drops").sum() / pl.col("arrivals").sum()
    rows = link.group_by(end).agg(y=100 * share.fill_nan(0)).sort(time)
    return [*lines, Line(label, rows["time_s"], rows["y"].to_numpy())]
