"""Each experiment's tables and charts, made from its runs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from dumbbell import stats
from dumbbell.evaluation import convergence
from dumbbell.evaluation.experiments import CURVES, SHORT_RTT_MS, Curve
from dumbbell.experiments.frames import shown
from dumbbell.experiments.matrices import Matrix
from dumbbell.experiments.pages import matrix_blocks
from dumbbell.experiments.rows import EVERY_MEASURE, mean_of_known
from dumbbell.experiments.runner import Point
from dumbbell.report.charts import Line, Panel, bar_chart, line_chart, plane
from dumbbell.report.measures import INTERVALS, Measure, column_of, share
from dumbbell.report.page import Block, Section, Table
from dumbbell.report.run_page import network_facts

Run: TypeAlias = Mapping[str, Any]  # its labels and its row; a failed one has no figures

MAX_PLANES = 24  # traces that get a chart; the table has them all
FLOW_GREYS = ("#000000", "#505050", "#858585", "#b0b0b0")  # colours are kept for the senders
OF_CURVES = ("goodput_mbps", "queue_delay_mean_ms", "drop_fraction", "jain")
OF_CONVERGENCE = {
    "after_arrival_s": Measure("After an arrival (s)"),
    "after_departure_s": Measure("After a departure (s)"),
    "settled_fraction": share("Settled"),
    "window_jain": Measure("Jain's index", most=1.0),
}
OF_APPLICATIONS = (  # a side test of the arena, one of its figures, and that figure's label
    ("web", "app.delay_p95_ms", "Web page, p95 (ms)"),
    ("chunks", "app.delay_p95_ms", "Chunk, p95 (ms)"),
    ("video", "app.bitrate_mbps", "Video bitrate (Mbps)"),
    ("video", "app.stall_s", "Video stalled (s)"),
    ("call", "app.delay_p95_ms", "Call frame, p95 (ms)"),
    ("call", "app.bitrate_mbps", "Call bitrate (Mbps)"),
)
_MEASURES = EVERY_MEASURE | OF_CONVERGENCE | {"first_share": share("Longer flow's share")}


def experiment_sections(points: Sequence[Point], runs: Sequence[Run]) -> list[Section]:
    sections = []
    for name, own in _grouped(runs, "experiment").items():
        network = _common_facts(p for p in points if p.labels["experiment"] == name)
        make: Callable[[list[Run], str], Section] = _SECTIONS.get(name, _curve)
        sections.append(make(own, network))
    return sections


def _curve(runs: list[Run], network: str) -> Section:
    key = runs[0]["experiment"]
    return Section(CURVES[key].title, _against(runs, key, CURVES[key], OF_CURVES, network))


def _rtt_fairness(runs: list[Run], network: str) -> Section:
    curve = Curve("Longer RTT", "Longer flow's base RTT (ms)", "ms", ())
    caption = f"Two flows of one sender; the other has {SHORT_RTT_MS} ms. {network}"
    blocks = _against(runs, "rtt-fairness", curve, ("first_share", "jain"), caption)
    return Section("RTT fairness", blocks)


def _against(
    runs: list[Run], name: str, curve: Curve, figures: Sequence[str], network: str
) -> list[Block]:
    """A panel for each figure against the setting, and a table for each."""
    settings, caption = list(_grouped(runs, "setting")), f"{network} {INTERVALS}"
    x = list(map(float, settings))
    panels, tables = [], []
    for figure in figures:
        label = _MEASURES[figure].label
        cells = {
            sender: [_mean(at, figure) for at in _grouped(own, "setting").values()]
            for sender, own in _grouped(runs, "sender").items()
        }
        lines = []
        for sender, intervals in cells.items():
            mean, low, high, _ = zip(*intervals, strict=True)
            lines.append(Line(sender, x, mean, low, high, "marked"))
        panels.append(Panel("", lines, label, log=figure == "queue_delay_mean_ms"))
        rows = list(zip(settings, *cells.values(), strict=True))
        tables.append(Table([curve.axis, *cells], rows, f"{curve.title}: {label}", caption))
    ticks = dict(zip(x, settings, strict=True))
    layout: dict[str, Any] = {"columns": 2, "log_x": True, "x_ticks": ticks, "caption": caption}
    return [line_chart(name, curve.title, curve.axis, panels, **layout), *tables]


def _convergence(runs: list[Run], network: str) -> Section:
    senders = _grouped(runs, "sender")
    rows = [[name, *(_mean(own, f) for f in OF_CONVERGENCE)] for name, own in senders.items()]
    headers = ["Sender", *(measure.label for measure in OF_CONVERGENCE.values())]
    blocks: list[Block] = []
    firsts = {name: own[0] for name, own in senders.items() if "rates_mbps" in own[0]}
    window = next((run["window_s"] for run in runs if "window_s" in run), None)
    method = (
        f"Flows have settled once each stays within {convergence.TOLERANCE:.0%} of an equal share "
        f"of the link for {convergence.HOLD} windows of {window:.3g} s. If they never do, the time "
        f"counts as the whole {convergence.WINDOWS * window:.3g} s until the next change. Jain's "
        "index is the mean over the windows with several flows. "
        if window
        else ""
    )
    if firsts and window:
        times = window * np.arange(1, convergence.PHASES * convergence.WINDOWS + 1)
        panels = [
            Panel("Goodput (Mbps)", _flow_lines(times, run["rates_mbps"]), name)
            for name, run in firsts.items()
        ]
        layout: dict[str, Any] = {"columns": 2, "caption": f"The first seed. {network}"}
        blocks.append(line_chart("convergence", "Flows come and go", "Time (s)", panels, **layout))
    blocks.append(Table(headers, rows, "Convergence time", method + INTERVALS))
    return Section("Convergence", blocks)


def _flow_lines(times: Any, rates: list[list[float]]) -> list[Line]:
    """Each flow's line, over the phases in which it is active."""
    lines = []
    for index, (rate, grey) in enumerate(zip(rates, FLOW_GREYS, strict=True)):
        active = slice(
            index * convergence.WINDOWS, (index + convergence.FLOWS) * convergence.WINDOWS
        )
        lines.append(Line(f"flow {index + 1}", times[active], rate[active], color=grey))
    return lines


