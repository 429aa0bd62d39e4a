"""The phases of a connection: reductions by PRR (RFC 6937), timeouts, probes and their undoing."""

import math

from dumbbell.interface import CWR, LOSS, OPEN, RECOVERY
from dumbbell.native.primitives import rarely
from dumbbell.runtime import driver
from dumbbell.sim.packets import Frame
from dumbbell.sim.tcp import output, scoreboard, timers
from dumbbell.sim.tcp.state import Socket, Stack, pipe, update_in_flight


@rarely
def begin_reduction(tcp: Socket, phase: int) -> None:
    tcp.prr_delivered = tcp.prr_out = 0
    tcp.probe_end = 0
    tcp.undo.possible = False
    tcp.recover = tcp.board.nxt
    update_in_flight(tcp)
    driver.begin_reduction(tcp, phase, 0.0)


@rarely
def reopen(tcp: Socket) -> None:
    tcp.board.dupacks = 0
    update_in_flight(tcp)
    driver.reopen(tcp)


def reduce_window(tcp: Socket, delivered: int, progress: bool) -> None:
    """Proportional rate reduction. `progress` allows the slow-start bound's extra segment."""
    c = tcp.c
    in_flight = pipe(tcp)
    goal = driver.reduction_target(tcp)
    room = math.floor(min(goal / c.mss, 1e15) + 1e-9) - in_flight
    tcp.prr_delivered += delivered
    if room < 0:
        count = math.ceil(tcp.prr_delivered * goal / tcp.prior_cwnd - 1e-9) - tcp.prr_out
    else:
        count = min(room, max(tcp.prr_delivered - tcp.prr_out, delivered) + progress)
    count = max(count, 0 if tcp.prr_out else 1)  # the fast retransmission always leaves
    c.cwnd = float(max(in_flight + count, 1)) * c.mss


def begin_fast_recovery(tcp: Socket) -> None:
    board, undo = tcp.board, tcp.undo
    begin_reduction(tcp, RECOVERY)
    undo.possible, undo.first, undo.retransmits = True, board.una, board.resent_flight
    # An earlier retransmission that fills a hole must not pass for a delayed original.
    if not (board.resent_flight or board.segments[board.una].resent):
        undo.resent_at = math.inf


@rarely
def undo_reduction(tcp: Socket) -> None:
    tcp.undo.possible = False
    # Once the recovery is over, a sender that sets its own window has already moved on.
    if tcp.c.phase != OPEN or not tcp.owns_window:
        driver.undo(tcp)


def leave_phase(stack: Stack, tcp: Socket, frame: Frame) -> bool:
    """An ACK has advanced: see whether it ends the current phase, or shows it to be needless.

    Returns whether the ACK may go on to mark segments as lost.
    """
    c, board = tcp.c, tcp.board
    # CWR lasts until data sent after the reduction is acknowledged (RFC 3168, section 6.1.2).
    is_over = board.una >= tcp.recover + (c.phase == CWR)
    # An ACK that echoes a time before the retransmission is for a delayed original (RFC 3522).
    was_delayed = tcp.undo.possible and frame.stamp < tcp.undo.resent_at
    if c.phase == LOSS and (was_delayed or frame.stamp < tcp.undo_before):
        scoreboard.forgive_losses(stack.pool.allocator, board)
        undo_reduction(tcp)
    elif was_delayed and is_over:  # tcp_try_undo_recovery
        undo_reduction(tcp)
    elif was_delayed:  # tcp_try_undo_partial
        board.reordering_seen = True
        if board.resent_flight:  # those may yet turn out to repair real losses
            return False
        scoreboard.forgive_losses(stack.pool.allocator, board)
        undo_reduction(tcp)
    elif is_over and c.phase >= RECOVERY:
        scoreboard.age_window(tcp)
        scoreboard.trim(stack.pool.allocator, tcp)
    tcp.undo_before = 0.0
    if c.undone or is_over:
        reopen(tcp)
    return True


