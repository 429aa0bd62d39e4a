"""The receiver: reassembly, SACK blocks (RFC 2018) and Linux's rules for when to acknowledge."""

from dumbbell.interface import CE, NOT_ECT
from dumbbell.native.allocator import Allocator, double
from dumbbell.native.primitives import likely, unlikely
from dumbbell.native.records import NULL, address_of
from dumbbell.runtime import app_driver
from dumbbell.sim import histogram
from dumbbell.sim.packets import SACK_BLOCKS, Frame
from dumbbell.sim.tcp.state import (
    FlowState,
    Receiver,
    Socket,
    Stack,
    Waiting,
    is_measured,
    receiver_time,
)
from dumbbell.units import HEADER_BYTES

ACK_DELAY = 0.04  # TCP_DELACK_MIN
QUICK_ACKS = 16  # TCP_MAX_QUICKACKS: at the start, after a pause, and after a duplicate
QUICK_ACKS_AFTER_MARK = 2
PAWS_WINDOW = 0.0015  # Linux allows one tick of its millisecond timestamps
MARKS_MASK = 0x7FFFFFFF


def holds(r: Receiver, seq: int) -> bool:
    return r.runs[seq].after == seq + 1


def hold(allocator: Allocator, r: Receiver, seq: int) -> tuple[int, int]:
    """Keep an out-of-order segment. Returns the run that it is now part of, as [start, end)."""
    while seq + 1 - r.nxt >= r.runs.length:
        double(allocator, r.runs)
    first = r.runs[seq - 1].other_end if holds(r, seq - 1) else seq
    last = r.runs[seq + 1].other_end if holds(r, seq + 1) else seq
    r.runs[seq].after = seq + 1
    r.runs[first].other_end = last
    r.runs[last].other_end = first
    r.held += 1
    return first, last + 1


def count_delivery(tcp: Socket, frame: Frame, now: float) -> None:
    tcp.flow.totals.delivered += frame.packet.size - HEADER_BYTES
    tcp.flow.last_delivery = now


def time_datagram(allocator: Allocator, flow: FlowState, delay: float) -> None:
    fates = flow.fates
    fates.jitter_sum += abs(delay - fates.last_delay) if fates.datagrams else 0.0
    fates.last_delay = delay
    fates.delay_sum += delay
    fates.datagrams += 1
    histogram.add_later(allocator, flow.queueing, flow.batch, delay)


def on_datagram(stack: Stack, tcp: Socket, frame: Frame, now: float) -> None:
    count_delivery(tcp, frame, now)
    if is_measured(stack, frame):
        time_datagram(stack.pool.allocator, tcp.flow, now - frame.stamp)
    if tcp.group.messages and not tcp.group.echoes:
        size = frame.packet.size - HEADER_BYTES
        app_driver.datagram_arrived(tcp.app, frame.seq, size, receiver_time(tcp, now))
    tcp.receiver.nxt += 1
    if tcp.receiver.nxt > tcp.last:
        tcp.transfer.completed_at = receiver_time(tcp, now)


