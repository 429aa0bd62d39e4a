"""From a user's settings to a shaped interface."""

import contextlib
import math
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from dumbbell.errors import DumbbellError, InputError
from dumbbell.gateway import detour, interfaces
from dumbbell.gateway.readings import Reading
from dumbbell.scenario import Scenario, load_scenario
from dumbbell.units import HEADER_BYTES, format_time, parse_length

if TYPE_CHECKING:
    from dumbbell.gateway.shaper import Shaper

DEFAULT_QUEUE = "fq_codel"
DEFAULT_BUFFER = 0.1  # seconds at the link's rate
LEAST_DEFAULT_PACKETS = 32  # room for a few initial windows, however slow the link
SHORTEST_INTERVAL = 0.01
MAX_MTU = 65_000


def shape(
    interface: str,
    *,
    rate: str,
    queue: Any = DEFAULT_QUEUE,
    buffer: str | None = None,
    overhead: str | None = None,
    seed: int = 1,
    duration: str | None = None,
    interval: str = "1s",
    on_reading: Callable[[Reading], None] | None = None,
) -> Reading:
    """Shape what leaves an interface, for `duration` or until Ctrl-C, and return the totals.

    `rate`, `queue`, `buffer` and `overhead` are as in a scenario's link. `on_reading` is called
    with the figures of each `interval`.
    """
    schedule = parse_schedule(interval, duration)
    shaper = prepare(interface, rate=rate, queue=queue, buffer=buffer, overhead=overhead, seed=seed)
    with shaper.running(), contextlib.suppress(KeyboardInterrupt):
        for reading in shaper.readings(*schedule):
            if on_reading:
                on_reading(reading)
    return shaper.total()


def parse_schedule(interval: str, duration: str | None) -> tuple[float, float]:
    every = parse_length("interval", interval)
    if every < SHORTEST_INTERVAL:
        raise InputError(f"interval must be at least {format_time(SHORTEST_INTERVAL)}")
    return every, math.inf if duration is None else parse_length("duration", duration)


def prepare(name: str, **settings: Any) -> "Shaper":
    """Check the settings and the machine, and compile. This changes nothing on the interface."""
    given = {key: value for key, value in settings.items() if value is not None}
    scenario = _scenario(given)
    if missing := detour.obstacle():
        raise DumbbellError(f"shaping needs {missing}")
    interface = interfaces.find(name)
    # A queue learns the size of a full packet from the flows that cross its link.
    mtu = min(interface.mtu, MAX_MTU)
    given["flow.0.segment_size"] = f"{mtu - HEADER_BYTES}B"
    if "buffer" not in given:
        size = DEFAULT_BUFFER * scenario.link[0].expected_rate / 8
        given["buffer"] = f"{max(round(size), LEAST_DEFAULT_PACKETS * mtu)}B"
    from dumbbell.gateway.shaper import Shaper

    return Shaper(interface, _scenario(given))


def _scenario(given: dict[str, Any]) -> Scenario:
    changes = {"link.0.overhead" if key == "overhead" else key: given[key] for key in given}
    try:
        scenario = load_scenario({"link": [{}], "flow": [{"rtt": "1ms"}], "warmup": "0s"}, changes)
    except InputError as error:  # the user gave settings, and knows of no scenario
        raise InputError(re.sub(r"(?m)^scenario: (link\.0[.:] ?)?", "", str(error))) from None
    if "buffer" in given and scenario.link[0].buffer.unit == "bdp":
        raise InputError("buffer: real traffic has no single RTT, so give it in p, kB or ms")
    if not scenario.link[0].rate:
        raise InputError("rate must be above 0")
    return scenario