@rarely
def on_dsack(tcp: Socket, seq: int) -> None:
    """A segment arrived twice (RFC 2883). If all that a recovery sent again did, undo it."""
    board, undo = tcp.board, tcp.undo
    if board.una <= seq < board.fack - 1:  # its original filled a hole above the first
        board.reordering_seen = True
    if not (tcp.probe_resent and seq + 1 == tcp.probe_end):  # a timer, not RACK, sent a probe
        scoreboard.widen_window(tcp)
    if undo.possible and seq >= undo.first and undo.retransmits:
        undo.retransmits -= 1
        if not undo.retransmits:  # tcp_try_undo_dsack
            undo_reduction(tcp)
            if tcp.c.phase != OPEN:
                reopen(tcp)


def find_losses(stack: Stack, tcp: Socket, advanced: bool, now: float) -> None:
    c, board = tcp.c, tcp.board
    if tcp.group.sack:
        again = scoreboard.detect_losses(stack.pool.allocator, tcp, c.phase >= RECOVERY, now)
        if again < math.inf:
            tcp.retransmit_for = timers.REORDERING
            tcp.retransmit_at = again
    elif board.una < board.nxt and scoreboard.is_in_flight(board, board.una):
        # RFC 6582: three duplicate ACKs, or a partial ACK, show that the head is lost.
        third = c.phase < RECOVERY and board.dupacks >= scoreboard.DUPTHRESH
        if third or (c.phase == RECOVERY and advanced):
            board.resent.head = board.resent.tail
            scoreboard.mark_lost(stack.pool.allocator, tcp, board.una)
    if board.lost and c.phase == OPEN:
        begin_fast_recovery(tcp)
    elif board.lost and c.phase == CWR:  # this window has had its reduction
        c.phase = RECOVERY
        tcp.recover = board.nxt


@rarely
def judge_probe(tcp: Socket, frame: Frame) -> None:
    """RFC 8985, section 7.4: a probe that repaired a loss still calls for a reduction."""
    if not tcp.probe_resent or frame.duplicate:
        tcp.probe_end = 0
    elif frame.seq > tcp.probe_end:
        tcp.probe_end = 0
        tcp.c.lost += tcp.c.mss
        if tcp.c.phase == OPEN:
            begin_reduction(tcp, RECOVERY)
            reopen(tcp)


def send_probe(stack: Stack, tcp: Socket, now: float) -> None:
    """RFC 8985, section 7.3: new data if there is any, and otherwise the last segment."""
    board = tcp.board
    tcp.probe_resent = not output.has_new_data(tcp)
    seq = board.nxt - tcp.probe_resent
    if seq == board.nxt or scoreboard.is_in_flight(board, seq):
        output.send_segment(stack, tcp, seq, now)
        tcp.probe_end = board.nxt
    timers.arm_timeout(tcp, now)


def time_out(stack: Stack, tcp: Socket, now: float) -> None:
    c = tcp.c
    tcp.flow.totals.timeouts += 1
    # A repeated timeout, or one within a reduction, leaves ssthresh (RFC 5681, section 3.1).
    if c.phase == OPEN or (c.phase == LOSS and not tcp.timeouts):
        tcp.undo_before = now if c.phase == OPEN else 0.0
        begin_reduction(tcp, LOSS)
    elif c.phase == CWR:
        tcp.undo_before = now
    scoreboard.mark_all_lost(stack.pool.allocator, tcp)
    tcp.recover = tcp.board.nxt
    tcp.probe_end = 0
    tcp.timeouts += 1
    tcp.paced_bytes = 0.0
    tcp.estimator.rto = min(2.0 * tcp.estimator.rto, timers.MAX_RTO)
    timers.arm_timeout(tcp, now)
    update_in_flight(tcp)
    driver.time_out(tcp)


@rarely
def on_timer(stack: Stack, tcp: Socket, now: float) -> None:
    if tcp.retransmit_for == timers.PROBE:
        send_probe(stack, tcp, now)
    elif tcp.retransmit_for == timers.TIMEOUT:
        time_out(stack, tcp, now)
    else:
        was_recovering = tcp.c.phase == RECOVERY
        timers.arm_timeout(tcp, now)
        find_losses(stack, tcp, False, now)
        if tcp.c.phase == RECOVERY and not (was_recovering or tcp.owns_window):
            reduce_window(tcp, 1, False)
