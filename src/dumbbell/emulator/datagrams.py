"""Flows of datagrams, on the kernel's UDP sockets.

UDP has no timing of its own, so the simulator's sender and application decide when a datagram
leaves. A datagram is as long as a simulated one, and begins with its number.
"""

import math

from dumbbell.emulator import headers
from dumbbell.emulator.applications import SCRATCH_BYTES
from dumbbell.emulator.headers import Datagram
from dumbbell.emulator.tracking import TrackedTransfer
from dumbbell.native.primitives import libc
from dumbbell.native.records import Record, address_of, at
from dumbbell.sim import applications, connections
from dumbbell.sim.packets import Frame, pop, recycle
from dumbbell.sim.tcp import lifecycle, output
from dumbbell.sim.world import World

UDP_BYTES = 8


class Label(Record):
    number: int


def number_of(ip: Datagram) -> int:
    return at(Label, address_of(ip) + headers.header_length(ip) + UDP_BYTES).number


def transmit(world: World, track: TrackedTransfer, scratch: int, now: float) -> int:
    """Send what is due. Returns how many datagrams the kernel refused."""
    stack, udp, refused = world.stack, track.socket, 0
    output.transmit(stack, udp, now)
    connections.arm(world, udp, lifecycle.next_deadline(udp, math.inf), now)
    while stack.outbox.head:
        frame = pop(stack.outbox)
        at(Label, scratch).number = frame.seq
        size = frame.packet.size - headers.IPV4_BYTES - UDP_BYTES
        refused += libc("send", track.sender, scratch, size, 0) < 0
        recycle(stack.pool, frame)
    return refused


def drain(handle: int, scratch: int, echo: bool) -> None:
    while True:
        size = libc("recv", handle, scratch, SCRATCH_BYTES, 0)
        if size < 0:
            return
        if echo:
            libc("send", handle, scratch, size, 0)


def on_echo(world: World, track: TrackedTransfer, frame: Frame, scratch: int, now: float) -> int:
    """Returns as `transmit` does."""
    drain(track.sender, scratch, False)
    track.socket.c.now = now
    applications.on_feedback(world, track.socket, frame, now)
    return transmit(world, track, scratch, now)
