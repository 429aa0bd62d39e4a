"""The event loop.

A flow's packets cross the links of its path, and then take half of its base RTT to reach the
receiver. ACKs take the other half, and then cross the links of the `ack_path`.

Nothing can happen to a packet after its last link, so the receiver handles it at once, half an RTT
ahead of the clock, and the ACK waits out both halves in one delay line. That takes one event a
packet and one an ACK. `state.receiver_time` gives the true time of whatever a receiver does.
"""

import math

from dumbbell.interface import uniform
from dumbbell.native.primitives import likely, unlikely
from dumbbell.native.records import address_of, at
from dumbbell.sim import (
    applications,
    connections,
    event_queue,
    fair_share,
    link,
    measure,
    prefetching,
    traffic,
)
from dumbbell.sim.capture import capture
from dumbbell.sim.packets import Frame, pop, push, recycle, take
from dumbbell.sim.tcp import acks, lifecycle, output, receiver
from dumbbell.sim.tcp.state import FlowGroup, Socket, count_discard
from dumbbell.sim.world import World

CAPTURE_MARGIN = 2  # the most that one event captures


def begin(world: World) -> None:
    pool, links = world.stack.pool, world.ports.length
    world.timer_slots = 1 + links
    world.ack_wake = math.inf
    world.stack.cached_packets = prefetching.CACHED_PACKETS
    world.horizon.step = connections.FIRST_STEP
    traffic.reserve(world)
    event_queue.reserve(pool.allocator, world.timers, world.timer_slots)
    for index in range(links):
        link.start(pool, world.ports[index].link)
        world.ports[index].wake = math.inf
        tend_link(world, index, 0.0)
    connections.plan_next(world)


def advance(world: World, until: float, budget: int) -> int:
    """Run the events up to `until`. Returns 0 if it stopped early, and can simply be called again.

    It stops early after about `budget` events, or when the capture needs emptying.
    """
    while True:
        reading, horizon = measure.next_time(world), world.horizon
        budget = run_events(world, min(reading, horizon.time, until), budget)
        if budget <= 0:
            return 0
        if horizon.time < min(reading, until):
            connections.look_ahead(world)
        elif reading <= until:
            measure.observe(world, reading)
        else:
            world.now = max(world.now, until)
            return 1
        budget -= world.flows.length


def run_events(world: World, until: float, budget: int) -> int:
    """Returns what is left of the budget."""
    stack = world.stack
    while likely(budget > 0):
        packet_time = traffic.next_time(world)
        timer_time = min(event_queue.next_time(world.timers), world.ack_wake)
        if unlikely(min(packet_time, timer_time) > until):
            break
        if world.is_capturing and world.captured + CAPTURE_MARGIN > world.capture.length:
            return 0
        budget -= 1
        is_packet = packet_time <= timer_time
        tcp = on_packet(world) if is_packet else on_timer(world, timer_time)
        now = world.now
        if tcp:
            if unlikely(lifecycle.is_finished(tcp)):
                connections.close(world, tcp, now)
            else:
                output.transmit(stack, tcp, now)
                connections.arm(world, tcp, lifecycle.next_deadline(tcp, world.horizon.time), now)
            if not is_packet and prefetching.is_worthwhile(stack):
                prepare_timer(world)
        while stack.outbox.head:
            enter_link(world, pop(stack.outbox), now)
            budget -= 1
    return budget


