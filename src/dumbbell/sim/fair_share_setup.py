"""Fill a `FluidNetwork` record from a scenario, and read the flows' fair bytes from it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dumbbell.native.records import Floats, Ints, address_of, items
from dumbbell.scenario import Flow, Scenario
from dumbbell.sim import compiling, event_queue, fair_share
from dumbbell.sim.fair_share import FluidFlow, FluidLink, FluidNetwork, Route
from dumbbell.sim.memory import Arrays
from dumbbell.traces.profile import Profile
from dumbbell.units import HEADER_BYTES

# On a path of several links, capacities are compared as means over this time. The buffers between
# the links even out faster changes, such as a radio's bursts.
AVERAGING_TIME = 0.1


class Limits(NamedTuple):
    """What caps each connection of a flow, as the fields of a `Route`."""

    max_rate: float = math.inf
    window: float = math.inf
    rtt: float = 1.0
    head_start: float = 0.0
    round_trip: tuple[int, ...] = ()


def _limits(scenario: Scenario, flow: Flow) -> Limits:
    """The first window, or the first packet at `max_rate`, leaves without waiting for anything.

    `head_start` spreads that over the flow's measured time, so that no real flow can beat its cap.
    """
    if not (flow.max_rate or flow.receive_window):
        return Limits()
    end = min(flow.stop or math.inf, scenario.duration)
    span = max(end - max(flow.start, scenario.warmup), flow.rtt)
    max_rate = (flow.max_payload_rate or math.inf) / 8
    if not flow.receive_window:
        return Limits(max_rate, head_start=flow.segment_size / span)
    window = flow.receive_window // flow.segment_size * flow.segment_size
    first = window if window / flow.rtt < max_rate else flow.segment_size
    path, back = scenario.route(flow)
    delaying = tuple(index for index in path + back if scenario.link[index].delays())
    return Limits(max_rate, window, flow.rtt, first / span, delaying)


class FluidSetup:
    """Owns all that a `FluidNetwork` points to. `table_of` gives each flow's `[[flow]]` table."""

    def __init__(
        self, network: FluidNetwork, scenario: Scenario, profiles: Sequence[Profile], table_of: Ints
    ) -> None:
        self._network = network
        self._constant, self._changing = Arrays(), Arrays()
        network.settle.address = compiling.support().addresses["settle"]
        keys = [
            (tuple(scenario.route(flow)[0]), flow.segment_size, _limits(scenario, flow))
            if flow.sender.reliable
            else None
            for flow in scenario.flow
        ]
        numbers = {key: number for number, key in enumerate(dict.fromkeys(filter(None, keys)))}
        self._specs = scenario.link
        self._buffers = [  # only on a link whose rate varies does waiting gain anything
            scenario.buffer_and_mtu(index, profile.mean_rate)[0] if len(profile.ends) > 1 else 0.0
            for index, profile in enumerate(profiles)
        ]
        policed = [index for index, spec in enumerate(self._specs) if spec.policer]
        self._policer_of = {index: len(profiles) + n for n, index in enumerate(policed)}
        in_series = {  # with another link, a policer or a flow's own cap
            link
            for path, _, limits in numbers
            for link in path
            if len(path) > 1 or link in policed or limits != Limits()
        }
        varies = any(len(profiles[link].ends) > 1 for link in in_series)
        varies |= any(limits.round_trip for _, _, limits in numbers)
        network.longest_step = AVERAGING_TIME if varies else math.inf
        self._add_links(
            [p.averaged(AVERAGING_TIME) if i in in_series else p for i, p in enumerate(profiles)]
        )

        self._claims = self._changing.records(network.claims, FluidFlow, len(table_of))
        streams = np.array([bool(flow.arrivals) for flow in scenario.flow])
        self._claims["is_stream"] = streams[table_of]
        self._route_of = np.array([numbers[key] if key else -1 for key in keys])[table_of]
        self._routes = self._changing.records(network.routes, Route, len(numbers))
        for route, (key, number) in zip(items(Route, self._routes), numbers.items(), strict=True):
            self._fill_route(route, *key, np.flatnonzero(self._route_of == number))

    def served(self, now: float) -> Floats:
        """Each flow's fair bytes up to now. The fluid network is left as it was."""
        network, claims = self._network, self._claims
        then, arrays = network.now, [array.copy() for array in self._changing]
        compiling.support().function("settle")(address_of(network), now + fair_share.INSTANT)
        due = np.append(self._routes["due"], 0.0)[self._route_of]
        served = claims["served"] + claims["weight"] * (due - claims["mark"])
        network.now = then
        for array, saved in zip(self._changing, arrays, strict=True):
            array[:] = saved
        return np.asarray(served)

    def _add_links(self, profiles: Sequence[Profile]) -> None:
        """The scenario's links, and after them their policers."""
        count = len(profiles) + len(self._policer_of)
        records = self._changing.records(self._network.links, FluidLink, count)
        links = list(items(FluidLink, records))
        for index, (spec, profile) in enumerate(zip(self._specs, profiles, strict=True)):
            link = links[index]
            self._fill_capacity(link, profile)
            link.overhead = int(spec.overhead)
            if delays := spec.delays():
                self._constant.cycle(link.delays, delays.ends, delays.values)
            if spec.policer:
                policer = links[self._policer_of[index]]
                self._fill_capacity(policer, Profile(np.ones(1), np.array([spec.policer.rate / 8])))
                policer.tokens = policer.depth = spec.policer.burst
                policer.buffer = self._buffers[index]
                link.policer = address_of(policer)

    def _fill_capacity(self, link: FluidLink, profile: Profile) -> None:
        self._constant.cycle(link.capacity, profile.ends, profile.values)
        self._constant.values(link.totals, profile._totals)
        link.in_bursts, link.price = profile.in_bursts, 1.0

    def _fill_route(
        self, route: Route, path: tuple[int, ...], segment_size: float, limits: Limits, flows: Ints
    ) -> None:
        packet_size = segment_size + HEADER_BYTES
        policers = [self._policer_of[link] for link in path if link in self._policer_of]
        costs = np.zeros(self._network.links.length)
        costs[list(path)] = [(packet_size + self._specs[i].overhead) / segment_size for i in path]
        costs[policers] = packet_size / segment_size
        route.max_rate, route.window, route.rtt, route.head_start, round_trip = limits
        route.max_queued = min(limits.window, sum(self._buffers[link] for link in path))
        self._constant.values(route.round_trip, round_trip, np.int64)
        self._constant.values(route.links, [*path, *policers], np.int64)
        self._constant.values(route.costs, costs)
        self._constant.values(route.flows, flows, np.int64)
        self._changing.append(event_queue.empty(route.finishes, len(flows)))
        self._claims["route"][flows] = address_of(route)
        self._claims["slot"][flows] = np.arange(len(flows))
