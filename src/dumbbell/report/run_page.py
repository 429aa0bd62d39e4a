"""The report of one run."""

import heapq
from collections.abc import Sequence
from typing import Any

from dumbbell.measurements import Measurements
from dumbbell.report import cdf_charts, learned, rows, timelines
from dumbbell.report.charts import number
from dumbbell.report.flow_groups import MAX_GROUPS, MAX_LINKS, RunView, mean_of
from dumbbell.report.measures import REGRET
from dumbbell.report.page import Block, Code, Page, Section, Table, Tiles
from dumbbell.units import parse_rate, parse_time

FORMAT_1_REGRET = (
    "This result was stored with an earlier regret, which took equal shares of a link as fair and "
    "had no term for drops. Run it again to compare it with new results."
)
APP_DELAY = (
    "A delay is that of one unit, such as a chunk, page, segment, frame or echo, from when it was "
    "due until it had arrived whole."
)
WORST_FLOWS = 10
LINK_TILES = {
    "utilization": ("Link used", "%"),
    "queue_delay_p95_ms": ("p95 queue delay", "ms"),
    "drop_fraction": ("Drops", "%"),
}


def run_page(result: Measurements) -> Page:
    view = RunView(result)
    senders = _listed([flow.sender for flow in result.flows]) or "traffic"
    title = f"{senders} through {_listed([link.queue for link in result.links])}"
    # The description was written before any flag changed the scenario, and may no longer be true.
    settings = {key: value for key, value in view.settings.items() if key != "description"}
    scenario = Code.of_settings("The scenario, with every default", settings, "result.json")
    warmup = settings["warmup"]
    caption = f"Summary figures leave out the first {warmup}." if parse_time(warmup) else ""
    summary = [*_tiles(view), *_flow_table(view, udp=False), *_flow_table(view, udp=True)]
    summary += [Table(*rows.link_table(result), caption=caption), *_worst_flows(view)]
    cost = f"Made by dumbbell {result.version} in {number(result.engine_cpu_s)} CPU seconds."
    subtitle = describe(result)
    if emulator := result.emulator:
        title = f"Real traffic: {title}"
        summary.append(Table(list(emulator), [list(emulator.values())], "The emulator's accuracy"))
        if emulator.get("spoiled"):
            subtitle += " · spoiled: the emulator could not keep up, so do not rely on this run"
    return Page(
        title,
        subtitle,
        [
            Section("Summary", summary),
            Section("Applications", _app_tables(view)),
            Section("Over time", timelines.over_time(view)),
            Section("Delay and fairness", cdf_charts.delay_and_fairness(view)),
            Section("Short flows", cdf_charts.short_flows(view)),
            Section("Learning", [*timelines.learning(view), *learned.of_result(result)]),
            Section("Scenario", [cost, scenario]),
        ],
    )


def describe(result: Measurements) -> str:
    """The network's main settings and the seed, in one line of text."""
    settings = result.settings
    facts = network_facts(settings, len(result.flows), [k.capacity_mbps for k in result.links])
    return " · ".join([*facts, f"seed {settings['seed']}"])


def network_facts(
    settings: dict[str, Any], flow_count: int, capacities_mbps: Sequence[float] = ()
) -> list[str]:
    """A phrase for each main setting of a scenario. A varying link's mean is given if known."""
    links, flows, facts = settings["link"], settings["flow"], []
    for index, name in enumerate(rows.link_names(settings)[:MAX_LINKS]):
        link, named = links[index], f"{name}: " if len(links) > 1 else ""
        if link["rate"]:
            facts.append(f"{named}{number(parse_rate(link['rate']) / 1e6)} Mbps")
        elif capacities_mbps:
            facts.append(f"{named}{number(capacities_mbps[index])} Mbps on average")
        facts.append(f"{named}buffer {link['buffer']}")
    if links[MAX_LINKS:]:
        facts.append(f"{len(links)} links in all")
    return [
        *facts,
        f"RTT {_listed([flow['rtt'] for flow in flows])}",
        f"{flow_count:,} flow{'' if flow_count == 1 else 's'}",
        settings["duration"],
    ]


def _listed(names: list[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:4]) + (f" and {len(distinct) - 4} more" if distinct[4:] else "")


def _tiles(view: RunView) -> list[Block]:
    """With several links, a row for the flows together and then a row for each link."""
    result, several = view.result, len(view.result.links) > 1
    of_flows = [
        ("Goodput of all flows" if several else "Goodput", result.goodput_mbps, "Mbps"),
        ("Mean RTT", mean_of(view.figure("rtt_mean_ms")), "ms"),
        ("Jain's index", result.jain, "of 1"),
        ("Regret (0 is ideal)", result.regret, ""),
    ]
    of_links = [
        [
            (f"{view.link_names[index]}: {label}" if several else label, figure, unit)
            for name, (label, unit) in LINK_TILES.items()
            for figure in [rows.cell([result.links[index]], name)]
        ]
        for index in view.links
    ]
    lines = [of_flows, *of_links] if several else [of_flows + of_links[0]]
    return [Tiles([tile for tile in line if tile[1] is not None]) for line in lines]


def _app_tables(view: RunView) -> list[Block]:
    return [
        Table(headers, cells, f"Application: {name}", caption=APP_DELAY)
        for name, (headers, cells) in rows.app_tables(view.result, view.groups).items()
    ]


def _worst_flows(view: RunView) -> list[Block]:
    """Where a row is the mean over many unlike tables, the flows that such a mean would hide."""
    flows = view.result.flows
    scored = [index for index, flow in enumerate(flows) if flow.regret is not None]
    if len(view.settings["flow"]) <= MAX_GROUPS or not scored:
        return []
    worst = heapq.nlargest(WORST_FLOWS, scored, key=lambda index: flows[index].regret or 0.0)
    groups = [
        rows.FlowGroup(f"{rows.flow_name(view.result, i)}: {flows[i].sender}", [i]) for i in worst
    ]
    caption = f"{len(worst)} of {len(flows):,} flows. result.json has a row for each."
    table = rows.flow_table(view.result, groups, udp=False)
    return [Table(*table, "The flows with the highest regret", caption)]


def _flow_table(view: RunView, udp: bool) -> list[Block]:
    """The table of the UDP flows, or of the others, if there are any."""
    headers, cells = rows.flow_table(view.result, view.groups, udp)
    notes = ["A row for several flows gives their means."] if view.grouped else []
    regret = FORMAT_1_REGRET if view.result.format == 1 else REGRET
    notes.append("Delay is one way. Lost packets include those dropped." if udp else regret)
    return [Table(headers, cells, caption=" ".join(notes))] if cells else []