def on_packet(world: World) -> Socket:
    """A packet leaves a link or a delay line. Returns a socket that may now send, or null.

    The time is read from the link or the packet, and not from the event queue, so that the
    processor can begin this event before it has finished ordering the last one.
    """
    stack = world.stack
    large = prefetching.is_worthwhile(stack)
    if traffic.link_is_next(world):
        index = traffic.next_link(world)
        world.now = now = world.ports[index].link.due
        frame = leave_link(world, index, now)
        if large:
            prefetching.prepare_segment(world.ports[index].link.bands[0].head)
        if unlikely(not frame):
            return at(Socket, 0)
    else:
        index = traffic.next_line(world)
        line = world.delay_lines[index].line
        frame = pop(line)
        world.now = now = frame.due
        traffic.schedule_line(world, index, line.head.due if line.head else math.inf)
        if large:
            prefetching.prepare_ack(stack.pool, line.head)

    tcp = at(Socket, frame.owner)
    group = tcp.group
    path = group.ack_path if frame.is_ack else group.path
    if not group.reliable and frame.hop:
        fair_share.count_unresponsive(world.fluid, path[frame.hop - 1], frame.packet.size)
    if (group.has_ack_path or not world.has_one_link) and frame.hop < path.length:
        push(stack.outbox, frame)
    elif unlikely(frame.packet.flow != tcp.id + frame.is_ack):  # its connection has closed
        recycle(stack.pool, frame)
    elif frame.is_ack:
        tcp.c.now = now
        if group.reliable:
            acks.on_ack(stack, tcp, frame, now)
        if group.messages:
            applications.on_feedback(world, tcp, frame, now)
        recycle(stack.pool, frame)
        return tcp
    elif not group.reliable:
        receiver.on_datagram(stack, tcp, frame, now)
        if group.echoes:
            echo(world, tcp, frame, now)
        else:
            recycle(stack.pool, frame)
    else:
        receive(world, tcp, frame, now)
    return at(Socket, 0)


def receive(world: World, tcp: Socket, frame: Frame, now: float) -> None:
    waited = now - frame.stamp - frame.scheduled_delay
    if receiver.on_segment(world.stack, tcp, frame, now):
        # The noise never takes a round trip below its base.
        send_ack(world, tcp, frame, now, max(endpoint_noise(world, tcp.group, now), -waited))
    else:
        recycle(world.stack.pool, frame)
        if unlikely(world.ack_wake == math.inf):
            world.ack_wake = tcp.receiver.ack_at


def echo(world: World, tcp: Socket, frame: Frame, now: float) -> None:
    """Send a datagram back whole, the way that an ACK goes."""
    frame.is_ack, frame.hop, frame.block_count = True, 0, 0
    frame.packet.flow = tcp.id + 1
    send_ack(world, tcp, frame, now, 0.0)


def on_timer(world: World, now: float) -> Socket:
    """Returns a socket that may now send, or null."""
    world.now = now
    if world.ack_wake <= now:
        on_delayed_ack(world, now)
        return at(Socket, 0)
    slot = event_queue.next_slot(world.timers)
    if slot == connections.NEXT_TRANSFER:
        tcp = connections.open_next(world, now)
        applications.attach(world, tcp, now)
        return tcp
    if slot <= world.ports.length:
        port = world.ports[slot - 1]
        if port.link.backlog.timer <= now:
            link.fire_timer(port.link, now)
        port.wake = port.link.backlog.timer
        event_queue.schedule(world.timers, slot, port.wake)
        return at(Socket, 0)
    tcp = world.sockets[slot]
    if tcp.id < 0:
        tcp.wake = math.inf
        event_queue.schedule(world.timers, slot, math.inf)
        return at(Socket, 0)
    tcp.c.now = now
    if tcp.app_wake <= now:
        applications.on_deadline(world, tcp, now)
    lifecycle.on_deadline(world.stack, tcp, now)
    tcp.wake = math.nan  # makes `arm` schedule the next deadline, whatever it is
    return tcp


def prepare_timer(world: World) -> None:
    """Prefetch the socket whose deadline is next, which with paced flows comes soon."""
    slot = event_queue.next_slot(world.timers)
    if world.ports.length < slot < world.timer_slots:
        prefetching.prepare_sender(address_of(world.sockets[slot]))


