"""The compiled loop that carries packets between the two sides.

The links run on exact times: each arrival's stamp, and their own deadlines. Only handing a packet
over can be late, and that lateness is measured for every packet and never accumulates.
"""

import math

from dumbbell.emulator import (
    applications,
    capture,
    datagrams,
    headers,
    lockstep,
    packet_ring,
    tracking,
)
from dumbbell.emulator.capture import Capture
from dumbbell.emulator.headers import ETHERNET_BYTES, Datagram
from dumbbell.emulator.packet_ring import PacketRing
from dumbbell.emulator.routes import Route, Stage
from dumbbell.emulator.tracking import TrackedTransfer
from dumbbell.interface import CE
from dumbbell.kernel import system
from dumbbell.native.allocator import allocate
from dumbbell.native.primitives import fence, libc, size_of
from dumbbell.native.records import Record, Ref, Span, address_of, at
from dumbbell.sim import connections, engine, event_queue, fair_share, histogram, link, measure
from dumbbell.sim.histogram import Histogram, Percentiles
from dumbbell.sim.packets import Frame, Pool, pop, push, recycle, take
from dumbbell.sim.tcp import receiver
from dumbbell.sim.tcp.state import count_discard
from dumbbell.sim.world import World

SHORTEST_SLEEP = 50e-6  # packets closer than this leave together, so the loop never spins
LONGEST_SLEEP = 0.02  # bounds the time to notice `stopping`
CLOCK_AGREEMENT_NS = 5_000
UDP_PORTS = 1 << 16  # where they begin in `Forwarder.ports`

# Forwarder.event
READING = 0
ARRIVAL_UP = 1
ARRIVAL_DOWN = 2
LINE_END = 3  # this and the next two happen at `Forwarder.stage`
DEPARTURE = 4
QUEUE_TIMER = 5
FLOW_TIMER = 6
APP_TIMER = 7


class Lane(Record):
    """One direction. "Up" is from the near side, where the senders of tracked transfers are."""

    ring: PacketRing
    exit: int  # the descriptor that reaches the other side
    route: Ref[Route]  # of packets that belong to no tracked transfer


class Parcel(Record):
    """What a frame's `owner` points to. The packet's bytes follow it."""

    route: Ref[Route]
    track: Ref[TrackedTransfer]
    in_bunch: bool


class Forwarder(Record):
    """Here a frame's `is_ack` says that it is on its way down, and `hop` counts its stages."""

    stopping: bool
    now: float  # while it is below 0, packets (the handshakes) bypass the links
    until: float
    origin_ns: int  # time 0 on the monotonic clock
    wall_origin_ns: int  # and on the real-time clock, which can be set
    due: float  # this and the next two describe the next event
    event: int
    stage: int
    up: Lane
    down: Lane
    stages: Span[Stage]  # the links come first, in the scenario's order
    world: Ref[World]  # the flows, and the series
    tracks: Span[TrackedTransfer]  # one for each of the world's transfers
    ports: Span[Ref[TrackedTransfer]]  # by the near side's port
    apps: applications.Host
    pool: Pool
    frame_bytes: int
    max_frames: int
    own_drops: int
    capture: Capture
    bunch: lockstep.Bunch
    lateness: Histogram
    late_percentiles: Percentiles
    waiter: system.Waiter


def run(f: Forwarder) -> None:
    f.apps.world = f.world
    f.apps.scratch = allocate(f.pool.allocator, applications.SCRATCH_BYTES)
    event_queue.reserve(f.pool.allocator, f.apps.timers, f.world.flows.length + 1)
    align_clocks(f)
    while not f.stopping:
        now = clock(f)
        find_next_event(f, now)
        if min(f.due, now) > f.until:
            f.now = f.until
            return
        if f.due > now:
            gap = min(max(f.due - now, SHORTEST_SLEEP), LONGEST_SLEEP)
            system.wait(f.waiter, gap, gap > SHORTEST_SLEEP)
            align_clocks(f)
            continue
        f.now = max(f.now, f.due)
        step(f, now)
    f.now = max(f.now, min(clock(f), f.until))


def summarise(f: Forwarder) -> None:
    histogram.summarise(f.lateness, f.late_percentiles)
    for index in range(f.stages.length):
        if f.stages[index].link:
            link.find_percentiles(f.stages[index].link)


def clock(f: Forwarder) -> float:
    return 1e-9 * (system.nanoseconds(f.waiter, system.CLOCK_MONOTONIC) - f.origin_ns)