def on_segment(stack: Stack, tcp: Socket, frame: Frame, now: float) -> bool:
    """Take in a segment. True if the frame has been turned into an ACK to send."""
    r, seq, group = tcp.receiver, frame.seq, tcp.group
    if unlikely(now - r.last_arrival > tcp.estimator.rto):
        r.quick = QUICK_ACKS
    r.last_arrival = now
    urgent = (not group.delayed_ack) | (r.held > 0) | (seq == tcp.last)
    marked = frame.packet.ecn == CE
    if unlikely(marked != r.last_marked):
        r.last_marked = marked
        urgent |= group.exact_ecn  # RFC 8257, section 3.2
        if marked and not group.exact_ecn:
            r.quick = max(r.quick, QUICK_ACKS_AFTER_MARK)
    if unlikely(marked):
        r.marks = (r.marks + 1) & MARKS_MASK

    start = end = 0
    duplicate = seq < r.nxt or (r.held > 0 and holds(r, seq))
    if unlikely(duplicate):
        r.quick = QUICK_ACKS
        if seq < r.nxt and not r.unacked:
            r.echo = max(r.echo, frame.stamp)
    elif unlikely(frame.stamp < r.echo - PAWS_WINDOW):
        # A retransmission has overtaken it, so its timestamp looks old (RFC 7323, section 5.3).
        urgent = True
    else:
        count_delivery(tcp, frame, now)
        if seq == r.nxt:
            if not r.unacked:
                r.echo = frame.stamp  # RFC 7323, section 4.3
            r.nxt += 1
            if r.held and holds(r, r.nxt):
                after = r.runs[r.nxt].other_end + 1
                r.held -= after - r.nxt
                r.nxt = after
            if group.messages:  # the receiver answers a whole message, and the ACK goes with that
                total, when = tcp.starts[r.nxt], receiver_time(tcp, now)
                urgent |= app_driver.received(tcp.app, tcp.connection, total, when)
        else:
            start, end = hold(stack.pool.allocator, r, seq)
            urgent = True

    if not urgent | (r.quick > 0) | r.unacked:
        r.scheduled_delay = frame.scheduled_delay
        start_waiting(stack.waiting, tcp, now)
        return False
    make_ack(stack, tcp, frame)
    frame.duplicate = duplicate
    frame.duplicate_at = seq - r.nxt
    if r.held and group.sack:
        add_blocks(tcp, frame, start, end)
    return True


def start_waiting(waiting: Waiting, tcp: Socket, now: float) -> None:
    r = tcp.receiver
    r.unacked = True
    r.ack_at = now + ACK_DELAY
    r.earlier, r.later = waiting.last, NULL
    if likely(waiting.last):
        waiting.last.receiver.later = tcp
    else:
        waiting.first = tcp
    waiting.last = tcp


def stop_waiting(waiting: Waiting, r: Receiver) -> None:
    if not r.unacked:
        return
    r.unacked = False
    if r.earlier:
        r.earlier.receiver.later = r.later
    else:
        waiting.first = r.later
    if r.later:
        r.later.receiver.earlier = r.earlier
    else:
        waiting.last = r.earlier


def make_ack(stack: Stack, tcp: Socket, frame: Frame) -> None:
    r = tcp.receiver
    stop_waiting(stack.waiting, r)
    r.quick = max(r.quick - 1, 0)
    frame.owner = address_of(tcp)
    frame.is_ack = True
    frame.hop = 0
    frame.seq = r.nxt
    frame.stamp = r.echo
    frame.marks = r.marks
    frame.duplicate = False
    frame.block_count = 0
    frame.packet.size = HEADER_BYTES
    frame.packet.flow = tcp.id + 1
    frame.packet.ecn = NOT_ECT


def add_blocks(tcp: Socket, frame: Frame, start: int, end: int) -> None:
    """The newest block first, then those last reported, which matter only if ACKs can be lost."""
    r = tcp.receiver
    count = 0
    if end:
        frame.blocks[0, 0], frame.blocks[0, 1] = start - r.nxt, end - r.nxt
        count = 1
    if tcp.group.has_ack_path:
        for i in range(SACK_BLOCKS):
            low, high = tcp.recent_blocks[i, 0], tcp.recent_blocks[i, 1]
            if count < SACK_BLOCKS and low > r.nxt and not start <= low < end:
                frame.blocks[count, 0], frame.blocks[count, 1] = low - r.nxt, high - r.nxt
                count += 1
        for i in range(SACK_BLOCKS):
            tcp.recent_blocks[i, 0] = frame.blocks[i, 0] + r.nxt if i < count else 0
            tcp.recent_blocks[i, 1] = frame.blocks[i, 1] + r.nxt
        frame.packet.size += 4 + 8 * count
    frame.block_count = count
