"""A scenario's own flows as the kernel's TCP and UDP, measured into the simulator's records."""

import contextlib
import math
import os
from collections.abc import Callable
from statistics import fmean
from typing import Any

import numpy as np

from dumbbell.emulator import congestion
from dumbbell.emulator.bridge import Bridge, Capture, Delay, Way
from dumbbell.emulator.forwarder import UDP_PORTS
from dumbbell.emulator.network import Network, route_for
from dumbbell.emulator.traffic import Stream, Traffic
from dumbbell.kernel.host import Peer
from dumbbell.scenario import Scenario
from dumbbell.sim.simulation import Simulation

HANDSHAKE_MARGIN = 0.25  # a connection opens this long, and its handshake, before it starts
SOCKET_MARGIN = 0.002  # more for each flow, as sockets are made one by one
SEND_MEMORY = 32 << 20  # shared out as send buffers, so that a slow writer starves no flow
READING_GAP = 0.001
# The columns of the series that come from the sender's own fields, and the factor for each.
LEVELS = {
    "cwnd": ("cwnd_bytes", 1.0),
    "pacing_rate": ("pacing_mbps", 1e-6),
    "reward": ("reward", 1.0),
    "action": ("action", 1.0),
    "migrations": ("migrations", 1.0),
}


def _addresses(array: Any) -> Any:
    return array.ctypes.data + array.itemsize * np.arange(len(array))


