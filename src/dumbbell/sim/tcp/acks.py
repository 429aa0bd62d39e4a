"""What the sender does with an acknowledgement, in the order of Linux's tcp_ack."""

import math

from dumbbell.interface import CWR, LOSS, OPEN
from dumbbell.native.primitives import clear, likely, unlikely
from dumbbell.runtime import driver
from dumbbell.sim import histogram
from dumbbell.sim.packets import Frame
from dumbbell.sim.tcp import rate, recovery, scoreboard, timers
from dumbbell.sim.tcp.receiver import MARKS_MASK
from dumbbell.sim.tcp.state import Socket, Stack, pipe, update_in_flight


def on_ack(stack: Stack, tcp: Socket, frame: Frame, now: float) -> None:
    c, board, news, ack = tcp.c, tcp.board, stack.news, stack.ack
    clear(news)
    clear(ack)
    news.first_sent_at = math.inf
    ack.prior_in_flight = float(pipe(tcp)) * c.mss
    prior_lost = c.lost
    advanced = frame.seq > board.una

    scoreboard.acknowledge(tcp, frame.seq, news, now)
    fack = board.fack
    for i in range(frame.block_count):
        start, end = frame.seq + frame.blocks[i, 0], frame.seq + frame.blocks[i, 1]
        scoreboard.acknowledge_block(tcp, start, end, news, now)
        fack = max(fack, end)
    board.fack = fack  # only now, as one ACK's blocks come in any order
    delivered = news.count if tcp.group.sack else count_duplicates(tcp, frame, news.count)
    ack.acked = float(delivered) * c.mss
    ack.growth = min(ack.acked, c.mss) if tcp.group.growth_per_ack else ack.acked
    c.delivered += ack.acked
    if likely(news.newest):
        take_rtt(stack, tcp, frame, advanced, now)
        rate.sample(tcp, news.newest, ack, now)

    new_marks = count_marks(tcp, frame) if unlikely(frame.marks != tcp.marks) else 0
    if unlikely(frame.duplicate) and tcp.group.sack:
        recovery.on_dsack(tcp, frame.seq + frame.duplicate_at)
    if unlikely(tcp.probe_end) and frame.seq >= tcp.probe_end:
        recovery.judge_probe(tcp, frame)
    may_mark = True
    if advanced:
        tcp.timeouts = 0
        if c.phase != OPEN:
            may_mark = recovery.leave_phase(stack, tcp, frame)
        timers.arm_timeout(tcp, now)
        timers.arm_probe(tcp, now)
    if may_mark and board.sacked | board.dupacks | board.lost | (c.phase > CWR):
        recovery.find_losses(stack, tcp, advanced, now)
    if unlikely(new_marks):
        if tcp.group.exact_ecn:
            ack.marked = float(new_marks) * c.mss
        elif c.phase == OPEN:  # ECE says only that this window had a mark (RFC 3168, 6.1.3)
            ack.marked = c.mss
        tcp.marks = frame.marks
        if c.phase == OPEN:
            recovery.begin_reduction(tcp, CWR)
    ack.lost = c.lost - prior_lost

    update_in_flight(tcp)
    driver.on_ack(tcp, ack)
    if delivered and driver.host_sets_window(tcp):
        recovery.reduce_window(tcp, delivered, advanced and ack.lost == 0.0)


def count_marks(tcp: Socket, frame: Frame) -> int:
    """The CE marks that this ACK is the first to report."""
    new_marks = (frame.marks - tcp.marks) & MARKS_MASK
    if new_marks > MARKS_MASK // 2:  # an ACK that was overtaken has an older count
        return 0
    tcp.undo.possible = False  # the congestion is real, whatever became of the retransmissions
    return new_marks


def count_duplicates(tcp: Socket, frame: Frame, covered: int) -> int:
    """Without SACK a duplicate ACK stands for one segment. Returns those newly delivered."""
    board = tcp.board
    if covered:
        counted = min(board.dupacks, covered - 1)
        board.dupacks = board.dupacks - counted if tcp.c.phase > CWR else 0
        return covered - counted
    is_stale = frame.duplicate or frame.seq < board.una
    if is_stale or tcp.c.phase == LOSS or board.dupacks >= board.nxt - board.una - 1:
        return 0
    board.dupacks += 1
    return 1


def take_rtt(stack: Stack, tcp: Socket, frame: Frame, advanced: bool, now: float) -> None:
    news, flow = stack.news, tcp.flow
    if news.ambiguous:
        if advanced:  # the echoed timestamp says which transmission arrived
            timers.update_estimate(tcp, now - frame.stamp)
        return
    # The RTO must include a delayed ACK's wait, so it times the oldest segment. The sender's
    # sample must not, so it times the newest.
    timers.update_estimate(tcp, now - news.first_sent_at)
    rtt = now - news.newest.sent_at
    driver.note_rtt(tcp, stack.ack, rtt)
    flow.totals.rtt_sum += rtt
    flow.totals.rtt_count += 1
    flow.totals.scheduled_delay_sum += frame.scheduled_delay
    if likely(now >= stack.measure_from):
        histogram.add_later(stack.pool.allocator, flow.queueing, flow.batch, rtt - tcp.group.rtt)
