"""Turn a finished simulation's counters into a `Result`."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dumbbell import score
from dumbbell.interface.policy import Policy
from dumbbell.measurements import Columns, Details, FlowResult, LinkResult
from dumbbell.native.records import Floats, at
from dumbbell.result import Result
from dumbbell.runtime import app_figures
from dumbbell.runtime.app_driver import AppDriver
from dumbbell.runtime.binding import Binding
from dumbbell.sim import series
from dumbbell.sim.link_setup import LinkSetup
from dumbbell.sim.simulation import Simulation

SIZE_CLASSES = (10e3, 100e3, 1e6, 10e6, math.inf)
MAX_POLICIES = 16  # flows whose learned tables are kept


def summarise(sim: Simulation) -> Result:
    """The figures from the end of the warm-up to the simulation's present."""
    sim.summarise()
    scenario = sim.scenario
    span = sim.now - scenario.warmup
    base_rtt = sim.per_flow(lambda spec: spec.rtt)
    kept = sim.flows["percentiles"]
    rtts = kept["values"] * np.float32(1e3)
    rtts += (1e3 * base_rtt[:, None]).astype(np.float32)
    rtts[~kept["known"] | (sim.flows["fates"]["datagrams"] > 0)] = math.nan
    waits = np.array([_link_percentiles(link) for link in sim.links])
    flows = _flows(sim, rtts)
    links = [link_result(link, scenario.warmup, sim.now) for link in sim.links]
    details = Details(rtts, waits, series.of_flows(sim), series.of_links(sim), _short_flows(sim))
    _add_short_flows(flows, details.transfers)
    _add_policies(sim, details)
    is_ping = sim.per_flow(lambda spec: spec.app.sends == "echoes")
    return Result(
        scenario=scenario,
        goodput_mbps=8e-6 * sum(flow.delivered_bytes for flow in flows) / span,
        jain=score.jain([flows[row] for row in np.flatnonzero(~is_ping)]),
        regret=score.mean_regret(flows, [flow.regret for flow in flows]),
        engine_cpu_s=sim.cpu_s,
        flows=flows,
        links=links,
        details=details,
    )


def _link_percentiles(link: LinkSetup) -> Floats:
    kept = link.record.percentiles
    return np.asarray(kept.values * (1e3 if kept.known else math.nan), float)


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole > 0 else None


def _offered(link: LinkSetup, start: float, end: float) -> float:
    return float(np.diff(link.profile.bytes_until([start, end]))[0])


def _utilization(link: LinkSetup, start: float, end: float) -> float | None:
    carried = link.record.totals.bytes - link.record.at_warmup.bytes
    return _share(carried, _offered(link, start, end))


def link_result(link: LinkSetup, start: float, end: float) -> LinkResult:
    """A link's figures since its `at_warmup` totals were taken, at `start`."""

    def since(name: str) -> Any:
        return getattr(link.record.totals, name) - getattr(link.record.at_warmup, name)

    offered, used = _offered(link, start, end), _utilization(link, start, end)
    before = link.record.at_warmup
    held = link.record.totals.arrivals - before.drops - before.served  # with those waiting at first
    return LinkResult(
        queue=link.spec.queue_label or link.spec.queue.name,
        capacity_mbps=8e-6 * offered / (end - start),
        utilization=used and min(used, 1.0),  # a packet may straddle the start
        packets=since("packets"),
        queue_delay_mean_ms=_share(1e3 * since("wait"), since("served")),
        queue_delay_p95_ms=_listed(_link_percentiles(link))[95],
        drop_fraction=_share(since("drops"), held),
        mark_fraction=_share(since("marks"), held),
    )


def _listed(values: NDArray[Any]) -> list[Any]:
    listed: list[Any] = values.tolist()
    for index in np.flatnonzero(np.isnan(values)).tolist():
        listed[index] = None
    return listed


def _flows(sim: Simulation, rtts: NDArray[Any]) -> list[FlowResult]:
    transfers = sim.transfers
    totals, before = sim.flows["totals"], sim.flows["at_warmup"]
    since = {name: totals[name] - before[name] for name in totals.dtype.names or ()}

    start, done = np.full((2, len(totals)), math.nan)
    start[transfers["flow"]] = transfers["start"]
    done[transfers["flow"]] = transfers["completed_at"]
    is_stream = sim.per_flow(lambda spec: bool(spec.arrivals))
    start[is_stream] = sim.per_flow(lambda spec: spec.start)[is_stream]
    done[is_stream] = math.nan
    stop = sim.per_flow(lambda spec: spec.stop or math.inf)
    # What was sent before a stop arrives after it, and the flow is active until then.
    end = np.fmin(np.minimum(np.maximum(stop, sim.flows["last_delivery"]), sim.now), done)
    active = np.fmax(end - np.maximum(start, sim.scenario.warmup), 0.0)

    done[done <= sim.scenario.warmup] = math.nan
    columns = [
        sim.per_flow(lambda spec: spec.sender_label or spec.sender.name).tolist(),
        _listed(series.ratio(8e-6 * since["delivered"], active)),
        *(since[name].tolist() for name in ("delivered", "retransmits", "timeouts")),
        _listed(series.ratio(1e3 * since["rtt_sum"], since["rtt_count"])),
        *(_listed(np.round(rtts[:, level].astype(float), 4)) for level in (50, 95, 99)),
        _listed(done - start),
        active.tolist(),
    ]
    flows = [FlowResult(*row) for row in zip(*columns, strict=True)]
    for flow, name in zip(flows, sim.per_flow(lambda spec: spec.name).tolist(), strict=True):
        flow.name = name
    _add_regret(sim, flows, since, active)
    _add_datagrams(sim, flows)
    _add_apps(sim, flows)
    return flows


