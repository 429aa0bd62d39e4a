"""Give transfers their sockets and timers, and take them back, so memory follows live flows."""

import math

from dumbbell.native.allocator import allocate, double
from dumbbell.native.primitives import rarely, size_of
from dumbbell.native.records import at
from dumbbell.sim import event_queue, fair_share, histogram, measure, prefetching
from dumbbell.sim.tcp import lifecycle
from dumbbell.sim.tcp.state import FlowGroup, Socket
from dumbbell.sim.world import World

NEXT_TRANSFER = 0  # its slot among the timers
FIRST_STEP = 0.01  # of the horizon, in seconds
# The horizon moves on after about this many packets for each socket, which is usually less than a
# round trip, plus a least number of packets.
SWEEP_PACKETS, MIN_PACKETS = 1.5, 128


def take_socket(world: World, group: FlowGroup) -> Socket:
    tcp = group.spare
    if tcp:
        group.spare = tcp.next
        lifecycle.wipe(tcp)
        return tcp
    allocator = world.stack.pool.allocator
    tcp = at(Socket, allocate(allocator, size_of(Socket)))
    tcp.group = group
    tcp.state = allocate(allocator, group.hooks.state_size)
    if group.messages:
        double(allocator, tcp.starts)
    tcp.wake = math.inf
    tcp.slot = world.timer_slots
    world.timer_slots += 1
    event_queue.reserve(allocator, world.timers, world.timer_slots)
    while world.sockets.length < world.timer_slots:
        double(allocator, world.sockets)
    world.sockets[tcp.slot] = tcp
    return tcp


def handshake_rtt(world: World, group: FlowGroup, now: float) -> float:
    """What a handshake would have measured. None is sent, or counted in completion times."""
    rtt = group.rtt
    for hop in range(group.path.length):
        link = world.ports[group.path[hop]].link
        rtt += max(link.wire.last_exit - now, 0.0)
        if link.backlog.packets:
            rtt += link.backlog.sojourn
    return rtt


@rarely
def open_next(world: World, now: float) -> Socket:
    transfer = world.transfers[world.started]
    flow = world.flows[transfer.flow]
    tcp = take_socket(world, flow.group)
    tcp.id = 2 * world.started  # its ACKs carry the odd number after it
    tcp.flow = flow
    tcp.transfer = transfer
    flow.socket = tcp
    world.stack.cached_packets -= prefetching.PACKETS_PER_SOCKET
    lifecycle.connect(tcp, handshake_rtt(world, flow.group, now), now)
    update_claim(world, tcp, 1, now)
    world.started += 1
    plan_next(world)
    return tcp


@rarely
def update_claim(world: World, tcp: Socket, connections: int, now: float) -> None:
    """Tell the fair shares how much the application has offered, and of an opening or closing."""
    offered = tcp.written
    if not tcp.group.messages:
        offered = min(tcp.available * tcp.group.mss, tcp.transfer.size)
    if offered == tcp.offered and not connections:
        return
    claim = world.fluid.claims[tcp.transfer.flow]
    fair_share.change(world.fluid, claim, offered - tcp.offered, connections, now)
    tcp.offered = offered


def plan_next(world: World) -> None:
    more = world.started < world.transfers.length
    when = world.transfers[world.started].start if more else math.inf
    event_queue.schedule(world.timers, NEXT_TRANSFER, when)


@rarely
def close(world: World, tcp: Socket, now: float) -> None:
    flow = tcp.flow
    if tcp.board.una > tcp.last:
        tcp.transfer.completed_at = now
    update_claim(world, tcp, -1, now)
    world.stack.cached_packets += prefetching.PACKETS_PER_SOCKET
    tcp.id = -1
    tcp.next = tcp.group.spare
    tcp.group.spare = tcp
    flow.unfinished -= 1
    if not flow.unfinished:
        measure.summarise_flow(world, flow)
        histogram.reset(world.stack.pool.allocator, flow.queueing)


@rarely
def look_ahead(world: World) -> None:
    """Move the horizon on, and arm the retransmission timers that are now within it.

    This visits every socket, so the step adapts to keep that a small share of the work.
    """
    horizon, now = world.horizon, world.horizon.time
    arrivals = 0
    for index in range(world.ports.length):
        arrivals += world.ports[index].link.totals.arrivals
    is_short = arrivals - horizon.arrivals < SWEEP_PACKETS * world.timer_slots + MIN_PACKETS
    horizon.step *= 1.25 if is_short else 0.8
    horizon.time, horizon.arrivals = now + horizon.step, arrivals
    for slot in range(1 + world.ports.length, world.timer_slots):
        tcp = world.sockets[slot]
        if tcp.retransmit_at <= horizon.time:
            arm(world, tcp, tcp.retransmit_at, now)


def arm(world: World, tcp: Socket, deadline: float, now: float) -> None:
    """Reschedule only for an earlier deadline. Most move later, and waking early is harmless."""
    if not deadline >= tcp.wake:
        tcp.wake = deadline if deadline > now else now
        event_queue.schedule(world.timers, tcp.slot, tcp.wake)