class Emulation(Simulation):
    """A simulation whose engine never runs: the forwarder fills its counters from real packets."""

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        ways: list[Way] = [[], []]
        for flow in scenario.flow:  # as in the simulator, the delays lie beyond all the links
            path, back = ([self.links[i] for i in indices] for indices in scenario.route(flow))
            half = flow.rtt / 2
            ways += [[*path, Delay(half)], [Delay(half, flow.ack_aggregation), *back]]
        self.bridge = Bridge(self.links, ways, self.world)
        self._planned = self.transfers["start"].copy()
        self._tracks = tracks = self.bridge.tracks
        rows = self.transfers["flow"]
        tracks["flow"] = _addresses(self.flows)[rows]
        tracks["transfer"] = _addresses(self.transfers)
        tracks["up"], tracks["down"] = self.bridge.routes[2:].reshape(-1, 2)[self.group_of[rows]].T
        tracks["receive_window"] = self.per_flow(lambda spec: spec.receive_window or 0)[rows]
        self._is_tcp = self.per_flow(lambda spec: spec.sender.reliable)
        self._levels = np.full((len(self.sample_times), len(self.flows), len(LEVELS)), math.nan)
        self.controls: list[congestion.Control] = []
        self.starved_share = 0.0
        self._opened_late: list[bool] = []  # for each connection of an application
        self._ports: dict[int, int] = {}  # of each flow's latest connection
        handshake = 1.5 * max(flow.rtt for flow in scenario.flow)
        sockets = sum(flow.count * flow.connections for flow in scenario.flow)
        self._lead = handshake + HANDSHAKE_MARGIN + SOCKET_MARGIN * sockets

    def play(self, progress: Callable[[float], None] | None, capture: Capture | None) -> None:
        try:
            self._play(progress, capture)
        except (RuntimeError, ValueError) as error:  # out of an application or a datagram sender
            raise self.explain(error) from None

    def _play(self, progress: Callable[[float], None] | None, capture: Capture | None) -> None:
        scenario, bridge = self.scenario, self.bridge
        with contextlib.ExitStack() as stack:
            network = stack.enter_context(Network())
            network.build([route_for(flow) for flow in scenario.flow], self._settings())
            for index, flow in enumerate(scenario.flow):
                seed = scenario.stream("flow", index, "law")  # renaming it would change results
                self.controls.append(
                    congestion.provide(stack, network, flow, seed)
                    if flow.sender.reliable
                    else congestion.Control(flow.sender.name)
                )
            congestion.announce(scenario.flow, self.controls)
            traffic = stack.enter_context(Traffic(network, bridge.clock, self._count_timeouts))
            stack.callback(self._close_accepted)
            self._open_at_once(traffic)
            with bridge.running(network, self._lead, scenario.duration, capture):
                self._plan(traffic, 0)
                self._plan_reading(traffic, 0)
                while bridge.loop.is_alive():
                    traffic.turn()
                    for control in self.controls:
                        control.check()
                    if progress:
                        progress(max(bridge.record.now, 0.0))
                traffic.event_queue.run(blocking=False)
                self.starved_share = max(traffic.finish(), fmean(self._opened_late or [0.0]))
        self.world.now = bridge.record.now
        self.cpu_s = bridge.loop.cpu_s
        for column, (name, factor) in enumerate(LEVELS.values()):
            samples = self.flow_series[name].reshape(-1, len(self.flows))
            samples[:, self._is_tcp] = factor * self._levels[:, self._is_tcp, column]

    def sender_state(self, flow: int) -> Any:
        if not self._is_tcp[flow]:
            return super().sender_state(flow)
        server = self.controls[self.group_of[flow]].server
        peer = server and server.peers().get(self._ports.get(flow, 0))
        return server.state(peer) if server and peer else None

    def _settings(self) -> dict[str, str]:
        """Buffers that never limit a window, as in the simulator."""
        first = int(np.clip(SEND_MEMORY // len(self.flows), 1 << 17, 1 << 23))
        return {
            "ipv4/tcp_wmem": f"4096 {first} {1 << 28}",
            "ipv4/tcp_rmem": f"4096 {1 << 24} {1 << 28}",
            "ipv4/tcp_max_tw_buckets": "0",
        }

    def _open_at_once(self, traffic: Traffic) -> None:
        """The sockets that need no handshake."""
        for index, flow in enumerate(self.scenario.flow):
            if flow.sender.reliable and not self.apps[index]:
                traffic.serve(index, flow)
        for transfer in np.flatnonzero(~self._is_tcp[self.transfers["flow"]]):
            group = int(self.group_of[self.transfers["flow"][transfer]])
            near, far = traffic.open_datagrams(group, self.groups[group].ecn)
            self._tracks["sender"][transfer] = near.fileno()
            self._tracks["receiver"][transfer] = far.fileno()
            port = UDP_PORTS + near.getsockname()[1]
            self.bridge.ports[port] = self._tracks[transfer:].ctypes.data

    def _plan(self, traffic: Traffic, transfer: int) -> None:
        """Transfers open in order, so only the next one needs to be in the event queue."""
        if transfer < len(self.transfers):
            traffic.event_queue.enterabs(
                self._planned[transfer] - self._lead, 0, self._open, (traffic, transfer)
            )

    def _open(self, traffic: Traffic, transfer: int) -> None:
        flow, size = (int(self.transfers[name][transfer]) for name in ("flow", "size"))
        self._plan(traffic, transfer + 1)
        if not self._is_tcp[flow]:
            return
        group = int(self.group_of[flow])
        spec = self.scenario.flow[group]
        stream = traffic.open(transfer, size, self.controls[group].name, spec)
        self.bridge.ports[stream.port] = self._tracks[transfer:].ctypes.data
        self._ports[flow] = stream.port
        if self.apps[group]:  # the forwarder writes and reads, so the sockets stay open to the end
            listener = traffic.listen(group, spec)
            self._tracks["sender"][transfer] = stream.handle.fileno()
            self._tracks["listener"][transfer] = listener.fileno()
            traffic.connect(stream, group, listener.getsockname()[1])
            self._opened_late.append(self.bridge.clock() + spec.rtt > self._planned[transfer])
            return
        traffic.connect(stream, group)
        traffic.event_queue.enterabs(self._planned[transfer], 0, traffic.begin, (stream,))
        if self.groups[group].stop < math.inf:
            traffic.event_queue.enterabs(self.groups[group].stop, 1, traffic.end, (stream,))

    def _close_accepted(self) -> None:
        for descriptor in self._tracks["receiver"][self._tracks["listener"] > 0].tolist():
            if descriptor:
                os.close(descriptor)

    def _plan_reading(self, traffic: Traffic, row: int) -> None:
        if row < len(self.sample_times):
            traffic.event_queue.enterabs(self.sample_times[row], 0, self._read, (traffic, row))

    def _read(self, traffic: Traffic, row: int) -> None:
        """Read what packets do not show, such as the window, from the kernel or the sender."""
        peers: list[dict[int, Peer]] = [c.server.peers() if c.server else {} for c in self.controls]
        for stream in sorted(traffic.streams, key=lambda stream: stream.transfer):
            if not self._tracks["sent"][stream.transfer]:
                continue
            self._count_timeouts(stream)
            if self._tracks["connection"][stream.transfer]:  # the series follow a flow's first
                continue
            flow = self.transfers["flow"][stream.transfer]
            group, reading = self.group_of[flow], stream.read()
            if peer := peers[group].get(stream.port):
                self._levels[row, flow] = [getattr(peer.c, name) for name in LEVELS]
            else:
                paced = (
                    self.controls[group].name == "bbr"
                )  # Linux's others have a rate, but do not pace
                cwnd = reading.cwnd_segments * reading.mss
                self._levels[row, flow, :2] = cwnd, 8 * reading.pacing_bytes * paced
        # Skip rows whose time has passed, so that reading never keeps the sockets waiting.
        soonest = np.searchsorted(self.sample_times, self.bridge.clock() + READING_GAP)
        self._plan_reading(traffic, max(row + 1, int(soonest)))

    def _count_timeouts(self, stream: Stream) -> None:
        timeouts = stream.read().timeouts
        flow = self.transfers["flow"][stream.transfer]
        self.flows["totals"]["timeouts"][flow] += (timeouts - stream.timeouts) & 0xFFFF
        stream.timeouts = timeouts