def _add_regret(sim: Simulation, flows: list[FlowResult], since: Columns, active: Floats) -> None:
    reliable = sim.per_flow(lambda spec: spec.sender.reliable)
    fair_bytes = np.round(sim.fluid.served(sim.now) - sim.flows["at_warmup"]["delivered"])
    # A packet that straddles the warm-up's end is delivered whole, which matters on a slow link.
    used = [_utilization(link, sim.scenario.warmup, sim.now) or 0.0 for link in sim.links]
    paths = [sim.scenario.route(spec)[0] for spec in sim.scenario.flow]
    fair_bytes *= np.array([max(1.0, *(used[i] for i in path)) for path in paths])[sim.group_of]
    scheduled = series.ratio(since["scheduled_delay_sum"], since["rtt_count"])
    columns = (
        series.ratio(8e-6 * fair_bytes, active * reliable),
        1e3 * (sim.per_flow(lambda spec: spec.rtt) + scheduled),
        series.ratio(sim.flows["fates"]["dropped"], since["sent"]),
    )
    for flow, row in zip(flows, zip(*map(_listed, columns), strict=True), strict=True):
        flow.fair_goodput_mbps, flow.base_rtt_ms, flow.drop_fraction = row
        flow.regret = score.regret_of(flow)


def _add_datagrams(sim: Simulation, flows: list[FlowResult]) -> None:
    """One-way figures, in which half of the base RTT is the forward path's."""
    for row in np.flatnonzero(sim.per_flow(lambda spec: not spec.sender.reliable)).tolist():
        flow, fates = flows[row], sim.flows["fates"][row]
        arrived, missing = int(fates["datagrams"]), int(fates["dropped"] + fates["lost"])
        flow.loss_fraction = _share(missing, arrived + missing)
        if arrived:
            propagation = sim.scenario.flow[sim.group_of[row]].rtt / 2
            p99 = float(sim.flows["percentiles"]["values"][row, 99])
            flow.delay_mean_ms = 1e3 * (propagation + float(fates["delay_sum"]) / arrived)
            flow.delay_p99_ms = round(1e3 * (propagation + p99), 4)
            flow.jitter_ms = _share(1e3 * float(fates["jitter_sum"]), arrived - 1)


def _add_apps(sim: Simulation, flows: list[FlowResult]) -> None:
    span = sim.scenario.warmup, sim.now
    for row in np.flatnonzero(sim.per_flow(lambda spec: spec.has_app)).tolist():
        spec, binding = sim.scenario.flow[sim.group_of[row]], sim.apps[sim.group_of[row]]
        assert binding
        address = int(sim.flows["app"][row])
        app, stop = at(AppDriver, address) if address else None, spec.stop or math.inf
        figures = app_figures.figures(binding, app, span, stop, spec.sender.reliable)
        flows[row].app = {"name": spec.app_label or spec.app.name, **figures}


def _short_flows(sim: Simulation) -> Columns:
    is_stream = sim.per_flow(lambda spec: bool(spec.arrivals))
    begun = sim.transfers[: sim.world.started]
    short = begun[is_stream[begun["flow"]] & (begun["start"] >= sim.scenario.warmup)]
    return {
        "flow": short["flow"],
        "start_s": short["start"],
        "size_bytes": short["size"],
        "completion_s": short["completed_at"] - short["start"],
    }


def _add_short_flows(flows: list[FlowResult], short: Columns) -> None:
    order = np.argsort(short["flow"], kind="stable")
    rows, firsts = np.unique(short["flow"][order], return_index=True)
    for row, members in zip(rows, np.split(order, firsts[1:]), strict=False):
        sizes, times = short["size_bytes"][members], short["completion_s"][members]
        classes = np.searchsorted(SIZE_CLASSES, sizes)
        flows[row].completion_s = _completion(times)["mean_s"]
        flows[row].completion_by_size = [
            {
                "up_to_bytes": int(limit) if limit < math.inf else None,
                **_completion(times[classes == i]),
            }
            for i, limit in enumerate(SIZE_CLASSES)
            if (classes == i).any()
        ]


def _completion(times: Floats) -> dict[str, Any]:
    done = times[~np.isnan(times)]
    figures = [done.mean(), *np.percentile(done, [50, 95, 99])] if len(done) else [math.nan] * 4
    named = zip(("mean_s", "p50_s", "p95_s", "p99_s"), _listed(np.array(figures)), strict=True)
    return {"started": len(times), "completed": len(done), **dict(named)}


def _add_policies(sim: Simulation, details: Details) -> None:
    learns = np.array([bool(binding.algorithm.learned) for binding in sim.senders])
    for flow in np.flatnonzero(learns[sim.group_of])[:MAX_POLICIES].tolist():
        if state := sim.sender_state(flow):
            details.flow_policies[flow] = learned_policy(sim.senders[sim.group_of[flow]], state)
    for index, link in enumerate(sim.links):
        if link.binding.algorithm.learned:
            details.link_policies[index] = learned_policy(link.binding, sim.queue_state(index))


def learned_policy(binding: Binding, state: Any) -> Policy:
    algorithm = binding.algorithm
    assert algorithm.learned
    tables = {name: np.array(t) for name, t in algorithm.learned(binding.options, state).items()}
    recipe = {"options": binding.options.model_dump(mode="json")}
    return Policy(
        algorithm.name, tables, recipe, parts=getattr(binding.options, "policy_parts", None)
    )
