"""Sending: what the window, the pacer and the application allow."""

import math

from dumbbell.interface import NOT_ECT
from dumbbell.native.allocator import double
from dumbbell.native.primitives import likely, unlikely
from dumbbell.native.records import address_of
from dumbbell.runtime import app_driver
from dumbbell.sim.packets import push, take
from dumbbell.sim.tcp import rate, timers
from dumbbell.sim.tcp.scoreboard import next_lost
from dumbbell.sim.tcp.state import Socket, Stack, append, bytes_sent, payload, pipe
from dumbbell.units import HEADER_BYTES

ROUNDING = 1e-6  # bytes: a window computed as n segments must allow n
MAX_DATAGRAM_RATE = 1e12
LONGEST_GAP = 1.0  # after a TCP segment, so that a rate near zero cannot stall a flow for good


def emit(stack: Stack, tcp: Socket, seq: int, ecn: int, now: float) -> None:
    frame = take(stack.pool)
    frame.owner = address_of(tcp)
    frame.seq = seq
    frame.stamp = now
    frame.scheduled_delay = 0.0
    frame.hop = 0
    frame.is_ack = False
    frame.packet.size = payload(tcp, seq) + HEADER_BYTES
    frame.packet.flow = tcp.id
    frame.packet.ecn = ecn
    push(stack.outbox, frame)
    tcp.c.sent += tcp.c.mss
    tcp.flow.totals.sent += 1


def cut_segment(stack: Stack, tcp: Socket, size: int) -> None:
    """Make the next new segment of `size` bytes of messages."""
    board = tcp.board
    # Twice what is needed, so that a capture can still place a late copy of an old segment.
    if 2 * (board.nxt + 2 - board.una) > tcp.starts.length:
        double(stack.pool.allocator, tcp.starts)
    tcp.starts[board.nxt + 1] = bytes_sent(tcp) + size


def send_segment(stack: Stack, tcp: Socket, seq: int, now: float) -> None:
    """Send the next new segment, or an old one again."""
    board, ecn = tcp.board, tcp.group.ecn
    resent = seq < board.nxt
    if not resent and unlikely(board.nxt - board.una == board.segments.length):
        double(stack.pool.allocator, board.segments)
    segment = board.segments[seq]
    rate.on_send(tcp, segment, pipe(tcp), now)
    if resent:
        board.flight += segment.lost
        board.lost -= segment.lost
        board.resent_flight += segment.lost or not segment.resent
        tcp.undo.retransmits += 1
        tcp.undo.resent_at = min(tcp.undo.resent_at, now)
        append(stack.pool.allocator, board.resent, seq)
        tcp.flow.totals.retransmits += 1
        if not tcp.group.exact_ecn:
            ecn = NOT_ECT  # RFC 3168, section 6.1.5
    else:
        if tcp.group.messages:
            cut_segment(stack, tcp, min(tcp.written - bytes_sent(tcp), tcp.group.mss))
        board.flight += 1
        board.nxt += 1
    board.transmissions += 1
    segment.order = board.transmissions
    segment.sent_at = now
    segment.skip = 0
    segment.lost = False
    segment.resent = resent
    tcp.prr_out += 1
    if unlikely(seq == board.una):
        timers.arm_timeout(tcp, now)
    emit(stack, tcp, seq, ecn, now)


def has_new_data(tcp: Socket) -> bool:
    board = tcp.board
    return likely(board.nxt < tcp.available and board.nxt - board.una < tcp.group.max_segments)


def capped_pacing_rate(tcp: Socket) -> float:
    """As with Linux's SO_MAX_PACING_RATE, a cap paces even a sender that would not pace."""
    wanted, cap = tcp.c.pacing_rate, tcp.group.max_rate
    return cap if unlikely(cap > 0.0) and not 0.0 < wanted < cap else wanted


def pacer_allows(tcp: Socket, pacing_rate: float, now: float) -> bool:
    """As in Linux, the rate at which a burst left fixes the gap after it.

    A datagram's gap follows the rate of the moment, as its application keeps its own time.
    """
    if tcp.paced_at != now or tcp.paced_bytes + tcp.c.mss > tcp.c.send_quantum:
        gap_rate = tcp.paced_rate if tcp.group.reliable else pacing_rate
        release = tcp.paced_at + 8.0 * tcp.paced_bytes / gap_rate if tcp.paced_bytes else now
        if release > now:
            tcp.pace_at = release
            return False
        tcp.paced_at, tcp.paced_bytes = now, 0.0
    tcp.paced_bytes += tcp.c.mss
    tcp.paced_rate = max(pacing_rate, 8.0 * tcp.c.mss / LONGEST_GAP)
    return True


def transmit(stack: Stack, tcp: Socket, now: float) -> None:
    board, c = tcp.board, tcp.c
    tcp.pace_at = math.inf
    if not tcp.group.reliable:
        send_datagrams(stack, tcp, now)
        return
    window = int(max(c.cwnd, c.mss) + ROUNDING)
    pacing_rate = capped_pacing_rate(tcp)
    first = board.nxt
    while True:
        limited = (pipe(tcp) + 1) * tcp.group.mss > window
        if limited or not (board.lost or has_new_data(tcp)):
            break
        if pacing_rate > 0.0 and not pacer_allows(tcp, pacing_rate, now):
            break
        send_segment(stack, tcp, next_lost(board) if board.lost else board.nxt, now)
    if board.nxt > first and tcp.retransmit_for != timers.REORDERING:
        timers.arm_probe(tcp, now)
    if limited or board.nxt > first:
        note_usage(tcp, limited)


def note_usage(tcp: Socket, limited: bool) -> None:
    """Remember, for a round, the most that the window was used (RFC 7661)."""
    board = tcp.board
    outstanding = board.nxt - board.una
    rising = not tcp.was_limited and outstanding > tcp.max_outstanding
    if likely(limited) or rising or board.una >= tcp.limited_until:
        tcp.was_limited = limited
        tcp.max_outstanding = outstanding
        tcp.limited_until = board.nxt


def send_datagram(stack: Stack, tcp: Socket, now: float) -> None:
    """A datagram holds part of only one message, and then carries that message's number."""
    board, number = tcp.board, tcp.board.nxt
    if tcp.group.messages:
        number, size = app_driver.next_datagram(tcp.app, tcp.connection, bytes_sent(tcp))
        cut_segment(stack, tcp, size)
        tcp.available = board.nxt + 1 + (tcp.written > bytes_sent(tcp) + size)
    emit(stack, tcp, board.nxt, tcp.group.ecn, now)
    stack.outbox.tail.seq = number
    board.nxt += 1
    board.una += 1


def send_datagrams(stack: Stack, tcp: Socket, now: float) -> None:
    board = tcp.board
    while tcp.group.echoes and board.nxt < tcp.available:  # they are not paced
        send_datagram(stack, tcp, now)
    pacing_rate = min(capped_pacing_rate(tcp), MAX_DATAGRAM_RATE)
    is_sending = tcp.c.pacing_rate > 0.0 and board.nxt < tcp.available
    if is_sending and pacer_allows(tcp, pacing_rate, now):
        send_datagram(stack, tcp, now)
        tcp.pace_at = now + 8.0 * tcp.paced_bytes / pacing_rate
