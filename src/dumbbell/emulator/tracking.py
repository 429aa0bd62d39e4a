"""Measure the scenario's own TCP connections from their packets, as the simulator defines it."""

import math

from dumbbell.emulator import headers
from dumbbell.emulator.headers import Datagram
from dumbbell.emulator.routes import Route
from dumbbell.native.records import Record, Ref
from dumbbell.runtime.app_driver import AppDriver
from dumbbell.sim import fair_share, histogram
from dumbbell.sim.packets import Frame
from dumbbell.sim.tcp.state import FlowState, Socket, Transfer
from dumbbell.sim.world import World

RST = 0x04


class TrackedTransfer(Record):
    """One transfer. Positions count payload bytes from its start."""

    flow: Ref[FlowState]
    transfer: Ref[Transfer]
    up: Ref[Route]
    down: Ref[Route]
    receive_window: int  # 0 for no limit
    window_scale: int  # the receiver's (RFC 7323)
    origin: int  # the sequence number of its first byte
    sent: int  # the highest position to enter the link
    acked: int  # the highest position that the sender knows to have arrived
    arrived: int  # the highest position to leave the last link
    missing: int  # bytes below that which have not
    unanswered: bool  # data has arrived since the receiver's last ACK
    sent_at: float  # when the newest of that data was sent
    scheduled_delay: float  # and what the link's delay schedule added to it
    offered: int  # bytes that the application has to send
    is_open: bool  # some of those are still to be acknowledged
    active_at: float  # when it last sent a packet or got one; this and the next are for `lockstep`
    bunch_losses: int

    # The forwarder itself works the sockets of applications and of datagrams.
    sender: int  # this and the next are descriptors, or 0 until the socket is open
    receiver: int
    socket: Ref[Socket]  # for datagrams: the simulator's, which times them
    app: Ref[AppDriver]  # this and the rest: for an application over TCP
    listener: int  # the descriptor from which to accept `receiver`
    connection: int
    written: int
    read: int


def position(track: TrackedTransfer, sequence: int) -> int:
    """Undo the wrapping of a sequence number, which is within 2**31 of the highest sent."""
    ahead = (sequence - track.origin - track.sent + (1 << 31)) & 0xFFFFFFFF
    return track.sent + ahead - (1 << 31)


def offer(world: World, track: TrackedTransfer, size: int, connections: int, now: float) -> None:
    """Tell the fair shares how much the application has to send, and of an opening or closing."""
    claim = world.fluid.claims[track.transfer.flow]
    fair_share.change(world.fluid, claim, size - track.offered, connections, now)
    track.offered = size


def on_sent(world: World, track: TrackedTransfer, ip: Datagram, now: float) -> None:
    if headers.flags(ip) & headers.SYN:
        track.origin = headers.sequence(ip) + 1
    elif headers.payload(ip) > 0:
        start = position(track, headers.sequence(ip))
        if track.sent == 0 and not track.app:
            track.transfer.start = now
            track.is_open = True
            offer(world, track, track.transfer.size, 1, now)
        track.flow.totals.sent += 1
        track.flow.totals.retransmits += start < track.sent
        track.sent = max(track.sent, start + headers.payload(ip))
    if headers.flags(ip) & RST and track.is_open:  # the flow has been stopped
        track.is_open = False
        offer(world, track, track.sent, -1, now)


def on_crossed(track: TrackedTransfer, ip: Datagram, now: float) -> None:
    size = headers.payload(ip)
    if size <= 0:
        return
    start = position(track, headers.sequence(ip))
    track.missing += max(start - track.arrived, 0)
    beyond = min(max(start + size - track.arrived, 0), size)
    # A needless retransmission may be taken for a repair, and then the repair counts for nothing.
    repaired = min(size - beyond, track.missing)
    track.missing -= repaired
    track.arrived = max(track.arrived, start + size)
    track.flow.totals.delivered += beyond + repaired
    track.flow.last_delivery = now


def on_delivered(track: TrackedTransfer, ip: Datagram, frame: Frame) -> None:
    if headers.payload(ip) > 0:
        track.unanswered = True
        track.sent_at, track.scheduled_delay = frame.stamp, frame.scheduled_delay


def on_ack_sent(track: TrackedTransfer, ip: Datagram, frame: Frame) -> None:
    """Stamp an ACK with when the newest segment that it covers was sent; NaN if it covers none."""
    frame.stamp = track.sent_at if track.unanswered else math.nan
    frame.scheduled_delay = track.scheduled_delay
    track.unanswered = False
    # Linux retunes whatever limit a socket is given, so the limit is put on the ACKs instead.
    if track.receive_window and headers.flags(ip) & headers.SYN:
        headers.limit_window(ip, track.receive_window)
        track.window_scale = headers.window_scale(ip)
    elif track.receive_window:
        headers.limit_window(ip, track.receive_window >> track.window_scale)


def on_ack_delivered(
    world: World, track: TrackedTransfer, ip: Datagram, frame: Frame, due: float, now: float
) -> None:
    """`now` is when the sender really gets the ACK, which may be a little after it was `due`."""
    flow, track.active_at = track.flow, due
    if not math.isnan(frame.stamp):
        flow.totals.rtt_sum += now - frame.stamp
        flow.totals.rtt_count += 1
        flow.totals.scheduled_delay_sum += frame.scheduled_delay
        if world.warm:
            queueing = max(now - frame.stamp - flow.group.rtt, 0.0)
            histogram.add(world.stack.pool.allocator, flow.queueing, queueing)
    if headers.flags(ip) & headers.ACK and track.is_open:
        track.acked = max(track.acked, position(track, headers.acknowledgement(ip)))
        track.is_open = track.acked < track.transfer.size
        if not track.is_open:
            track.transfer.completed_at = now
            offer(world, track, track.offered, -1, due)
