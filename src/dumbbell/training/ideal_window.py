"""Samples of a sender's signals, each with the ideal window, which only the simulator knows.

The ideal window is the flow's fair rate over the next two round trips, times the RTT that it would
have with no queue of its own making.
"""

import ctypes
import math
from typing import Any

import numpy as np

from dumbbell.interface import Floats
from dumbbell.native.records import Span, address_of, at, layout
from dumbbell.scenario.sampling import Network
from dumbbell.sim import compiling
from dumbbell.sim.fair_share import FluidFlow, FluidLink, Route
from dumbbell.sim.simulation import Simulation

SAMPLE_TIMES = 128  # in a run
SAMPLED_FLOWS = 2
MAX_ERROR = 2.0  # of ln(ideal window / window); beyond it, only the direction matters
MAX_RTT_RATIO = 8.0
# Packets keep their order, so on a busy path jitter adds nearly its upper bound. A window must also
# last for most of the time between two batches of ACKs.
JITTER_SHARE, BATCH_SHARE = 0.8, 0.75
RIVAL_MARGIN = 1.2  # beside another TCP, drain probes give away some of a fair window
ERROR, WEIGHT, QUANTILE = -3, -2, -1  # the columns that follow the signals


def element(cls: Any, span: Span[Any], index: int) -> Any:
    return at(cls, span.address + index * layout(cls).size)


class Observer:
    """Collects one flow's samples. `rival_links` are those whose queue another TCP fills."""

    def __init__(self, sim: Simulation, flow: int, rival_links: set[int]) -> None:
        spec, fluid = sim.scenario.flow[sim.group_of[flow]], sim.world.fluid
        path, back = sim.scenario.route(spec)
        self.flow, self.mss = flow, spec.segment_size
        self.route = at(Route, element(FluidFlow, fluid.claims, flow).route)
        self.fluid_links = [element(FluidLink, fluid.links, index) for index in path]
        self.links = [(sim.links[i].record, i in rival_links or i in back) for i in path + back]
        jitter = sum(link.wire.jitter for link, _ in self.links)
        self.fixed_rtt = spec.rtt + JITTER_SHARE * jitter + BATCH_SHARE * spec.ack_aggregation
        self.margin = RIVAL_MARGIN if rival_links.intersection(path) else 1.0
        self.state: Any = None
        self.rows: list[list[float]] = []

    def ideal_rtt(self) -> float:
        rtt: float = self.fixed_rtt
        for link, is_others_queue in self.links:
            if (delays := link.wire.delays).ends.length:
                rtt += ctypes.c_double.from_address(delays.values.address + 8 * delays.index).value
            if is_others_queue and link.backlog.packets:
                rtt += link.backlog.sojourn
        return rtt

    def add(self, signals: list[float], window: float, rtt: float) -> None:
        """Call it a little after the decision, when the fair rate since then is known."""
        rate, ideal_rtt = (
            min(self.route.rate, *(k.rate for k in self.fluid_links)),
            self.ideal_rtt(),
        )
        ideal = (
            max(self.margin * rate * ideal_rtt, 0.5 * self.mss) + 0.5 * self.mss
        )  # part is being sent
        self.rows.append([*signals, math.log(ideal / window), ideal, rtt / ideal_rtt])

    def samples(self) -> Floats:
        """Regret is made of a run's totals, so not every error costs the same.

        A moment of high capacity counts for more. And where the RTT is long anyway, as on a link
        with outages, a little more queue costs less than an idle link: the best guess is then above
        the median. Both are applied at half strength, which keeps the fit steady.
        """
        rows = np.array(self.rows, np.float32)
        rows[:, ERROR] = rows[:, ERROR].clip(-MAX_ERROR, MAX_ERROR)
        rows[:, WEIGHT] = np.sqrt(rows[:, WEIGHT] / rows[:, WEIGHT].mean())
        rtt_ratio = max(np.minimum(rows[:, QUANTILE], MAX_RTT_RATIO).mean(), 1.0)
        rows[:, QUANTILE] = (0.5 + rtt_ratio / (1.0 + rtt_ratio)) / 2
        return rows  # type: ignore[return-value]


def samples(network: Network, learner: str) -> list[Floats]:
    """Run a network. Some of the learner's flows each give a row for some of their decisions."""
    scenario = network.scenario
    sim = Simulation(scenario, series=False)
    random = np.random.default_rng(scenario.seed)
    is_long = [
        index < network.studied and flow.sender.name == learner and not flow.arrivals
        for index, flow in enumerate(scenario.flow)
    ]
    flows = random.permutation(np.flatnonzero(np.array(is_long)[sim.group_of]))[:SAMPLED_FLOWS]
    rivals = [flow for flow in scenario.flow[network.studied :] if flow.sender.reliable]
    rival_links = {index for flow in rivals for index in scenario.route(flow)[0]}
    observers = [Observer(sim, flow, rival_links) for flow in flows.tolist()]
    settle, fluid = compiling.support().function("settle"), address_of(sim.world.fluid)
    span = max(2 * scenario.flow[0].rtt, 0.004 * scenario.duration)
    # Early times are more likely, since a short flow spends its whole life in them.
    for time in np.sort(scenario.duration * random.random(SAMPLE_TIMES) ** 1.3).tolist():
        if time < sim.now:
            continue
        sim.advance(time)
        settle(fluid, time)
        decisions = []
        for each in observers:
            each.state = s = each.state or sim.sender_state(each.flow)
            if s and s.monitor.age:
                decisions.append(
                    (each, s.work.inputs.tolist(), s.monitor.window, s.monitor.path.rtt)
                )
        sim.advance(min(time + span, scenario.duration))
        settle(fluid, sim.now)
        for each, *decision in decisions:
            each.add(*decision)
    return [each.samples() for each in observers if each.rows]