def _harm(runs: list[Run], network: str) -> Section:
    found = []
    for buffer, of_buffer in _grouped(runs, "setting").items():
        lost, added = {}, {}
        for sender, own in _grouped(of_buffer, "sender").items():
            beside = _grouped(own, "beside")
            alone = beside.pop("")
            for rival, shared in beside.items():
                harmed = 2 if rival == sender else 1  # either of two like flows is the row's
                fields = "goodput_mbps", "rtt_mean_ms"
                rates, rtts = (_paired(alone, shared, harmed, field) for field in fields)
                lost[sender, rival] = [100 * (1 - new / old) for old, new in rates if old]
                added[sender, rival] = [new - old for old, new in rtts]
        titles = f"buffer {buffer}", "Harmed flow", "Competing flow"
        against = "Against the same flow alone on the link"
        found += [
            Matrix(
                "goodput lost",
                "Goodput lost (%)",
                f"{against}; 50 is an equal share. {network}",
                *titles,
                lost,
            ),
            Matrix("rtt added", "RTT added (ms)", f"{against}. {network}", *titles, added),
        ]
    return Section("Who harms whom", matrix_blocks(found))


def _paired(
    alone: list[Run], shared: list[Run], harmed: int, field: str
) -> list[tuple[float, float]]:
    """Each seed's lone flow's field, and the mean over the first `harmed` shared flows."""

    def mean(run: Run, count: int) -> float | None:
        return mean_of_known(flow[field] for flow in run.get("flows", ())[:count])

    pairs = ((mean(a, 1), mean(b, harmed)) for a, b in zip(alone, shared, strict=True))
    return [(old, new) for old, new in pairs if old is not None and new is not None]


def _planes(runs: list[Run], network: str) -> Section:
    axes, figures = ("rtt_p95_ms", "goodput_mbps"), ("goodput_mbps", "utilization", "rtt_p95_ms")
    caption = (
        "A dot is a run from a random point of the trace. Ellipses reach one standard deviation "
        f"from the mean. {network}"
    )
    charts, rows = [], []
    for trace, of_trace in _grouped(runs, "setting").items():
        senders = _grouped(of_trace, "sender")
        dots = {n: [[run.get(axis) for run in own] for axis in axes] for n, own in senders.items()}
        title = f"Throughput and delay on {trace}"
        charts.append(plane(f"plane {trace}", title, dots, x_label="p95 RTT (ms)", caption=caption))
        rows += [[trace, name, *(_mean(own, f) for f in figures)] for name, own in senders.items()]
    headers = ["Trace", "Sender", *(_MEASURES[figure].label for figure in figures)]
    note = f" The first {MAX_PLANES} traces are drawn." if charts[MAX_PLANES:] else ""
    table = Table(headers, rows, "Each trace", f"{network} {INTERVALS}{note}")
    return Section("Traces", [*charts[:MAX_PLANES], table])


_SECTIONS = {
    "rtt_fairness": _rtt_fairness,
    "convergence": _convergence,
    "harm": _harm,
    "planes": _planes,
}


def application_section(league: pl.DataFrame) -> Section:
    """What users would notice in the arena's side tests of applications, in one place."""
    columns = {}
    for family, figure, label in OF_APPLICATIONS:
        rows, column = league.filter(family=family), column_of(figure, "flow.0")
        if column in rows and rows[column].count():
            columns[label] = [shown(row, column) for row in rows.to_dicts()]
            senders = rows["choice"].to_list()
    if not columns:
        return Section("Applications", [])
    caption = f"One flow on each of the arena's networks for that application. {INTERVALS}"
    bars = list(columns.items())
    charts = [
        bar_chart("applications", "Applications", senders, dict(part), caption=caption)
        for part in (bars[:3], bars[3:])
        if part
    ]
    rows_of_senders = list(zip(senders, *columns.values(), strict=True))
    table = Table(["Sender", *columns], rows_of_senders, "Applications", caption)
    return Section("Applications", [*charts, table])


def _grouped(runs: Iterable[Run], label: str) -> dict[str, list[Run]]:
    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(run[label], []).append(run)
    return groups


def _mean(runs: list[Run], figure: str) -> stats.Interval:
    return _MEASURES[figure].shown(stats.interval(run.get(figure) for run in runs))


def _common_facts(points: Iterable[Point]) -> str:
    """What the networks of an experiment share, as a sentence."""
    first, *others = (network_facts(p.scenario.to_dict(), p.scenario.flow_count) for p in points)
    return f"Network: {', '.join(f for f in first if all(f in facts for facts in others))}."
