"""The compiled loop that moves packets from the device, through the link, and back.

The link runs on its own exact deadlines, so waking late costs no rate. A packet is sent on when
its turn begins, since the real link beyond will take the time to transmit it. An idle shaper
therefore adds no delay of its own, however low its rate.
"""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from dumbbell.emulator import headers
from dumbbell.emulator.headers import Datagram
from dumbbell.gateway import framing
from dumbbell.gateway.interfaces import DEVICE_PACKETS, IFF_UP
from dumbbell.interface import CE
from dumbbell.kernel import system
from dumbbell.native.allocator import allocate
from dumbbell.native.primitives import libc, size_of
from dumbbell.native.records import Int16, Record, Ref, Shape, at
from dumbbell.sim import histogram, link
from dumbbell.sim.histogram import Histogram
from dumbbell.sim.link import LinkState
from dumbbell.sim.packets import Frame, Pool, pop, recycle, take

LEASE = 0.1  # once the link's clock is this far behind, the kernel lets packets pass unshaped
SHORTEST_SLEEP = 50e-6  # packets closer than this leave together, so the loop never spins
LONGEST_SLEEP = 0.02  # bounds the time to renew the lease and to notice `stopping`
MAX_FRAME_BYTES = 1 << 17
MAX_HELD_BYTES = 1 << 30
SIOCGIFFLAGS = 0x8913


class Lease(Record):
    end_ns: int  # on the monotonic clock


class Stored(Record):
    """What a frame's `owner` points to. The frame's bytes follow it."""

    capacity: int
    length: int
    ip_offset: int


class FlagsRequest(Record):
    """A `struct ifreq` that asks for a device's flags."""

    name: Annotated[NDArray[np.uint8], Shape(16)]
    flags: Int16
    rest: Annotated[NDArray[np.uint8], Shape(22)]


class Pump(Record):
    stopping: bool
    has_ethernet: bool
    lapsed: bool  # the lease has run out, and the loop has yet to catch up
    device: int  # a descriptor
    any_socket: int  # a descriptor, to ask about the device with
    request: FlagsRequest
    next_check: float
    lease: Ref[Lease]
    origin: float  # time 0 on the monotonic clock
    now: float  # the link's clock
    link: Ref[LinkState]
    pool: Pool
    inbox: int  # the address that frames are read to
    sent_packets: int
    sent_bytes: int
    own_drops: int
    lapses: int
    lateness: Histogram
    waiter: system.Waiter


def start(p: Pump) -> None:
    p.inbox = allocate(p.pool.allocator, MAX_FRAME_BYTES + framing.PADDING)
    link.start(p.pool, p.link)


def run(p: Pump) -> None:
    p.origin = system.monotonic(p.waiter)
    while not p.stopping:
        real_now = system.monotonic(p.waiter) - p.origin
        if real_now >= p.next_check:
            p.next_check = real_now + LONGEST_SLEEP
            if not device_is_up(p):  # whatever is diverted to it now would be lost
                break
        if real_now - p.now > LEASE and not p.lapsed:
            p.lapsed = True
            p.lapses += 1
        due = min(p.link.due, p.link.backlog.timer)
        p.now = max(p.now, min(due, real_now))
        if due > real_now and p.lapsed:
            forget_arrivals(p)
        if not p.lapsed:
            p.lease.end_ns = int(1e9 * (p.origin + p.now + LEASE))
        if due <= real_now:
            step(p, real_now)
        elif not admit(p):
            gap = min(max(due - real_now, SHORTEST_SLEEP), LONGEST_SLEEP)
            system.wait(p.waiter, gap, gap > SHORTEST_SLEEP)
        while p.link.discarded.head:
            recycle(p.pool, pop(p.link.discarded))
        link.flush_waits(p.link)  # Python may read them at any time
    p.lease.end_ns = 0
    flush(p)


def device_is_up(p: Pump) -> bool:
    p.request.flags = 0
    libc("ioctl", p.any_socket, SIOCGIFFLAGS, p.request)
    return p.request.flags & IFF_UP != 0


def read(p: Pump) -> int:
    """Read a frame to the inbox and return its length, or a negative number if none waits."""
    return libc("read", p.device, p.inbox, MAX_FRAME_BYTES)


def forget_arrivals(p: Pump) -> None:
    """What waited in the device through a stall has been overtaken, and may be hours old."""
    while read(p) > 0:
        p.own_drops += 1
    p.lapsed = False


def step(p: Pump, real_now: float) -> None:
    if p.link.backlog.timer < p.link.due:
        link.fire_timer(p.link, p.now)
        return
    frame = link.finish(p.link, p.now)
    if frame:
        recycle(p.pool, frame)
    serve(p, real_now)


def admit(p: Pump) -> bool:
    """Give the link the next arrival. False if there is none."""
    length = read(p)
    if length <= 0:
        return False
    frame = take(p.pool)
    if not make_room(p, frame, length):
        p.own_drops += 1
        recycle(p.pool, frame)
        return True
    stored = at(Stored, frame.owner)
    stored.length = length
    stored.ip_offset = framing.describe(frame.packet, p.inbox, length, p.has_ethernet)
    libc("memmove", bytes_of(frame), p.inbox, length)
    link.arrive(p.link, frame, p.now)
    if not p.link.backlog.busy:
        serve(p, p.now)
    return True


def make_room(p: Pump, frame: Frame, length: int) -> bool:
    """A frame's memory grows on demand, because an interface's MTU can be raised at any time."""
    if frame.owner and at(Stored, frame.owner).capacity >= length:
        return True
    if p.pool.allocator.total > MAX_HELD_BYTES:
        return False
    capacity = 2048
    while capacity < length:
        capacity *= 2
    frame.owner = allocate(p.pool.allocator, size_of(Stored) + capacity)
    at(Stored, frame.owner).capacity = capacity
    return True


def bytes_of(frame: Frame) -> int:
    return frame.owner + size_of(Stored)


def serve(p: Pump, real_now: float) -> None:
    link.serve(p.link, p.now)
    frame = p.link.sending
    if not frame:
        return
    if p.lapsed:
        p.own_drops += 1
        return
    stored = at(Stored, frame.owner)
    if frame.packet.ecn == CE and not frame.was_marked:
        headers.mark(at(Datagram, bytes_of(frame) + stored.ip_offset))
    histogram.add(p.pool.allocator, p.lateness, real_now - p.now)
    if write(p, frame):
        p.sent_packets += 1
        p.sent_bytes += stored.length - stored.ip_offset
    else:
        p.own_drops += 1


def write(p: Pump, frame: Frame) -> bool:
    return libc("write", p.device, bytes_of(frame), at(Stored, frame.owner).length) > 0


def flush(p: Pump) -> None:
    """Send on all that is held, unshaped and uncounted, so that stopping loses no packet."""
    if p.lapsed or system.monotonic(p.waiter) - p.origin - p.now > LEASE:
        return
    for band in range(p.link.bands.length):
        while p.link.bands[band].head:
            write(p, pop(p.link.bands[band]))
    for _ in range(DEVICE_PACKETS):
        length = read(p)
        if length <= 0:
            break
        libc("write", p.device, p.inbox, length)
