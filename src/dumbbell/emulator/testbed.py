"""A scenario's link with nothing on it, for programs or sockets of one's own."""

import contextlib
from collections.abc import Iterator
from typing import Literal

from dumbbell.emulator import congestion, support
from dumbbell.emulator.bridge import Bridge, Delay, Fidelity, Way
from dumbbell.emulator.network import Network, route_for
from dumbbell.interface.sender import DATAGRAMS
from dumbbell.measurements import LinkResult
from dumbbell.scenario import Scenario
from dumbbell.sim.link_setup import LinkSetup
from dumbbell.sim.summary import link_result


class Testbed:
    """The first `[[flow]]` table gives the round trip and TCP's settings.

    Each direction gets half the round trip, and those chosen get a link, as
    `support.links_each_way` says. "up" is from the near side to the far side.
    """

    __test__ = False  # pytest would take it for a class of tests

    def __init__(
        self, scenario: Scenario, direction: Literal["both", "up", "down"] = "both"
    ) -> None:
        self.scenario, self._flow = scenario, scenario.flow[0]
        support.check_programs(scenario)
        seeds = {"up": scenario.seed, "down": scenario.stream("down")}
        self._links = {
            name: LinkSetup(scenario.model_copy(update={"seed": seeds[name], "warmup": 0.0}), index)
            for name, index in support.links_each_way(scenario).items()
            if direction in (name, "both")
        }
        half = self._flow.rtt / 2
        delays = {"up": Delay(half), "down": Delay(half, self._flow.ack_aggregation)}
        ways: list[Way] = [
            [self._links[name], delay] if name in self._links else [delay]
            for name, delay in delays.items()
        ]
        self.bridge = Bridge(list(self._links.values()), ways)
        self.control: congestion.Control | None = None  # if the scenario names a sender

    @contextlib.contextmanager
    def built(self) -> Iterator[Network]:
        """The two sides. Packets cross inside `bridge.running`."""
        flow = self._flow
        with contextlib.ExitStack() as stack:
            network = stack.enter_context(Network())
            if "sender" in flow.model_fields_set and DATAGRAMS not in flow.sender.needs:
                seed = self.scenario.stream("flow", 0, "law")
                self.control = congestion.provide(stack, network, flow, seed, public=True)
                congestion.announce([flow], [self.control])
            route = route_for(flow, self.control.name if self.control else None)
            network.build([route], {}, ipv6=True)
            yield network

    @contextlib.contextmanager
    def running(self) -> Iterator[Network]:
        with self.built() as network, self.bridge.running(network):
            yield network

    def check(self) -> None:
        """Raise whatever has stopped the queue or the sender."""
        self.bridge.check()
        if self.control:
            self.control.check()

    def links(self) -> dict[str, LinkResult]:
        """Each direction's figures, once the run is over."""
        end = self.bridge.record.now
        return {name: link_result(link, 0.0, end) for name, link in self._links.items()}

    def fidelity(self, tolerance: float | None = None) -> Fidelity:
        allowed = tolerance or support.default_tolerance([self._flow])
        return self.bridge.fidelity(allowed, self.control.lapses if self.control else 0)
