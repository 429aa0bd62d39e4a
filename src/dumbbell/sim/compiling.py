"""The simulator's machine code: the event loop, and a support library that the loop calls.

A first run compiles the two at the same time, in two processes.
"""

import functools

from dumbbell.native import allocator, loader
from dumbbell.native.entry import Entry, Flag, entry_for
from dumbbell.sim import applications, connections, engine, fair_share, histogram, measure
from dumbbell.sim.capture import capture
from dumbbell.sim.link import LinkState, Wire
from dumbbell.sim.tcp import recovery, scoreboard
from dumbbell.sim.tcp.state import FlowGroup
from dumbbell.sim.world import World

# Most runs are bulk TCP over one plain link. So the event loop has versions that leave features
# out. A run takes the first whose flags have these values in all of its records.
_BULK_TCP: dict[Flag, bool] = {
    (World, "is_capturing"): False,
    (FlowGroup, "reliable"): True,
    (FlowGroup, "sack"): True,
    (FlowGroup, "has_app"): False,
    (FlowGroup, "messages"): False,
}
_ONE_LINK = _BULK_TCP | {(World, "has_one_link"): True, (FlowGroup, "has_ack_path"): False}
_UNIMPAIRED: dict[Flag, bool] = {
    (LinkState, "has_policer"): False,
    (Wire, "lossy"): False,
    (Wire, "delaying"): False,
    (Wire, "reorders"): False,
}
VERSIONS: dict[str, dict[Flag, bool]] = {
    "one drop-tail link": _ONE_LINK | _UNIMPAIRED | {(LinkState, "has_hooks"): False},
    "one link with a queue algorithm": _ONE_LINK | _UNIMPAIRED,
    "one link with impairments": _ONE_LINK,
    "several links": _BULK_TCP | _UNIMPAIRED,
    "any network": {},
}

_CALLED_BY_PYTHON = engine.begin, measure.summarise, fair_share.settle, allocator.release
_SELDOM_CALLED_BY_THE_LOOP = (
    allocator.allocate,
    applications.attach,
    applications.on_deadline,
    capture,
    connections.close,
    connections.look_ahead,
    connections.open_next,
    connections.update_claim,
    histogram.flush,
    histogram.flush_waits,
    measure.observe,
    recovery.begin_reduction,
    recovery.judge_probe,
    recovery.on_dsack,
    recovery.on_timer,
    recovery.reopen,
    recovery.undo_reduction,
    scoreboard.forgive_losses,
    scoreboard.trim,
)
_SUPPORT: dict[str, Entry] = {
    function.__name__: entry_for(function)
    for function in (*_CALLED_BY_PYTHON, *_SELDOM_CALLED_BY_THE_LOOP)
}


@functools.cache
def support() -> loader.Library:
    return loader.load("the simulator's support library", _SUPPORT)


def start_support() -> bool:
    """If `support` has yet to be compiled, let another process begin. Returns whether one has."""
    return not support.cache_info().currsize and loader.compile_elsewhere(support, _SUPPORT)


@functools.cache
def event_loop(version: str) -> loader.Library:
    return loader.load(
        f"the simulator for {version}",
        {"advance": entry_for(engine.advance)},
        fixed=VERSIONS[version],
        linked=loader.Linked(_SUPPORT, support),
    )
