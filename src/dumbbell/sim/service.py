"""When a link can send: at a fixed rate, in steps of rate, or at a trace's delivery instants."""

import math

from dumbbell.native.primitives import likely
from dumbbell.native.records import Record, Span


class Cycle(Record):
    """A place in a repeating list of values, each of which ends at a time."""

    ends: Span[float]  # the last is the period
    values: Span[float]
    index: int
    laps: float
    end: float  # of the current entry, on the run's clock


class Service(Record):
    byte_time: float  # above 0 for a fixed rate, and then the rest is unused
    in_bursts: bool  # values are bytes that may leave at that instant, not bytes a second
    lap_bytes: float
    credit: float  # bytes left of the current burst
    cycle: Cycle


def period(cycle: Cycle) -> float:
    return cycle.ends[cycle.ends.length - 1]


def step(cycle: Cycle) -> None:
    cycle.index += 1
    if cycle.index == cycle.ends.length:
        cycle.index = 0
        cycle.laps += 1.0
    cycle.end = cycle.laps * period(cycle) + cycle.ends[cycle.index]


def skip_laps(cycle: Cycle, laps: float) -> None:
    cycle.laps += laps
    cycle.end = cycle.laps * period(cycle) + cycle.ends[cycle.index]


def seek(cycle: Cycle, now: float) -> None:
    """Move to the first entry that ends at or after `now`."""
    if now - cycle.end > 2.0 * period(cycle):
        skip_laps(cycle, (now - cycle.end) // period(cycle) - 1.0)
    while cycle.end < now:
        step(cycle)


def value_at(cycle: Cycle, now: float) -> float:
    seek(cycle, now)
    return cycle.values[cycle.index]


def ready_at(service: Service, now: float) -> float:
    """The first moment from `now` at which a byte can leave."""
    if likely(service.byte_time > 0.0):
        return now
    if service.lap_bytes == 0.0:
        return math.inf
    cycle = service.cycle
    if service.in_bursts:
        if cycle.end < now:  # as in mahimahi, bytes that nothing was waiting for are lost
            seek(cycle, now)
            service.credit = cycle.values[cycle.index]
        elif service.credit == 0.0:
            step(cycle)
            service.credit = cycle.values[cycle.index]
        return cycle.end
    seek(cycle, now)
    while cycle.end <= now or cycle.values[cycle.index] == 0.0:
        now = cycle.end
        step(cycle)
    return now


def finish_at(service: Service, now: float, size: float) -> float:
    """When `size` bytes that start at `now`, a moment from `ready_at`, have all left."""
    if likely(service.byte_time > 0.0):
        return now + size * service.byte_time
    cycle = service.cycle
    if size > 2.0 * service.lap_bytes:
        laps = size // service.lap_bytes - 1.0
        skip_laps(cycle, laps)
        now += laps * period(cycle)
        size -= laps * service.lap_bytes
    if service.in_bursts:
        while size > service.credit:
            size -= service.credit
            step(cycle)
            service.credit = cycle.values[cycle.index]
        service.credit -= size
        return cycle.end
    # The slack keeps rounding from holding the last millionth of a byte through an outage.
    while size > (cycle.end - now) * cycle.values[cycle.index] + 1e-6:
        size -= (cycle.end - now) * cycle.values[cycle.index]
        now = cycle.end
        step(cycle)
    return min(now + size / cycle.values[cycle.index], cycle.end)
