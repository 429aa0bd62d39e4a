"""What a user's hook may write and return. Hosts trust the rest of what they show it."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from dumbbell.interface.application import Session
from dumbbell.interface.queue import Backlog, Packet
from dumbbell.interface.sender import Connection
from dumbbell.native.records import Layout, layout

WRITABLE: dict[Any, tuple[str, ...]] = {
    Connection: (
        "cwnd", "ssthresh", "pacing_rate", "send_quantum", "timer", "reward", "action",
        "migrations",
    ),
    Backlog: ("timer", "probability", "reward", "action"),
    Packet: ("band",),
    Session: ("timer", "deadline", "paused"),
}  # fmt: skip
IMPOSSIBLE = -1  # neither a verdict nor a band
NO_ANSWER = "this hook must return a verdict or a band on every path"
NO_RESULT = "this hook returns nothing; assign to a field instead"


@functools.cache
def restricted(plan: Layout) -> Layout:
    """A host's record, or options, with every field read-only but for the algorithm's answers."""
    answers = next((names for cls, names in WRITABLE.items() if layout(cls) is plan), ())
    fields = {
        name: dataclasses.replace(field, writable=name in answers)
        for name, field in plan.fields.items()
    }
    return dataclasses.replace(plan, fields=fields)


def whole(answer: Any) -> int:
    """Left to itself, the compiler would round 0.3 or NaN to a verdict."""
    if answer is None:
        raise TypeError(NO_ANSWER)
    return int(answer) if abs(answer) < 1 << 31 and answer == int(answer) else IMPOSSIBLE


@functools.lru_cache(maxsize=64)
def answering(hook: Callable[..., Any], with_packet: bool) -> Callable[..., int]:
    """A hook that gives a verdict or a band, with its answer checked."""

    def judge(options: Any, state: Any, q: Backlog, packet: Packet) -> int:
        return whole(hook(options, state, q, packet))

    def pick(options: Any, state: Any, q: Backlog) -> int:
        return whole(hook(options, state, q))

    return judge if with_packet else pick