def align_clocks(f: Forwarder) -> None:
    """Follow the real-time clock, but not from a reading that was interrupted."""
    before = system.nanoseconds(f.waiter, system.CLOCK_MONOTONIC)
    wall = system.nanoseconds(f.waiter, system.CLOCK_REALTIME)
    if system.nanoseconds(f.waiter, system.CLOCK_MONOTONIC) - before < CLOCK_AGREEMENT_NS:
        f.wall_origin_ns = wall - before + f.origin_ns


def consider(f: Forwarder, due: float, event: int, stage: int) -> None:
    if due < f.due:
        f.due, f.event, f.stage = due, event, stage


def find_next_event(f: Forwarder, now: float) -> None:
    f.due, f.event = measure.next_time(f.world), READING
    for index in range(f.stages.length):
        stage = f.stages[index]
        if stage.line.head:
            consider(f, stage.line.head.due, LINE_END, index)
        if stage.link:
            consider(f, stage.link.due, DEPARTURE, index)
            consider(f, stage.link.backlog.timer, QUEUE_TIMER, index)
    consider(f, next_arrival(f, f.up, now), ARRIVAL_UP, 0)
    consider(f, next_arrival(f, f.down, now), ARRIVAL_DOWN, 0)
    if f.tracks.length:
        consider(f, event_queue.next_time(f.world.timers), FLOW_TIMER, 0)
        consider(f, event_queue.next_time(f.apps.timers), APP_TIMER, 0)


def next_arrival(f: Forwarder, lane: Lane, now: float) -> float:
    slot = packet_ring.oldest(lane.ring)
    if not slot.status & packet_ring.FILLED:
        return math.inf
    fence()
    return min(1e-9 * (packet_ring.stamp(slot) - f.wall_origin_ns), now)


def step(f: Forwarder, real_now: float) -> None:
    if f.event == READING:
        measure.observe(f.world, f.due)
    elif f.event == ARRIVAL_UP:
        admit(f, f.up, False)
    elif f.event == ARRIVAL_DOWN:
        admit(f, f.down, True)
    elif f.event == LINE_END:
        pass_on(f, pop(f.stages[f.stage].line), real_now)
    elif f.event == DEPARTURE:
        depart(f, f.stages[f.stage])
    elif f.event == QUEUE_TIMER:
        link.fire_timer(f.stages[f.stage].link, f.now)
        clear_discards(f, f.stages[f.stage])
    elif f.event == FLOW_TIMER:
        on_flow_timer(f, real_now)
    else:
        histogram.add(f.pool.allocator, f.lateness, real_now - f.due)
        applications.on_deadline(f.apps, f.now)


def on_flow_timer(f: Forwarder, real_now: float) -> None:
    """A transfer's start has come, or a deadline of a flow of datagrams."""
    world = f.world
    if event_queue.next_slot(world.timers) == connections.NEXT_TRANSFER:
        track = f.tracks[world.started]
        if track.flow.group.reliable:
            world.started += 1
            connections.plan_next(world)
            if track.flow.group.app:
                applications.attach(f.apps, track, f.now)
            return
    udp = engine.on_timer(world, f.now)
    if udp:
        track = f.tracks[udp.id >> 1]
        track.socket = udp
        histogram.add(f.pool.allocator, f.lateness, real_now - f.due)
        f.own_drops += datagrams.transmit(world, track, f.apps.scratch, f.now)


def parcel(frame: Frame) -> Parcel:
    return at(Parcel, frame.owner)


def datagram(frame: Frame) -> Datagram:
    return at(Datagram, frame.owner + size_of(Parcel) + ETHERNET_BYTES)


def record(f: Forwarder, frame: Frame, at_far: bool) -> None:
    if f.capture.file and f.capture.at_far == at_far:
        when = f.wall_origin_ns + int(1e9 * f.now)
        capture.write(f.capture, datagram(frame), frame.packet.size, when)


def admit(f: Forwarder, lane: Lane, downward: bool) -> None:
    slot = packet_ring.oldest(lane.ring)
    if f.pool.in_use >= f.max_frames or slot.length > f.frame_bytes:
        f.own_drops += 1
        packet_ring.give_back(lane.ring)
        return
    frame = take(f.pool)
    if not frame.owner:
        size = size_of(Parcel) + f.frame_bytes + headers.HEADERS_BYTES
        frame.owner = allocate(f.pool.allocator, size)
    libc("memmove", frame.owner + size_of(Parcel), address_of(slot) + slot.offset, slot.length)
    frame.packet.size = slot.length - ETHERNET_BYTES
    packet_ring.give_back(lane.ring)
    ip = datagram(frame)
    frame.packet.ecn = headers.ecn(ip)
    frame.packet.flow = headers.flow_id(ip)
    frame.stamp = frame.due = f.now
    frame.scheduled_delay = 0.0
    frame.is_ack, frame.hop = downward, 0
    parcel(frame).route, parcel(frame).in_bunch = lane.route, False
    record(f, frame, downward)
    identify(f, frame)
    pass_on(f, frame, f.now)


