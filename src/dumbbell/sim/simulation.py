"""Build a `World` from a scenario, and run it in resumable steps."""

import functools
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dumbbell import limits
from dumbbell.errors import AlgorithmError, InputError
from dumbbell.interface import ECT0, ECT1, NOT_ECT
from dumbbell.interface.sender import EXACT_ECN
from dumbbell.native.entry import Flag
from dumbbell.native.records import address_of, at, items, layout, new, point
from dumbbell.runtime import app_driver
from dumbbell.runtime.binding import Binding, hooks_of
from dumbbell.scenario import Flow, Scenario, workload
from dumbbell.sim import compiling, engine
from dumbbell.sim.fair_share_setup import FluidSetup
from dumbbell.sim.link import LinkState, Wire
from dumbbell.sim.link_setup import LinkSetup
from dumbbell.sim.memory import Arrays, release_with
from dumbbell.sim.packets import Frame
from dumbbell.sim.tcp import rate
from dumbbell.sim.tcp.state import FlowGroup, FlowState, Socket, Transfer
from dumbbell.sim.world import DelayLine, FlowSeries, LinkSample, Port, World

EVENTS_PER_CALL = 2_000_000  # some 50 ms, so that Ctrl-C and progress bars stay responsive
CAPTURE_FRAMES = 1 << 15


def explain(error: Exception, bindings: list[Binding]) -> Exception:
    """For an error out of compiled code, one that names the algorithm at fault, if there is one."""
    failures = (binding.failure() for binding in bindings)
    return next((AlgorithmError(failure) for failure in failures if failure), error)


