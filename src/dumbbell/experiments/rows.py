"""One run of a study, as a row of figures."""

import itertools
import json
import re
from collections.abc import Iterable
from statistics import fmean
from typing import Any

from dumbbell.report.measures import (
    APP,
    APP_FIGURES,
    LINK_FIGURES,
    MEASURES,
    UDP_FIGURES,
    column_of,
    share,
)
from dumbbell.result import Result
from dumbbell.scenario import Scenario

EVERY_MEASURE = MEASURES | {"first_share": share("Share"), "completed_fraction": share("Completed")}
FLOW_BY_PLACE = re.compile(r"flow\.(\d+)")
# The columns that every study has
FIGURES = [name for name in EVERY_MEASURE if name not in UDP_FIGURES + APP_FIGURES]


def study_row(result: Result) -> dict[str, Any]:
    """The whole summary of a run. The scenario is text, since its shape differs between runs."""
    row = result.to_dict() | figures(result)
    return row | {"scenario": json.dumps(row["scenario"])}


def figures(result: Result) -> dict[str, Any]:
    """Means over the flows, and the figures of the narrowest link on the first flow's path."""
    scenario, flows = result.scenario, result.flows
    path, _ = scenario.route(scenario.flow[0])
    main = min(path, key=lambda index: result.links[index].capacity_mbps)
    of_link = {name: getattr(result.links[main], name) for name in LINK_FIGURES}
    of_flows = {
        name: mean_of_known(getattr(flow, name) for flow in flows)
        for name in ("rtt_mean_ms", "rtt_p95_ms", "completion_s")
    }
    delivered = [flow.delivered_bytes for flow in flows]
    first = sum(delivered[: scenario.flow[0].count])
    of_first = first / sum(delivered) if len(scenario.flow) > 1 and any(delivered) else None
    shares = {"first_share": of_first, "completed_fraction": _completed(result)}
    parts = json.dumps(_figures_of_parts(result), allow_nan=False)  # its keys differ between runs
    notes = {"main_link": main, "ended_in_warmup": _any_ended_in_warmup(result)}
    return of_link | of_flows | shares | notes | {"parts": parts, "tables": flow_parts(scenario)}


def _any_ended_in_warmup(result: Result) -> bool:
    """Whether a transfer was so quick that it has no completion time."""
    scenario = result.scenario
    specs = (spec for spec in scenario.flow for _ in range(spec.count))
    return any(
        spec.size and not spec.arrivals and spec.start < scenario.warmup and not flow.active_s
        for spec, flow in zip(specs, result.flows, strict=True)
    )


def link_parts(scenario: Scenario) -> list[str]:
    """What a study's columns call each link. A lone link's figures are the whole network's."""
    names = [link.name or f"#{index}" for index, link in enumerate(scenario.link)]
    return names if len(names) > 1 else []


def flow_parts(scenario: Scenario) -> list[str]:
    """What a study's columns call each `[[flow]]` table. No name may pass for another's place."""
    return [
        flow.name if flow.name and not FLOW_BY_PLACE.fullmatch(flow.name) else f"flow.{index}"
        for index, flow in enumerate(scenario.flow)
    ]


def _figures_of_parts(result: Result) -> dict[str, float | None]:
    """The figures of each link, if there are several, and of each UDP or application table."""
    scenario = result.scenario
    columns: dict[str, float | None] = {}
    for part, link in zip(link_parts(scenario), result.links, strict=False):
        columns |= {column_of(name, part): getattr(link, name) for name in LINK_FIGURES}
    remaining = iter(result.flows)
    for part, spec in zip(flow_parts(scenario), scenario.flow, strict=True):
        flows = list(itertools.islice(remaining, spec.count))
        for name in () if spec.sender.reliable else UDP_FIGURES:
            columns[column_of(name, part)] = mean_of_known(getattr(f, name) for f in flows)
        apps = [flow.app for flow in flows if flow.app]
        for name in dict.fromkeys(name for app in apps for name in app):
            if not any(isinstance(app.get(name), str) for app in apps):
                columns[column_of(APP + name, part)] = mean_of_known(a.get(name) for a in apps)
    return columns


def _completed(result: Result) -> float | None:
    """The share of finite transfers that finished. Completion times omit the starved ones."""
    specs = (spec for spec in result.scenario.flow for _ in range(spec.count))
    started = completed = 0
    for spec, flow in zip(specs, result.flows, strict=True):
        if spec.size and not spec.arrivals and flow.active_s > 0:  # active after the warm-up
            started, completed = started + 1, completed + (flow.completion_s is not None)
        for group in flow.completion_by_size or ():
            started, completed = started + group["started"], completed + group["completed"]
    return completed / started if started else None


def mean_of_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
