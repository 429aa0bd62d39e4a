"""A run's tables, for the terminal and the report. It imports neither polars nor matplotlib."""

import itertools
from collections import Counter
from collections.abc import Collection, Sequence
from statistics import fmean
from typing import Any, NamedTuple, TypeAlias

from dumbbell.measurements import FlowResult, LinkResult, Measurements
from dumbbell.report.measures import APP, LINK_FIGURES, MEASURES, UDP_FIGURES
from dumbbell.units import format_size

HeadersAndRows: TypeAlias = tuple[list[str], list[list[Any]]]

HEADERS = {name: measure.label for name, measure in MEASURES.items()} | {
    "rtt_p99_ms": "p99 RTT (ms)",
    "retransmits": "Resent",
    "timeouts": "Timeouts",
    "capacity_mbps": "Capacity (Mbps)",
    "packets": "Packets",
    "app.unfinished": "Unfinished",
    "app.switches": "Bitrate changes",
    "app.stalls": "Stalls",
    "app.startup_s": "Start-up (s)",
}
TCP_FIGURES = ("rtt_mean_ms", "rtt_p95_ms", "rtt_p99_ms", "retransmits", "timeouts")
SIZE_HEADERS = ["Size up to", "Started", "Completed", "Mean (s)", "p50 (s)", "p95 (s)", "p99 (s)"]


class FlowGroup(NamedTuple):
    """Flows that share one row of a table, or one line of a chart."""

    label: str
    flows: list[int]  # indices into the result's flows


def flow_groups(result: Measurements, limit: int) -> list[FlowGroup]:
    """One group per flow; if that is over `limit`, one per `[[flow]]` table, or else per sender."""
    senders = [flow.sender for flow in result.flows]
    counts = [spec["count"] for spec in result.settings["flow"]]
    names = [flow.name for flow in result.flows]
    if len(senders) <= limit:
        counts = [1] * len(senders)
    groups = []
    if len(counts) <= limit and sum(counts) == len(senders):
        for first, end in itertools.pairwise(itertools.accumulate(counts, initial=0)):
            name = f"flow {first}" if end == first + 1 else f"flows {first}-{end - 1}"
            if own := names[first]:  # the number tells apart the rows that share a name
                is_alone = names.count(own) == end - first
                name = own if is_alone else f"{own} ({name})"
            groups.append(FlowGroup(f"{name}: {senders[first]}", list(range(first, end))))
        return groups
    return _by_sender(result, limit)


def _by_sender(result: Measurements, limit: int) -> list[FlowGroup]:
    """Past the limit, the senders with the fewest flows share a group, and UDP's another."""
    counts = Counter(flow.sender for flow in result.flows)
    apart = dict(counts.most_common(limit if len(counts) <= limit else limit - 2))
    members: dict[str, list[int]] = {}
    for index, flow in enumerate(result.flows):
        others = "other UDP senders" if _is_udp(flow) else "other senders"
        members.setdefault(flow.sender if flow.sender in apart else others, []).append(index)
    return [
        FlowGroup(f"{len(flows):,} flow{'s' * (len(flows) > 1)}: {name}", flows)
        for name, flows in members.items()
    ]


def flow_name(result: Measurements, index: int) -> str:
    """One flow among the others. Its number tells apart the flows that share a name."""
    own = result.flows[index].name
    return f"{own} (flow {index})" if own else f"flow {index}"


def link_names(settings: dict[str, Any]) -> list[str]:
    return [link["name"] or f"link {index}" for index, link in enumerate(settings["link"])]


def link_labels(result: Measurements) -> list[str]:
    names = link_names(result.settings)
    return [f"{name}: {link.queue}" for name, link in zip(names, result.links, strict=True)]


def cell(members: Sequence[FlowResult | LinkResult], name: str) -> Any:
    """One flow's or link's field, or the mean over several that have it. Shares are in percent."""
    return _mean(name, [getattr(row, name) for row in members])


def _mean(name: str, values: Sequence[Any]) -> Any:
    scale = MEASURES[name].scale if name in MEASURES else 1
    known = [value if scale == 1 else scale * value for value in values if value is not None]
    return fmean(known) if len(known) > 1 else next(iter(known), None)


def flow_table(
    result: Measurements, groups: Sequence[FlowGroup], udp: bool, omit: Collection[str] = ()
) -> HeadersAndRows:
    """A row for each group of UDP flows, or for each of the others. Empty columns are left out."""
    members = {group.label: [result.flows[index] for index in group.flows] for group in groups}
    members = {label: flows for label, flows in members.items() if _is_udp(flows[0]) == udp}
    names = ["goodput_mbps", *(UDP_FIGURES if udp else TCP_FIGURES)]
    names += ["drop_fraction", "completion_s", "regret"]
    columns = {HEADERS[n]: [cell(m, n) for m in members.values()] for n in names if n not in omit}
    shown = {header: c for header, c in columns.items() if any(x is not None for x in c)}
    rows = map(list, zip(members, *shown.values(), strict=True))
    return ["UDP flow" if udp else "Flow", *shown], list(rows)


def app_tables(
    result: Measurements, groups: Sequence[FlowGroup], omit: Collection[str] = ()
) -> dict[str, HeadersAndRows]:
    """For each application, a table with a row for each group of flows that run it."""
    members: dict[str, dict[str, list[dict[str, Any]]]] = {}
    for group in groups:
        for app in filter(None, (result.flows[index].app for index in group.flows)):
            members.setdefault(app["name"], {}).setdefault(group.label, []).append(app)
    tables = {}
    for name, of_group in members.items():
        keys = dict.fromkeys(key for apps in of_group.values() for app in apps for key in app)
        fields = [key for key in keys if key != "name" and APP + key not in omit]
        rows = [
            [label, *(_mean(APP + key, [app.get(key) for app in apps]) for key in fields)]
            for label, apps in of_group.items()
        ]
        tables[name] = ["Flow", *(HEADERS.get(APP + key, key) for key in fields)], rows
    return tables


def _is_udp(flow: FlowResult) -> bool:
    """A UDP flow gets no ACKs, so it has a one-way delay and a loss rate instead of an RTT."""
    return flow.sender == "udp" or flow.loss_fraction is not None


def link_table(result: Measurements, omit: Collection[str] = ()) -> HeadersAndRows:
    names = [name for name in ("capacity_mbps", "packets", *LINK_FIGURES) if name not in omit]
    links = zip(link_labels(result), result.links, strict=True)
    rows = [[label, *(cell([link], name) for name in names)] for label, link in links]
    return ["Link", *(HEADERS[name] for name in names)], rows


def streams(result: Measurements) -> list[tuple[int, FlowResult]]:
    """The flows that are streams of short flows, each with its index."""
    return [(index, flow) for index, flow in enumerate(result.flows) if flow.completion_by_size]


def by_size(stream: FlowResult) -> list[list[Any]]:
    """A stream's completion times, as rows under `SIZE_HEADERS`."""
    rows = map(dict.values, stream.completion_by_size or ())
    return [[format_size(limit) if limit else "any", *figures] for limit, *figures in rows]