class Simulation:
    """A run that can stop at any time and go on with an identical result.

    `on_capture` receives arrays of `Frame` records: each packet that leaves link `capture`, and
    the ACKs of the flows that cross it.
    """

    def __init__(
        self,
        scenario: Scenario,
        *,
        series: bool = True,
        capture: int = -1,
        on_capture: Callable[[NDArray[Any]], None] | None = None,
    ) -> None:
        is_first_run = compiling.start_support()
        self.scenario = scenario
        self.cpu_s = 0.0
        self.world = new(World, is_capturing=capture >= 0, captured_link=capture)
        self.world.warm = scenario.warmup == 0
        self.world.stack.measure_from = scenario.warmup
        self.links = [LinkSetup(scenario, index) for index in range(len(scenario.link))]
        self.senders = [Binding(flow.sender, flow.sender_options) for flow in scenario.flow]
        self.apps = [_bind_app(flow) for flow in scenario.flow]
        self._messages = new(app_driver.MessageStore)
        self._app_setups: list[app_driver.AppSetup] = []
        self._arrays = Arrays()
        self._on_capture = on_capture
        frames = CAPTURE_FRAMES if on_capture else engine.CAPTURE_MARGIN
        self._captured = self._arrays.records(self.world.capture, Frame, frames)
        self._add_network(capture)
        self._add_transfers()
        self._add_series(series)
        if is_first_run:  # all that follows would wait for the other process
            compiling.event_loop(self.version)
        profiles = [link.profile for link in self.links]
        self.fluid = FluidSetup(self.world.fluid, scenario, profiles, self.group_of)
        release_with(self, compiling.support(), self.world.stack.pool.allocator)
        release_with(self, compiling.support(), self._messages.allocator)
        self._call(compiling.support().function("begin"))

    @property
    def now(self) -> float:
        return self.world.now

    @functools.cached_property
    def version(self) -> str:
        """The quickest version of the event loop that has all that this run needs."""
        links = [link.record for link in self.links]
        records: dict[type, list[Any]] = {
            World: [self.world],
            FlowGroup: self.groups,
            LinkState: links,
            Wire: [link.wire for link in links],
        }

        def holds(flag: Flag, value: bool) -> bool:
            return all(getattr(record, flag[1]) == value for record in records[flag[0]])

        return next(
            name
            for name, flags in compiling.VERSIONS.items()
            if all(map(holds, flags, flags.values()))
        )

    @property
    def memory_bytes(self) -> int:
        """What the engine has taken for packets, connections and timers."""
        return self.world.stack.pool.allocator.total

    def advance(self, until: float, progress: Callable[[float], None] | None = None) -> None:
        """Run up to a time. `progress` is called now and then with the simulated time."""
        advance = compiling.event_loop(self.version).function("advance")
        finished = False
        while not finished:
            started = time.thread_time()
            finished = bool(self._call(advance, until, EVENTS_PER_CALL))
            self.cpu_s += time.thread_time() - started
            if self._on_capture and self.world.captured:
                self._on_capture(self._captured[: self.world.captured])
                self.world.captured = 0
            if progress:
                progress(self.now)

    def summarise(self) -> None:
        """Bring the flows' and links' `percentiles` up to date."""
        self._call(compiling.support().function("summarise"))

    def per_flow(self, setting: Callable[[Flow], Any]) -> NDArray[Any]:
        """A setting of each `[[flow]]` table, repeated for each of its flows."""
        return np.array([setting(spec) for spec in self.scenario.flow])[self.group_of]

    def socket(self, flow: int) -> Socket | None:
        """A flow's latest connection, unless another flow has reused it."""
        address = int(self.flows["socket"][flow])
        mine = address and at(Socket, address).flow == self.flows[flow:].ctypes.data  # type: ignore[comparison-overlap]
        return at(Socket, address) if mine else None

    def sender_state(self, flow: int) -> Any:
        """The private record of a flow's sender, or None."""
        tcp, binding = self.socket(flow), self.senders[self.group_of[flow]]
        return tcp and at(binding.algorithm.state, tcp.state, binding.options)

    def queue_state(self, link: int) -> Any:
        setup = self.links[link]
        return at(setup.binding.algorithm.state, setup.record.state, setup.binding.options)

    def explain(self, error: Exception) -> Exception:
        if self._messages.messages > limits.MAX_MESSAGES:
            return InputError(f"the scenario is too long: {app_driver.TOO_MANY}")
        queues = (link.binding for link in self.links)
        return explain(error, [*self.senders, *queues, *filter(None, self.apps)])

    def _call(self, function: Callable[..., int], *arguments: Any) -> int:
        try:
            return function(address_of(self.world), *arguments)
        except (RuntimeError, ValueError) as error:
            raise self.explain(error) from None

    def _add_network(self, capture: int) -> None:
        scenario, world = self.scenario, self.world
        lines: dict[Any, int] = {}  # packets with the same delay stay in order, so share a line
        world.has_one_link = len(self.links) == 1
        ports = self._arrays.records(world.ports, Port, len(self.links))
        for index, (port, link) in enumerate(zip(items(Port, ports), self.links, strict=True)):
            port.link = address_of(link.record)
            q = link.record.backlog
            port.filling_bytes = int(q.limit_bytes / 2)
            port.packet_time = 8 * (q.mtu + link.spec.overhead) / q.rate if q.rate else 0.0
            port.random.state = scenario.stream("link", index, "hosts")
            if link.record.wire.delaying:
                port.delay_line = lines.setdefault((index, 0.0, "wire"), len(lines))
        self.groups = []
        for flow, binding, app in zip(scenario.flow, self.senders, self.apps, strict=True):
            group = _group(flow, binding)
            if app:
                self._app_setups.append(app_driver.setup_of(app, self._messages, group.mss))
                group.has_app, group.app = True, address_of(self._app_setups[-1])
            path, back = scenario.route(flow)
            self._arrays.values(group.path, path, np.int64)
            self._arrays.values(group.ack_path, back, np.int64)
            group.has_ack_path, group.crosses_capture = bool(back), capture in path
            group.return_line = lines.setdefault((flow.rtt, flow.ack_aggregation), len(lines))
            self.groups.append(group)
        self._arrays.records(world.delay_lines, DelayLine, len(lines))["batch"] = [
            key[1] for key in lines
        ]

    def _add_transfers(self) -> None:
        scenario = self.scenario
        self.group_of = np.repeat(np.arange(len(scenario.flow)), [f.count for f in scenario.flow])
        drawn = workload.transfers(scenario)
        self.transfers = self._arrays.records(self.world.transfers, Transfer, len(drawn))
        for name in workload.TRANSFER.names or ():
            self.transfers[name] = drawn[name]
        self.transfers["completed_at"] = math.nan
        self.flows = self._arrays.records(self.world.flows, FlowState, scenario.flow_count)
        self.flows["group"] = np.array([address_of(group) for group in self.groups])[self.group_of]
        self.flows["unfinished"] = np.bincount(drawn["flow"], minlength=scenario.flow_count)

    def _add_series(self, wanted: bool) -> None:
        scenario, world, end = self.scenario, self.world, self.scenario.duration
        points = math.ceil(end / scenario.interval - 1e-9) if wanted else 0
        times = np.round(np.arange(1, points + 1) * scenario.interval, 9)
        self.sample_times = self._arrays.values(world.sample_times, times.clip(max=end))
        flows, links = scenario.flow_count, len(self.links)
        self.flow_series: dict[str, NDArray[Any]] = {}
        for name, field in layout(FlowSeries).fields.items():
            column = self.flow_series[name] = np.zeros(points * flows, field.detail.item.ctype)
            point(getattr(world.flow_series, name), column)
        self.link_samples = self._arrays.records(world.link_samples, LinkSample, points * links)


def _bind_app(flow: Flow) -> Binding | None:
    """None for a plain bulk transfer, which needs no driver."""
    app, options = flow.application
    return Binding(app, options) if flow.has_app or hooks_of(app) else None


def _group(flow: Flow, binding: Binding) -> FlowGroup:
    sender, mss = flow.sender, int(flow.segment_size)
    window = int(flow.receive_window or limits.MAX_WINDOW_BYTES)
    codepoints = {"classic": ECT0 if flow.ecn else NOT_ECT, "dctcp": ECT0, "l4s": ECT1}
    return new(
        FlowGroup,
        hooks=address_of(binding.hooks),
        mss=mss,
        rtt=flow.rtt,
        ecn=codepoints[sender.ecn],
        skips_rate=not binding.may_read(rate.ACK_FIELDS),
        exact_ecn=EXACT_ECN in sender.needs,
        reliable=sender.reliable,
        owns_window=sender.owns_window,
        sack=flow.sack,
        delayed_ack=flow.delayed_ack,
        growth_per_ack=flow.growth == "acks",
        messages=flow.app.sends != "stream",
        echoes=flow.app.sends == "echoes",
        stop=flow.stop if flow.stop and not flow.arrivals else math.inf,  # short flows finish
        initial_window=flow.initial_window,
        max_segments=min(window // mss, limits.MAX_WINDOW_SEGMENTS),
        max_rate=flow.max_payload_rate or 0.0,
    )