def on_delayed_ack(world: World, now: float) -> None:
    stack = world.stack
    tcp = stack.waiting.first
    if tcp and tcp.receiver.ack_at <= now:
        frame = take(stack.pool)
        receiver.make_ack(stack, tcp, frame)
        frame.scheduled_delay = tcp.receiver.scheduled_delay
        send_ack(world, tcp, frame, now, 0.0)
    world.ack_wake = stack.waiting.first.receiver.ack_at if stack.waiting.first else math.inf


def enter_link(world: World, frame: Frame, now: float) -> None:
    group = at(Socket, frame.owner).group
    index = traffic.link_index(world, (group.ack_path if frame.is_ack else group.path)[frame.hop])
    frame.hop += 1
    entered = world.ports[index].link
    link.arrive(entered, frame, now)
    if prefetching.is_worthwhile(world.stack) and not entered.discarded.head:
        prefetching.note(world.ports[index].trail, frame)
    if unlikely(not entered.backlog.busy):
        link.serve(entered, now)
        traffic.schedule_link(world, index, entered.due)
    tend_link(world, index, now)


def leave_link(world: World, index: int, now: float) -> Frame:
    """The packet that reaches the far end now, or null."""
    port = world.ports[index]
    left = port.link
    frame = link.finish(left, now)
    link.serve(left, now)
    traffic.schedule_link(world, index, left.due)
    tend_link(world, index, now)
    if world.is_capturing and frame and index == world.captured_link:
        capture(world, frame, frame.due)
    if frame and left.wire.delaying:
        delay(world, port.delay_line, frame)
        return at(Frame, 0)
    return frame


def tend_link(world: World, index: int, now: float) -> None:
    """After a link has acted: take the packets that it discarded, and set its queue's timer."""
    port = world.ports[index]
    while unlikely(port.link.discarded.head):
        frame = pop(port.link.discarded)
        if not frame.is_ack:
            tcp = at(Socket, frame.owner)
            flow = tcp.flow
            if unlikely(tcp.id != frame.packet.flow):  # the socket has gone on to another transfer
                flow = world.flows[world.transfers[frame.packet.flow >> 1].flow]
            count_discard(world.stack, flow, frame)
        recycle(world.stack.pool, frame)
    timer = port.link.backlog.timer
    if port.link.has_hooks and unlikely(timer < port.wake):
        port.wake = timer if timer > now else now
        event_queue.schedule(world.timers, 1 + index, port.wake)


def endpoint_noise(world: World, group: FlowGroup, now: float) -> float:
    """A shift of an ACK by up to a packet's time either way, while a buffer is filling.

    Real endpoints are never exactly regular. Without this, which flow finds the last free place in
    a buffer depends on its RTT modulo the packet time, and a flow with twice the RTT of another
    can take two thirds of the link (Floyd and Jacobson's phase effects).
    """
    for hop in range(1 if world.has_one_link else group.path.length):
        port = world.ports[traffic.link_index(world, group.path[hop])]
        if port.link.backlog.bytes > port.filling_bytes:
            width = min(min(port.link.transmitter_due - now, port.packet_time), group.rtt / 2.0)
            # Triangular dither, whose spread does not depend on the phase as a uniform one's does.
            return width * (uniform(port.random) - uniform(port.random))
    return 0.0


def send_ack(world: World, tcp: Socket, frame: Frame, now: float, noise: float) -> None:
    group = tcp.group
    if world.is_capturing and group.crosses_capture:
        capture(world, frame, now)
    frame.due = now + group.rtt + noise
    batch = world.delay_lines[group.return_line].batch
    if unlikely(batch > 0.0):
        frame.due = max(frame.due, math.ceil(frame.due / batch) * batch)
    delay(world, group.return_line, frame)


def delay(world: World, index: int, frame: Frame) -> None:
    line = world.delay_lines[index].line
    if likely(line.head):
        frame.due = max(frame.due, line.tail.due)
    else:
        traffic.schedule_line(world, index, frame.due)
    push(line, frame)
    if prefetching.is_worthwhile(world.stack):
        prefetching.note(world.delay_lines[index].trail, frame)