def identify(f: Forwarder, frame: Frame) -> None:
    ip = datagram(frame)
    port = headers.ports(ip) & 0xFFFF if frame.is_ack else headers.ports(ip) >> 16
    is_udp = headers.protocol(ip) == headers.UDP
    parcel(frame).track = track = f.ports[port + UDP_PORTS * is_udp]
    if not track:
        return
    parcel(frame).route = track.down if frame.is_ack else track.up
    if is_udp:
        frame.seq = datagrams.number_of(ip)
    elif frame.is_ack:
        tracking.on_ack_sent(track, ip, frame)
        if track.app:  # in case the kernel put off handling the segment
            applications.drain(f.apps, track, f.now)
    else:
        parcel(frame).in_bunch = lockstep.is_in_bunch(f.bunch, track, ip, f.now)
        tracking.on_sent(f.world, track, ip, f.now)
        if track.app:
            applications.fill(f.apps, track)


def pass_on(f: Forwarder, frame: Frame, real_now: float) -> None:
    """Put a packet into the next stage of its route, or hand it over at the end."""
    stages = parcel(frame).route.stages
    if frame.hop == stages.length:
        deliver(f, frame, real_now)
        return
    stage = f.stages[stages[frame.hop]]
    frame.hop += 1
    if stage.link and f.now >= 0.0:
        link.arrive(stage.link, frame, f.now)
        if not stage.link.backlog.busy:
            link.serve(stage.link, f.now)
        clear_discards(f, stage)
        return
    if not (stage.link or frame.is_ack):
        count_crossing(f, frame)
    frame.due += stage.length
    if stage.batch > 0.0:
        frame.due = math.ceil(frame.due / stage.batch) * stage.batch
    push(stage.line, frame)


def depart(f: Forwarder, stage: Stage) -> None:
    frame = link.finish(stage.link, f.now)
    link.serve(stage.link, f.now)
    clear_discards(f, stage)
    if frame:
        push(stage.line, frame)
        if parcel(frame).track and parcel(frame).track.socket:
            fair_share.count_unresponsive(f.world.fluid, f.stage, frame.packet.size)


def clear_discards(f: Forwarder, stage: Stage) -> None:
    while stage.link.discarded.head:
        frame = pop(stage.link.discarded)
        track = parcel(frame).track
        if track and not frame.is_ack and (track.socket or headers.payload(datagram(frame)) > 0):
            count_discard(f.world.stack, track.flow, frame)
        if parcel(frame).in_bunch and not frame.lost_on_wire:
            lockstep.count_drop(track, stage.link, f.now)
        recycle(f.pool, frame)


def count_crossing(f: Forwarder, frame: Frame) -> None:
    """As in the simulator, data counts as delivered once it has left its last link."""
    track = parcel(frame).track
    if track and track.socket:
        receiver.on_datagram(f.world.stack, track.socket, frame, f.now)
    elif track:
        tracking.on_crossed(track, datagram(frame), f.now)


def deliver(f: Forwarder, frame: Frame, real_now: float) -> None:
    if frame.packet.ecn == CE:
        headers.mark(datagram(frame))
    histogram.add(f.pool.allocator, f.lateness, real_now - frame.due)
    record(f, frame, not frame.is_ack)
    handle, size = f.down.exit if frame.is_ack else f.up.exit, frame.packet.size + ETHERNET_BYTES
    if libc("send", handle, frame.owner + size_of(Parcel), size, 0) < 0:
        f.own_drops += 1
    elif parcel(frame).track:
        tell_endpoint(f, parcel(frame).track, frame, real_now)
    recycle(f.pool, frame)


def tell_endpoint(f: Forwarder, track: TrackedTransfer, frame: Frame, real_now: float) -> None:
    """The kernel has just taken in a packet of a tracked transfer."""
    if track.socket and frame.is_ack:
        f.own_drops += datagrams.on_echo(f.world, track, frame, f.apps.scratch, f.now)
    elif track.socket:
        datagrams.drain(track.receiver, f.apps.scratch, track.flow.group.echoes)
    elif frame.is_ack:
        tracking.on_ack_delivered(f.world, track, datagram(frame), frame, f.now, real_now)
        if track.app:
            applications.on_ack(f.apps, track, f.now)
    else:
        tracking.on_delivered(track, datagram(frame), frame)
        if track.app:
            applications.drain(f.apps, track, f.now)
