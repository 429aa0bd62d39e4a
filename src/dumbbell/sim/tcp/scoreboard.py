"""Which segments have arrived, which are lost (RACK, RFC 8985) and which to send again.

Each operation costs a constant, amortised, however large the window is.
"""

import math

from dumbbell.native.allocator import Allocator, halve
from dumbbell.native.primitives import likely, rarely, unlikely
from dumbbell.sim.tcp.state import Fifo, NewlyAcked, Scoreboard, Segment, Socket, append

DUPTHRESH = 3
SPARE_ROOM = 8  # a ring may be this many times as long as the window after a recovery
WIDE_RECOVERIES = 16  # how many a widened reordering window lasts for


def settle(tcp: Socket, seq: int, segment: Segment, news: NewlyAcked, now: float) -> None:
    """Account for a segment that has just been acknowledged, in either way."""
    board = tcp.board
    if unlikely(segment.lost):
        segment.lost = False
        board.lost -= 1
    else:
        board.flight -= 1
        board.resent_flight -= segment.resent
    news.count += 1
    news.first_sent_at = min(news.first_sent_at, segment.sent_at)
    if not news.newest or likely(segment.order > news.newest.order):
        news.newest = segment
    if unlikely(segment.resent):
        news.ambiguous = True
        if now - segment.sent_at < tcp.c.min_rtt:
            return  # section 6.2, step 2: too soon to be the retransmission's ACK
    elif unlikely(seq < board.fack):
        board.reordering_seen = True  # step 3
    if likely(segment.order > board.rack_order):
        board.rack_order = segment.order
        board.rack_sent_at = segment.sent_at
        board.rack_acked_at = now


def acknowledge(tcp: Socket, until: int, news: NewlyAcked, now: float) -> None:
    board = tcp.board
    while board.una < until:
        segment = board.segments[board.una]
        if segment.skip:
            run = min(segment.skip, until - board.una)
            board.sacked -= run
            board.una += run
        else:
            settle(tcp, board.una, segment, news, now)
            board.una += 1


def acknowledge_block(tcp: Socket, start: int, end: int, news: NewlyAcked, now: float) -> None:
    board = tcp.board
    seq = start = max(start, board.una)
    while seq < end:
        segment = board.segments[seq]
        if not segment.skip:
            settle(tcp, seq, segment, news, now)
            segment.skip = 1
            board.sacked += 1
        seq += segment.skip
    if seq > start:
        board.segments[start].skip = seq - start


def is_in_flight(board: Scoreboard, seq: int) -> bool:
    return seq >= board.una and not (board.segments[seq].skip or board.segments[seq].lost)


def mark_lost(allocator: Allocator, tcp: Socket, seq: int) -> None:
    board = tcp.board
    segment = board.segments[seq]
    segment.lost = True
    board.flight -= 1
    board.resent_flight -= segment.resent
    board.lost += 1
    tcp.c.lost += tcp.c.mss
    append(allocator, board.to_resend_first if segment.resent else board.to_resend, seq)


def lost_at(board: Scoreboard, segment: Segment, reordering: float) -> float:
    """Section 6.2, step 5: when a segment counts as lost, unless it is acknowledged first."""
    if segment.order > board.rack_order:
        return math.inf
    return board.rack_acked_at + (segment.sent_at - board.rack_sent_at) + reordering


def reordering_window(tcp: Socket, recovering: bool) -> float:
    """Step 4: how long a segment may lag behind one that was sent after it."""
    board = tcp.board
    if not board.reordering_seen and (recovering or board.sacked >= DUPTHRESH):
        return 0.0
    return min((1 + tcp.reordering.extra_steps) * tcp.c.min_rtt / 4.0, tcp.c.srtt)


def widen_window(tcp: Socket) -> None:
    """A D-SACK has shown a retransmission to be needless. The window widens once a round.

    As in Linux, it stays as it is on a path that has never reordered anything.
    """
    board, window = tcp.board, tcp.reordering
    if board.reordering_seen and board.una >= window.round_end:
        window.extra_steps += 1
        window.persist = WIDE_RECOVERIES
        window.round_end = board.nxt


def age_window(tcp: Socket) -> None:
    """A recovery has ended without being undone."""
    window = tcp.reordering
    window.persist = max(window.persist - 1, 0)
    if not window.persist:
        window.extra_steps = 0


def detect_losses(allocator: Allocator, tcp: Socket, recovering: bool, now: float) -> float:
    """Mark what RACK finds lost. Returns when to look again, which may be never."""
    board = tcp.board
    reordering = reordering_window(tcp, recovering)
    again = math.inf
    resent = board.resent
    while resent.head < resent.tail:
        seq = resent.seqs[resent.head]
        if is_in_flight(board, seq):
            again = lost_at(board, board.segments[seq], reordering)
            if again > now:
                break
            again = math.inf
            mark_lost(allocator, tcp, seq)
        resent.head += 1
    board.rack_next = max(board.rack_next, board.una)
    while board.rack_next < board.nxt:
        segment = board.segments[board.rack_next]
        if not (segment.skip or segment.lost or segment.resent):
            due = lost_at(board, segment, reordering)
            if due > now:
                return min(again, due)
            mark_lost(allocator, tcp, board.rack_next)
        board.rack_next += 1
    return again


def mark_all_lost(allocator: Allocator, tcp: Socket) -> None:
    """After a timeout, everything that was not SACKed goes again, in order."""
    board = tcp.board
    board.resent.head = board.resent.tail
    board.dupacks = 0
    for seq in range(board.una, board.nxt):
        if is_in_flight(board, seq):
            mark_lost(allocator, tcp, seq)
    board.to_resend_first.head = board.to_resend_first.tail
    board.to_resend.head = board.to_resend.tail
    for seq in range(board.una, board.nxt):
        if board.segments[seq].lost:
            append(allocator, board.to_resend, seq)


@rarely
def forgive_losses(allocator: Allocator, board: Scoreboard) -> None:
    """The timeout or recovery was needless, so what it marked is still on its way."""
    for seq in range(board.una, board.nxt):
        segment = board.segments[seq]
        if segment.lost:
            segment.lost = False
            if segment.resent:
                board.resent_flight += 1
                append(allocator, board.resent, seq)
    board.flight += board.lost
    board.lost = 0
    board.rack_next = board.una


@rarely
def trim(allocator: Allocator, tcp: Socket) -> None:
    """Shrink the rings that slow start left too large, which would crowd the processor's cache."""
    board, r = tcp.board, tcp.receiver
    while board.segments.length > SPARE_ROOM * (board.nxt - board.una + 2):
        halve(allocator, board.segments, board.una, board.nxt)
    while r.runs.length > board.segments.length and not r.held:
        halve(allocator, r.runs, 0, 0)


def pop_lost(board: Scoreboard, fifo: Fifo) -> int:
    while fifo.head < fifo.tail:
        seq = fifo.seqs[fifo.head]
        fifo.head += 1
        if seq >= board.una and board.segments[seq].lost:
            return seq
    return -1


def next_lost(board: Scoreboard) -> int:
    """The segment to retransmit next. There must be one."""
    seq = pop_lost(board, board.to_resend_first)
    return seq if seq >= 0 else pop_lost(board, board.to_resend)
