"""A run's charts of the distributions of delay, goodput and completion time."""

from typing import Any

import numpy as np
import polars as pl

from dumbbell.report.charts import Line, Panel, bar_chart, cdf, floats, line_chart, number, plane
from dumbbell.report.flow_groups import MAX_GROUPS, RunView, mean_of
from dumbbell.report.page import Block, Table
from dumbbell.report.rows import SIZE_HEADERS, by_size, flow_name, streams
from dumbbell.report.style import Chart
from dumbbell.units import parse_time

MIN_PER_SIZE = 5  # a range of sizes gets a point only if this many short flows in it finished


def cdf_chart(
    name: str, title: str, x_label: str, lines: list[Line], caption: str = ""
) -> list[Chart]:
    """A list with one half-width chart of the CDFs, or an empty list if none has any values."""
    filled = [line for line in lines if np.size(line.x)]
    if not filled:
        return []
    x = np.concatenate([np.asarray(line.x) for line in filled])
    log = bool(x.min() > 0 and x.max() > 30 * x.min())
    p99 = max(float(np.interp(0.99, floats(line.y), floats(line.x))) for line in filled)
    span = None
    if not log and 0 < 3 * (p99 - x.min()) < x.max() - x.min():
        span = (x.min(), p99 + 0.1 * (p99 - x.min()))
        caption = f"{caption} The last 1% reaches {number(x.max())}.".strip()
    panels = [Panel("Cumulative share", filled)]
    layout: dict[str, Any] = {"half": True, "log_x": log, "x_range": span}
    return [line_chart(name, title, x_label, panels, caption=caption, **layout)]


def delay_and_fairness(view: RunView) -> list[Chart]:
    waits = view.result.details.queue_delay_percentiles_ms
    rtts = [cdf(group.label, view.rtt_percentiles(group.flows)) for group in view.groups]
    queues = [cdf(view.link_labels[link], waits[link]) for link in view.links]
    return [
        *cdf_chart("rtt-cdf", "Round-trip time", "RTT (ms)", rtts, "Over all RTT samples."),
        *cdf_chart(
            "queue-delay-cdf", "Queue delay", "Queue delay (ms)", queues, "Over all packets."
        ),
        *_plane(view),
        *_shares(view),
    ]


def _plane(view: RunView) -> list[Chart]:
    """Goodput against RTT. A dot is an interval of a flow; with many flows, it is a whole flow."""
    axes = ("rtt_mean_ms", "goodput_mbps")
    if view.grouped or "rtt_ms" not in view.flow_series:
        dot = "a flow"
        pairs: list[Any] = [[view.figure(a, group.flows) for a in axes] for group in view.groups]
    else:
        dot = "a short interval of one flow"
        measured = view.flow_rates.filter(pl.col("time_s") > parse_time(view.settings["warmup"]))
        series = (measured.filter(group=index) for index in range(len(view.groups)))
        pairs = [rows.select("rtt_ms", "goodput_mbps").to_numpy().T for rows in series]
    points = {group.label: pair for group, pair in zip(view.groups, pairs, strict=True)}
    if all(mean_of(delays) is None for delays, _ in points.values()):
        return []
    caption = f"A dot is {dot}. Ellipses reach one standard deviation from the mean."
    return [plane("plane", "Throughput and delay", points, caption=caption)]


def _shares(view: RunView) -> list[Chart]:
    rates = view.figure("goodput_mbps")
    if view.result.jain is None or len(rates) < 2:
        return []
    caption = f"Jain's index is {number(view.result.jain)}."
    if view.grouped:
        lines = [cdf(group.label, rates[group.flows]) for group in view.groups]
        return cdf_chart("shares", "Each flow's share", "A flow's goodput (Mbps)", lines, caption)
    labels = [group.label for group in view.groups]
    bars = {"Goodput (Mbps)": [(rates[group.flows[0]], None, None) for group in view.groups]}
    return [bar_chart("shares", "Each flow's share", labels, bars, caption=caption, half=True)]


def _size_line(label: str, short: pl.DataFrame) -> Line:
    """The median completion time of the short flows that finished, for each octave of size."""
    time = pl.col("completion_s")
    rows = (
        short.drop_nulls("completion_s")
        .group_by(pl.col("size_bytes").log(2).floor().alias("octave"))
        .agg(
            x=pl.col("size_bytes").median() / 1e3,
            y=time.median(),
            low=time.quantile(0.05),
            high=time.quantile(0.95),
            n=pl.len(),
        )
        .sort("octave")
    )
    common = rows.filter(pl.col("n") >= MIN_PER_SIZE)
    rows = rows if common.is_empty() else common
    return Line(label, rows["x"], rows["y"], rows["low"], rows["high"], look="marked")


def completion_charts(labelled: dict[str, pl.DataFrame]) -> list[Chart]:
    filled = {label: short for label, short in labelled.items() if not short.is_empty()}
    times = [cdf(label, short["completion_s"].to_numpy()) for label, short in filled.items()]
    caption = "Over the flows that finished."
    spread = cdf_chart("completion-cdf", "Completion time", "Completion time (s)", times, caption)
    if not spread:
        return []
    panel = Panel("Completion time (s)", [_size_line(*s) for s in filled.items()], log=True)
    caption = "The median, in a band from the 5th to the 95th percentile."
    layout: dict[str, Any] = {"caption": caption, "half": True, "log_x": True}
    chart = line_chart("completion", "Completion time by size", "Size (kB)", [panel], **layout)
    return [chart, *spread]


def short_flows(view: RunView) -> list[Block]:
    short = view.result.short_flows
    if short.is_empty():
        return []
    groups = {t.label: short.filter(pl.col("flow").is_in(t.flows)) for t in view.groups}
    listed = streams(view.result)
    rows = [
        [f"{flow_name(view.result, index)}: {flow.sender}", *row]
        for index, flow in listed[:MAX_GROUPS]
        for row in by_size(flow)
    ]
    caption = f"The first {MAX_GROUPS} streams." if listed[MAX_GROUPS:] else ""
    return [*completion_charts(groups), Table(["Flow", *SIZE_HEADERS], rows, caption=caption)]
