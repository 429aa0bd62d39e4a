"""Give each sender a congestion control in the kernel: Linux's own, or ours through the shim."""

import contextlib
import logging
import secrets
from collections.abc import Iterable
from dataclasses import dataclass

from dumbbell.emulator.network import Network
from dumbbell.kernel.offer import offer
from dumbbell.kernel.server import Server
from dumbbell.kernel.shim import NameTaken, is_valid_name
from dumbbell.scenario import Flow

log = logging.getLogger(__name__)
LINUX_NAMES = {"newreno": "reno", "cubic": "cubic", "bbr": "bbr", "vegas": "vegas"}
WATCHED_SHORT_FLOWS = 1000  # at once, beyond which a flow's series come from its socket


@dataclass(frozen=True)
class Control:
    name: str  # for TCP_CONGESTION
    server: Server | None = None

    @property
    def lapses(self) -> int:
        return self.server.totals().fallbacks if self.server else 0

    def check(self) -> None:
        if self.server:
            self.server.check()


def announce(flows: Iterable[Flow], controls: Iterable[Control]) -> None:
    """Say where each of our senders runs, once however many tables have it."""
    pairs = zip(flows, controls, strict=True)
    places = ((flow.sender.name, each.server.place) for flow, each in pairs if each.server)
    for name, place in dict.fromkeys(places):
        log.info("%s runs %s.", name, place)


def provide(
    stack: contextlib.ExitStack, network: Network, flow: Flow, seed: int, *, public: bool = False
) -> Control:
    """A control that lasts as long as `stack`. A `public` one has the sender's name, if free."""
    sender, options = flow.sender, flow.sender_options
    own = LINUX_NAMES.get(sender.name)
    if own and options == sender.options() and network.offers(own):
        return Control(own)
    watched = 0 if public else flow.count + WATCHED_SHORT_FLOWS * bool(flow.arrivals)

    def named(name: str) -> Control:
        return Control(name, stack.enter_context(offer(sender, options, name, seed, watched)))

    if public and is_valid_name(sender.name):
        try:
            return named(sender.name)
        except NameTaken:
            log.info("The name %s is taken; this run's is in $DUMBBELL_SENDER.", sender.name)
    return named(f"db_{secrets.token_hex(6)}")
