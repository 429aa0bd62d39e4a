"""Shape an interface for as long as a `with` block lasts."""

import contextlib
import functools
import math
import socket
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dumbbell.emulator.bridge import PRIORITY
from dumbbell.errors import DumbbellError
from dumbbell.gateway import detour, pump
from dumbbell.gateway.interfaces import IFF_UP, Device, Interface
from dumbbell.gateway.readings import Reading
from dumbbell.kernel import system
from dumbbell.native import loader
from dumbbell.native.entry import Entry
from dumbbell.native.records import Ints, address_of, at, layout, new
from dumbbell.scenario import Scenario
from dumbbell.sim import histogram
from dumbbell.sim.histogram import Histogram, Percentiles
from dumbbell.sim.link_setup import LinkSetup
from dumbbell.sim.memory import RELEASE, release_with
from dumbbell.sim.simulation import explain

TICK = 0.1  # between checks that all is well

_abandoned: list[object] = []  # the memory of loops that are stuck in a user's hook


@functools.cache
def compiled() -> loader.Library:
    entries = {
        "start": Entry(pump.start, (layout(pump.Pump),)),
        "run": Entry(pump.run, (layout(pump.Pump),)),
        "summarise": Entry(histogram.summarise, (layout(Histogram), layout(Percentiles))),
        "release": RELEASE,
    }
    return loader.load("the shaper", entries)


class Counts(NamedTuple):
    """The running totals at one moment. The difference of two makes a `Reading`."""

    time: float = 0.0
    packets: int = 0
    bytes: int = 0
    drops: int = 0
    marks: int = 0
    served: int = 0
    wait: float = 0.0
    own_drops: int = 0
    lapses: int = 0
    wait_bins: Ints | int = 0
    lateness_bins: Ints | int = 0


class Shaper:
    """Puts a scenario's first link on an interface. It can run once."""

    def __init__(self, interface: Interface, scenario: Scenario) -> None:
        self.interface = interface
        self.link = LinkSetup(scenario, 0)
        self.record = new(
            pump.Pump, link=address_of(self.link.record), has_ethernet=interface.has_ethernet
        )
        release_with(self, compiled(), self.record.pool.allocator)
        self._overflows = 0  # of the device
        self._stopped_at = math.inf
        run = compiled().function("run")
        self.loop = system.Loop(functools.partial(run, address_of(self.record)), PRIORITY)
        try:
            compiled().function("start")(address_of(self.record))
        except (RuntimeError, ValueError) as error:
            raise explain(error, [self.link.binding]) from None

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Packets are shaped inside the block. After it, the interface is as it was."""
        record = self.record
        with contextlib.ExitStack() as stack:
            device = self._device = stack.enter_context(Device(self.interface))
            lease = detour.attach(stack, self.interface, device)
            shared = at(pump.Lease, system.address_in(lease))
            record.lease = address_of(shared)
            record.device = device.descriptor
            record.any_socket = stack.enter_context(socket.socket(socket.AF_UNIX)).fileno()
            record.request.name[: len(device.name)] = list(device.name.encode())
            system.watch(record.waiter, device.descriptor)
            try:
                self.loop.start()
                while not shared.end_ns and self.loop.is_alive():
                    self.loop.join(0.001)
                yield
            finally:
                self._stopped_at = self._clock()
                record.stopping = True
                if self.loop.finish():
                    lease.close()
                else:  # if it ever goes on, its descriptors may have come to mean other files
                    record.device = record.any_socket = -1
                    _abandoned.append((self, lease))

    def check(self) -> None:
        """Raise whatever has ended the shaping."""
        has_ended = not self.loop.is_alive()
        if self.loop.error:
            raise explain(self.loop.error, [self.link.binding])
        name, device = self.interface.name, self._device
        if not device.link(self.interface.index):
            raise DumbbellError(f"{name} has been removed; shape it again when it is back")
        state = device.link(device.index)
        if has_ended or not state or not state["flags"] & IFF_UP:
            raise DumbbellError(
                f"another program took down the device {device.name}, so {name} is no longer shaped"
            )
        self._overflows = state.get("stats64")["tx_dropped"]

    def readings(self, interval: float, duration: float = math.inf) -> Iterator[Reading]:
        """Wait, and yield the figures of each interval as it ends."""
        before = Counts()
        while before.time < duration:
            end = min((before.time // interval + 1) * interval, duration)
            self.check()
            while (left := end - self._clock()) > 0:
                time.sleep(min(left, TICK))
                self.check()
            after = self._counts()
            yield self._reading(before, after)
            before = after

    def total(self) -> Reading:
        """The figures since shaping began."""
        return self._reading(Counts(), self._counts())

    def _clock(self) -> float:
        origin = self.record.origin  # 0 until the loop starts
        return min(time.monotonic() - origin, self._stopped_at) if origin else 0.0

    def _counts(self) -> Counts:
        record, link = self.record, self.link.record
        now, lapses = self._clock(), record.lapses
        # A loop that is stuck in a hook cannot count its own lapse.
        is_stuck = now - record.now > pump.LEASE and not record.lapsed
        return Counts(
            time=now,
            packets=record.sent_packets,
            bytes=record.sent_bytes,
            drops=link.totals.drops,
            marks=link.totals.marks,
            served=link.totals.served,
            wait=link.totals.wait,
            own_drops=record.own_drops + self._overflows,
            lapses=lapses + is_stuck,
            wait_bins=histogram.bins_of(link.waits),
            lateness_bins=histogram.bins_of(record.lateness),
        )

    def _reading(self, before: Counts, after: Counts) -> Reading:
        change = Counts(*(new - old for old, new in zip(before, after, strict=True)))  # type: ignore[arg-type]
        waits = _percentiles_ms(change.wait_bins, self.link.record.waits.high)
        return Reading(
            time_s=round(after.time, 3),
            rate_mbps=round(8e-6 * change.bytes / change.time, 4) if change.time else 0.0,
            delay_mean_ms=round(1e3 * change.wait / change.served, 3) if change.served else None,
            delay_p50_ms=waits.get(50),
            delay_p99_ms=waits.get(99),
            packets=change.packets,
            drops=change.drops,
            marks=change.marks,
            backlog_packets=self.link.record.backlog.packets,
            late_p99_ms=_percentiles_ms(change.lateness_bins, self.record.lateness.high).get(99),
            own_drops=change.own_drops,
            lapses=change.lapses,
        )


def _percentiles_ms(bins: Ints | int, highest: float) -> dict[int, float]:
    """By level, from a histogram's bins. It is empty if they are."""
    delays, found = new(Histogram, high=highest), new(Percentiles)
    rows = (np.zeros(histogram.BINS, np.int64) + bins).reshape(histogram.ROWS, -1)
    delays.rows[:] = [row.ctypes.data for row in rows]
    delays.count = int(rows.sum())
    compiled().function("summarise")(address_of(delays), address_of(found))
    rounded = (round(1e3 * value, 3) for value in found.values.tolist())
    return dict(enumerate(rounded)) if found.known else {}
